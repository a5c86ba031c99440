"""From the name given to `--model` to a checked model, and from that to a loaded detector."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, cast

from streetgrid.models import stores
from streetgrid.models.detector import Detector
from streetgrid.models.devices import count_cores
from streetgrid.models.extras import HUB, require_torch
from streetgrid.models.nms import Nms
from streetgrid.models.predictor import Predictor
from streetgrid.models.record import EXPORT_FILE, GRAPH_FILE, QUANTISED_FILE, RECORD_FILE, WEIGHTS_FILE, ModelRecord
from streetgrid.models.runtimes.python import PythonModel
from streetgrid.schemas.classes import STREET_CLASSES, ClassList
from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.fit import STRIDE, Fit
from streetgrid.schemas.values import InputSize

if TYPE_CHECKING:
    from streetgrid.models.networks.base import Network

WEIGHTS = Path(__file__).parent / "weights"
GRID_FITS = {f"grid-{cells}": Fit("stretch", cells * STRIDE, cells * STRIDE) for cells in (9, 11, 13)}
SHIPPED = ("street", *GRID_FITS)
IN_FLOATS = "street-float32"
PEOPLE = ("acf", "dpm", "window-cnn")  # shipped too, but they find only people, and are no networks to fine-tune
HUB_PREFIX, PYTHON_PREFIX = "hf:", "py:"


class Model(Protocol):
    """A model that is known to be usable, but not yet loaded."""

    @property
    def digest(self) -> str:
        """Changes when the model's results would."""

    @property
    def nms(self) -> Nms:
        """The model's own default."""

    @property
    def classes(self) -> ClassList: ...

    @property
    def supports_cuda(self) -> bool: ...

    @property
    def fixed_size(self) -> tuple[int, int] | None:
        """The only (width, height) that it takes, if there is just one."""

    def load(self, device: str, threads: int) -> Detector: ...


@dataclass(frozen=True)
class TrainedModel:
    """`street` or a grid: shipped, or written by `streetgrid train`."""

    folder: str
    record: ModelRecord
    graph_file: str = GRAPH_FILE  # the one that a CPU runs
    supports_cuda = True
    fixed_size = None

    @staticmethod
    def open(folder: str) -> "TrainedModel":
        record = ModelRecord.from_json(read_model_file(f"{folder}/{RECORD_FILE}"), f"{folder}/{RECORD_FILE}")
        graph_file = QUANTISED_FILE if stores.info(f"{folder}/{QUANTISED_FILE}") else GRAPH_FILE
        return (PeopleModel if record.architecture in PEOPLE else TrainedModel)(folder, record, graph_file)

    @property
    def nms(self) -> Nms:
        return self.record.nms

    @property
    def classes(self) -> ClassList:
        return self.record.classes

    @cached_property
    def digest(self) -> str:
        facts = repr(self.record.fit) + ("" if self.classes == STREET_CLASSES else repr(self.classes))
        return hashlib.sha256(self._read(self.graph_file) + facts.encode()).hexdigest()

    def in_floats(self) -> "TrainedModel":
        """Returns the same model, but with the float graph for a CPU to run, even if it has an 8-bit one."""
        return replace(self, graph_file=GRAPH_FILE)

    def network(self) -> "Network":
        from streetgrid.models.networks.build import load_network

        return load_network(self.record, self._read(WEIGHTS_FILE), f"{self.folder}/{WEIGHTS_FILE}")

    def load(self, device: str, threads: int) -> Detector:
        if device == "cpu":
            from streetgrid.models.runtimes.onnx import OnnxDetector

            origin = f"{self.folder}/{self.graph_file}"
            detector = OnnxDetector(read_model_file(origin), origin, self.record.fit, threads)
            if (scored := detector.count_classes()) != len(self.classes):
                listed = f"{self.folder}/{RECORD_FILE} lists {len(self.classes)} classes"
                raise UsageError(f"{listed}, but the network scores {scored}")
            return detector
        from streetgrid.models.runtimes.cuda import TorchDetector

        return TorchDetector(self.network(), self.record.fit, device)

    def _read(self, name: str) -> bytes:
        return read_model_file(f"{self.folder}/{name}")


@dataclass(frozen=True)
class PeopleModel(TrainedModel):
    supports_cuda = False

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self._read(WEIGHTS_FILE) + repr(self.record.fit).encode()).hexdigest()

    def load(self, device: str, threads: int) -> Detector:
        from streetgrid.models.people.detector import load_detector

        return load_detector(self.record.architecture, self._read, self.folder, self.record.fit, threads)


def read_model_file(url: str) -> bytes:
    try:
        return stores.call("read the model file", url, lambda filesystem, path: filesystem.cat_file(path))
    except stores.StorageError as error:
        if error.lasting:  # a wrong name or a missing permission, which is the user's to mend
            raise UsageError(str(error)) from error
        raise


def is_path(name: str) -> bool:
    return name not in (*SHIPPED, IN_FLOATS, *PEOPLE) and not name.startswith((HUB_PREFIX, PYTHON_PREFIX))


def open_model(name: str, check: bool = True) -> Model:
    """Raises a `UsageError` with the reason if the model can't be used. `check` tries a folder's graph out too."""
    if name.startswith(HUB_PREFIX):
        require_torch(f"the model {name}", HUB)
        from streetgrid.models.runtimes.hub import HubModel

        return HubModel(name.removeprefix(HUB_PREFIX))
    if name.startswith(PYTHON_PREFIX):
        return PythonModel(name.removeprefix(PYTHON_PREFIX))
    if name.lower().endswith(".onnx"):
        folder, _, file = name.rpartition("/")
        if file in (GRAPH_FILE, QUANTISED_FILE) and _holds_record(folder):
            return replace(cast(TrainedModel, open_model(folder, check)), graph_file=file)
        from streetgrid.models.runtimes.ultralytics import UltralyticsModel

        return UltralyticsModel(read_model_file(name), name)
    model = _open_folder(name)
    if check and is_path(name):
        model.load("cpu", 1)  # a damaged graph shows only as it loads
    return model


def files_of(name: str) -> dict[str, bytes]:
    """What a copy of a model consists of, with the file that makes it whole last. Nothing, for `hf:` and `py:`."""
    if name.startswith((HUB_PREFIX, PYTHON_PREFIX)):
        return {}
    if not isinstance(model := open_model(name, check=False), TrainedModel):
        return {EXPORT_FILE: read_model_file(name)}
    held = (file for file in (WEIGHTS_FILE, model.graph_file) if stores.info(f"{model.folder}/{file}"))
    record = {RECORD_FILE: model.record.to_json().encode()}
    return {file: read_model_file(f"{model.folder}/{file}") for file in held} | record


def load_predictor(model: Model, device: str = "cpu", size: InputSize = "auto") -> Predictor:
    """The model with its own NMS, on all cores. One that can't use a GPU runs on the CPU."""
    return Predictor(
        model.load(device if model.supports_cuda else "cpu", count_cores()), model.nms, size, model.classes
    )


def open_trained(name: str) -> TrainedModel:
    """A network, to train further."""
    if isinstance(model := _open_folder(name), PeopleModel):
        kind = model.record.architecture
        raise UsageError(f"{name} can't be fine-tuned or adapted; train one anew, with streetgrid train --model {kind}")
    return model


def _open_folder(name: str) -> TrainedModel:
    if name in ("street", *PEOPLE):
        return TrainedModel.open(str(WEIGHTS / name))
    if name == IN_FLOATS:
        return _open_folder("street").in_floats()
    if name in GRID_FITS:  # one set of weights, trained at all three sizes
        model = TrainedModel.open(str(WEIGHTS / "grid"))
        return replace(model, record=replace(model.record, fit=GRID_FITS[name]))
    if name.startswith((HUB_PREFIX, PYTHON_PREFIX)) or name.lower().endswith(".onnx"):
        raise UsageError(f"{name} can't be trained; start from street, a grid, or a folder that train wrote")
    if not _holds_record(name):
        raise UsageError(
            f"the model '{name}' is none of {', '.join(SHIPPED + PEOPLE)}, and no folder with a {RECORD_FILE}; "
            f"other people's models are named FILE.onnx or {HUB_PREFIX}REPOSITORY, and yours {PYTHON_PREFIX}MODULE:NAME"
        )
    return TrainedModel.open(name)


def is_trained(name: str) -> bool:
    return name in SHIPPED or _holds_record(name)


def _holds_record(folder: str) -> bool:
    return stores.info(f"{folder}/{RECORD_FILE}") is not None

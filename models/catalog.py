"""From the name given to `--model` to a checked model, and from that to a loaded detector."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import fsspec

from streetgrid.models.detector import Detector
from streetgrid.models.extras import require_torch
from streetgrid.models.nms import Nms
from streetgrid.models.record import GRAPH_FILE, RECORD_FILE, WEIGHTS_FILE, ModelRecord
from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.fit import STRIDE, Fit

if TYPE_CHECKING:
    from streetgrid.models.networks.base import Network

WEIGHTS = Path(__file__).parent / "weights"
GRID_FITS = {f"grid-{cells}": Fit("stretch", cells * STRIDE, cells * STRIDE) for cells in (9, 11, 13)}
SHIPPED = ("street", *GRID_FITS)
PEOPLE = ("acf", "dpm", "window-cnn")  # shipped too, but they find only people, and are no networks to fine-tune
HUB_PREFIX = "hf:"


class Model(Protocol):
    """A model that is known to be usable, but not yet loaded."""

    @property
    def digest(self) -> str:
        """Changes when the model's results would."""

    @property
    def nms(self) -> Nms:
        """The model's own default."""

    @property
    def supports_cuda(self) -> bool: ...

    def load(self, device: str, threads: int) -> Detector: ...


@dataclass(frozen=True)
class TrainedModel:
    """`street` or a grid: shipped, or written by `streetgrid train`."""

    folder: str
    record: ModelRecord
    supports_cuda = True

    @staticmethod
    def open(folder: str) -> "TrainedModel":
        record = ModelRecord.from_json(read_model_file(f"{folder}/{RECORD_FILE}"), f"{folder}/{RECORD_FILE}")
        return (PeopleModel if record.architecture in PEOPLE else TrainedModel)(folder, record)

    @property
    def nms(self) -> Nms:
        return self.record.nms

    @property
    def digest(self) -> str:
        return hashlib.sha256(self._read(GRAPH_FILE) + repr(self.record.fit).encode()).hexdigest()

    def network(self) -> "Network":
        from streetgrid.models.networks.build import load_network

        return load_network(self.record, self._read(WEIGHTS_FILE), f"{self.folder}/{WEIGHTS_FILE}")

    def load(self, device: str, threads: int) -> Detector:
        if device == "cpu":
            from streetgrid.models.runtimes.onnx import OnnxDetector

            return OnnxDetector(self._read(GRAPH_FILE), f"{self.folder}/{GRAPH_FILE}", self.record.fit, threads)
        from streetgrid.models.runtimes.cuda import TorchDetector

        return TorchDetector(self.network(), self.record.fit, device)

    def _read(self, name: str) -> bytes:
        return read_model_file(f"{self.folder}/{name}")


@dataclass(frozen=True)
class PeopleModel(TrainedModel):
    supports_cuda = False

    @property
    def digest(self) -> str:
        return hashlib.sha256(self._read(WEIGHTS_FILE) + repr(self.record.fit).encode()).hexdigest()

    def load(self, device: str, threads: int) -> Detector:
        from streetgrid.models.people.detector import load_detector

        return load_detector(self.record.architecture, self._read, self.folder, self.record.fit, threads)


def read_model_file(url: str) -> bytes:
    filesystem, path = fsspec.url_to_fs(url)
    try:
        with filesystem.open(path) as file:
            return file.read()
    except OSError as error:
        raise UsageError(f"cannot read the model file {url}: {error.strerror or type(error).__name__}") from error


def is_path(name: str) -> bool:
    return name not in (*SHIPPED, *PEOPLE) and not name.startswith(HUB_PREFIX)


def open_model(name: str) -> Model:
    """Raises a `UsageError` with the reason if the model can't be used."""
    if name.startswith(HUB_PREFIX):
        require_torch(f"the model {name}")
        from streetgrid.models.runtimes.hub import HubModel

        return HubModel(name.removeprefix(HUB_PREFIX))
    if name.lower().endswith(".onnx"):
        if name.endswith(f"/{GRAPH_FILE}") and _holds_record(name.removesuffix(f"/{GRAPH_FILE}")):
            return open_model(name.removesuffix(f"/{GRAPH_FILE}"))
        from streetgrid.models.runtimes.ultralytics import UltralyticsModel

        return UltralyticsModel(read_model_file(name), name)
    model = _open_folder(name)
    if is_path(name):
        model.load("cpu", 1)  # a damaged graph shows only as it loads
    return model


def open_trained(name: str) -> TrainedModel:
    """A network, to train further."""
    if isinstance(model := _open_folder(name), PeopleModel):
        kind = model.record.architecture
        raise UsageError(f"{name} can't be fine-tuned or adapted; train one anew, with streetgrid train --model {kind}")
    return model


def _open_folder(name: str) -> TrainedModel:
    if name in ("street", *PEOPLE):
        return TrainedModel.open(str(WEIGHTS / name))
    if name in GRID_FITS:  # one set of weights, trained at all three sizes
        model = TrainedModel.open(str(WEIGHTS / "grid"))
        return replace(model, record=replace(model.record, fit=GRID_FITS[name]))
    if name.startswith(HUB_PREFIX) or not _holds_record(name):
        raise UsageError(
            f"the model '{name}' is none of {', '.join(SHIPPED + PEOPLE)}, and no folder with a {RECORD_FILE}"
        )
    return TrainedModel.open(name)


def is_trained(name: str) -> bool:
    return name in SHIPPED or _holds_record(name)


def _holds_record(folder: str) -> bool:
    filesystem, path = fsspec.url_to_fs(folder)
    return filesystem.isfile(f"{path}/{RECORD_FILE}")

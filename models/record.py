"""A trained model is a folder: this record, the weights, and for a network the same weights as an ONNX graph."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from streetgrid.models.nms import Nms
from streetgrid.schemas.classes import STREET_CLASSES, ClassList
from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.fit import Fit

FORMAT_VERSION = 2  # 1 knew only the six classes, and one overlap for NMS
RECORD_FILE, WEIGHTS_FILE, GRAPH_FILE = "model.json", "weights.safetensors", "model.onnx"
QUANTISED_FILE = "model.int8.onnx"  # where there is one, a CPU runs it
EXPORT_FILE = "export.onnx"  # what a copy of someone else's graph is called


@dataclass(frozen=True)
class ModelRecord:
    architecture: str  # street, grid, acf, dpm or window-cnn
    backbone: str
    fit: Fit
    nms: Nms
    training: list[dict[str, Any]] = field(default_factory=list)
    """Each run that shaped the weights, oldest first: its recipe, its sources and the accuracy it measured."""
    licence: str = "As the terms of the backbone and of the training sources allow."
    inherits_pyramid: bool = False
    """Whether a grid reads the feature pyramid of the `street` that it was trained on, not only its backbone."""
    classes: ClassList = STREET_CLASSES

    def to_json(self) -> str:
        classes = {"classes": self.classes.names, "nearest_classes": self.classes.nearest}
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self), **classes}, indent=2) + "\n"

    @classmethod
    def from_json(cls, text: bytes, origin: str) -> "ModelRecord":
        try:
            fields = json.loads(text)
            if fields.pop("format_version") > FORMAT_VERSION:
                raise UsageError(f"{origin} is from a later streetgrid; upgrade to use it")
            classes = ClassList.of(fields["classes"], fields.pop("nearest_classes", None))
            return cls(**fields | {"fit": Fit(**fields["fit"]), "nms": Nms(**fields["nms"]), "classes": classes})
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UsageError(f"{origin} is not a streetgrid model record: {error!r}") from error

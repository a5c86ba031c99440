"""A trained model is a folder: this record, the weights, and for a network the same weights as an ONNX graph."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from streetgrid.models.nms import Nms
from streetgrid.schemas.classes import CLASSES
from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.fit import Fit

FORMAT_VERSION = 1
RECORD_FILE, WEIGHTS_FILE, GRAPH_FILE = "model.json", "weights.safetensors", "model.onnx"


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

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, "classes": CLASSES, **asdict(self)}, indent=2) + "\n"

    @classmethod
    def from_json(cls, text: bytes, origin: str) -> "ModelRecord":
        try:
            fields = json.loads(text)
            if fields.pop("format_version") > FORMAT_VERSION:
                raise UsageError(f"{origin} is from a later streetgrid; upgrade to use it")
            del fields["classes"]
            return cls(**fields | {"fit": Fit(**fields["fit"]), "nms": Nms(**fields["nms"])})
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UsageError(f"{origin} is not a streetgrid model record: {error!r}") from error

"""Detectors, NMS, tracking, evaluation, training and the shipped weights. Needs no Beam, PyAV or DuckDB."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streetgrid.models.predictor import Predictor
    from streetgrid.schemas.values import InputSize

__all__ = ["load_model"]

# ONNX Runtime writes a device id and queues reports as it is imported, before any call can turn them off.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def load_model(name: str | os.PathLike = "street", device: str = "auto", size: "InputSize" = "auto") -> "Predictor":
    """Loads a detector, with its own NMS.

    Args:
        name: as for `--model`: a shipped model, a folder, `FILE.onnx`, `hf:REPOSITORY` or `py:MODULE:NAME`.
        device: `cpu`, `cuda`, or `auto` for a GPU if there is one.
        size: the long side, in pixels, at which it sees a picture; `model` for its own; `auto` to look closer too.

    Returns:
        A predictor, whose `predict` takes a list of (height, width, 3) uint8 RGB pictures.
    """
    from streetgrid.models.catalog import load_predictor, open_model  # here, so that a tracker needs no OpenCV
    from streetgrid.models.devices import choose_device

    model = open_model(os.fspath(name))
    return load_predictor(model, choose_device(device, model.supports_cuda), size)

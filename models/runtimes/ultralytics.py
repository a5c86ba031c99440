"""Detection models that Ultralytics exported to ONNX. Only the file is read: their package is not used."""

import ast
import hashlib

import numpy as np

from streetgrid.models.detector import Detector, best_per_cell, our_classes
from streetgrid.models.nms import Nms
from streetgrid.models.runtimes.onnx import OnnxDetector, open_session
from streetgrid.schemas.boxes import Detections
from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.fit import STRIDE, Fit

PADDING = 114  # the grey that these models saw round their training images


class UltralyticsModel:
    nms = Nms("greedy", iou=0.7)
    supports_cuda = False

    def __init__(self, graph: bytes, origin: str) -> None:
        self.graph, self.origin = graph, origin
        self.digest = hashlib.sha256(graph).hexdigest()
        session = open_session(graph, origin)
        metadata = session.get_modelmeta().custom_metadata_map
        if metadata.get("task", "detect") != "detect":
            raise UsageError(f"{origin} is a model for the task '{metadata['task']}'; export a 'detect' model")
        try:
            names = ast.literal_eval(metadata["names"])
            self.classes = our_classes({int(key): str(name) for key, name in names.items()}, origin)
            self.height, self.width = map(int, ast.literal_eval(metadata["imgsz"]))
        except (KeyError, ValueError, SyntaxError, TypeError, AttributeError) as error:
            raise UsageError(f"{origin} is no Ultralytics export: it has no readable names and imgsz") from error

        self.input = session.get_inputs()[0]
        if len(self.input.shape) != 4 or self.input.shape[1] != 3:
            raise UsageError(f"{origin} takes an input of shape {self.input.shape}, not (batch, 3, height, width)")
        if isinstance(self.input.shape[0], int) and self.input.shape[0] != 1:
            raise UsageError(f"{origin} has a fixed batch of {self.input.shape[0]}; export it with batch=1")
        self.dtype: type[np.floating] = np.float16 if self.input.type == "tensor(float16)" else np.float32
        blank = np.zeros((1, 3, self.height, self.width), self.dtype)
        shape = session.run(None, {self.input.name: blank})[0].shape
        # The raw form has a column per cell, and the end-to-end form a row of six numbers per box.
        self.end_to_end = len(shape) == 3 and shape[2] == 6
        if not self.end_to_end and not (len(shape) == 3 and shape[1] == 4 + len(names)):
            raise UsageError(f"{origin} gives an output of shape {shape}, which is no detection output")

    def load(self, device: str, threads: int) -> Detector:
        return UltralyticsDetector(self, threads)


class UltralyticsDetector(OnnxDetector):
    def __init__(self, model: UltralyticsModel, threads: int) -> None:
        super().__init__(model.graph, model.origin, Fit("within", model.width, model.height), threads)
        self._model = model

    def _detect_one(self, frame: np.ndarray, min_score: float) -> Detections:
        model = self._model
        height, width = frame.shape[:2]
        fixed = isinstance(model.input.shape[2], int)
        rows, columns = (model.height - height, model.width - width) if fixed else (-height % STRIDE, -width % STRIDE)
        top, left = rows // 2, columns // 2
        padded = np.pad(frame, ((top, rows - top), (left, columns - left), (0, 0)), constant_values=PADDING)
        pixels = padded.transpose(2, 0, 1)[None].astype(model.dtype, order="C") / 255
        output = self._session.run(None, {model.input.name: pixels})[0][0].astype(np.float32)

        if model.end_to_end:
            output = output[output[:, 4] >= min_score]
            boxes, scores, classes = output[:, :4], output[:, 4], model.classes[output[:, 5].astype(np.int64)]
            return Detections.of(boxes - [left, top, left, top], scores, classes)[classes >= 0]
        ours = np.flatnonzero(model.classes >= 0)
        centres, sizes = output[:2].T - [left, top], output[2:4].T
        found = best_per_cell(np.hstack([centres - sizes / 2, centres + sizes / 2]), output[4 + ours].T, min_score)
        return Detections.of(found.boxes, found.scores, model.classes[ours][found.classes])

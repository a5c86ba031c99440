"""Detection models that Ultralytics exported to ONNX. Only the file is read: their package is not used."""

import ast
import hashlib

import numpy as np

from streetgrid.models.detector import Detector, best_per_box, best_per_cell, our_classes
from streetgrid.models.nms import Nms
from streetgrid.models.runtimes.onnx import OnnxDetector, open_session
from streetgrid.schemas.boxes import Detections
from streetgrid.schemas.classes import STREET_CLASSES
from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.fit import STRIDE, Fit

PADDING = 114  # the grey that these models saw round their training images


class UltralyticsModel:
    nms = Nms("greedy", iou=0.7)
    classes = STREET_CLASSES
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
            self.numbers = our_classes({int(key): str(name) for key, name in names.items()}, origin)
            self.height, self.width = map(int, ast.literal_eval(metadata["imgsz"]))
            self.stride = max(1, int(metadata.get("stride", STRIDE)))
        except (KeyError, ValueError, SyntaxError, TypeError, AttributeError) as error:
            raise UsageError(f"{origin} is no Ultralytics export: it has no readable names and imgsz") from error

        self.input = session.get_inputs()[0]
        if len(self.input.shape) != 4 or self.input.shape[1] != 3:
            raise UsageError(f"{origin} takes an input of shape {self.input.shape}, not (batch, 3, height, width)")
        if isinstance(self.input.shape[0], int) and self.input.shape[0] != 1:
            raise UsageError(f"{origin} has a fixed batch of {self.input.shape[0]}; export it with batch=1")
        self.fixed_size = (self.width, self.height) if isinstance(self.input.shape[2], int) else None
        self.dtype: type[np.floating] = np.float16 if self.input.type == "tensor(float16)" else np.float32
        blank = np.zeros((1, 3, self.height, self.width), self.dtype)
        output = session.run(None, {self.input.name: blank})[0]
        # YOLO gives a column for each cell, or six numbers for each box. RT-DETR gives a row for each query, with its
        # centre and size as shares of the picture, and then a score and a class or, in older exports, every score.
        self.has_queries = output.ndim == 3 and output.shape[2] in (6, 4 + len(names))
        self.has_queries &= metadata.get("head") == "RTDETRDecoder" or 0 < np.abs(output[..., :4]).max() <= 1.5
        self.end_to_end = output.ndim == 3 and output.shape[2] == 6 and not (output[..., 5] % 1).any()
        if not (self.has_queries or self.end_to_end or (output.ndim == 3 and output.shape[1] == 4 + len(names))):
            raise UsageError(f"{origin} gives an output of shape {output.shape}, which is no detection output")

    def load(self, device: str, threads: int) -> Detector:
        return UltralyticsDetector(self, threads)


class UltralyticsDetector(OnnxDetector):
    def __init__(self, model: UltralyticsModel, threads: int) -> None:
        fit = Fit("stretch" if model.has_queries else "within", model.width, model.height)  # as each was trained
        super().__init__(model.graph, model.origin, fit, threads)
        self._model = model

    def _detect_one(self, frame: np.ndarray, min_score: float) -> Detections:
        model, (height, width) = self._model, frame.shape[:2]
        if model.fixed_size:
            rows, columns = model.height - height, model.width - width
        else:
            rows, columns = -height % model.stride, -width % model.stride
        top, left = rows // 2, columns // 2
        padded = np.pad(frame, ((top, rows - top), (left, columns - left), (0, 0)), constant_values=PADDING)
        pixels = padded.transpose(2, 0, 1)[None].astype(model.dtype, order="C") / 255
        output = self._session.run(None, {model.input.name: pixels})[0][0].astype(np.float32)

        output = output if model.has_queries or model.end_to_end else output.T
        boxes = output[:, :4] * (padded.shape[1::-1] * 2 if model.has_queries else 1)
        if model.has_queries or not model.end_to_end:
            boxes = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
        boxes = boxes - [left, top, left, top]
        if model.end_to_end:
            found = Detections.of(boxes, output[:, 4], model.numbers[output[:, 5].astype(np.int64)])
            return best_per_box(found[(found.classes >= 0) & (found.scores >= min_score)])
        ours = np.flatnonzero(model.numbers >= 0)
        return best_per_cell(boxes, output[:, 4 + ours], min_score).renumbered(model.numbers[ours])

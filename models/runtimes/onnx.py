"""The CPU path: ONNX Runtime."""

import cv2
import numpy as np
import onnxruntime

from streetgrid.models.detector import best_per_cell
from streetgrid.models.runtimes.threads import FramePerThread
from streetgrid.schemas.boxes import Detections
from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.fit import Fit


def open_session(graph: bytes, origin: str) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()  # in case the caller imported it before streetgrid
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # its errors share no base class
        raise UsageError(f"ONNX Runtime cannot load {origin}: {str(error).splitlines()[0]}") from error


class OnnxDetector(FramePerThread):
    def __init__(self, graph: bytes, origin: str, fit: Fit, threads: int) -> None:
        super().__init__(fit, threads)
        self._session = open_session(graph, origin)
        self._takes_four_colours = self._session.get_inputs()[0].shape[-1] == 4  # as an 8-bit graph does

    def count_classes(self) -> int:
        return self._session.get_outputs()[1].shape[-1]

    def cells(self, frame: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's box, and its score for each class."""
        frame = cv2.cvtColor(frame, cv2.COLOR_RGB2RGBA) if self._takes_four_colours else frame
        boxes, scores = self._session.run(None, {"frames": frame[None]})
        return boxes[0], scores[0]

    def _detect_one(self, frame: np.ndarray, min_score: float) -> Detections:
        return best_per_cell(*self.cells(frame), min_score)

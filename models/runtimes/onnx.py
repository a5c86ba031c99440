"""The CPU path: ONNX Runtime, one frame per core."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime

from streetgrid.models.detector import best_per_cell
from streetgrid.schemas.boxes import Detections
from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.fit import Fit


def open_session(graph: bytes, origin: str) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # its errors share no base class
        raise UsageError(f"ONNX Runtime cannot load {origin}: {str(error).splitlines()[0]}") from error


class OnnxDetector:
    """Each frame runs alone on one thread of a pool that all callers share.

    That scales better than splitting a small network's layers between threads, keeps every core busy when only one
    segment is left, and makes a frame's result independent of its batch and of the number of workers.
    """

    batch_size = 8

    def __init__(self, graph: bytes, origin: str, fit: Fit, threads: int) -> None:
        self.fit = fit
        self._session = open_session(graph, origin)
        self._pool = ThreadPoolExecutor(threads, "detect")

    def detect(self, frames: np.ndarray, min_score: float) -> list[Detections]:
        return list(self._pool.map(lambda frame: self._detect_one(frame, min_score), frames))

    def _detect_one(self, frame: np.ndarray, min_score: float) -> Detections:
        boxes, scores = self._session.run(None, {"frames": frame[None]})
        return best_per_cell(boxes[0], scores[0], min_score)

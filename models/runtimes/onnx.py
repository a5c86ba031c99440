"""The CPU path: ONNX Runtime, in float32."""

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

    def count_classes(self) -> int:
        return self._session.get_outputs()[1].shape[-1]

    def _detect_one(self, frame: np.ndarray, min_score: float) -> Detections:
        boxes, scores = self._session.run(None, {"frames": frame[None]})
        return best_per_cell(boxes[0], scores[0], min_score)

"""The path for CPUs that compute in bfloat16: OpenVINO, on the graph that ONNX Runtime runs elsewhere."""

import os
import sys
import threading
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np

from streetgrid.models.detector import best_per_cell
from streetgrid.models.runtimes.threads import FramePerThread
from streetgrid.schemas.boxes import Detections
from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.fit import Fit

if TYPE_CHECKING:
    import openvino

CAMERA_SHAPES = ((16, 9), (4, 3), (11, 9))
ANY_SIZE = (-1, -1)


@cache
def _core() -> "openvino.Core":
    # Importing OpenVINO loads its converter, which reports the import over the network. None bars a module.
    for name in ("openvino.tools.ovc", "openvino_telemetry"):
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]
    import openvino

    return openvino.Core()


def uses_bfloat16() -> bool:
    if os.environ.get("STREETGRID_FLOAT32") == "1" or not find_spec("openvino"):  # it is installed on x86 Linux only
        return False
    return "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


class Bfloat16Detector(FramePerThread):
    """A graph that is compiled for one size is a fifth faster, but takes time and memory.

    So cameras' usual shapes get one each, and all others, as in a folder of photos, share one.
    """

    def __init__(self, graph: bytes, origin: str, fit: Fit, threads: int) -> None:
        super().__init__(fit, threads)
        try:
            self._graph = _core().read_model(graph)
        except RuntimeError as error:
            raise UsageError(f"OpenVINO cannot load {origin}: it is damaged, or no ONNX graph") from error
        self._threads, self._camera_sizes = threads, {fit.size(*shape) for shape in CAMERA_SHAPES}
        self._compiled: dict[tuple[int, int], openvino.CompiledModel] = {}
        self._compiling = threading.Lock()
        # A request holds its outputs, so each thread keeps its own.
        self._request_for = cache(lambda size, _thread: self._compiled_for(size).create_infer_request())

    def _detect_one(self, frame: np.ndarray, min_score: float) -> Detections:
        size = (frame.shape[1], frame.shape[0])
        request = self._request_for(size if size in self._camera_sizes else ANY_SIZE, threading.get_ident())
        outputs = request.infer(frame[None], share_inputs=True, share_outputs=True)
        return best_per_cell(outputs["boxes"][0], outputs["scores"][0], min_score)

    def _compiled_for(self, size: tuple[int, int]) -> "openvino.CompiledModel":
        with self._compiling:
            if size not in self._compiled:
                graph = self._graph.clone()
                graph.reshape([1, size[1], size[0], 3])
                settings = {
                    "INFERENCE_PRECISION_HINT": "bf16",
                    "PERFORMANCE_HINT": "THROUGHPUT",
                    "NUM_STREAMS": self._threads,
                    "INFERENCE_NUM_THREADS": self._threads,
                    "ENABLE_HYPER_THREADING": True,
                    "ENABLE_CPU_PINNING": False,  # decoders need the same cores
                }
                self._compiled[size] = _core().compile_model(graph, "CPU", settings)
            return self._compiled[size]

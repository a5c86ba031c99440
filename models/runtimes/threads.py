"""How detectors use a CPU: one frame per core."""

from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from streetgrid.schemas.boxes import Detections
from streetgrid.schemas.fit import Fit


class FramePerThread(ABC):
    """Each frame runs alone on one thread of a pool that all callers share.

    That scales better than splitting a small network's layers between threads, keeps every core busy when only one
    segment is left, and makes a frame's result independent of its batch and of the number of workers.
    """

    batch_size = 8

    def __init__(self, fit: Fit, threads: int) -> None:
        self.fit = fit
        self._pool = ThreadPoolExecutor(threads, "detect")

    def detect(self, frames: np.ndarray, min_score: float) -> list[Detections]:
        return list(self._pool.map(lambda frame: self._detect_one(frame, min_score), frames))

    @abstractmethod
    def _detect_one(self, frame: np.ndarray, min_score: float) -> Detections: ...

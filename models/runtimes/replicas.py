"""One model on each GPU of a machine, behind the interface of a single detector."""

import itertools
import threading
from collections.abc import Sequence

import numpy as np

from streetgrid.models.detector import Detector
from streetgrid.schemas.boxes import Detections


class Replicas:
    """A batch goes to the GPU with the fewest batches waiting."""

    def __init__(self, detectors: Sequence[Detector]) -> None:
        self.fit, self.batch_size = detectors[0].fit, detectors[0].batch_size
        self._detectors, self._waiting = detectors, [0] * len(detectors)
        self._lock = threading.Lock()
        self._turns = itertools.cycle(range(len(detectors)))

    def next_gpu(self) -> int:
        """For a decoder: each in turn."""
        return next(self._turns)

    def detect(self, frames: np.ndarray, min_score: float) -> list[Detections]:
        with self._lock:
            chosen = self._waiting.index(min(self._waiting))
            self._waiting[chosen] += 1
        try:
            return self._detectors[chosen].detect(frames, min_score)
        finally:
            with self._lock:
                self._waiting[chosen] -= 1

"""One model on each GPU of a machine, behind the interface of a single detector."""

import itertools
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np

from streetgrid.models.detector import Detector
from streetgrid.schemas.boxes import Detections

TURNS = 2  # batches for each GPU at a time: one runs while the next is copied


class _Request(NamedTuple):
    frames: np.ndarray
    min_score: float
    result: Future[list[Detections]]


class Replicas:
    """A batch goes to the least busy GPU. While all are busy, the short batches of several segments become one."""

    def __init__(self, detectors: Sequence[Detector]) -> None:
        self.fit, self.batch_size = detectors[0].fit, detectors[0].batch_size
        self._detectors, self._running = detectors, [0] * len(detectors)
        self._waiting: list[_Request] = []
        self._changed = threading.Condition()
        self._turns = itertools.cycle(range(len(detectors)))

    def next_gpu(self) -> int:
        """For a decoder: each in turn."""
        return next(self._turns)

    def detect(self, frames: np.ndarray, min_score: float) -> list[Detections]:
        own = _Request(frames, min_score, Future())
        with self._changed:
            self._waiting.append(own)
            self._changed.wait_for(lambda: own.result.running() or own.result.done() or min(self._running) < TURNS)
            batch = [] if own.result.running() or own.result.done() else self._take(own)
            gpu = self._running.index(min(self._running))
            self._running[gpu] += bool(batch)
        if batch:
            self._run(batch, gpu)
        return own.result.result()

    def _take(self, own: _Request) -> list[_Request]:
        """A request, and those that wait and fit in with it."""
        batch, room = [own], self.batch_size - len(own.frames)
        for other in self._waiting:
            if other is not own and other.frames.shape[1:] == own.frames.shape[1:] and len(other.frames) <= room:
                batch, room = [*batch, other], room - len(other.frames)
        for request in batch:
            request.result.set_running_or_notify_cancel()
        self._waiting = [request for request in self._waiting if not request.result.running()]
        return batch

    def _run(self, batch: list[_Request], gpu: int) -> None:
        try:
            frames = np.concatenate([each.frames for each in batch]) if len(batch) > 1 else batch[0].frames
            lowest = min(each.min_score for each in batch)
            results = iter(self._detectors[gpu].detect(frames, lowest))
            for frames, min_score, result in batch:
                found = list(itertools.islice(results, len(frames)))
                result.set_result(found if min_score == lowest else [each[each.scores >= min_score] for each in found])
        except BaseException as error:  # every caller in the batch raises it
            for request in (each for each in batch if not each.result.done()):
                request.result.set_exception(error)
        finally:
            with self._changed:
                self._running[gpu] -= 1
                self._changed.notify_all()

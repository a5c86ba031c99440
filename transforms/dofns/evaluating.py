"""Labelled pictures to tallies."""

from collections.abc import Callable, Iterator
from typing import Literal

import apache_beam as beam
from apache_beam.pvalue import TaggedOutput
from apache_beam.utils.shared import Shared

from streetgrid.models.detector import Detector
from streetgrid.models.nms import Nms
from streetgrid.schemas.records import Work
from streetgrid.transforms.evaluation import evaluate_chunk
from streetgrid.transforms.metrics.tally import Tally
from streetgrid.transforms.monitor import monitor_of
from streetgrid.transforms.pictures import Footage

WORK = "work"


class EvaluateChunks(beam.DoFn):
    """A chunk of `Footage` to its `Tally`, and to the `WORK` that it took."""

    def __init__(self, run_id: str, load: Callable[[], Detector], nms: Nms, min_score: float) -> None:
        self._run_id, self._load, self._nms, self._min_score = run_id, load, nms, min_score
        self._shared = Shared()
        self._detector: Detector | None = None

    def process(self, chunk: Footage) -> Iterator[Tally | TaggedOutput[Literal["work"], Work]]:
        monitor = monitor_of(self._run_id)
        with monitor.guard():
            self._detector = self._detector or self._shared.acquire(self._load)
            part, work = evaluate_chunk(chunk, self._detector, self._nms, self._min_score)
        monitor.add(frames=work.frames)
        yield part
        yield TaggedOutput(WORK, work)

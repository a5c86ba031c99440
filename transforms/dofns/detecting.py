"""Segments to commits."""

from collections.abc import Callable, Iterator

import apache_beam as beam
from apache_beam.metrics import Metrics
from apache_beam.pvalue import TaggedOutput
from apache_beam.utils.shared import Shared

from streetgrid.models.detector import Detector
from streetgrid.schemas.records import Segment, Work
from streetgrid.transforms.detect import process_segment
from streetgrid.transforms.dofns.planning import UNFINISHED, AnUnfinished
from streetgrid.transforms.job import Job
from streetgrid.transforms.output.lease import working_on
from streetgrid.transforms.plan import Unfinished


class DetectSegments(beam.DoFn):
    """Decodes, detects and commits a `Segment`, in one step so that pixels never cross a Beam edge.

    Yields the `Work` done, or an `UNFINISHED` problem. `load` is called once per process, and only if there is work.
    """

    def __init__(self, job: Job, load: Callable[[], Detector]) -> None:
        self._job, self._load, self._shared = job, load, Shared()
        self._detector: Detector | None = None

    def process(self, segment: Segment) -> Iterator[Work | AnUnfinished]:
        with working_on(self._job):
            self._detector = self._detector or self._shared.acquire(self._load)
            try:
                commit = process_segment(self._job, segment, self._detector)
            except Unfinished as unfinished:
                yield TaggedOutput(UNFINISHED, unfinished.problem)
                return
        Metrics.counter("streetgrid", "frames_analysed").inc(commit.frames)
        yield Work(commit.frames, commit.stop_s - commit.start_s, commit.seconds)

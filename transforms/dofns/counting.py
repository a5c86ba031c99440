"""An output's records to chains of footage, and those to totals."""

from collections.abc import Iterator

import apache_beam as beam
from apache_beam.metrics import Metrics
from apache_beam.pvalue import TaggedOutput

from streetgrid.transforms.counting.intervals import Totals
from streetgrid.transforms.counting.job import CountJob, CountTask, count_chain, plan_counts
from streetgrid.transforms.dofns.planning import PROBLEMS, AProblem
from streetgrid.transforms.output.lease import working_on


class PlanChains(beam.DoFn):
    """Any one element to a `CountTask` for each unbroken stretch of a camera's footage."""

    def __init__(self, job: CountJob) -> None:
        self._job = job

    def process(self, _: None) -> Iterator[CountTask | AProblem]:
        with working_on(self._job):
            tasks, problems = plan_counts(self._job)
        yield from sorted(tasks, key=lambda task: -task.chain.duration_s)
        yield from (TaggedOutput(PROBLEMS, problem) for problem in problems)


class CountChains(beam.DoFn):
    """Tracks a chain, unless that was done before, and yields its `Totals`."""

    def __init__(self, job: CountJob) -> None:
        self._job = job

    def process(self, task: CountTask) -> Iterator[Totals]:
        with working_on(self._job):
            totals = count_chain(self._job, task)
        Metrics.counter("streetgrid", "frames_counted").inc(totals.frames)
        yield totals

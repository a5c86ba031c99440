"""The Beam graphs of `run` and `count`, which are the same on every runner."""

from collections.abc import Callable, Sequence

import apache_beam as beam
from apache_beam.pvalue import AsList, AsSingleton

from streetgrid.models.detector import Detector
from streetgrid.pipeline.report.write import write_run_report
from streetgrid.schemas.records import Problem, Work
from streetgrid.transforms.counting.intervals import Totals
from streetgrid.transforms.counting.job import CountJob
from streetgrid.transforms.dofns.counting import CountChains, PlanChains
from streetgrid.transforms.dofns.detecting import DetectSegments
from streetgrid.transforms.dofns.planning import (
    PASSED_OVER,
    PROBLEMS,
    UNFINISHED,
    ListVideos,
    PlanSegments,
    SpreadVideos,
)
from streetgrid.transforms.dofns.scoring import Score
from streetgrid.transforms.dofns.summarising import LABELLED, ListRecords, MatchSegments, SummariseVideo
from streetgrid.transforms.job import Job
from streetgrid.transforms.output.lease import working_on
from streetgrid.transforms.output.ledger import SegmentId


class WriteReport(beam.DoFn):
    """The run's one `Work`, with all else as side inputs, to the whole-output tables and the report."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def process(self, work: Work, **results: object) -> None:
        with working_on(self._job):
            write_run_report(self._job, work, **results)  # type: ignore[arg-type]


class WriteCounts(beam.DoFn):
    """Any one element, with the totals as a side input, to the tables of counts and their part of the report."""

    def __init__(self, job: CountJob) -> None:
        self._job = job

    def process(self, _: None, totals: list[Totals], problems: list[Problem]) -> None:
        from streetgrid.pipeline.report.counts import write_count_report  # a run has no need of DuckDB

        with working_on(self._job):
            write_count_report(self._job, totals, problems)


def build_count(root: beam.Pipeline, job: CountJob) -> None:
    start = root | "Start" >> beam.Create([None])
    planned = start | beam.ParDo(PlanChains(job)).with_outputs(PROBLEMS, main="tasks")
    totals = planned.tasks | "SpreadChains" >> beam.Reshuffle() | beam.ParDo(CountChains(job))
    start | beam.ParDo(WriteCounts(job), totals=AsList(totals), problems=AsList(planned[PROBLEMS]))


def build(
    root: beam.Pipeline,
    job: Job,
    load: Callable[[], Detector],
    broken: frozenset[SegmentId] = frozenset(),
    notes: Sequence[Problem] = (),
) -> None:
    listed = (
        root
        | "Start" >> beam.Create([None])
        | beam.ParDo(ListVideos(job, broken)).with_outputs(PASSED_OVER, PROBLEMS, main="tasks")
    )
    planned = listed.tasks | SpreadVideos() | beam.ParDo(PlanSegments(job)).with_outputs(UNFINISHED, main="segments")
    detected = (
        planned.segments
        | "SpreadSegments" >> beam.Reshuffle()
        | beam.ParDo(DetectSegments(job, load)).with_outputs(UNFINISHED, main="work")
    )
    # The total exists only once every segment is committed, so what follows reads a finished output.
    work = detected.work | "TotalWork" >> beam.CombineGlobally(Work.total)
    summarised = (
        work
        | beam.ParDo(ListRecords(job))
        | "SpreadRecords" >> beam.Reshuffle()
        | beam.ParDo(SummariseVideo(job)).with_outputs(LABELLED, main="summaries")
    )
    results = {
        "summaries": AsList(summarised.summaries),
        "passed_over": AsSingleton(listed[PASSED_OVER]),
        "unfinished": AsList((planned[UNFINISHED], detected[UNFINISHED]) | "AllUnfinished" >> beam.Flatten()),
        "camera_problems": AsList(listed[PROBLEMS]),
        "notes": list(notes),
    }
    if job.labels:
        matched = summarised[LABELLED] | beam.ParDo(MatchSegments(job)).with_outputs(PROBLEMS, main="tallies")
        scores, errors = matched.tallies | Score(job.settings.min_score)
        results |= {
            "scores": AsList(scores),
            "errors": AsSingleton(errors),
            "label_problems": AsList(matched[PROBLEMS]),
        }
    work | beam.ParDo(WriteReport(job), **results)

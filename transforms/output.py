"""Writing to an output, and reading from one."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import AsList, AsSingleton, TaggedOutput

from streetgrid.models.evaluation.results import Errors
from streetgrid.models.evaluation.scores import ClassScore
from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.observations import Observation
from streetgrid.schemas.records import Problem, RunStatistics, Video
from streetgrid.transforms.base import SpreadBy, WithNamedOutputs
from streetgrid.transforms.count import FindEvents, SumWindows
from streetgrid.transforms.evaluate import MatchWindows, ScoreMatches
from streetgrid.transforms.metrics.counts import CountLabels
from streetgrid.transforms.metrics.segments import VideoLabels
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.plumbing.processes import PerProcess
from streetgrid.transforms.store.deriving import Plan, check_count, outdated, plan_tables, stage_rows
from streetgrid.transforms.store.opening import for_deriving
from streetgrid.transforms.store.output import Output
from streetgrid.transforms.store.publishing import Reporter, RunOutcome, publish
from streetgrid.transforms.track import TrackWindows
from streetgrid.transforms.windows.planning import Window
from streetgrid.transforms.windows.tables import boxes_table, frames_table, in_row_groups, window_frames, with_camera
from streetgrid.transforms.windows.tracking import track_window


class Stored(NamedTuple):
    """The outputs of `ReadOutput`."""

    detections: beam.PCollection  # pyarrow Tables, with the rows of the output's own
    frames: beam.PCollection
    windows: beam.PCollection  # a `Window` for each hour of each camera, for `TrackObjects`


class WriteOutput(beam.PTransform):
    """Commits each observation of `DetectObjects` as it is made, and at the end brings the public tables up to date.

    Args:
        output: from `open_output`. The observations must come from `ReadNewVideos` and `DetectObjects` of the same.
        labels: those that `ReadNewVideos` was given, for the `metrics` table.
        report: draws the report. Without it, the output has none until the next `run` or `count`.
    """

    def __init__(self, output: Output, labels: VideoLabels | None = None, report: Reporter | None = None) -> None:
        super().__init__()
        self._output, self._labels, self._report = output, labels, report

    def expand(self, found: Any) -> beam.PCollection:
        committed = found.observations | beam.ParDo(CommitObservations(self._output))
        # A side input is whole only once every segment is committed, so what follows reads a finished first stage.
        start = committed.pipeline | "Start" >> beam.Impulse()
        run = start | "Outcome" >> beam.Map(_outcome, AsList(committed), AsList(found.errors))
        return run | PublishTables(self._output, labels=self._labels, report=self._report)


class PublishTables(beam.PTransform):
    """The second stage: makes the public files of the windows that are out of date, and publishes all at once.

    It takes one element, which sets it off: a run's `RunOutcome`, or any other.

    Args:
        interval_s: if given, the windows are tracked and counted too.
        forget: the names of videos whose rows are to go.
        count_labels: what to measure the counts against.
    """

    def __init__(
        self,
        output: Output,
        interval_s: int | None = None,
        forget: Collection[str] = (),
        labels: VideoLabels | None = None,
        report: Reporter | None = None,
        count_labels: CountLabels | None = None,
    ) -> None:
        super().__init__()
        self._count_labels = count_labels
        self._output, self._interval_s, self._labels, self._report = output, interval_s, labels, report
        self._plan = PerProcess(partial(plan_tables, output, forget))  # so a local run works it out once

    def expand(self, start: beam.PCollection) -> beam.PCollection:
        output, interval_s, labels = self._output, self._interval_s, self._labels
        listing = ListOutdated(output, self._plan, interval_s, set(labels.sources) if labels else ())
        listed = start | beam.ParDo(listing).with_outputs("to_count", "labelled", main="windows")
        awaited = {
            "staged": AsList(listed.windows | "SpreadRows" >> SpreadBy(_window_key) | beam.ParDo(StageRows(output)))
        }
        if interval_s:
            awaited["counted"] = AsList(
                listed.to_count
                | "SpreadTracks" >> SpreadBy(_window_key)
                | beam.ParDo(TrackWindows(output), staged=awaited["staged"])  # which has done the tracking
                | beam.ParDo(FindEvents())
                | beam.ParDo(SumWindows(interval_s, output))
                | beam.Keys()
            )
        if labels:
            spread = listed.labelled | "SpreadLabelled" >> SpreadBy(_name_of)
            matched = spread | beam.ParDo(MatchWindows(output, labels)).with_outputs(
                "errors", "detector", main="results"
            )
            alone = matched.detector | "ScoreDetector" >> ScoreMatches(output.settings.min_score)
            scored = matched.results | ScoreMatches(output.settings.min_score)
            awaited |= {
                "scores": AsList(scored.scores),
                "detector_scores": AsList(alone.scores),
                "mistakes": AsSingleton(scored.mistakes),
                "label_problems": AsList(matched.errors),
            }
        return start | beam.ParDo(
            Publish(output, self._plan, interval_s, labels, self._report, self._count_labels), **awaited
        )


class ReadOutput(WithNamedOutputs):
    """Reads what an output has observed, as its cameras file now places it. It writes nothing, and takes no lease.

    Args:
        output: the folder of a run.
        cameras: a cameras file, as for `count`. By default, the one that the output was last given.

    Returns:
        `Stored`.
    """

    def __init__(self, output: storage.Location, cameras: storage.Location | None = None) -> None:
        super().__init__()
        self._output = for_deriving(output, cameras)
        if self._output.manifest.format_version == 1:
            raise UsageError(f"{self._output.url} is of format 1; a run or a count migrates it")

    def expand(self, begin: Any) -> Stored:
        windows = begin | beam.Impulse() | beam.ParDo(ListWindows(self._output)) | SpreadBy(_window_key)
        tables = windows | beam.ParDo(TabulateWindows()).with_outputs("frames", main="detections")
        return Stored(tables.detections, tables.frames, windows)


class CommitObservations(beam.DoFn):
    """Writes an `Observation` to the output, and yields the `RunStatistics` of making it."""

    def __init__(self, output: Output) -> None:
        self._output = output

    def process(self, observation: Observation) -> Iterator[RunStatistics]:
        with self._output.working():
            self._output.commit(observation)
        yield observation.statistics


class ListWindows(beam.DoFn):
    """Yields every `Window` of an output, whatever element it is given."""

    def __init__(self, output: Output) -> None:
        self._output = output

    def process(self, _: object) -> list[Window]:
        return plan_tables(self._output).windows


class ListOutdated(beam.DoFn):
    """Yields each `Window` whose rows are out of date, whatever element it is given.

    Those that are to be counted leave by the output `to_count`, and labelled videos and their windows by `labelled`.
    """

    def __init__(
        self, output: Output, plan: PerProcess[Plan], interval_s: int | None = None, labelled: Collection[str] = ()
    ) -> None:
        self._output, self._plan, self._interval_s, self._labelled = output, plan, interval_s, labelled

    def process(
        self, _: object
    ) -> Iterator[Window | TaggedOutput[Literal["to_count"], Window] | TaggedOutput[Literal["labelled"], Any]]:
        with self._output.working():
            self._output.publisher.finish()  # a runner may repeat this step after part of the publishing
            plan = self._plan.get()
            if self._interval_s and not plan.has_forgotten:
                check_count(self._output, plan, self._interval_s)
            windows, to_count = outdated(self._output, plan, self._interval_s)
            self._output.monitor.add(windows_planned=len(windows) + len(to_count))
        yield from windows
        yield from (TaggedOutput("to_count", window) for window in to_count)
        yield from (TaggedOutput("labelled", video) for video in plan.videos if video.name in self._labelled)
        for window in plan.windows if self._labelled else ():
            if any(each.video.name in self._labelled for _, videos in window.recordings for each in videos):
                yield TaggedOutput("labelled", window)


class StageRows(beam.DoFn):
    """Stages a `Window`'s files of `detections` and `frames`, and yields its name."""

    def __init__(self, output: Output) -> None:
        self._output = output

    def process(self, window: Window) -> Iterator[str]:
        with self._output.working():
            stage_rows(self._output, window)
            self._output.monitor.add(windows=1)
        yield window.name


class TabulateWindows(beam.DoFn):
    """Yields a `Window`'s detections as tables, and its frames by the output `frames`."""

    def process(self, window: Window) -> Iterator[pa.Table | TaggedOutput[Literal["frames"], pa.Table]]:
        placed = window_frames(window, None if window.settings.per_frame else track_window(window))
        camera = window.camera.name
        for rows in in_row_groups(placed.frames.counts):
            yield with_camera(boxes_table(placed[rows], window.settings.classes), camera)
            yield TaggedOutput("frames", with_camera(frames_table(placed[rows]), camera))


class Publish(beam.DoFn):
    """Publishes all that was staged, with the tables that cover the whole output, and yields the output's URL.

    Its element is a run's `RunOutcome`, or any other. Its side inputs are there to be waited for, or are the scores.
    """

    def __init__(
        self,
        output: Output,
        plan: PerProcess[Plan],
        interval_s: int | None = None,
        labels: VideoLabels | None = None,
        report: Reporter | None = None,
        count_labels: CountLabels | None = None,
    ) -> None:
        self._count_labels = count_labels
        self._output, self._plan, self._interval_s = output, plan, interval_s
        self._labels, self._report = labels, report

    def process(
        self,
        element: object,
        scores: Sequence[ClassScore] = (),
        detector_scores: Sequence[ClassScore] = (),
        mistakes: Errors | None = None,
        label_problems: Sequence[Problem] = (),
        **_: object,
    ) -> Iterator[str]:
        run = element if isinstance(element, RunOutcome) else None
        if run and self._labels:
            problems = [*run.problems, *self._labels.problems, *label_problems]
            run = RunOutcome(run.statistics, problems, sorted(self._labels.sources), scores, mistakes, detector_scores)
        with self._output.working():
            self._output.publisher.finish()
            publish(self._output, self._plan.get(), run, self._interval_s, self._report, self._count_labels)
        yield self._output.url


def _outcome(_: object, statistics: Iterable[RunStatistics], problems: Iterable[Problem]) -> RunOutcome:
    return RunOutcome(RunStatistics.total(statistics), list(problems))


def _name_of(part: Window | Video) -> str:
    return part.name


def _window_key(window: Window) -> str:
    return f"{window.camera.name}/{window.name}"

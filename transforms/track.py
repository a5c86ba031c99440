"""From observations to windows, and from those to tracks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import TaggedOutput

from streetgrid.schemas.observations import Observation
from streetgrid.schemas.records import Problem
from streetgrid.transforms.base import WithNamedOutputs
from streetgrid.transforms.counting.refusals import check_shapes
from streetgrid.transforms.store.deriving import stage_tracks, tracked_window
from streetgrid.transforms.store.identity import mark_copies
from streetgrid.transforms.store.output import Output, working_on
from streetgrid.transforms.windows.planning import Window, plan_windows
from streetgrid.transforms.windows.tables import detections_tables, tracks_tables, window_frames, with_camera
from streetgrid.transforms.windows.tracking import TrackedWindow, track_window


class Windows(NamedTuple):
    windows: beam.PCollection  # a `Window` for each hour of each camera
    errors: beam.PCollection  # a `Problem` for each video that overlaps another, and the like


class Tracked(NamedTuple):
    tracks: beam.PCollection  # pyarrow Tables, with a row for each box of a track
    windows: beam.PCollection  # a `TrackedWindow` for each window, for `FindCrossings`
    detections: beam.PCollection  # pyarrow Tables, as `run` writes them: every frame's boxes, of brief tracks too


class GroupIntoWindows(WithNamedOutputs):
    """Gathers the observations of `DetectObjects` into windows: an hour of one camera each, with its margins.

    Returns:
        `Windows`.
    """

    def expand(self, observations: beam.PCollection) -> Windows:
        planned = (
            observations
            | "WithoutFiles" >> beam.Map(lambda each: (each.video.camera.name, each._replace(parquet=b"")))
            | "ByCamera" >> beam.GroupByKey()
            | beam.ParDo(PlanWindows()).with_outputs("errors", "wanted", main="windows")
        )
        files = observations | "Files" >> beam.Map(lambda each: (_file_key(each), each.parquet))
        sent = (planned.wanted, files) | "ByFile" >> beam.CoGroupByKey() | beam.FlatMapTuple(_send_to_windows)
        windows = (planned.windows, sent) | "ByWindow" >> beam.CoGroupByKey() | beam.MapTuple(_with_files)
        return Windows(windows, planned.errors)


class TrackObjects(WithNamedOutputs):
    """Follows the objects in each `Window`, of `GroupIntoWindows` or of `ReadOutput`.

    Returns:
        `Tracked`.
    """

    def expand(self, windows: beam.PCollection) -> Tracked:
        tracked = windows | beam.ParDo(TrackWindows())
        return Tracked(tracked | beam.FlatMap(_tables_of), tracked, tracked | beam.FlatMap(_detections_of))


class PlanWindows(beam.DoFn):
    """Takes one camera's observations, without their files, and yields each `Window` under its key.

    By the output `wanted` it says which window wants which file, and by `errors` what a count will leave out.
    """

    def process(
        self, camera: tuple[str, Iterable[Observation]]
    ) -> Iterator[
        tuple[str, Window] | TaggedOutput[Literal["wanted"], tuple[str, str]] | TaggedOutput[Literal["errors"], Problem]
    ]:
        by_video = defaultdict(list)
        for observation in sorted(camera[1], key=lambda each: each.record.start):
            by_video[observation.video.version.root, observation.video.name].append(observation)
        videos = mark_copies(
            [replace(own[0].video, segments=tuple(o.record for o in own)) for own in by_video.values()]
        )
        windows, problems = plan_windows(videos, observation.settings)
        if windows:
            check_shapes([windows[0].camera], {camera[0]: windows[0].size}, "the cameras file")
        for window in windows:
            yield (key := f"{camera[0]}/{window.name}"), window
            yield from (TaggedOutput("wanted", (path, key)) for path in set(window.paths()))
        copies = (note for video in videos for note in video.notes if note.stage == "copy")
        yield from (TaggedOutput("errors", problem) for problem in (*copies, *problems))


class TrackWindows(beam.DoFn):
    """Tracks a `Window`, and yields it as a `TrackedWindow`.

    With an output, it stages the window's file of `tracks`, and tracks only what the output has not tracked before.
    The side input `staged` is there only to be waited for.
    """

    def __init__(self, output: Output | None = None) -> None:
        self._output = output
        self._published: dict[str, str] | None = None

    def process(self, window: Window, staged: object = None) -> Iterator[TrackedWindow]:
        with working_on(self._output) as monitor:
            tracked = tracked_window(self._output, window) if self._output else track_window(window)
            if self._output:
                self._published = self._published or self._output.publisher.read().files
                stage_tracks(self._output, tracked, self._published)
            monitor.add(windows=1)
        yield tracked


def _file_key(observation: Observation) -> str:
    return observation.record.path(observation.video.version.key)


def _send_to_windows(path: str, group: Any) -> Iterator[tuple[str, tuple[str, bytes]]]:
    windows, files = group
    parquet = next(iter(files))
    return ((window, (path, parquet)) for window in windows)


def _with_files(_: str, group: Any) -> Window:
    (window,), files = group
    return replace(window, files=dict(files))


def _tables_of(tracked: TrackedWindow) -> Iterator[pa.Table]:
    return (with_camera(table, tracked.window.camera.name) for table in tracks_tables(tracked))


def _detections_of(tracked: TrackedWindow) -> Iterator[pa.Table]:
    tables = detections_tables(tracked.window, window_frames(tracked.window, tracked))
    return (with_camera(table, tracked.window.camera.name) for table in tables)

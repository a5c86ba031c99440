"""Frames and their boxes as rows of the public tables."""

import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streetgrid.schemas.observations import Observation, read_frames
from streetgrid.schemas.tables import COMPRESSION, CORNERS, DETECTIONS, FRAMES, MOTION, ROW_GROUP, TRACKS
from streetgrid.transforms.cameras.clock import clock_columns, clocks_at, microseconds
from streetgrid.transforms.windows.linking import SECOND
from streetgrid.transforms.windows.planning import Window
from streetgrid.transforms.windows.reading import PlacedFrames, read_own, rows_by_number
from streetgrid.transforms.windows.tracking import TrackedWindow

TIME_BINS = 120


@dataclass(frozen=True)
class Activity:
    """How many boxes a window holds over its time, for the report."""

    camera: str
    start: datetime | None  # the local time of its first frame
    length_s: float  # where no time is known, its videos are laid end to end
    bin_s: float
    bins: list[list[int]]  # for each bin that has a frame: its number, its frames, and its boxes of each class


def frames_table(placed: PlacedFrames) -> pa.Table:
    frames, clocks = placed.frames, np.zeros((2, len(placed.frames)), "datetime64[us]")
    for number, rows in rows_by_number(placed.video_of_frame):
        clocks[:, rows] = clock_columns(placed.videos[number].start, frames.times_s[rows])
    names = pa.array([video.name for video in placed.videos]).take(placed.video_of_frame)
    columns = [names, frames.indices, frames.times_s, *clocks, *frames.sizes.T, frames.counts, ~frames.seen]
    return pa.table(columns, schema=FRAMES)


def boxes_table(placed: PlacedFrames, labels: Sequence[str], schema: pa.Schema = DETECTIONS) -> pa.Table:
    """A row for each box."""
    moments, found, marks = frames_table(placed).take(placed.frames.frame_of_box), placed.frames.found, placed.marks
    columns = dict(zip((*moments.column_names, *CORNERS), (*moments.columns, *found.boxes.T), strict=True))
    columns |= {"label": pa.array(labels).take(found.classes), "score": found.scores}
    columns |= {name: marks[name].copy() for name in ("interpolated", "rider")}
    columns |= {
        name: pa.array(marks["motion"][:, n].copy(), from_pandas=True)
        for n, name in enumerate(MOTION)
        if name in schema.names
    }
    return pa.table(
        columns | {"track_id": pa.array(marks["track_id"].copy(), mask=marks["track_id"] == 0)}, schema=schema
    )


def detections_tables(window: Window, placed: PlacedFrames, schema: pa.Schema = DETECTIONS) -> Iterator[pa.Table]:
    """`boxes_table`, a row group at a time."""
    return (boxes_table(placed[rows], window.settings.classes, schema) for rows in in_row_groups(placed.frames.counts))


def tracks_tables(tracked: TrackedWindow) -> Iterator[pa.Table]:
    """A window's rows of the `tracks` table."""
    window = tracked.window
    for _, placed in tracked.recordings:
        placed = placed.with_boxes(placed.marks["real"]).shown(window.camera, window.settings.min_score)
        yield from detections_tables(window, placed[np.flatnonzero(placed.is_own)], TRACKS)


def with_camera(table: pa.Table, camera: str) -> pa.Table:
    """As `query` shows it. In a file, the folder's name gives the camera."""
    return table.add_column(1, "camera", pa.repeat(camera, len(table)))


def observed_frames(observation: Observation) -> PlacedFrames:
    placed = PlacedFrames.of(read_frames(observation.parquet), observation.video)
    return placed.shown(observation.video.camera, observation.settings.min_score)


def window_frames(window: Window, tracked: TrackedWindow | None = None, floor: float | None = None) -> PlacedFrames:
    """A window's own frames, with the boxes that get rows: those of its tracks if given, and else the detector's.

    Videos with no time follow one another, each from where the last one ended. `floor` stands in for `min_score`.
    """
    floor = window.settings.min_score if floor is None else floor
    own = list(tracked.own_frames() if tracked else (read_own(window, each, floor) for each in window.recordings))
    parts = [part for part in own if len(part.frames)]
    whole = PlacedFrames.join(parts or own[:1]).shown(window.camera, floor)
    if window.is_timed:
        return whole[np.argsort(whole.times_us, kind="stable")]
    lengths_us = [part.times_us[-1] + microseconds(part.videos[0].version.step_s) for part in parts]
    whole.times_us[:] += np.repeat(np.cumsum([0, *lengths_us])[:-1], [len(part.frames) for part in parts])
    return whole


def activity_of(window: Window, placed: PlacedFrames) -> Activity:
    if not len(placed.frames):  # frames may step right over an hour
        return Activity(window.camera.name, None, 0, 1, [])
    first, last = (placed.videos[placed.video_of_frame[end]] for end in (0, -1))
    times_s = (placed.times_us - placed.times_us[0]) / SECOND
    length_s = float(times_s[-1]) + last.version.step_s
    bin_s = max(1.0, length_s / TIME_BINS, float(np.median(np.diff(times_s, append=length_s))))
    bins = (times_s / bin_s + 1e-6).astype(int)
    totals = np.zeros((bins[-1] + 1, 2 + len(window.settings.classes)), int)
    totals[:, 0], totals[:, 1] = np.arange(len(totals)), np.bincount(bins)
    np.add.at(totals[:, 2:], (bins[placed.frames.frame_of_box], placed.frames.found.classes), 1)
    start = clocks_at(first.start, float(placed.frames.times_s[0]))[0]
    return Activity(window.camera.name, start, length_s, bin_s, totals[totals[:, 1] > 0].tolist())


def in_row_groups(counts: np.ndarray) -> list[np.ndarray]:
    """Splits the rows of frames, which have so many boxes each, so that a part has a row group's worth."""
    groups = np.maximum(counts, 1).cumsum() // ROW_GROUP
    return np.split(np.arange(len(counts)), np.flatnonzero(np.diff(groups)) + 1)


def to_parquet(tables: Iterable[pa.Table], schema: pa.Schema) -> bytes:
    """Small tables are joined, since a row group of a few rows is slow to read."""
    buffer, held = io.BytesIO(), list[pa.Table]()
    with pq.ParquetWriter(buffer, schema, compression=COMPRESSION) as writer:
        for table in filter(len, tables):
            held.append(table)
            if sum(map(len, held)) >= ROW_GROUP / 2:
                writer.write_table(pa.concat_tables(held))
                held = []
        if held:
            writer.write_table(pa.concat_tables(held))
    return buffer.getvalue()

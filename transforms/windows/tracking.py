"""The tracks of a window. Its neighbours track the margins too, and give a track that they share the same id."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streetgrid.models.tracking.builder import Tracks, build_tracks
from streetgrid.models.tracking.filling import Filled, fill_tracks
from streetgrid.models.tracking.timeline import Sightings, Timeline
from streetgrid.schemas.observations import WEAK_SCORE
from streetgrid.schemas.records import digest_of
from streetgrid.schemas.tables import COMPRESSION
from streetgrid.transforms.windows.linking import SECOND
from streetgrid.transforms.windows.planning import MARGIN, WINDOW, Recording, Window
from streetgrid.transforms.windows.reading import MARKS, PlacedFrames, read_for_tracking, read_overlaps
from streetgrid.transforms.windows.speeds import ground_motion

WITH_MARGINS = (-MARGIN, WINDOW + MARGIN)
ID_BASES = 999 * 10**12  # so an id has at most 15 digits, which a float and a spreadsheet keep
IDS_PER_FRAME = 1009  # more than a frame has boxes; a prime, so that the last digits of ids differ


class TrackedRecording(NamedTuple):
    recording: Recording
    placed: PlacedFrames  # in the window and its margins, with each track's box in each frame, whatever its score


@dataclass(frozen=True, eq=False)
class TrackedWindow:
    window: Window
    recordings: list[TrackedRecording]
    overlaps: list[PlacedFrames]  # the frames that an earlier video has shown too, which get rows and are not counted
    tracks: Tracks

    def own_frames(self) -> Iterator[PlacedFrames]:
        """Those of the hour itself, for each recording and each overlap."""
        for placed in (*(each.placed for each in self.recordings), *self.overlaps):
            yield placed[np.flatnonzero(placed.is_own)]

    def packed_tracks(self) -> bytes:
        """All that tracking found out, so that a count, or a moved line, needs none of it done again."""
        pq.write_table(pa.table(list(self.tracks), Tracks._fields), buffer := io.BytesIO(), compression=COMPRESSION)
        return buffer.getvalue()


def track_window(
    window: Window, packed: bytes | None = None, floor: float = WEAK_SCORE, reach_us: tuple[int, int] = WITH_MARGINS
) -> TrackedWindow:
    """Reads a window's observations, tracks them, and fills each track's frames.

    Args:
        packed: `packed_tracks` of an earlier call, which are then not worked out again.
        floor: the lowest score to read. Boxes that are too weak to link are only carried to the frames near them.
        reach_us: from when to when to read, on the window's clock.
    """
    floor = min(floor, window.settings.min_score)
    parts = [read_for_tracking(window, recording, floor, reach_us) for recording in window.recordings]
    parts += read_overlaps(window, floor)
    whole = PlacedFrames.join(parts)
    sightings = _sightings(window, whole, np.concatenate([after_gap(part) for part in parts]))
    if packed:
        table = pq.ParquetFile(pa.BufferReader(packed)).read(use_threads=False)
        tracks = Tracks(*(column.to_numpy() for column in table.columns))
    else:
        tracks = build_tracks(sightings, window.settings.min_score)
    whole = _with_boxes(whole, fill_tracks(sightings, tracks), tracks)
    whole.marks["motion"] = ground_motion(window, whole)
    parts = [whole[np.arange(*ends)] for ends in pairwise(np.cumsum([0, *(len(part.frames) for part in parts)]))]
    recordings = list(map(TrackedRecording, window.recordings, parts))
    return TrackedWindow(window, recordings, parts[len(recordings) :], tracks)


def after_gap(placed: PlacedFrames) -> np.ndarray:
    """(frames,) true for the first frame, and for each that follows a gap in the footage."""
    gaps_s = np.array([video.version.gap_s for video in placed.videos])[placed.video_of_frame]
    return np.diff(placed.times_us, prepend=-np.inf) > gaps_s * SECOND


def begins_shot(placed: PlacedFrames, gaps: np.ndarray) -> np.ndarray:
    """(frames,) true after each of the gaps, and after a cut."""
    return gaps | np.roll(placed.frames.ends_shot, 1)


def _sightings(window: Window, placed: PlacedFrames, gaps: np.ndarray) -> Sightings:
    frames, frame_of_box = placed.frames, placed.frames.frame_of_box
    timeline = Timeline(placed.times_us, begins_shot(placed, gaps), frames.seen, frames.shifts)
    found = replace(frames.found, boxes=frames.found.boxes / np.tile(frames.sizes, 2)[frame_of_box])
    return Sightings(timeline, frame_of_box, found, frames.colours, window.settings.class_list)


def _with_boxes(placed: PlacedFrames, filled: Filled, tracks: Tracks) -> PlacedFrames:
    corners = filled.found.boxes * np.tile(placed.frames.sizes, 2).astype(np.float32)[filled.frames]
    frames = placed.frames.holding(replace(filled.found, boxes=corners), filled.frames)
    numbers, marks = tracks.numbers[filled.sources], np.zeros(len(corners), MARKS)
    bases = np.array([1 + int(digest_of(video.name), 16) % ID_BASES for video in placed.videos], np.int64)
    of_frames = bases[placed.video_of_frame] + frames.indices * IDS_PER_FRAME - frames.counts.cumsum() + frames.counts

    def ids_from(time_us: int) -> np.ndarray:
        """For each box, an id made from its track's first at or after a time, or 0 where it has none."""
        later = np.flatnonzero(placed.times_us[filled.frames] >= time_us)
        distinct, firsts = np.unique(numbers[later], return_index=True)
        ids = np.zeros(numbers.max(initial=0) + 1, np.int64)
        ids[distinct] = of_frames[filled.frames[later[firsts]]] + later[firsts]
        return ids[numbers]

    marks["first_id"], onward = ids_from(0), ids_from(WINDOW)
    marks["track_id"] = np.where(onward, onward, marks["first_id"])
    marks["interpolated"], marks["rider"] = filled.interpolated, tracks.riders[filled.sources]
    marks["number"], marks["real"] = numbers, tracks.real[filled.sources]
    return replace(placed, frames=frames, marks=marks)

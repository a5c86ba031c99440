"""A window's observations, as its camera sees them: on one clock, and less what its masks hide."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from streetgrid.schemas.cameras import Camera, is_masked
from streetgrid.schemas.errors import StreetgridError
from streetgrid.schemas.observations import Frames, read_frames
from streetgrid.schemas.records import Video
from streetgrid.transforms.cameras.clock import microseconds
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.windows.linking import SECOND, LinkedVideo
from streetgrid.transforms.windows.planning import MARGIN, WINDOW, Recording, Window

MARKS = np.dtype(
    [
        ("number", np.int32),  # of its track, in this window alone; 0 where the box is the detector's own
        ("track_id", np.int64),  # 0 then too, and for a track that ends before the window
        ("first_id", np.int64),  # what the window before calls the track
        ("interpolated", bool),
        ("rider", bool),
        ("real", bool),  # whether the track is sure enough to count
        ("motion", np.float32, 3),  # as `ground_motion` gives it, once tracked
    ]
)


@dataclass(frozen=True, eq=False)
class PlacedFrames:
    """The frames of several videos, with where each lies in a window."""

    frames: Frames
    videos: Sequence[Video]
    video_of_frame: np.ndarray  # (frames,) places in `videos`
    times_us: np.ndarray  # (frames,) since the window's start
    marks: np.ndarray  # (boxes,) of `MARKS`

    @classmethod
    def of(cls, frames: Frames, video: Video, offset_us: int = 0) -> "PlacedFrames":
        times_us = offset_us + microseconds(frames.times_s)
        return cls(frames, [video], np.zeros(len(frames), int), times_us, np.zeros(len(frames.found), MARKS))

    @classmethod
    def join(cls, parts: Sequence["PlacedFrames"]) -> "PlacedFrames":
        firsts = np.cumsum([0, *(len(part.videos) for part in parts)])
        return cls(
            Frames.join([part.frames for part in parts]),
            [video for part in parts for video in part.videos],
            np.concatenate([part.video_of_frame + first for part, first in zip(parts, firsts, strict=False)]),
            np.concatenate([part.times_us for part in parts]),
            np.concatenate([part.marks for part in parts]),
        )

    def __getitem__(self, rows: np.ndarray) -> "PlacedFrames":
        marks = self.marks[self.frames.boxes_of(rows)]
        return PlacedFrames(self.frames[rows], self.videos, self.video_of_frame[rows], self.times_us[rows], marks)

    def with_boxes(self, kept: np.ndarray) -> "PlacedFrames":
        return replace(self, frames=self.frames.with_boxes(kept), marks=self.marks[kept])

    def shown(self, camera: Camera, min_score: float) -> "PlacedFrames":
        """With only the boxes that reach the score, outside the camera's masks."""
        found, sizes = self.frames.found, self.frames.sizes.repeat(self.frames.counts, axis=0)
        return self.with_boxes((found.scores >= min_score) & ~is_masked(found.boxes, camera, sizes))

    @cached_property
    def offsets(self) -> np.ndarray:
        """(frames, 2): how far the view has moved since the first frame, in shares of the picture."""
        return self.frames.shifts.cumsum(axis=0, dtype=float) - self.frames.shifts

    def moved_since(self, rows: np.ndarray) -> np.ndarray:
        """Likewise for some frames, since the first of them."""
        return self.offsets[rows] - self.offsets[rows[0]]

    @property
    def is_clock_in_doubt(self) -> np.ndarray:
        """(frames,) true for those of a video whose pace can't be trusted."""
        return np.array([video.version.is_clock_in_doubt for video in self.videos], bool)[self.video_of_frame]

    @property
    def is_own(self) -> np.ndarray:
        """(frames,) false in the margins."""
        return (self.times_us >= 0) & (self.times_us < WINDOW)


def rows_by_number(numbers: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each distinct number, with the rows that hold it, in order."""
    order = np.argsort(numbers, kind="stable")
    distinct, firsts = np.unique(numbers[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, firsts[1:]), strict=False)


def read_own(window: Window, recording: Recording, floor: float) -> PlacedFrames:
    """Every frame of the window's own hour, also where videos overlap, with the boxes that score `floor` or more."""
    return PlacedFrames.join([_read(window, each, 0, WINDOW, floor) for each in recording.videos])


def read_for_tracking(window: Window, recording: Recording, floor: float, reach_us: tuple[int, int]) -> PlacedFrames:
    """The frames between two times of the window, in order, and each moment once."""
    starts_us = (max(reach_us[0], each.offset_us + each.skip_us) for each in recording.videos)
    parts = zip(recording.videos, starts_us, strict=True)
    return PlacedFrames.join([_read(window, each, start_us, reach_us[1], floor) for each, start_us in parts])


def read_overlaps(window: Window, floor: float) -> list[PlacedFrames]:
    """What `read_for_tracking` leaves out: of each video, the start that an earlier one has shown."""
    overlapping = (each for recording in window.recordings for each in recording.videos if each.skip_us)
    return [
        _read(window, each, -MARGIN, min(WINDOW + MARGIN, each.offset_us + each.skip_us), floor) for each in overlapping
    ]


def read_between(
    folder: str, video: Video, first_s: float, last_s: float, files: Mapping[str, bytes] | None = None
) -> Frames:
    """A video's observed frames: at least those between two times. `files` are observations that need no reading."""
    reaching = (
        each
        for each in video.segments
        if each.covered and each.covered[-1][1] >= first_s and each.covered[0][0] <= last_s
    )
    paths = [segment.path(video.version.key) for segment in reaching]
    parquets = ((files or {}).get(path) or _read_observation(folder, path, video) for path in paths)
    return Frames.join([read_frames(parquet, first_s, last_s) for parquet in parquets])


def _read_observation(folder: str, path: str, video: Video) -> bytes:
    try:
        return storage.read(f"{folder}/{path}")
    except storage.StorageError as error:
        if not isinstance(error.__cause__, FileNotFoundError):
            raise
        advice = "restore them, run with that video in the archive, or give up its rows with streetgrid forget"
        raise StreetgridError(f"the observations of {video.name} are missing from {folder}; {advice}") from error


def _read(window: Window, linked: LinkedVideo, start_us: int, stop_us: int, floor: float) -> PlacedFrames:
    video = linked.video
    first_s, last_s = (start_us - linked.offset_us - 1) / SECOND, (stop_us - linked.offset_us) / SECOND
    frames = read_between(window.folder, video, first_s, last_s, window.files)
    placed = PlacedFrames.of(frames, video, linked.offset_us).shown(video.camera, floor)
    return placed[np.flatnonzero((start_us <= placed.times_us) & (placed.times_us < stop_us))]

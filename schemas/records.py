"""The small records that cross Beam's edges and that an output keeps."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Self

from streetgrid.schemas.cameras import Camera, Trust

STAGES = ("decode", "detect", "nms", "write")
LEAST_GAP_S, LONGEST_STEP_S = 2.0, 3600.0
NOTES = ("time", "stream")  # the stages whose problems are no damage
PROBE_METHOD = 1  # raise it when a probe reads some files differently, so that the next run probes each again
Seconds = tuple[float, float]


def digest_of(*facts: object) -> str:
    """Twenty hex digits that change when any of the facts does."""
    return hashlib.sha256(json.dumps(facts, default=str).encode()).hexdigest()[:20]


@dataclass(frozen=True)
class VideoFile:
    """A file of the archive, as a listing shows it."""

    name: str  # relative to the input's root
    url: str
    size: int
    stamp: str  # the time of its last change, or its ETag

    @property
    def fingerprint(self) -> str:
        """While this stays the same, the file need not be probed again."""
        return hashlib.sha256(f"{self.size} {self.stamp}".encode()).hexdigest()[:8]


@dataclass(frozen=True)
class Problem:
    """A row of the `errors` table. Times are seconds into the video."""

    video: str | None
    stage: str
    message: str
    start_s: float | None = None
    stop_s: float | None = None


@dataclass(frozen=True)
class Start:
    """When a video's first frame was recorded, as far as that is known."""

    local_time: datetime | None = None  # no zone
    recorded_at: datetime | None = None  # UTC
    zone: str | None = None
    source: str | None = None  # `path`, `pattern` or `container`


@dataclass(frozen=True)
class Version:
    """What a file held when it was probed. It says nothing of cameras, zones or masks."""

    name: str
    root: str
    fingerprint: str
    size: int = 0  # in bytes
    key: str = ""
    """Names its observations: a digest of its pictures, its length in time, and any tags that turn, mirror or stretch
    them, with hyphens between. Empty if it is unreadable."""
    marks: tuple[str, ...] = ()
    """Digests of its first 1, 2, 4, 8... packets, which stay the same when the file grows or is cut short."""
    codec: str | None = None
    width: int | None = None
    height: int | None = None
    duration_s: float | None = None
    length: int = 0  # in frames
    step_s: float = 0.0  # the usual time between two analysed frames
    created: str | None = None  # the container's creation time
    states_rate: bool = True  # false if it states none, or one that is contradicted, so that a given rate matters
    given_rate: float | None = None  # what the camera or `--rate` said at the time
    problems: tuple[Problem, ...] = ()
    given_trust: Trust | None = None  # what the camera's `trust` said at the time
    was_clock_doubted: bool = False  # by its probe
    probe_method: int = 0

    @property
    def is_outdated(self) -> bool:
        """Whether an earlier release probed it, which may have read it differently."""
        return bool(self.key) and self.probe_method < PROBE_METHOD

    @property
    def is_clock_in_doubt(self) -> bool:
        """Whether it is to give no speeds. Earlier releases recorded a guessed rate only as a problem."""
        return self.was_clock_doubted or (self.is_outdated and any("is a guess" in p.message for p in self.problems))

    @property
    def display(self) -> str:
        """The part of the key that says how its pictures are shown. It is empty for most videos."""
        return "-".join(self.key.split("-")[2:])

    @property
    def content(self) -> str:
        """The same for a copy, and for the same stream in another container."""
        return self.key.partition("-")[0]

    @property
    def gap_s(self) -> float:
        """A longer time between two analysed frames is a gap in the footage."""
        return min(LONGEST_STEP_S, max(LEAST_GAP_S, 2.5 * self.step_s))


@dataclass(frozen=True)
class SegmentRecord:
    """What the observation of one segment holds."""

    start: int
    stop: int  # one past its last frame
    frames: int  # how many were analysed
    labelled: int  # how many of those keep their boxes down to the lowest score, for AP
    covered: tuple[Seconds, ...]  # the times of the first and the last frame between gaps
    stop_s: float
    problems: tuple[Problem, ...] = ()  # with no video, since copies share a segment
    is_cut_short: bool = False  # whether its decoder died at `stop`, so that the next run is to try it again

    def problems_of(self, video: str) -> list[Problem]:
        return [replace(problem, video=video) for problem in self.problems]

    def path(self, key: str) -> str:
        """Of its file, below the folder of observations."""
        return f"{key}/{self.start:09}-{self.stop:09}-{self.labelled}.parquet"


def uncovered(segments: Iterable[SegmentRecord], length: int) -> list[tuple[int, int]]:
    """The ranges of frames that segments, which are in order, leave out of a video."""
    ends = [0, *(end for segment in segments for end in (segment.start, segment.stop)), length]
    return [(start, stop) for start, stop in zip(ends[::2], ends[1::2], strict=True) if start < stop]


def is_damaged(version: Version, segments: Iterable[SegmentRecord]) -> bool:
    """Whether the probe or a decoder met damage."""
    return any(problem.stage not in NOTES for problem in version.problems) or any(each.problems for each in segments)


@dataclass(frozen=True)
class Video:
    """A version of a file, placed on its camera and its clock, with the segments that have been observed."""

    version: Version
    camera: Camera
    start: Start = field(default_factory=Start)
    segments: tuple[SegmentRecord, ...] = ()
    notes: tuple[Problem, ...] = ()  # on its time, its copies, or a later version that can't replace it
    present: bool = True
    is_copy: bool = False

    @property
    def name(self) -> str:
        return self.version.name

    @cached_property
    def frames(self) -> int:
        return sum(segment.frames for segment in self.segments)

    @cached_property
    def end_s(self) -> float:
        """Past the probed duration where frames had to be counted."""
        return max([self.version.duration_s or 0, *(segment.stop_s for segment in self.segments)])

    def covered(self) -> list[Seconds]:
        """The times of the first and the last analysed frame between gaps."""
        joined: list[Seconds] = []
        for first_s, last_s in (times for segment in self.segments for times in segment.covered):
            is_near = joined and first_s - joined[-1][1] <= self.version.gap_s
            joined.append((joined.pop()[0] if is_near else first_s, last_s))
        return joined


@dataclass(frozen=True)
class RunStatistics:
    """What one run did, as against what the output holds."""

    frames: int = 0
    footage_s: float = 0.0
    seconds: dict[str, float] = field(default_factory=dict)  # by stage, summed over workers
    detector_frames: int = 0  # how many of the frames the detector saw

    @classmethod
    def total(cls, parts: Iterable["RunStatistics"]) -> Self:
        parts = list(parts)
        seconds = {stage: sum(part.seconds.get(stage, 0.0) for part in parts) for stage in STAGES}
        frames, seen = sum(part.frames for part in parts), sum(part.detector_frames for part in parts)
        return cls(frames, sum(part.footage_s for part in parts), seconds, seen)

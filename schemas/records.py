"""The small records that cross Beam's edges and that an output keeps."""

import hashlib
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from typing import Any, Self

from streetgrid.schemas.video import Span

STAGES = ("decode", "detect", "nms", "write")
TIME_BINS = 120
Polygon = tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class VideoFile:
    name: str  # relative to the input's root
    url: str
    size: int
    stamp: str  # the time of its last change, or its ETag

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(f"{self.size} {self.stamp}".encode()).hexdigest()[:8]


@dataclass(frozen=True)
class Problem:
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
class Video:
    """An input file, as probed."""

    name: str
    camera: str
    fingerprint: str
    start: Start = field(default_factory=Start)
    masks: tuple[Polygon, ...] = ()
    codec: str | None = None  # None if it could not be read
    width: int | None = None
    height: int | None = None
    duration_s: float | None = None
    length: int = 0  # in frames, which its commits must cover
    problems: tuple[Problem, ...] = ()

    @property
    def bin_s(self) -> float:
        """The step in which the report follows this video over time."""
        return max(1.0, (self.duration_s or 0) / TIME_BINS)

    def to_json(self) -> dict[str, Any]:
        start = {
            key: value.isoformat() if isinstance(value, datetime) else value
            for key, value in asdict(self.start).items()
        }
        return asdict(self) | {"start": start}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        start = fields["start"]
        times = {key: start[key] and datetime.fromisoformat(start[key]) for key in ("local_time", "recorded_at")}
        masks = tuple(tuple(map(tuple, mask)) for mask in fields["masks"])
        return replace(cls(**fields), start=Start(**start | times), masks=masks, problems=_problems(fields))


@dataclass(frozen=True)
class Segment:
    """The unit of work."""

    video: Video
    span: Span
    labelled: tuple[int, ...] = ()  # the frames whose low-scoring boxes are kept too, for AP


@dataclass(frozen=True)
class Commit:
    """The record that a segment is done. It is written after the segment's tables."""

    video: str
    fingerprint: str
    settings_digest: str
    start: int
    stop: int
    frames: int
    start_s: float
    stop_s: float
    activity: list[list[int]]  # for each of the video's time bins: its number, frames, and boxes of each class
    seconds: dict[str, float]  # by stage
    labelled: tuple[int, ...]
    problems: tuple[Problem, ...]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        return replace(cls(**fields), labelled=tuple(fields["labelled"]), problems=_problems(fields))


def _problems(fields: dict[str, Any]) -> tuple[Problem, ...]:
    return tuple(Problem(**problem) for problem in fields["problems"])


@dataclass(frozen=True)
class Work:
    """What this run did, as against what the output holds."""

    frames: int = 0
    footage_s: float = 0.0
    seconds: dict[str, float] = field(default_factory=dict)  # by stage, summed over workers

    @classmethod
    def total(cls, parts: Iterable["Work"]) -> Self:
        parts = list(parts)
        seconds = {stage: sum(part.seconds.get(stage, 0.0) for part in parts) for stage in STAGES}
        return cls(sum(part.frames for part in parts), sum(part.footage_s for part in parts), seconds)

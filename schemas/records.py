"""The small records that cross Beam's edges and that an output keeps."""

from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any, Self

from streetgrid.schemas.video import Span

STAGES = ("decode", "detect", "nms", "write")
Polygon = tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class VideoFile:
    name: str  # relative to the input's root
    url: str
    size: int
    stamp: str  # the time of its last change, or its ETag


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
    url: str
    camera: str
    fingerprint: str  # changes with the file, and with what the cameras file says of it
    start: Start = field(default_factory=Start)
    masks: tuple[Polygon, ...] = ()
    codec: str | None = None  # None if it could not be read
    width: int | None = None
    height: int | None = None
    duration_s: float | None = None
    length: int = 0  # in frames, which its commits must cover
    problems: tuple[Problem, ...] = ()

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
        return cls(**fields | {"start": Start(**start | times), "masks": masks, "problems": _problems(fields)})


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
    end_s: float  # the time of the last frame that was analysed
    counts: dict[str, int]  # detections by class
    seconds: dict[str, float]  # by stage
    labelled: tuple[int, ...]
    problems: tuple[Problem, ...]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        return cls(**fields | {"labelled": tuple(fields["labelled"]), "problems": _problems(fields)})


def _problems(fields: dict[str, Any]) -> tuple[Problem, ...]:
    return tuple(Problem(**problem) for problem in fields["problems"])

"""Which of a camera's files follow one another, and so are tracked as one."""

import bisect
import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from streetgrid.schemas.records import Problem, Video
from streetgrid.transforms.output.ledger import SegmentId

NAME_PRECISION_S = 1.0  # a file's name tells its start only to the second
GAP_S = 2.0  # more time than this with no frame is a gap in the footage


@dataclass(frozen=True)
class Clip:
    video: Video
    segments: tuple[SegmentId, ...]
    duration_s: float
    stamp: str = ""  # changes with the files of its detections
    offset_s: float = 0.0  # when it starts, in its chain's time
    skip_s: float = 0.0  # what an earlier clip has shown already


@dataclass(frozen=True)
class Chain:
    clips: tuple[Clip, ...]
    number: int = 0  # unique in an output, which makes its tracks' ids so

    @property
    def camera(self) -> str:
        return self.clips[0].video.camera

    @property
    def duration_s(self) -> float:
        return self.clips[-1].offset_s + self.clips[-1].duration_s

    @property
    def digest(self) -> str:
        """Changes when its tracks would."""
        parts = [(clip.segments, clip.stamp, clip.offset_s, clip.skip_s) for clip in self.clips]
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]

    def clip_at(self, time_s: float) -> Clip:
        after = bisect.bisect_right(self.clips, time_s, key=lambda clip: clip.offset_s + clip.skip_s)
        return self.clips[max(0, after - 1)]


def link(clips: Sequence[Clip]) -> tuple[list[Chain], list[Problem]]:
    """Also says where files overlap: that stretch is taken from the earlier file only."""
    on_one_clock = defaultdict(list)
    for clip in sorted(clips, key=lambda clip: (clip.video.camera, clip.video.name)):
        on_one_clock[_clock(clip.video)].append(clip)
    linked = [each for group in on_one_clock.values() for each in _link_in_time(group)]
    return [each for each in linked if isinstance(each, Chain)], [each for each in linked if isinstance(each, Problem)]


def _clock(video: Video) -> tuple[object, ...]:
    """Equal for videos whose starts can be compared. That fails in the hour that a zone repeats."""
    local, instant, zone = video.start.local_time, video.start.recorded_at, video.start.zone
    if instant:
        return video.camera, "utc", zone or (local and local - instant.replace(tzinfo=None))
    return (video.camera, "local") if local and not zone else (video.camera, "alone", video.name)


def _began(clip: Clip) -> datetime:
    return clip.video.start.recorded_at or clip.video.start.local_time or datetime.min


def _link_in_time(clips: list[Clip]) -> Iterator[Chain | Problem]:
    first, *rest = sorted(clips, key=lambda clip: (_began(clip), -clip.duration_s))
    chain = [first]
    for clip in rest:
        last, offset_s = chain[-1], (_began(clip) - _began(chain[0])).total_seconds()
        lead_s = last.offset_s + last.duration_s - offset_s
        if lead_s < -GAP_S:
            yield Chain(tuple(chain))
            chain = [clip]
        elif abs(lead_s) <= NAME_PRECISION_S:
            chain.append(replace(clip, offset_s=offset_s + lead_s))
        elif lead_s < clip.duration_s:
            chain.append(replace(clip, offset_s=offset_s, skip_s=max(0, lead_s)))
        if lead_s > NAME_PRECISION_S:
            message = (
                f"it overlaps {last.video.name} in time, so that stretch is counted from that file only; "
                "if they are two cameras, tell them apart in run's cameras file"
            )
            yield Problem(clip.video.name, "count", message, 0, min(lead_s, clip.duration_s))
    yield Chain(tuple(chain))

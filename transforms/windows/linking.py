"""Which of a camera's videos follow one another, and so are tracked as one recording."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from streetgrid.schemas.records import LEAST_GAP_S, Problem, Video
from streetgrid.transforms.cameras.clock import microseconds

SECOND = 1_000_000  # times are whole microseconds here, so that two windows agree on which of them has a frame
DAY = 86_400 * SECOND
NAME_PRECISION = SECOND  # a file's name tells its start only to the second
LEAST_GAP = round(LEAST_GAP_S * SECOND)
EPOCH = datetime(1970, 1, 1)


class LinkedVideo(NamedTuple):
    """A video, and where it lies on a clock that it shares with others."""

    video: Video
    offset_us: int  # of its first frame
    skip_us: int = 0  # how much of it an earlier video has shown already, and so is not counted

    @property
    def end_us(self) -> int:
        return self.offset_us + microseconds(self.video.end_s)


def began_us(video: Video) -> int | None:
    """Since 1970: in UTC where the instant is known, else on the camera's own clock."""
    began = video.start.recorded_at or video.start.local_time
    return (began.replace(tzinfo=None) - EPOCH) // timedelta(microseconds=1) if began else None


def link(videos: Sequence[Video]) -> tuple[list[list[LinkedVideo]], list[Problem]]:
    """One camera's recordings, and a problem for each video that overlaps an earlier one."""
    on_one_clock = defaultdict(list)
    for video in sorted(videos, key=lambda video: video.name):
        on_one_clock[_clock(video)].append(video)
    linked = [each for group in on_one_clock.values() for each in _link_in_time(group)]
    return [each for each in linked if isinstance(each, list)], [each for each in linked if isinstance(each, Problem)]


def _clock(video: Video) -> tuple[object, ...]:
    """Equal for videos whose starts can be compared. That fails in the hour that a zone repeats."""
    local, instant, zone = video.start.local_time, video.start.recorded_at, video.start.zone
    if instant:
        return "utc", zone or (local and local - instant.replace(tzinfo=None))
    return ("local",) if local and not zone else ("alone", video.name)


def _link_in_time(videos: list[Video]) -> Iterator[list[LinkedVideo] | Problem]:
    stated = (LinkedVideo(video, began_us(video) or 0) for video in videos)
    first, *rest = sorted(stated, key=lambda each: (each.offset_us, -each.end_us))
    recording = [first]
    for each in rest:
        last = recording[-1]
        lead = last.end_us - each.offset_us
        shown = _runs_on_us(last, each.offset_us) if lead > NAME_PRECISION else None
        if shown is not None or lead < -LEAST_GAP:  # it begins in a gap, within the last video or after it
            yield recording
            lead = shown or 0
            recording = [each._replace(skip_us=lead if lead > NAME_PRECISION else 0)]
        elif last.video.version.length == 1 and each.offset_us > last.offset_us:  # a snapshot has no length to follow
            recording.append(each)
        # Each day starts from the names again, or a change to old footage would shift every later window.
        elif abs(lead) <= NAME_PRECISION and each.offset_us // DAY == (began_us(last.video) or 0) // DAY:
            recording.append(each._replace(offset_us=last.end_us))
        elif each.end_us > last.end_us:
            recording.append(each._replace(skip_us=max(0, lead)))
        else:
            yield [each._replace(skip_us=lead)]
        if lead > NAME_PRECISION:
            message = (
                f"it overlaps {last.video.name} in time, so those seconds are counted from that file only; "
                "if they are two cameras, tell them apart in the cameras file"
            )
            yield Problem(each.video.name, "count", message, 0, min(lead / SECOND, each.video.end_s))
    yield recording


def _runs_on_us(linked: LinkedVideo, time_us: int) -> int | None:
    """How long after a time the video's frames go on before a gap: 0 if it lies in one, and None if none follows."""
    covered = (linked.offset_us + microseconds(linked.video.covered())).tolist()
    ends = (before[1] for before, after in zip(covered, covered[1:], strict=False) if after[0] > time_us)  # noqa: RUF007
    return next((max(0, end - time_us) for end in ends), None)

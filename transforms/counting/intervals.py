"""Intervals on a camera's clock."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime, time, timedelta
from typing import NamedTuple

from streetgrid.transforms.cameras.clock import clocks_at
from streetgrid.transforms.windows.linking import SECOND
from streetgrid.transforms.windows.planning import Recording

DAY_S = 86_400
CLOCKS_CHANGE_S = 900  # only ever on a quarter of an hour
_UNITS = {"s sec secs second seconds": 1, "m min mins minute minutes": 60, "h hr hour hours": 3600, "d day": DAY_S}


def parse_interval(given: str | timedelta) -> int:
    """In seconds. Raises ValueError."""
    text = f"{given.total_seconds():g}s" if isinstance(given, timedelta) else str(given)
    found = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) *([a-z]+)", text.strip().lower())
    unit = next((seconds for names, seconds in _UNITS.items() if found and found[2] in names.split()), None)
    if not found or not unit:
        raise ValueError(f"'{text}' is not a length of time with its unit, such as 15min, 1h or 30s")
    seconds = float(found[1]) * unit
    if seconds < 1 or seconds % 1 or DAY_S % seconds:
        raise ValueError(f"{text} does not divide a day evenly, in whole seconds; try 5min, 15min or 1h")
    return int(seconds)


class Interval(NamedTuple):
    """Has a start, local or else in UTC, or else a video and an offset in it."""

    interval_start: datetime | None
    video: str | None = None
    offset_s: float | None = None


def in_order(intervals: Iterable[Interval]) -> list[Interval]:
    return sorted(intervals, key=lambda each: (each.video or "", each.offset_s, each.interval_start or datetime.min))


def holding(interval: Interval, length_s: int) -> Interval:
    """The interval of a greater length in which one begins."""
    if start := interval.interval_start:
        return Interval(start - (start - datetime.combine(start, time())) % timedelta(seconds=length_s))
    return interval._replace(offset_s=(interval.offset_s or 0.0) // length_s * length_s)


def interval_at(recording: Recording, time_s: float, length_s: int) -> tuple[Interval, float]:
    """The interval that holds a time of the recording's window, and for how long that surely stays so."""
    local, instant = clocks_at(recording.origin, time_s)
    if local := local or (instant and instant.replace(tzinfo=None)):
        midnight = datetime.combine(local, time())
        day_s = (local - midnight).total_seconds()
        left_s = min(step - day_s % step for step in (length_s, CLOCKS_CHANGE_S))
        return Interval(midnight + timedelta(seconds=day_s - day_s % length_s)), left_s
    video, offset_us, _ = recording.videos[0]  # with no clock, it has only the one
    number, into_s = divmod(time_s - offset_us / SECOND + 1e-6, length_s)
    return Interval(None, video.name, float(number * length_s)), length_s - into_s + 1e-6


def split(recording: Recording, start_s: float, stop_s: float, length_s: int) -> Iterator[tuple[Interval, float]]:
    """Some time of the recording's window, as the seconds that it has in each interval."""
    while stop_s - start_s > 1e-5:
        interval, left_s = interval_at(recording, start_s, length_s)
        yield interval, min(left_s, stop_s - start_s)
        start_s += left_s

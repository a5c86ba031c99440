"""Intervals on a camera's clock, and the totals in each."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, time, timedelta
from itertools import pairwise
from typing import NamedTuple

from streetgrid.transforms.cameras.clock import clocks_at
from streetgrid.transforms.counting.passages import Passage
from streetgrid.transforms.tracking.chains import Chain

DAY_S = 86_400
CLOCKS_CHANGE_S = 900  # only ever on a quarter of an hour
_UNITS = {"s sec secs second seconds": 1, "m min mins minute minutes": 60, "h hr hour hours": 3600, "d day": DAY_S}


def parse_interval(text: str) -> int:
    """In seconds. Raises ValueError."""
    found = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) *([a-z]+)", text.strip().lower())
    unit = next((seconds for names, seconds in _UNITS.items() if found and found[2] in names.split()), None)
    if not found or not unit:
        raise ValueError(f"'{text}' is not a length of time with its unit, such as 15min, 1h or 30s")
    seconds = float(found[1]) * unit
    if seconds < 1 or seconds % 1 or DAY_S % seconds:
        raise ValueError(f"{text} does not divide a day evenly, in whole seconds; try 5min, 15min or 1h")
    return int(seconds)


class Interval(NamedTuple):
    """Has a local start, or else a video and an offset in it."""

    interval_start: datetime | None
    video: str | None = None
    offset_s: float | None = None


def interval_at(chain: Chain, time_s: float, length_s: int) -> tuple[Interval, float]:
    """The interval that holds a time of the chain, and for how long that surely stays so."""
    if local := clocks_at(chain.clips[0].video.start, time_s)[0]:
        midnight = datetime.combine(local, time())
        day_s = (local - midnight).total_seconds()
        left_s = min(step - day_s % step for step in (length_s, CLOCKS_CHANGE_S))
        return Interval(midnight + timedelta(seconds=day_s - day_s % length_s)), left_s
    clip = chain.clip_at(time_s + 1e-6)
    number, into_s = divmod(time_s - clip.offset_s + 1e-6, length_s)
    clip_left_s = clip.offset_s + clip.duration_s - time_s
    left_s = min(length_s - into_s + 1e-6, clip_left_s if clip_left_s > 1e-6 else 0.01)
    return Interval(None, clip.video.name, float(number * length_s)), left_s


def split(chain: Chain, start_s: float, stop_s: float, length_s: int) -> Iterator[tuple[Interval, float]]:
    """A stretch of the chain's time, as the seconds that it has in each interval."""
    while stop_s - start_s > 1e-5:
        interval, left_s = interval_at(chain, start_s, length_s)
        yield interval, min(left_s, stop_s - start_s)
        start_s += left_s


@dataclass
class Totals:
    """Of one camera. Only what happened has an entry. Keys end with the label and the interval."""

    camera: str
    frames: int = 0
    tracks: Counter[str] = field(default_factory=Counter)  # by label
    coverage_s: dict[Interval, float] = field(default_factory=lambda: defaultdict(float))
    crossings: Counter[tuple] = field(default_factory=Counter)  # by line and direction
    movements: Counter[tuple] = field(default_factory=Counter)  # by first and second line
    visits: Counter[tuple] = field(default_factory=Counter)  # by zone, as are the next two
    dwell_s: dict[tuple, float] = field(default_factory=lambda: defaultdict(float))  # of the visits that began then
    presence_s: dict[tuple, float] = field(default_factory=lambda: defaultdict(float))

    def add(self, passage: Passage, chain: Chain, length_s: int) -> None:
        label = passage.label
        self.tracks[label] += 1
        crossed = [
            (line, each.direction, interval_at(chain, each.time_s, length_s)[0]) for each, line in passage.crossings
        ]
        self.crossings.update((line, direction, label, interval) for line, direction, interval in crossed)
        self.movements.update((a[0], b[0], label, a[2]) for a, b in pairwise(crossed) if a[0] != b[0])
        for zone, start_s, stop_s in passage.visits:
            began = (zone, label, interval_at(chain, start_s, length_s)[0])
            self.visits[began] += 1
            self.dwell_s[began] += stop_s - start_s
            for interval, seconds in split(chain, start_s, stop_s, length_s):
                self.presence_s[zone, label, interval] += seconds

    @classmethod
    def merge(cls, parts: Iterable["Totals"]) -> list["Totals"]:
        """One for each camera, in order."""
        merged: dict[str, Totals] = {}
        for part in parts:
            whole = merged.setdefault(part.camera, cls(part.camera))
            whole.frames += part.frames
            for name in ("tracks", "coverage_s", "crossings", "movements", "visits", "dwell_s", "presence_s"):
                for key, amount in getattr(part, name).items():
                    getattr(whole, name)[key] += amount
        return [merged[camera] for camera in sorted(merged)]

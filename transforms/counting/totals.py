"""Sums of events by interval: first for each window, and then for each camera."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from streetgrid.schemas.cameras import Camera
from streetgrid.transforms.counting.crossings import Events, Visit, WindowEvents
from streetgrid.transforms.counting.intervals import Interval, holding, in_order, interval_at, split
from streetgrid.transforms.counting.peaks import QUARTER_S
from streetgrid.transforms.counting.trust import Sign, line_shape, warnings_of
from streetgrid.transforms.windows.planning import WINDOW_S


class LongVisit(NamedTuple):
    """One window's part of a visit that its neighbours share."""

    zone: str
    label: str
    began: Interval | None  # None if it began in an earlier window
    dwell_s: float
    first_id: int
    onward_id: int | None  # the `first_id` of its next part, if it has one


class IntervalSums(NamedTuple):
    interval: Interval
    sums: list[tuple[str, tuple[str, ...], int | float]]  # the field of `Totals`, the rest of its key, the amount
    speeds: list[tuple[tuple[str, ...], list[float]]]


@dataclass(frozen=True)
class WindowTotals:
    """In a form that an output can store."""

    frames: int
    tracks: dict[str, int]
    road_users: dict[str, int]
    intervals: list[IntervalSums]
    long_visits: list[LongVisit]


@dataclass
class Totals:
    """Of one camera. Only what happened has an entry. Most keys end with label and interval."""

    camera: Camera
    labels: Sequence[str]
    frames: int = 0
    tracks: Counter[str] = field(default_factory=Counter)  # by label
    road_users: Counter[str] = field(default_factory=Counter)  # the tracks that crossed a line, by label
    coverage_s: Counter[Any] = field(default_factory=Counter)  # by interval alone; 0 where the picture was dead
    signs: Counter[tuple] = field(default_factory=Counter)  # by `Sign` and interval
    crossings: Counter[tuple] = field(default_factory=Counter)  # by line and direction, as are the next two
    unfinished: Counter[tuple] = field(default_factory=Counter)  # came in there, and were never seen to leave
    speeds: dict[tuple, list[float]] = field(default_factory=dict)
    movements: Counter[tuple] = field(default_factory=Counter)  # by first and second line
    flows: Counter[tuple] = field(default_factory=Counter)  # by flow, as is the next
    inferred: Counter[tuple] = field(default_factory=Counter)  # those of them whose track broke
    visits: Counter[tuple] = field(default_factory=Counter)  # by zone, as are the next two
    dwell_s: Counter[tuple] = field(default_factory=Counter)  # of the visits that began then
    presence_s: Counter[tuple] = field(default_factory=Counter)

    @cached_property
    def intervals(self) -> list[Interval]:
        return in_order(self.coverage_s)

    def per(self, length_s: int) -> "Totals":
        """In longer intervals, each of which is a whole number of these."""
        longer = {each: holding(each, length_s) for each in self.coverage_s}
        if all(each == other for each, other in longer.items()):
            return self
        sums: dict[str, Any] = {name: Counter() for name in _SUMMED} | {"speeds": defaultdict(list)}
        for name, merged in sums.items():
            for (*key, interval), amount in getattr(self, name).items():
                merged[*key, longer.get(interval) or holding(interval, length_s)] += amount
        coverage_s = Counter[Any]()
        for interval, seconds in self.coverage_s.items():
            coverage_s[longer[interval]] += seconds
        return replace(self, coverage_s=coverage_s, **sums)

    def grid(self, name: str, keys: Sequence[tuple]) -> np.ndarray:
        """One of the sums as an array of (intervals, keys, labels)."""
        rows = {interval: row for row, interval in enumerate(self.intervals)}
        columns = {(*key, label): (a, b) for a, key in enumerate(keys) for b, label in enumerate(self.labels)}
        found = [(rows[key[-1]], *columns[key[:-1]], n) for key, n in getattr(self, name).items() if key[-1] in rows]
        values, (*places, amounts) = np.zeros((len(rows), len(keys), len(self.labels))), np.reshape(found, (-1, 4)).T
        values[tuple(each.astype(int) for each in places)] = amounts
        return values

    def warnings(self, shapes: Sequence[str]) -> list[str | None]:
        """For each interval, of its counts at some lines or zones."""
        return [warnings_of(self._signs_by_interval[interval], shapes) for interval in self.intervals]

    @cached_property
    def _signs_by_interval(self) -> dict[Interval, dict[Sign, float]]:
        signs = defaultdict[Interval, dict[Sign, float]](dict)
        for (name, shape, interval), amount in self.signs.items():
            signs[interval][name, shape] = amount
        return signs


_SUMMED = ("signs", "crossings", "unfinished", "movements", "flows", "inferred", "visits", "dwell_s", "presence_s")


def over_all_time(values: Mapping[tuple, float]) -> Counter[tuple]:
    """One of the sums of `Totals`, by the rest of its keys."""
    sums: Counter[tuple] = Counter()
    for key, value in values.items():
        sums[key[:-1]] += value  # type: ignore[assignment]
    return sums


def sum_window(found: WindowEvents, interval_s: int) -> WindowTotals:
    """Sums one window's events in intervals that add up both to those of so many seconds, and to quarter hours."""
    length_s, long_visits = math.gcd(interval_s, QUARTER_S), []
    sums, speeds = defaultdict[Interval, Counter[Any]](Counter), defaultdict[Interval, dict](lambda: defaultdict(list))
    for events in found.recordings:
        at = cache(lambda time_s, events=events: interval_at(events.recording, time_s, length_s)[0])
        _add_coverage(sums, events, length_s)
        for each in events.crossings:
            own, key = sums[interval := at(each.time_s)], (each.line, each.direction, each.label)
            own.update([("crossings", key), ("signs", ("crossed", line_shape(each.line)))])
            if each.next_line not in (None, each.line):
                own["movements", (each.line, each.next_line, each.label)] += 1
            if each.speed_kmh is not None:
                speeds[interval][key].append(each.speed_kmh)
        for time_s, line, direction, label, flow, is_broken in events.trips:
            counted = {("flows", (flow, label)): flow, ("inferred", (flow, label)): flow and is_broken}
            counted["unfinished", (line, direction, label)] = is_broken  # type: ignore[index]
            sums[at(time_s)].update(key for key, holds in counted.items() if holds)
        for visit in events.visits:
            long_visits += _add_visit(sums, events, visit, length_s, at)
    intervals = [
        IntervalSums(interval, [(name, key, n) for (name, key), n in own.items()], list(speeds[interval].items()))
        for interval, own in sums.items()
    ]
    tracks = sum((events.tracks for events in found.recordings), Counter[str]())
    road_users = sum((events.road_users for events in found.recordings), Counter[str]())
    frames = sum(events.frames for events in found.recordings)
    return WindowTotals(frames, dict(tracks), dict(road_users), intervals, long_visits)


def sum_camera(camera: Camera, labels: Sequence[str], windows: Iterable[WindowTotals]) -> Totals:
    """Adds up one camera's windows, and joins the parts of the visits that they share. `per` sets the intervals."""
    totals, long_visits = Totals(camera, labels), []
    shared = cache(lambda key: key)  # a month has millions of copies of a few names
    for window in windows:
        totals.frames += window.frames
        totals.tracks.update(window.tracks)
        totals.road_users.update(window.road_users)
        long_visits += window.long_visits
        for interval, sums, speeds in window.intervals:
            for name, key, amount in sums:
                summed, whole_key = getattr(totals, name), (*shared(key), interval) if key else interval
                summed[whole_key] = summed.get(whole_key, 0) + amount
            for key, each in speeds:
                totals.speeds.setdefault((*shared(key), interval), []).extend(each)
    continued = {(part.zone, part.first_id): part for part in long_visits if not part.began}
    for first in (part for part in long_visits if part.began):
        part: LongVisit | None = first
        while part:
            totals.dwell_s[first.zone, first.label, first.began] += part.dwell_s  # type: ignore[assignment]
            part = continued.pop((part.zone, part.onward_id), None) if part.onward_id else None
    return totals


def _add_coverage(sums: dict[Interval, Counter[Any]], events: Events, length_s: int) -> None:
    """And the signs, which only footage has."""
    starts_s, intervals = [], []
    for start_s, stop_s, is_dead in sorted(
        [*((*each, False) for each in events.covered), *((*each, True) for each in events.dead)]
    ):
        for interval, part_s in split(events.recording, start_s, stop_s, length_s):
            sums[interval]["coverage_s", ()] += 0.0 if is_dead else part_s  # type: ignore[assignment]
            sums[interval].update({("signs", ("dead", "")): part_s} if is_dead else {})
            starts_s.append(start_s)
            intervals.append(interval)
            start_s += part_s
    for sign, (times_s, amounts) in events.signs.items():
        is_own = (times_s >= 0) & (times_s < WINDOW_S)
        parts = np.maximum(np.searchsorted(starts_s, times_s[is_own] + 1e-6) - 1, 0)
        for interval, amount in zip(intervals, np.bincount(parts, amounts[is_own]).tolist(), strict=False):
            sums[interval].update({("signs", sign): amount} if amount else {})


def _add_visit(
    sums: dict[Interval, Counter[Any]], events: Events, visit: Visit, length_s: int, at: Callable[[float], Interval]
) -> list[LongVisit]:
    """Returns it, if it is long: its dwell is then added once all its parts are known."""
    key, (start_s, stop_s) = (visit.zone, visit.label), (max(0, visit.start_s), min(WINDOW_S, visit.stop_s))
    for interval, part_s in split(events.recording, start_s, stop_s, length_s):
        sums[interval]["presence_s", key] += part_s  # type: ignore[assignment]
    began = at(start_s) if visit.start_s >= 0 else None
    if began:
        sums[began]["visits", key] += 1
    if began and visit.stop_s <= WINDOW_S:
        sums[began]["dwell_s", key] += stop_s - start_s  # type: ignore[assignment]
        return []
    onward_id = visit.track_id if visit.stop_s > WINDOW_S else None
    return [LongVisit(*key, began, stop_s - start_s, visit.first_id, onward_id)]

"""A count against a tally. Each period, line, direction and class is compared apart, so no error cancels another."""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from dateutil import parser

from streetgrid.schemas.cameras import Camera
from streetgrid.schemas.classes import plain
from streetgrid.transforms.counting.intervals import Interval
from streetgrid.transforms.counting.lines import DIRECTIONS
from streetgrid.transforms.counting.tables import heading_of
from streetgrid.transforms.counting.tally import Entry
from streetgrid.transforms.counting.totals import Totals
from streetgrid.transforms.datasets.sets import LabelError

_CLOCK = re.compile(
    r"(?<![\d./])(\d{1,2})(?:[:.h]?(\d\d))?(?::(\d\d))? ?(?:([ap])\.?m\.?)?(?![\d/]|\.\d)", re.IGNORECASE
)
_DATE = re.compile(r"^.*?\d+[-./ ]\w+[-./, ]+\d{2,4}(?![:\d])T?|^[a-z]+,? .*?\d{4}(?!:)", re.IGNORECASE)


class Compared(NamedTuple):
    """True and counted road users, in one period."""

    camera: str
    line: str  # or flow
    direction: str | None  # None for a flow, or for both
    label: str | None  # None for all classes
    period: object
    true: int
    counted: int


def compare_with_tally(entries: Sequence[Entry], cameras: Sequence[Totals], length_s: int) -> Iterator[Compared]:
    """`cameras` are in intervals of `length_s`. Raises `LabelError` for an entry that fits none of them."""
    placed = defaultdict(list)
    for entry in entries:
        totals = _camera_of(entry, cameras)
        placed[totals.camera.name, *_line_of(entry, totals.camera)].append(entry)
    for totals in cameras:
        days = frozenset(each.interval_start.date() for each in totals.intervals if each.interval_start)
        for (_, line, direction, is_flow), own in (item for item in placed.items() if item[0][0] == totals.camera.name):
            keys = [(line,)] if is_flow else [(line, side) for side in ([direction] if direction else DIRECTIONS)]
            sums, true = totals.flows if is_flow else totals.crossings, Counter[tuple]()
            for entry, intervals in zip(own, _periods(own, totals, days, length_s), strict=True):
                true[entry.label, intervals] += entry.amount
            for (label, intervals), amount in true.items():
                labels = [label] if label else totals.labels
                counted = sum(sums[*key, name, each] for key in keys for name in labels for each in intervals)
                yield Compared(totals.camera.name, line, direction, label, intervals[0], amount, counted)


def _camera_of(entry: Entry, cameras: Sequence[Totals]) -> Totals:
    counted = [each for each in cameras if each.camera.lines]
    named = [each for each in counted if plain(each.camera.name) == plain(entry.camera or entry.sheet)]
    fitting = (
        named
        if named or entry.camera
        else [each for each in counted if plain(entry.line + entry.direction) in _names(each.camera)]
    )
    if len(fitting := fitting or ([] if entry.camera else counted)) != 1:
        cause = f"'{entry.camera}' is no camera with lines" if entry.camera else "it needs a column `camera`"
        raise LabelError(
            entry.place, entry.row, f"{cause}; those are {', '.join(each.camera.name for each in counted) or 'none'}"
        )
    return fitting[0]


def _names(camera: Camera) -> dict[str, set[tuple[str, str | None, bool]]]:
    """What each way of naming a line, a direction or a flow may stand for."""
    names = defaultdict[str, set[tuple[str, str | None, bool]]](set)
    for line in camera.lines:
        for own in {line, ""}:
            names[plain(own)].add((line, None, False))
            names[plain(own + "both")].add((line, None, False))
            for side in DIRECTIONS:
                for word in filter(None, (side, heading_of(camera, line, side))):
                    names[plain(own + word)].add((line, side, False))
    return names | {plain(flow): {(flow, None, True)} for flow in camera.flows}


def _line_of(entry: Entry, camera: Camera) -> tuple[str, str | None, bool]:
    fitting = _names(camera).get(plain(entry.line + entry.direction), set())
    if len(fitting) != 1:
        given, known = f"{entry.line} {entry.direction}".strip(), ", ".join([*camera.lines, *camera.flows])
        cause = f"'{given}' is not one line and direction, or one flow" if given else "it names no line or flow"
        raise LabelError(
            entry.place, entry.row, f"{cause}; {camera.name} has {known}, and a direction is left, right or its name"
        )
    return next(iter(fitting))


def _periods(
    entries: Sequence[Entry], totals: Totals, days: frozenset[date], length_s: int
) -> Iterator[tuple[Interval, ...]]:
    """The intervals that each entry counts. One with no end lasts as long as the shortest step between starts."""
    ends = [_times(entry, days) for entry in entries]
    starts, length = sorted({start for start, _ in ends if start}), timedelta(seconds=length_s)
    step = min((later - earlier for earlier, later in pairwise(starts)), default=timedelta(minutes=15))
    for entry, (start, end) in zip(entries, ends, strict=True):
        if not start:
            yield tuple(
                each
                for each in totals.intervals
                if not entry.date or (each.interval_start or datetime.min).date() == _day(entry, entry.date, days)
            )
            continue
        end = end or start + step
        if (start - datetime.combine(start, time())) % length or (end - start) % length:
            raise LabelError(
                entry.place,
                entry.row,
                f"{start:%H:%M} to {end:%H:%M} splits an interval; count with a shorter --interval",
            )
        intervals = tuple(Interval(start + number * length) for number in range((end - start) // length))
        if not any(totals.coverage_s[each] for each in intervals):
            raise LabelError(
                entry.place,
                entry.row,
                f"{totals.camera.name} has no footage from {start:%Y-%m-%d %H:%M} to {end:%H:%M}",
            )
        yield intervals


def _times(entry: Entry, days: frozenset[date]) -> tuple[datetime | None, datetime | None]:
    if not entry.start:
        return None, None
    dated = (
        None if re.match(r"\d{1,2}[.:]?\d\d ?[-\u2013] ?\d{1,2}[.:]?\d\d$", entry.start) else _DATE.match(entry.start)
    )
    clocks = [
        each for text in (entry.start, entry.end) for each in _CLOCK.findall(_DATE.sub("", text) if dated else text)
    ]
    if not 1 <= len(clocks) <= 2 or any(int(hour) > 24 or int(minute or 0) > 59 for hour, minute, *_ in clocks):
        raise LabelError(entry.place, entry.row, f"'{entry.start}' is not a time such as 08:00, or 08:00-08:15")
    midnight, times = datetime.combine(_day(entry, dated[0] if dated else entry.date, days), time()), []
    for hour, minute, second, half in clocks:
        half = (half or clocks[-1][3]).lower()
        hours = int(hour) % 12 + 12 * (half == "p") if half else int(hour)
        times.append(midnight + timedelta(hours=hours, minutes=int(minute or 0), seconds=int(second or 0)))
    if len(times) == 1:
        return times[0], None
    if times[1] <= times[0] and not clocks[0][3] and clocks[1][3].lower() == "p":  # as in 11:45-12:00 pm
        times[0] -= timedelta(hours=12)
    return times[0], times[1] + timedelta(days=times[1] <= times[0])


def _day(entry: Entry, text: str, days: frozenset[date]) -> date:
    """The footage settles which of 05/03 is the month, and which day is meant where none is given."""
    if len(fitting := days & _readings(text) if text else days) != 1:
        if not days:
            cause = "the footage has no clock, so give one count for all of it, with no times"
        elif not text:
            cause = "the footage is of several days, so it needs a column `date`"
        else:
            cause = f"'{text}' could be either of two days" if fitting else f"'{text}' is not a day of the footage"
            cause += f"; write it as {min(fitting or days)}"
        raise LabelError(entry.place, entry.row, cause)
    return min(fitting)


@cache
def _readings(text: str) -> set[date]:
    try:
        with warnings.catch_warnings(action="ignore"):
            orders = (False,) if re.match(r"\d{4}", text) else (False, True)
            return {parser.parse(text.removesuffix("T"), dayfirst=each).date() for each in orders}
    except (ValueError, OverflowError):
        return set()

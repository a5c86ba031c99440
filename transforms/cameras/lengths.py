"""Reads a recording's length from a name that spells its end after its start."""

import contextlib
import posixpath
import re
from datetime import date, datetime, timedelta
from typing import NamedTuple

from streetgrid.transforms.cameras import spellings
from streetgrid.transforms.cameras.layouts import is_timed
from streetgrid.transforms.cameras.spellings import CLOCKS, END, UNIX, Ambiguous

DAY, ANY_DAY = timedelta(days=1), date(2000, 1, 1)
USUAL_LONGEST = timedelta(minutes=61)  # of a recorder's file
_UNTIL = re.compile(r"[-_ ]*(?:to|until|end|e|~|\N{EN DASH})[-_ ]*|[-_ ]{1,3}", re.IGNORECASE)
_HHMM = r"(?P<hour>\d\d)(?P<minute>\d\d)"
_CLOCKS = [re.compile(rf"(?<![\da-z]){clock}{END}(?![a-z])", re.IGNORECASE) for clock in (*CLOCKS[:3], _HHMM)]
_CHAPTER = re.compile(r"(?:(?<![a-z])(?:part|pt|chapter)[-_ ]?\d+|[-_.]0\d\d)$", re.IGNORECASE)


class NamedLength(NamedTuple):
    seconds: float
    precision_s: float  # by how much the video's own length may differ, as both times are rounded


def length_in_name(path: str) -> NamedLength | None:
    """Returns the time from the start to the end that a file's name spells, or None if it spells no end."""
    name = spellings.plain(posixpath.splitext(posixpath.basename(path))[0])
    if _CHAPTER.search(name):  # the times are then those of the whole recording
        return None
    if start := next(spellings.stamps(name), None):
        return _length_after(start)
    if (start := UNIX.search(name)) and (end := UNIX.match(_rest(name, start.end()))):
        return NamedLength(seconds, 2) if (seconds := int(end[1]) - int(start[1])) > 0 else None
    starts = (found for clock in _CLOCKS[:2] if (found := clock.search(name)))
    start = next((each for each in starts if spellings.clock_of(each.groupdict())), None)
    return _length_after(start) if start and is_timed(path) else None  # its date is in its folders


def _rest(name: str, position: int) -> str:
    """Returns what follows a word or a sign for "until" at that position, or nothing if there is none."""
    return name[until.end() :] if (until := _UNTIL.match(name, position)) else ""


def _length_after(start: re.Match[str]) -> NamedLength | None:
    begun = spellings.clock_of(first := start.groupdict())
    assert begun
    # The match may have taken an end such as `-0900` for a zone, and then found that it is none.
    is_end_taken = first["sign"] and not begun.tzinfo
    rest = _rest(start.string, start.start("sign") if is_end_taken else start.end())
    ends = (*spellings.stamps(rest), *(clock.match(rest) for clock in _CLOCKS))
    for end in (each for each in ends if each and each.start() == 0):
        last = end.groupdict()
        if not (ended := spellings.clock_of(last)) or _form(first) != _form(last):
            continue
        if not (begun.tzinfo and ended.tzinfo):
            begun, ended = begun.replace(tzinfo=None), ended.replace(tzinfo=None)
        length = datetime.combine(ANY_DAY, ended) - datetime.combine(ANY_DAY, begun)
        days = _days_between(first, last)
        length = length % DAY if days is None else length + days
        # Digits alone may be a counter or microseconds, unless they make a usual length or a round time later that day.
        is_round = ended > begun and ended.second in (0, 59)
        is_counter = start[0].isdigit() and len(start[0]) > len(end[0])  # as in a dashcam's 20240305233000_000123
        if days is None and end[0].isdigit() and (is_counter or (length > USUAL_LONGEST and not is_round)):
            return None
        return NamedLength(length.total_seconds(), 2 if first.get("second") else 60) if length > timedelta() else None
    return None


def _form(parts: dict[str, str]) -> tuple[str | None, bool]:
    """Returns what parts a time's numbers, and whether it has seconds. A recorder spells its start and end alike."""
    return parts.get("mark"), bool(parts.get("second"))


def _days_between(first: dict[str, str], last: dict[str, str]) -> timedelta | None:
    """Returns None unless both times have a date that can be read in only one way."""
    if last.get("day") or last.get("first"):
        with contextlib.suppress(Ambiguous, KeyError):
            if (begun := spellings.day_of(first)) and (ended := spellings.day_of(last)):
                return ended - begun
    return None

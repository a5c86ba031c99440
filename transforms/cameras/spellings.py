"""Dates and times as recorders spell them in a name."""

import contextlib
import re
import unicodedata
from collections.abc import Iterator, Mapping
from datetime import UTC, date, datetime, time, timedelta, timezone

YEAR, MONTH, DAY = r"(?P<year>(?:19|20)\d\d)", r"(?P<month>0[1-9]|1[0-2])", r"(?P<day>0[1-9]|[12]\d|3[01])"
GAP = r"[-_. ]"
YEAR_LAST = rf"(?P<first>\d\d?){GAP}(?P<middle>\d\d?){GAP}{YEAR}"
SHORT = rf"(?P<first>\d\d?)(?P<gap>{GAP})(?P<middle>\d\d?)(?P=gap)(?P<last>\d\d)"  # a two-digit year, at either end
SHORT_YEARS = range(10, 40)
_DATES = (rf"{YEAR}{GAP}?{MONTH}{GAP}?{DAY}", rf"{YEAR}{GAP}(?P<month>\d\d?){GAP}(?P<day>\d\d?)(?!\d)")

_FRACTION = r"(?:[.,](?P<fraction>\d{1,9})|(?P<milli>\d{3}))?"
_HALF = r"[-_., ]{0,2}(?P<half>[ap])\.?m(?![a-z])"
# In `08.00-09.00` and `08-00-09-00`, what follows the minutes is the recording's end.
_END_TIME = r"(?:(?!(?P=mark)).\d\d?(?P=mark)\d\d|(?<=[05])(?P=mark)(?:[01]\d|2[0-3])(?P=mark)[0-5][05](?![-_.:]?\d))"
_SECONDS = rf"(?:(?:(?!{_END_TIME})|(?=.00))(?:[-_.:m]|(?P=mark))(?P<second>\d\d){_FRACTION})?"
CLOCKS = (
    rf"(?P<hour>\d\d?)(?P<mark>[-_.:h]|(?= \d\d \d\d) )(?P<minute>\d\d){_SECONDS}",
    rf"(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d){_FRACTION}",
    r"(?P<hour>\d\d?)\.(?P<minute>\d\d?)\.(?P<second>\d\d?)(?= ?[ap]m)",
    # Four digits after a gap may be a counter, unless an end or a half of the day follows.
    r"(?:(?<![-_. ])|(?=\d{4}(?:-(?:[01]\d|2[0-3])[0-5][05](?!\d)| ?[ap]m)))(?P<hour>\d\d)(?P<minute>\d\d)",
)
_ZONE = (
    r"(?:[-_, ]{0,2}(?P<utc>z|utc|gmt)(?![a-z\d]))?"
    r"(?:[_ ]?(?P<sign>[-+])(?P<hours>\d\d?)(?:[-_.:h]?(?P<minutes>00|30|45))?(?![\da-z]|(?P=sign)\d\d(?!\d)|[.:]\d))?"
)
END = rf"(?!\d)s?(?:{_HALF})?{_ZONE}"
_JOIN = rf"(?P<join>[-_., ]{{1,3}}|t|{GAP}at{GAP})?"
_DAHUA = r"[\d.]{8}-[\d.]{8}\[[a-z]\]"  # in `08.15.20-08.16.20[M]`, the start would pass for a date
_STAMPS = [
    re.compile(rf"(?<!\d){pattern}", re.IGNORECASE)
    for pattern in (
        *(day + _JOIN + clock + END for day in _DATES for clock in CLOCKS),
        *(YEAR_LAST + _JOIN + clock + END for clock in CLOCKS[:3]),
        rf"(?P<year>\d\d){MONTH}{DAY}[-_t]{CLOCKS[1]}{END}",
        *(rf"(?<!\d{GAP})(?!{_DAHUA}){SHORT}(?!(?P=gap))(?P<join>[-_, ]{{1,3}}|t){each}{END}" for each in CLOCKS[:3]),
    )
]
UNIX = re.compile(r"(?<![0-9a-zA-Z])(1\d{9})(?:\.?(\d{3}(?:\d{3})?)|\.(\d+))?(?![0-9a-zA-Z])")
NUMBERED = re.compile(r"(?:event|evt|(?<![a-z])(?:id|no|seq|frame))[-_ #]?$", re.IGNORECASE)
"""What comes before a number that is no time."""


class Ambiguous(ValueError):
    """The name holds a time that can be read in two ways."""


def plain(name: str) -> str:
    """With any kind of space as a space, and a true minus sign as a hyphen."""
    return unicodedata.normalize("NFKC", name).replace("\N{MINUS SIGN}", "-")


def stamps(name: str) -> Iterator[re.Match[str]]:
    """What looks like a date with a time, from the left. A second one is the recording's end."""
    found = (each for stamp in _STAMPS for each in stamp.finditer(name))
    return (each for each in sorted(found, key=lambda each: each.start()) if clock_of(each.groupdict()))


def time_in_name(name: str) -> datetime | None:
    """The date and time that a name spells by itself. It has a zone only if the name states one."""
    for found in stamps(name):
        if (day := day_of(found.groupdict())) and (clock := clock_of(found.groupdict())):
            return datetime.combine(day, clock)
    if (unix := UNIX.search(name)) and not NUMBERED.search(name[: unix.start()]):
        return datetime.fromtimestamp(float(f"{unix[1]}.{unix[2] or unix[3] or 0}"), UTC)
    return None


def day_of(parts: Mapping[str, str]) -> date | None:
    """From the groups of one of the patterns for dates. Raises `Ambiguous`."""
    if parts.get("first"):
        first, middle = int(parts["first"]), int(parts["middle"])
        last = int(parts.get("last") or parts["year"])
        orders = [(last, first, middle), (last, middle, first), (first, middle, last)]
        orders = [order for order in orders if order[0] in SHORT_YEARS] if parts.get("last") else orders[:2]
    else:
        orders = [(int(parts["year"]), int(parts["month"]), int(parts["day"]))]
    days = set()
    for year, month, day in orders:
        with contextlib.suppress(ValueError):
            days.add(date(year + 2000 * (year < 100), month, day))
    if len(days) > 1:
        readings = " or ".join(sorted(map(str, days)))
        raise Ambiguous(f"the date in its path may be {readings}; say which comes first with --time-pattern")
    return next(iter(days), None)


def clock_of(parts: Mapping[str, str]) -> time | None:
    """From the groups of one of `CLOCKS`, and of `END`."""
    hour = int(parts["hour"])
    if parts.get("half") and hour <= 12:
        hour = hour % 12 + (12 if parts["half"].lower() == "p" else 0)
    microseconds = int((parts.get("fraction") or parts.get("milli") or "").ljust(6, "0")[:6])
    with contextlib.suppress(ValueError):
        return time(hour, int(parts["minute"]), int(parts.get("second") or 0), microseconds, _zone_of(parts))
    return None


def _zone_of(parts: Mapping[str, str]) -> timezone | None:
    if not parts.get("sign"):
        return UTC if parts.get("utc") else None
    hours, minutes = int(parts["hours"]), int(parts["minutes"] or 0)
    if parts["sign"] == "+":
        return timezone(timedelta(hours=hours, minutes=minutes)) if hours <= 14 else None
    # A hyphen may also lead to a counter, or to an end that is written as the start is.
    is_zone = 0 < hours <= 12 and (not minutes or (hours, minutes) in ((2, 30), (3, 30), (4, 30), (9, 30)))
    is_whole = (
        len(parts["hours"]) == 2 and parts["minutes"] and (parts.get("second") or parts.get("join") in ("t", "T"))
    )
    if is_zone and (is_whole or (parts.get("utc") or "z").lower() != "z"):
        return timezone(-timedelta(hours=hours, minutes=minutes))
    return UTC if parts.get("utc") else None

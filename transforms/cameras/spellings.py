"""Dates and times as recorders spell them in file and folder names."""

import contextlib
import posixpath
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, time

_YEAR, _MONTH, _DAY = r"(?P<year>(?:19|20)\d\d)", r"(?P<month>0[1-9]|1[0-2])", r"(?P<day>0[1-9]|[12]\d|3[01])"
_GAP = r"[-_. ]"
_DATE = rf"{_YEAR}{_GAP}?{_MONTH}{_GAP}?{_DAY}"
_YEAR_LAST = rf"(?P<first>\d\d?){_GAP}(?P<middle>\d\d?){_GAP}{_YEAR}"
_FRACTION = r"(?:[.,](?P<fraction>\d{1,9})|(?P<milli>\d{3}))?"
_TIMES = (
    rf"(?P<hour>\d\d?)[-_.:h](?P<minute>\d\d)(?:[-_.:m](?P<second>\d\d){_FRACTION})?",
    rf"(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d){_FRACTION}",
    r"(?<![-_. ])(?P<hour>\d\d)(?P<minute>\d\d)",  # four digits after a gap may be a counter
)
_END = (
    rf"(?!\d)s?(?:{_GAP}?(?P<half>[ap]m)(?![a-z]))?(?P<offset>{_GAP}?(?:z|utc)(?![a-z\d+])|\+\d\d:?(?:00|30|45)(?!\d))?"
)
_JOIN = rf"(?:{_GAP}{{1,3}}|t|{_GAP}at{_GAP})?"
_STAMPS = [
    re.compile(rf"(?<!\d){pattern}", re.IGNORECASE)
    for pattern in (
        rf"{_DATE}t(?P<hour>\d\d)[-:]?(?P<minute>\d\d)[-:]?(?P<second>\d\d){_FRACTION}(?P<offset>[-+]\d\d:?(?:00|30|45))(?!\d)",
        *(_DATE + _JOIN + clock + _END for clock in _TIMES),
        *(_YEAR_LAST + _JOIN + clock + _END for clock in _TIMES[:2]),
        rf"(?P<year>\d\d){_MONTH}{_DAY}[-_t]{_TIMES[1]}{_END}",
    )
]
_UNIX = re.compile(r"(?<![0-9a-zA-Z])(1\d{9})(?:\.?(\d{3}(?:\d{3})?)|\.(\d+))?(?![0-9a-zA-Z])")
_DATE_FOLDERS = re.compile(
    rf"(?<![^/])(?:{_YEAR}[-_./]?{_MONTH}(?:[-_./]?{_DAY})|(?P<other>\d\d?{_GAP}\d\d?{_GAP}(?:19|20)\d\d))"
    r"(?:[-_ T/]?(?P<hour>[01]\d|2[0-3]|(?<=/)\d(?!\d))h?(?:[-_.:]?[0-5]\d){0,2}(?<!/\d{4}))?(?![^/])"
)
_MONTH_FOLDERS = re.compile(rf"(?<![^/]){_YEAR}[-_/]{_MONTH}(?![^/])")
_DIRECTIVES = {
    "Y": r"\d{4}",
    **dict.fromkeys("ymdHIMS", r"\d\d?"),
    "j": r"\d{3}",
    "f": r"\d{1,6}",
    "p": "[ap]m",
    **dict.fromkeys("bB", "[a-z]{3,9}"),
    "z": r"(?:Z|[-+]\d\d:?\d\d)",
    "%": "%",
}


class Ambiguous(ValueError):
    """The name holds a time that can be read in two ways."""


def time_in_path(path: str) -> datetime | None:
    """The time that a file's name, or its name and folders, spell. It has a zone only if they state one."""
    folder, name = posixpath.split(posixpath.splitext(path)[0])
    return next(_readings(folder, name), None)


def _readings(folder: str, name: str) -> Iterator[datetime]:
    stamps = (found for stamp in _STAMPS for found in stamp.finditer(name))
    for found in sorted(stamps, key=lambda found: found.start()):  # a second time is the recording's end
        if (day := _day(found.groupdict())) and (clock := _clock(found.groupdict())):
            yield datetime.combine(day, clock)
    if found_unix := _UNIX.search(name):
        yield datetime.fromtimestamp(float(f"{found_unix[1]}.{found_unix[2] or found_unix[3] or 0}"), UTC)
    for dated in list(_DATE_FOLDERS.finditer(folder))[-1:]:
        if clock := _clock_in_name(name, dated["hour"]):
            year_last = re.match(_YEAR_LAST, dated["other"] or "")
            if day := _day((year_last or dated).groupdict()):
                yield datetime.combine(day, clock)


def _clock_in_name(name: str, folder_hour: str | None) -> time | None:
    """The time of day in the name of a file that lies under a date."""
    patterns = [rf"(?<![\da-z]){clock}{_END}" for clock in _TIMES[:2]]
    if folder_hour and (in_hour := re.match(r"(?i)(\d\d)[-_.m](\d\d)(?![-_.:]?\d\d(?!\d{3}))", name)):
        return _clock({"hour": folder_hour, "minute": in_hour[1], "second": in_hour[2]})
    for pattern in patterns:
        found = re.search(pattern, name, re.IGNORECASE)
        # Without seconds it is a time only if it is the whole name: `cam_01_02` is none.
        if found and (found["second"] or found[0] == name):
            return _clock(found.groupdict())
    return None


def _day(parts: dict[str, str]) -> date | None:
    year = int(parts["year"]) + (2000 if len(parts["year"]) == 2 else 0)
    if "first" in parts:
        month, day = sorted((int(parts["first"]), int(parts["middle"])))
        if 0 < month < day <= 12:
            raise Ambiguous("the date in its name may have the day or the month first; say which with --time-pattern")
    else:
        month, day = int(parts["month"]), int(parts["day"])
    with contextlib.suppress(ValueError):
        return date(year, month, day)
    return None


def _clock(parts: dict[str, str]) -> time | None:
    hour = int(parts["hour"])
    if parts.get("half") and hour <= 12:
        hour = hour % 12 + (12 if parts["half"].lower() == "pm" else 0)
    offset = parts.get("offset") or ""
    offset = "Z" if offset[-1:].isalpha() else offset
    fraction = parts.get("fraction") or parts.get("milli") or 0
    with contextlib.suppress(ValueError):
        return time.fromisoformat(f"{hour:02}:{parts['minute']}:{parts.get('second') or '00'}.{fraction}{offset}")
    return None


def without_dates(root: str, folder: str) -> Sequence[str]:
    """The parts of a folder below the root that are neither dates nor hours of a date."""
    path = f"{root}/{folder}"  # a date may begin in the root
    for pattern in (_DATE_FOLDERS, _MONTH_FOLDERS):
        path = pattern.sub(lambda found: "/" * len(found[0]), path)
    parts = [part for part in path[len(root) :].split("/") if part]
    return parts[:-1] if re.search(r"/dav/\d\d$", path) else parts  # Dahua puts the hour last


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """Finds what a strptime pattern spells. Raises ValueError for a pattern that can't give a whole time."""
    used = re.findall("%(.?)", pattern)
    if unknown := [letter for letter in used if letter not in _DIRECTIVES]:
        raise ValueError(f"%{unknown[0]} is none of {' '.join(f'%{letter}' for letter in _DIRECTIVES)}")
    if repeated := [letter for letter in used if letter != "%" and used.count(letter) > 1]:
        raise ValueError(f"%{repeated[0]} occurs twice")
    if not all(set(letters) & set(used) for letters in ("Yy", "mbBj", "dj", "HI")):
        raise ValueError("it needs a year, a month, a day and an hour, as in %d-%m-%Y_%H%M%S")
    parts = (_DIRECTIVES[part[1]] if part[0] == "%" else re.escape(part) for part in re.findall("%.|[^%]+", pattern))
    return re.compile(rf"(?<!\d){''.join(parts)}(?!\d)", re.IGNORECASE)


def time_by_pattern(path: str, pattern: str) -> datetime | None:
    name_starts = path.rfind("/")
    matches = list(compile_pattern(pattern).finditer(path))
    for found in [found for found in matches if found.end() > name_starts] or matches[::-1]:
        with contextlib.suppress(ValueError):
            return datetime.strptime(found[0], pattern)
    return None

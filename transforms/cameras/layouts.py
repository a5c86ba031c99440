"""How recorders lay their files out: which folders tell the time, and what tells the camera."""

import contextlib
import posixpath
import re
from collections.abc import Iterator
from datetime import datetime, time
from functools import lru_cache
from typing import NamedTuple

from streetgrid.transforms.cameras import spellings
from streetgrid.transforms.cameras.spellings import CLOCKS, DAY, END, MONTH, SHORT, YEAR, YEAR_LAST, Ambiguous

_HOUR = r"(?P<hour>[01]\d|2[0-3]|(?<=/)\d(?!\d))h?"
# A folder of four digits under a date is more often a camera's number than an hour and a minute.
_TIME = rf"(?:[-_ T/]?{_HOUR}(?:[-_.:/]?(?P<minute>[0-5]\d)(?:[-_.:/]?(?P<second>[0-5]\d))?)?(?<!/\d{{4}}))?"
_DATE_FOLDERS = [
    re.compile(rf"(?<![^/])(?=(?P<whole>{day}{_TIME})(?![^/]))")  # as a lookahead, so that matches may overlap
    for day in (
        rf"{YEAR}[-_./]?{MONTH}[-_./]?{DAY}",
        rf"{YEAR}[-_./](?P<month>1[0-2]|0?[1-9])[-_./](?P<day>[12]\d|3[01]|0?[1-9])(?!\d)",
        YEAR_LAST,
        SHORT + r"(?!\d)",
        rf"(?P<year>[123]\d)(?P<nested>/?){MONTH}(?P=nested){DAY}",
    )
]
_MONTH_FOLDERS = re.compile(
    rf"(?<![^/]){YEAR}(?:[-_/]{MONTH}|[-_/][1-9]|(?<=20[123]\d){MONTH.replace('?P<month>', '')})(?![^/])"
)
_RECORDING_FOLDERS = re.compile(
    r"(?<=/dav)/\d\d(?:/\d+)*$"  # Dahua: the hour, and on a recorder its disk and cluster
    r"|/\d{8}_\d{6}_[0-9A-F]{4}_[0-9A-F]{12}(?:/\d{8}_\d\d)?$"  # Axis: a recording, and its hour
    r"|/(?:event|recording)[-_ ]?\d+$",
    re.IGNORECASE,
)
_EVENT_FILE = re.compile(r"(\d+)-video")  # ZoneMinder
_FRIGATE = re.compile(r"/\d{4}-\d\d-\d\d/\d\d/[^/]+/\d\d\.\d\d\.mp4$")
_CHANNEL = re.compile(r"(?:^|(?<=[-_. (\[]))(?:ch|chn|channel|cam|camera)\d{1,3}(?![\da-z])", re.IGNORECASE)
# These could be anything in a name that has no time.
_CHANNELS_BESIDE_A_TIME = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?:^|(?<=[-_. ]))((?:ch|chn|channel|cam|camera)[-_ ]\d{1,3})(?![\da-z])",
        r"^(.+_\d\d)_\0",  # Hikvision's web client and Reolink's FTP: an address or a name, and the channel
        r"^([AD]\d{1,2}|IP Camera ?\d+)_.*\0",  # Hikvision's recorders
        r"^([^.]+)\.\0",  # Blue Iris
        r"^(.+) - \0",  # UniFi Protect
    )
]
_RATE = re.compile(r"(?<![a-z\d])(?:FR(\d{1,3}(?:\.\d+)?)|(\d{1,3}(?:\.\d+)?) ?fps)(?![a-z\d])", re.IGNORECASE)


class DatedFolders(NamedTuple):
    """Neighbouring folders of a path that spell a date, and maybe some of a time."""

    start: int
    stop: int
    parts: dict[str, str]

    @property
    def is_sure(self) -> bool:
        """With a two-digit year, they might be other numbers."""
        return len(self.parts.get("year") or "") == 4


def _split(path: str) -> tuple[str, str]:
    """The folder, less any that ZoneMinder names after the event, and the name with no extension or event number."""
    folder, name = posixpath.split(posixpath.splitext(path)[0])
    if event := _EVENT_FILE.fullmatch(name):
        return folder.removesuffix(f"/{event[1]}"), ""
    return folder, spellings.plain(name)


@lru_cache(4096)  # an archive has many files to a folder
def _dated_folders(folder: str) -> list[DatedFolders]:
    """From the left. Of two readings that overlap, a sure one goes first, then the one that reaches further."""
    found = [DatedFolders(*m.span("whole"), m.groupdict()) for each in _DATE_FOLDERS for m in each.finditer(folder)]
    kept: list[DatedFolders] = []
    for each in sorted(found, key=lambda each: (not each.is_sure, each.start - each.stop, -each.start)):
        if all(each.stop < other.start or other.stop < each.start for other in kept):
            kept.append(each)
    return sorted(kept, key=lambda each: each.start)


def time_in_path(path: str, by_folders_alone: bool = True) -> datetime | None:
    """The time that a file's name, its folders, or both together spell. Raises `Ambiguous`."""
    folder, name = _split(path)
    if stated := spellings.time_in_name(name):
        return stated
    for dated in sorted(_dated_folders(folder), key=lambda each: each.is_sure)[-1:]:
        clock = _clock_in_name(name, dated.parts)
        if not clock and by_folders_alone and dated.parts["minute"] and dated.stop == len(folder):
            clock = spellings.clock_of(dated.parts)
        if clock and (day := spellings.day_of(dated.parts)):
            return datetime.combine(day, clock)
    return spellings.time_in_name(spellings.plain(posixpath.basename(folder))) if by_folders_alone else None


def _clock_in_name(name: str, folders: dict[str, str]) -> time | None:
    """The time of day in the name of a file that lies under a date."""
    if folders["minute"] and not folders["second"] and (in_minute := re.match(r"(\d\d)(?!\d|[-_.:]\d)", name)):
        return spellings.clock_of(folders | {"second": in_minute[1]})
    if folders["hour"] and (in_hour := re.match(r"(?i)(\d\d)[-_.m](\d\d)(?![-_.:]?\d\d(?!\d{3}))", name)):
        return spellings.clock_of({"hour": folders["hour"], "minute": in_hour[1], "second": in_hour[2]})
    for clock in CLOCKS[:2]:
        found = re.search(rf"(?<![\da-z]){clock}{END}", name, re.IGNORECASE)
        if not found or spellings.NUMBERED.search(name[: found.start()]):
            continue
        # Without seconds it is a time only if it is the whole name, or its end follows: `cam_01_02` is none.
        if found["second"] or found["half"] or re.fullmatch(r"\d\d?\D\d\d(?:\D\d\d?\D\d\d)?", name):
            return spellings.clock_of(found.groupdict())
    return None


def is_timed(path: str) -> bool:
    """Whether a file's own name gives it a time, even one that is ambiguous."""
    with contextlib.suppress(Ambiguous):
        return time_in_path(path, by_folders_alone=False) is not None
    return True


def is_frigate(path: str) -> bool:
    return bool(_FRIGATE.search(path))


def rate_in_name(path: str) -> float | None:
    """Frames a second, as in `_FR20_` or `15fps`."""
    found = _RATE.search(posixpath.splitext(posixpath.basename(path))[0])
    return (float(found[1] or found[2]) or None) if found else None


def camera_folder(root: str, video: str) -> str:
    """A video's folder below the root, less the parts that tell the time or belong to one recording."""
    path = f"{root}/{video}"  # a date may begin in the root
    folder = _split(path)[0]

    def blanked(text: str, start: int, stop: int) -> str:
        return text[:start] + "/" * (stop - start) + text[stop:]

    if recording := _RECORDING_FOLDERS.search(folder):
        folder = blanked(folder, *recording.span())
    for dated in _dated_folders(folder):
        if dated.is_sure or _tells_the_day(dated, path):
            folder = blanked(folder, dated.start, dated.stop)
    folder = _MONTH_FOLDERS.sub(lambda found: "/" * len(found[0]), folder)
    return "/".join(filter(None, map(_less_its_time, folder[len(root) :].split("/"))))


def _tells_the_day(dated: DatedFolders, path: str) -> bool:
    with contextlib.suppress(Ambiguous):
        stated = time_in_path(path)
        return stated is not None and stated.date() == spellings.day_of(dated.parts)
    return True


@lru_cache(4096)
def _less_its_time(folder: str) -> str:
    """A folder with a date and a time in its name holds one recording, so only what comes before names a camera."""
    stamp = next(spellings.stamps(folder), None)
    return folder[: stamp.start()].rstrip("-_., ") if stamp else folder


def channel_in_name(video: str) -> str | None:
    """The part of a file's name that tells which of a recorder's cameras it is from."""
    name = spellings.plain(posixpath.splitext(posixpath.basename(video))[0])
    if stamp := next(spellings.stamps(name), None):
        name = f"{name[: stamp.start()]}\0{name[stamp.end() :]}"
    if found := _CHANNEL.search(name.replace("\0", " ")):
        return found[0].lower()
    return next((found[1] for each in _CHANNELS_BESIDE_A_TIME if stamp and (found := each.search(name))), None)


def earlier_chapters(name: str) -> Iterator[tuple[str, str | None]]:
    """What the chapter before a file may be called, if the file is a later chapter of one recording.

    With each comes a file that must exist too. A short bare number might be a channel's, so it is a chapter's only
    where the recording began with a file that has none.
    """
    stem, extension = posixpath.splitext(name)
    if gopro := re.fullmatch(r"(?i)(G[HXP])(\d\d)(\d{4})", stem):
        prefix, number, recording = gopro[1], int(gopro[2]), gopro[3]
        yield f"{prefix}{number - 1:02}{recording}{extension}" if number > 1 else f"GOPR{recording}{extension}", None
    elif found := re.fullmatch(r"(?i)(.+?)([-_. ]?(?:part|pt|chapter)[-_ ]?|[-_.])(\d{1,4})", stem):
        base, joint, digits = found.groups()
        first = base + extension
        if int(digits):
            before = f"{base}{joint}{int(digits) - 1:0{len(digits) if digits[0] == '0' else 1}}{extension}"
            padded = f"{base}{joint}{int(digits) - 1:0{len(digits)}}{extension}"
            needs = None if len(joint) > 1 or len(digits) >= 3 else first
            yield from ((each, needs) for each in dict.fromkeys((before, padded)))
        if int(digits) <= 2:
            yield first, None

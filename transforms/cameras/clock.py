"""Linking a camera's clock to UTC. What isn't known stays None."""

import contextlib
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

from streetgrid.schemas.records import Start
from streetgrid.transforms.cameras.spellings import Ambiguous, time_by_pattern, time_in_path


def zone_name(name: str) -> str:
    """The IANA name, from any letter case. Raises ValueError."""
    if known := {zone.casefold(): zone for zone in available_timezones()}.get(name.strip().casefold()):
        return known
    raise ValueError(f"'{name}' is not a time zone; give an IANA name, such as Europe/London or UTC")


def find_start(path: str, zone: str | None, pattern: str | None, created: str | None) -> tuple[Start, str | None]:
    """When a video began, and why not, if the user can mend that. `created` is the container's time, if wanted."""
    try:
        stated = time_by_pattern(path, pattern) if pattern else time_in_path(path)
    except Ambiguous as error:
        return Start(zone=zone), str(error)
    if stated:
        return _link(stated, zone, "pattern" if pattern else "path")
    with contextlib.suppress(ValueError, OverflowError):
        stated = datetime.fromisoformat(created or "")
        if stated.year > 1970:  # a clock that was never set shows its epoch
            return _link(stated, zone, "container")
    return Start(zone=zone), pattern and f"its path does not match the time pattern {pattern}"


def _link(stated: datetime, zone: str | None, source: str) -> tuple[Start, str | None]:
    if stated.tzinfo:
        local = stated.astimezone(ZoneInfo(zone)) if zone else stated if stated.utcoffset() else None
        return Start(local and local.replace(tzinfo=None), stated.astimezone(UTC), zone, source), None
    if not zone:
        return Start(stated, None, None, source), None
    first, second = (stated.replace(tzinfo=ZoneInfo(zone), fold=fold).astimezone(UTC) for fold in (0, 1))
    if first == second:
        return Start(stated, first, zone, source), None
    cause = "happened twice" if first < second else "never happened"
    return Start(stated, None, zone, source), f"{stated} {cause} in {zone}, as the clocks changed: recorded_at is null"


def clocks_at(start: Start, time_s: float) -> tuple[datetime | None, datetime | None]:
    """`local_time` and `recorded_at` of a frame. The local clock follows daylight saving during a video."""
    elapsed = timedelta(seconds=time_s)
    try:
        instant = start.recorded_at and start.recorded_at + elapsed
        if instant and start.zone:
            return instant.astimezone(ZoneInfo(start.zone)).replace(tzinfo=None), instant
        return start.local_time and start.local_time + elapsed, instant
    except OverflowError:  # a damaged timestamp
        return None, None

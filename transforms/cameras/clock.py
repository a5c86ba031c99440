"""Linking a camera's clock to UTC. What isn't known stays None."""

import contextlib
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from streetgrid.schemas.records import Start
from streetgrid.transforms.cameras.layouts import is_frigate, time_in_path
from streetgrid.transforms.cameras.patterns import time_by_pattern
from streetgrid.transforms.cameras.spellings import Ambiguous

LATEST_S = 1e11  # a damaged timestamp may be later than any clock can show


def zone_name(name: str) -> str:
    """The IANA name, from any letter case. Raises ValueError."""
    if known := {zone.casefold(): zone for zone in available_timezones()}.get(name.strip().casefold()):
        return known
    raise ValueError(f"'{name}' is not a time zone; give an IANA name, such as Europe/London or UTC")


def find_start(
    path: str, zone: str | None, pattern: str | None, created: str | None, path_zone: str | None = None
) -> tuple[Start, str | None]:
    """When a video began, and any doubt about that which the user can settle.

    `zone` is the street's, and `path_zone` that of the path, if another. `created` is the container's time, if wanted.
    """
    try:
        stated = time_by_pattern(path, pattern) if pattern else time_in_path(path)
    except Ambiguous as error:
        return Start(zone=zone), str(error)
    if stated:
        source = "pattern" if pattern else "path"
        if path_zone and not stated.tzinfo:
            named, doubt = _link(stated, path_zone, source)
            return _link(named.recorded_at, zone, source) if named.recorded_at else (Start(zone=zone), doubt)
        start, doubt = _link(stated, zone, source)
        if zone not in (None, "UTC") and not pattern and is_frigate(path):
            doubt = doubt or "Frigate names its files in UTC; if this is one of its, give --path-timezone UTC"
        return start, doubt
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


def later_by(start: Start, seconds: float) -> Start:
    return Start(*clocks_at(start, seconds), start.zone, start.source)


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


def microseconds(times_s: Any) -> Any:
    """Whole ones, of a time or of an array of times."""
    if isinstance(times_s, int | float):
        return round(min(times_s, LATEST_S) * 1e6)
    return np.round(np.minimum(times_s, LATEST_S) * 1e6).astype(np.int64)


def clock_columns(start: Start, times_s: np.ndarray) -> np.ndarray:
    """(2, frames) datetime64: `clocks_at` for frames that are in order, with NaT for None."""
    if not len(times_s):
        return np.zeros((2, 0), "datetime64[us]")
    first, last = (
        np.array([clock and clock.replace(tzinfo=None) for clock in clocks_at(start, time_s)], "datetime64[us]")
        for time_s in times_s[[0, -1]].tolist()
    )
    elapsed = microseconds(times_s) - microseconds(times_s[0])
    columns = first[:, None] + elapsed.astype("timedelta64[us]")
    is_steady = (np.isnat(last) == np.isnat(first)).all() and not (
        abs(columns[:, -1] - last) > np.timedelta64(1, "s")
    ).any()
    if len(times_s) == 1 or (is_steady and times_s[-1] - times_s[0] < 86_400):
        return columns
    return np.hstack([clock_columns(start, half) for half in np.array_split(times_s, 2)])  # the clocks may change

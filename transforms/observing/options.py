"""Checks the settings that a caller gives, as text or as values, for the command line and for Python alike."""

import difflib
from collections.abc import Callable, Mapping
from typing import Any

from streetgrid.models.catalog import is_path
from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.values import input_size, number, one_of
from streetgrid.transforms.cameras.clock import zone_name
from streetgrid.transforms.cameras.file import MAX_RATE
from streetgrid.transforms.cameras.patterns import compile_pattern
from streetgrid.transforms.plumbing import storage


def _or_none(check: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """The word `none` unsets what an output has stored, which leaving the option out would keep."""
    return lambda given: None if str(given).lower() == "none" else check(given)


_SHARE = number(float, least=0, most=1)
_SETTINGS: dict[str, Callable[[Any], Any]] = {
    "min_score": _SHARE,
    "size": input_size,
    "nms": one_of("scale", "greedy", "cluster"),
    "nms_iou": _SHARE,
    "nms_vehicle_iou": _SHARE,
    "nms_lambda": _SHARE,
    "per_frame": bool,
    "detect_fps": number(float, above=0),
    "fps": number(float, above=0),
    "timezone": _or_none(lambda given: zone_name(str(given))),
    "path_timezone": _or_none(lambda given: zone_name(str(given))),
    "time_pattern": _or_none(lambda given: compile_pattern(given) and given),
    "container_time": bool,
    "rate": _or_none(number(float, above=0, most=MAX_RATE)),
}
SETTINGS = tuple(_SETTINGS)
OF_DETECTION, OF_PACE, OF_READING = SETTINGS[:6], SETTINGS[6:8], SETTINGS[8:]


def checked_options(given: Mapping[str, Any], allowed: tuple[str, ...] = SETTINGS) -> dict[str, Any]:
    """The settings that were given, which are those that are not None."""
    for name in given:
        if name not in allowed:
            alike = difflib.get_close_matches(name, allowed, 1)
            raise TypeError(
                f"unexpected keyword argument '{name}'" + (f"; did you mean '{alike[0]}'?" if alike else "")
            )
    if given.get("per_frame") and given.get("detect_fps"):
        raise UsageError(
            "--per-frame runs the detector on every frame, so it takes no --detect-fps; --fps picks frames"
        )
    return {name: check(name, value, _SETTINGS[name]) for name, value in given.items() if value is not None}


def checked_device(given: str) -> str:
    return check("device", given, one_of("auto", "cpu", "cuda"))


def model_name(given: storage.Location) -> str:
    """A path is made absolute, as workers may have another working folder."""
    return storage.canonical(given) if is_path(str(given)) else str(given)


def check(name: str, value: Any, how: Callable[[Any], Any]) -> Any:
    """One option's value, or None if it was left out. A mistake is a `UsageError` that names the option."""
    try:
        return None if value is None else how(value)
    except ValueError as error:
        raise UsageError(f"--{name.replace('_', '-')}: {error}") from error

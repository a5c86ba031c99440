"""The cameras file, and the camera of a video that it doesn't name."""

import posixpath
import re
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from fsspec.utils import glob_translate

from streetgrid.schemas.boxes import in_polygon
from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.records import Polygon
from streetgrid.schemas.tables import DEFAULT_CAMERA
from streetgrid.transforms import storage
from streetgrid.transforms.cameras.clock import zone_name
from streetgrid.transforms.cameras.spellings import compile_pattern, without_dates

MAX_BYTES = 16 << 20


@dataclass(frozen=True)
class Camera:
    name: str
    match: tuple[str, ...] = ()
    timezone: str | None = None
    time_pattern: str | None = None
    masks: tuple[Polygon, ...] = ()
    lines: dict[str, Polygon] = field(default_factory=dict)
    zones: dict[str, Polygon] = field(default_factory=dict)

    def claims(self, video: str) -> bool:
        """A pattern that matches a folder means all that is in it."""
        globs = (glob for pattern in self.match for glob in (pattern, f"{pattern}/**"))
        return any(video == glob or re.match(glob_translate(glob), video) for glob in globs)


def camera_of(video: str, root: str, cameras: Sequence[Camera]) -> Camera:
    """The first camera whose `match` claims the video, else the one named after its folder."""
    if claimant := next((camera for camera in cameras if camera.claims(video)), None):
        return claimant
    name = "/".join(without_dates(root, posixpath.dirname(video))) or DEFAULT_CAMERA
    return next((camera for camera in cameras if camera.name == name), Camera(name))


def is_masked(boxes: np.ndarray, masks: Sequence[Polygon]) -> np.ndarray:
    """Whether each box's centre lies in a mask."""
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    return np.any([np.zeros(len(boxes), bool), *(in_polygon(centres, mask) for mask in masks)], axis=0)


def read_cameras(url: str) -> tuple[Camera, ...]:
    if (entry := storage.info(url)) is None or entry["type"] == "directory":
        raise UsageError(f"the cameras file {url} does not exist")
    if entry["size"] > MAX_BYTES:
        raise UsageError(f"{url} is past the limit of {MAX_BYTES >> 20} MB for a cameras file")
    try:
        content = tomllib.loads(storage.read(url).decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise UsageError(f"{url} is not UTF-8 text; save it as UTF-8") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{url} is not valid TOML: {error}") from error
    for key, sections in content.items():
        if key.lower() != "camera" or not isinstance(sections, dict):
            raise UsageError(f"{url}: '{key}' is not a section of the form [camera.NAME]")
    return tuple(_camera(name, section, url) for sections in content.values() for name, section in sections.items())


def _camera(name: str, section: Any, url: str) -> Camera:
    if not name or not isinstance(section, dict):
        raise UsageError(f"{url}: camera.{name} is not a section of the form [camera.NAME]")
    camera = Camera(name)
    for key, value in section.items():
        try:
            if key.lower() not in _KEYS:
                raise ValueError(f"no such key; a camera has {', '.join(_KEYS)}")
            parsed = _KEYS[key.lower()](value)
        except ValueError as error:
            raise UsageError(f"{url}: camera.{name}.{key}: {error}") from error
        camera = replace(camera, **{key.lower(): parsed})
    return camera


def _text(value: Any) -> str:
    if not isinstance(value, str) or not value:
        raise ValueError(f"{value!r} is not text in quotes")
    return value


def _globs(value: Any) -> tuple[str, ...]:
    listed = value if isinstance(value, list) else [value]
    globs = tuple(_text(glob).replace("\\", "/").removeprefix("./").rstrip("/") for glob in listed)
    for glob in globs:
        glob_translate(glob)
    return globs


def _pattern(value: Any) -> str:
    compile_pattern(_text(value))
    return value


def _shapes(least: int) -> Callable[[Any], dict[str, Polygon]]:
    def is_point(point: Any) -> bool:
        return (
            isinstance(point, list) and len(point) == 2 and all(type(v) in (int, float) and 0 <= v < 1e6 for v in point)
        )

    def parse(value: Any) -> dict[str, Polygon]:
        if not isinstance(value, dict):
            raise ValueError("each shape needs a name, as in masks.sky = [[0, 0], [1920, 0], [1920, 200]]")
        for name, points in value.items():
            if not (isinstance(points, list) and len(points) >= least and all(map(is_point, points))):
                raise ValueError(f"{name} is not {least} or more [x, y] points in the picture")
        return {name: tuple((float(x), float(y)) for x, y in points) for name, points in value.items()}

    return parse


_KEYS: dict[str, Callable[[Any], Any]] = {
    "match": _globs,
    "timezone": lambda value: zone_name(_text(value)),
    "time_pattern": _pattern,
    "masks": lambda value: tuple(_shapes(3)(value).values()),
    "lines": _shapes(2),
    "zones": _shapes(3),
}

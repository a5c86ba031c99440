"""The cameras file, and the camera of a video that it doesn't name."""

import posixpath
import re
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from fsspec.utils import glob_translate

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
    """Whether each box's centre lies in a mask, by counting the edges to its right."""
    x, y = (boxes[:, :2] + boxes[:, 2:]).T[..., None] / 2
    masked = np.zeros(len(boxes), bool)
    for mask in masks:
        (x1, y1), (x2, y2) = np.transpose(mask), np.roll(mask, 1, axis=0).T
        on_the_right = ((x2 - x1) * (y - y1) - (x - x1) * (y2 - y1)) * (y2 - y1) > 0
        masked |= (((y1 > y) != (y2 > y)) & on_the_right).sum(axis=1) % 2 == 1
    return masked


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
        if hasattr(camera, key.lower()):  # lines and zones don't affect detections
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


def _shapes(least: int) -> Callable[[Any], tuple[Polygon, ...]]:
    def is_point(point: Any) -> bool:
        return (
            isinstance(point, list) and len(point) == 2 and all(type(v) in (int, float) and 0 <= v < 1e6 for v in point)
        )

    def parse(value: Any) -> tuple[Polygon, ...]:
        if not isinstance(value, dict):
            raise ValueError("each shape needs a name, as in masks.sky = [[0, 0], [1920, 0], [1920, 200]]")
        for name, points in value.items():
            if not (isinstance(points, list) and len(points) >= least and all(map(is_point, points))):
                raise ValueError(f"{name} is not {least} or more [x, y] points in the picture")
        return tuple(tuple((float(x), float(y)) for x, y in points) for points in value.values())

    return parse


_KEYS: dict[str, Callable[[Any], Any]] = {
    "match": _globs,
    "timezone": lambda value: zone_name(_text(value)),
    "time_pattern": _pattern,
    "masks": _shapes(3),
    "lines": _shapes(2),
    "zones": _shapes(3),
}

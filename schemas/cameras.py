"""What the cameras file says of one camera."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from streetgrid.schemas.boxes import in_polygon

Polygon = tuple[tuple[float, float], ...]
"""(x, y) points, in pixels of the upright frame."""
Trust = Literal["rate", "timestamps"]


@dataclass(frozen=True)
class GroundPoint:
    """A place on the road, in the picture and in the world."""

    pixel: tuple[float, float]
    metres: tuple[float, float] | None = None
    degrees: tuple[float, float] | None = None  # latitude and longitude


@dataclass(frozen=True)
class Camera:
    """A section of the cameras file. docs/archives.md and docs/counting.md explain each key."""

    name: str
    match: tuple[str, ...] = ()
    timezone: str | None = None
    time_pattern: str | None = None
    masks: tuple[Polygon, ...] = ()
    lines: dict[str, Polygon] = field(default_factory=dict)
    zones: dict[str, Polygon] = field(default_factory=dict)
    path_timezone: str | None = None  # of the times in its files' names, where that is not the street's
    rate: float | None = None  # frames a second, of streams that state none, or whose clock is contradicted
    size: tuple[int, int] | None = None  # of the picture in which the points were read
    headings: dict[str, dict[str, str]] = field(default_factory=dict)  # the names of directions, by line
    flows: dict[str, tuple[str, str]] = field(default_factory=dict)  # each one's first and last line
    ground: tuple[GroundPoint, ...] = ()
    trust: Trust | None = None  # what gives all its videos their times, with no check


def is_masked(boxes: np.ndarray, camera: Camera, sizes: np.ndarray) -> np.ndarray:
    """Whether the centre of each of (n, 4) boxes lies in a mask. `sizes` are the width and height of their frames."""
    masked = np.zeros(len(boxes), bool)
    for mask in camera.masks:
        masked |= in_polygon((boxes[:, :2] + boxes[:, 2:]) / 2 * (camera.size / sizes if camera.size else 1), mask)
    return masked

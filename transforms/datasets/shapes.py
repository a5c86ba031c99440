"""The upright box round a shape, as (x1, y1, x2, y2)."""

import math
from collections.abc import Iterable

from streetgrid.transforms.datasets.sets import number

Box = tuple[float, float, float, float]


def round_outline(coordinates: Iterable[object]) -> Box:
    """`coordinates` are x, y, x, y and so on."""
    values = [number(value) for value in coordinates]
    if len(values) < 4 or len(values) % 2:
        raise ValueError(f"{len(values)} numbers are no outline, which has an x and a y for each point")
    return min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])


def round_turned(box: Box, degrees: float, is_ellipse: bool = False) -> Box:
    """For a box, or the ellipse in it, that is turned about its centre."""
    x1, y1, x2, y2 = box
    if not degrees or x2 < x1 or y2 < y1:
        return box
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    reach = math.hypot if is_ellipse else lambda a, b: a + b
    return about(
        (x1 + x2) / 2, (y1 + y2) / 2, reach((x2 - x1) * cos, (y2 - y1) * sin), reach((x2 - x1) * sin, (y2 - y1) * cos)
    )


def about(x: float, y: float, width: float, height: float) -> Box:
    """From a centre and a size."""
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2

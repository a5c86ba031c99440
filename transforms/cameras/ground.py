"""From pixels to metres on the road, which is taken to be flat."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from streetgrid.schemas.cameras import GroundPoint

METRES_PER_DEGREE = 111_320.0  # of longitude, on the equator
FLATTENING = 0.00669438  # WGS 84's squared eccentricity
LEAST_SPREAD = 0.02  # how far points must be from lying on one line, as a share of their extent
MOST_POINTS = 1000
MOST_GRID_LINES, GRID_MARGIN = 120, 0.25  # the last is of the points' extent


class Grid(NamedTuple):
    step_m: float
    lines: list[tuple[list[float], bool]]  # the ends of each as x1, y1, x2, y2 in pixels, and whether it is a fifth one


@dataclass(frozen=True, eq=False)
class Ground:
    """With degrees, x is east and y is north of the first point."""

    homography: np.ndarray  # (3, 3), scaled so that its last row is positive below the horizon
    origin: tuple[float, float] | None  # latitude and longitude
    error_m: float | None  # the points' root mean square distance from the fit; None for four, which always fit

    @classmethod
    def fit(cls, points: Sequence[GroundPoint]) -> "Ground":
        """Raises ValueError for points that define no plane."""
        if not 4 <= len(points) <= MOST_POINTS:
            raise ValueError(f"it takes from 4 to {MOST_POINTS} points, not {len(points)}")
        origin = points[0].degrees
        if any((each.metres is None, each.degrees is None) != (bool(origin), not origin) for each in points):
            raise ValueError("give each point either `metres` or `degrees`, and all the same")
        pixels, metres = np.array([each.pixel for each in points]), np.array([p.degrees or p.metres for p in points])
        if origin:
            metres = ((metres - origin + 180) % 360 - 180)[:, ::-1] * _metres_per_degree(origin[0])
        for name, each in (("picture", pixels), ("ground", metres)):
            if not _spans_a_plane(each):
                raise ValueError(
                    f"the points, or all but one, lie on one line in the {name}; spread them over the road"
                )
        centre = metres.mean(axis=0)  # a national grid's coordinates are too large for OpenCV's 32 bits
        homography = cv2.findHomography(pixels, metres - centre)[0]
        depths = np.zeros(1) if homography is None else np.column_stack([pixels, np.ones(len(pixels))]) @ homography[2]
        if not ((depths > 0).all() or (depths < 0).all()):
            raise ValueError("no camera could see these points so; check whether two are swapped")
        homography = np.array([[1, 0, centre[0]], [0, 1, centre[1]], [0, 0, 1]]) @ homography * np.sign(depths[0])
        errors = cls(homography, origin, None).metres(pixels) - metres
        return cls(
            homography, origin, float(np.sqrt(np.square(errors).sum(axis=1).mean())) if len(points) > 4 else None
        )

    def metres(self, pixels: np.ndarray) -> np.ndarray:
        """(n, 2), and NaN at or above the horizon."""
        projected = np.column_stack([pixels, np.ones(len(pixels))]) @ self.homography.T
        return projected[:, :2] / np.where(projected[:, 2:] > 0, projected[:, 2:], np.nan)

    def grid(self, pixels: Sequence[tuple[float, float]]) -> Grid:
        """Lines on the road around some points of the picture: a metre apart, or more on a large site."""
        metres, inverse = self.metres(np.array(pixels)), np.linalg.inv(self.homography)
        extent = np.ptp(metres, axis=0).max()
        step_m = 10.0 ** max(0, np.ceil(np.log10(extent * (1 + 2 * GRID_MARGIN) / MOST_GRID_LINES)))
        low, high = (
            (end + side * GRID_MARGIN * extent) // step_m for end, side in ((metres.min(0), -1), (metres.max(0), 1))
        )
        steps = np.dstack(np.meshgrid(*(np.arange(first, last + 2) for first, last in zip(low, high, strict=True))))
        seen = np.dstack([steps * step_m, np.ones(steps.shape[:2])]) @ inverse.T
        # Each point's last coordinate is its distance from the camera. Keep well in front of it.
        nearest, lines = (np.column_stack([metres, np.ones(len(metres))]) @ inverse[2]).min() / 2, []
        for axis, rows in ((1, seen), (0, seen.swapaxes(0, 1))):
            for number, row in enumerate(rows, int(low[axis])):
                if len(kept := row[row[:, 2] > nearest]) > 1:
                    lines.append(((kept[[0, -1], :2] / kept[[0, -1], 2:]).round(1).ravel().tolist(), number % 5 == 0))
        return Grid(float(step_m), lines)

    def degrees(self, metres: np.ndarray) -> np.ndarray:
        """(n, 2) longitude and latitude, in that order."""
        assert self.origin
        return (metres / _metres_per_degree(self.origin[0]) + self.origin[::-1] + 180) % 360 - 180


def _metres_per_degree(latitude: float) -> np.ndarray:
    """Of longitude, and of latitude."""
    bulge = 1 - FLATTENING * np.sin(np.radians(latitude)) ** 2
    return METRES_PER_DEGREE / np.sqrt(bulge) * np.array([np.cos(np.radians(latitude)), (1 - FLATTENING) / bulge])


def _spans_a_plane(points: np.ndarray) -> bool:
    """A homography needs four points of which no three are on a line. So any one may be left out."""
    points = np.unique(points, axis=0)
    rests = (np.delete(points, row, axis=0) for row in range(len(points)))
    spreads = (np.linalg.svd(rest - rest.mean(axis=0), compute_uv=False) for rest in rests)
    return len(points) >= 4 and all(narrow > LEAST_SPREAD * wide for wide, narrow in spreads)

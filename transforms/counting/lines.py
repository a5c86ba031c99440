"""When a track crosses a line. Depths are distances from the line, in lengths of the box's shorter side."""

from typing import NamedTuple

import numpy as np

from streetgrid.schemas.records import Polygon

DIRECTIONS = ("left", "right")
PAST = 0.03  # a track that begins or ends nearer than this was on neither side
CLEAR = 0.5  # one that turns back before this depth has not crossed: a box can jitter that far
END_SLACK = 1.5  # pixels, so that a line to the picture's edge catches a box that is clipped there


class Crossing(NamedTuple):
    time_s: float
    direction: str


class LineWatch:
    """One track at one line. It keeps no history, so a car may park on the line for a month."""

    def __init__(self, line: Polygon) -> None:
        self._origin, end = np.array(line)
        self._length = float(np.hypot(*(end - self._origin)))
        x, y = (end - self._origin) / self._length
        self._axes = np.array([[x, -y], [y, x]])  # along the line, and to its right: y points down
        self.crossings: list[Crossing] = []
        self._side = 0  # on which it was last known to be: -1 left, 1 right
        self._passes, self._passed_s = 0, 0.0  # signed, between the line's ends, since then
        self._unsure: tuple[int, int, float] | None = None  # the last shallow stay, which counts if it is the end
        self._stay = (0, 0.0)  # the side that it is on now, and its greatest depth there

    def follow(self, times_s: np.ndarray, feet: np.ndarray, sizes: np.ndarray) -> None:
        """Each call's first point must be the last of the call before."""
        along, across = ((feet - self._origin) @ self._axes).T
        sides = np.where(across > 0, 1, -1)
        firsts = np.flatnonzero(np.diff(sides, prepend=0))
        for first, depth in zip(firsts.tolist(), np.maximum.reduceat(abs(across) / sizes, firsts), strict=True):
            if first:
                self._leave_side()
                before, share = first - 1, across[first - 1] / (across[first - 1] - across[first])
                if -END_SLACK <= along[before] + share * (along[first] - along[before]) <= self._length + END_SLACK:
                    self._passes += int(sides[first])
                    self._passed_s = float(times_s[before] + share * (times_s[first] - times_s[before]))
            self._stay = (int(sides[first]), max(depth, 0 if first else self._stay[1]))

    def finish(self) -> list[Crossing]:
        self._leave_side()
        if self._unsure:
            self._settle(*self._unsure)
        return self.crossings

    def _leave_side(self) -> None:
        side, depth = self._stay
        if depth > (CLEAR if self._side else PAST):
            self._settle(side, self._passes, self._passed_s)
        elif depth > PAST:
            self._unsure = (side, self._passes, self._passed_s)

    def _settle(self, side: int, passes: int, passed_s: float) -> None:
        if self._side and passes * side > 0:
            self.crossings.append(Crossing(passed_s, DIRECTIONS[side > 0]))
        self._side, self._passes, self._unsure = side, 0, None

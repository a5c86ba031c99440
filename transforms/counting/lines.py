"""When a track crosses a line. Depths are distances from the line, in lengths of the box's shorter side."""

import numpy as np

from streetgrid.schemas.cameras import Polygon

DIRECTIONS = ("left", "right")
PAST = 0.03  # a track that begins or ends nearer than this was on neither side
CLEAR = 0.5  # one that turns back before this depth has not crossed: a box can jitter that far
END_SLACK = 1.5  # pixels, so that a line to the picture's edge catches a box that is clipped there


def cross_line(line: Polygon, times_s: np.ndarray, feet: np.ndarray, sizes: np.ndarray) -> list[tuple[float, str]]:
    """The time and the direction of each of one track's crossings.

    Args:
        times_s: (n,) when the object was seen, in order.
        feet: (n, 2) where it stood.
        sizes: (n,) the shorter side of its box.
    """
    origin, end = np.array(line)
    length = float(np.hypot(*(end - origin)))
    x, y = (end - origin) / length
    along, across = ((feet - origin) @ np.array([[x, -y], [y, x]])).T  # along the line, and to its right: y points down
    sides = np.where(across > 0, 1, -1)
    firsts = np.flatnonzero(np.diff(sides, prepend=0))  # of each stay on one side
    depths = np.maximum.reduceat(abs(across) / sizes, firsts)
    # A stay settles the track's side if it is deep, or is the first or the last that gets off the line at all.
    settles, off_line = depths > CLEAR, np.flatnonzero(depths > PAST)
    settles[off_line[:1]] = settles[off_line[-1:]] = True

    crossings, has_side = [], False
    passes, passed_s = 0, 0.0  # signed, between the line's ends, since the side was last settled
    for first, is_settled in zip(firsts.tolist(), settles.tolist(), strict=True):
        if first:
            before, share = first - 1, across[first - 1] / (across[first - 1] - across[first])
            if -END_SLACK <= along[before] + share * (along[first] - along[before]) <= length + END_SLACK:
                passes += int(sides[first])
                passed_s = float(times_s[before] + share * (times_s[first] - times_s[before]))
        if is_settled:
            if has_side and passes * sides[first] > 0:
                crossings.append((passed_s, DIRECTIONS[int(sides[first] > 0)]))
            has_side, passes = True, 0
    return crossings


def distances_to(line: np.ndarray, points: np.ndarray) -> np.ndarray:
    """In pixels, from each of (n, 2) points to the nearest one between the line's ends."""
    along = line[1] - line[0]
    shares = np.clip((points - line[0]) @ along / (along @ along), 0, 1)
    return np.hypot(*(points - line[0] - shares[:, None] * along).T)

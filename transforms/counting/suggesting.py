"""Offers lines: across each stream of traffic, where its objects are large and far from the ends of their tracks."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streetgrid.transforms.counting.lines import distances_to
from streetgrid.transforms.counting.paths import Path
from streetgrid.transforms.windows.planning import Size

POINTS, MOST_PATHS, SEEDS = 24, 200, 120
MOST_LINES, LEAST_SHARE = 4, 0.1  # the last is of the paths, which a further line must add
SURE_SIZE = 0.04  # of the picture's longer side
LEAST_SINE = 0.35  # of the angle at which a path is taken to cross
LEVEL_BONUS = 1.15  # a road that leads away from the camera is crossed by a level line, whatever perspective does
# The rest are in sizes of the box.
SURE_DEPTH = 2  # a track that reaches so far on both sides crosses for certain
LANE_GAP, OVERHANG = 3, 0.8  # between two streams, and beyond the outermost track
NEAR = 1


class _Offer(NamedTuple):
    worth: float
    ends: np.ndarray  # (2, 2)
    crossers: np.ndarray  # rows of the paths


def suggest_lines(paths: Sequence[Path], size: Size) -> Iterator[list[list[int]]]:
    """The best first. Each is for traffic that the earlier ones miss."""
    moving = [path for path in paths if np.ptp(path.feet, axis=0).max() > SURE_DEPTH * np.median(path.sizes)]
    samples = np.array([path.evenly_spaced(POINTS) for path in moving[:: len(moving) // MOST_PATHS + 1]])
    least = 0.0
    for _ in range(MOST_LINES):
        best = max(_offers(samples, size), key=lambda offer: offer.worth, default=None)
        if not best or best.worth <= least:
            return
        yield best.ends.round().astype(int).tolist()
        least = least or max(1, LEAST_SHARE * len(samples))
        samples = samples[~_follows(samples, samples[best.crossers])]


def _follows(samples: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Whether each path runs for the most part along one of the others, as a piece of a broken track does."""
    follows = np.zeros(len(samples), bool)
    for other in others:
        apart = np.linalg.norm(samples[:, :, None, :2] - other[:, :2], axis=-1).min(axis=2)
        follows |= (apart < NEAR * samples[..., 2]).mean(axis=1) > 0.7
    return follows


def _offers(samples: np.ndarray, size: Size) -> Iterator[_Offer]:
    """Through points of the paths: square to the path, and level."""
    random = np.random.default_rng(0)
    for _ in range(SEEDS if len(samples) else 0):
        path, point = samples[random.integers(len(samples)), :, :2], random.integers(3, POINTS - 3)
        angle = np.arctan2(*(path[point + 2] - path[point - 2])[::-1])
        for heading, bonus in (((np.cos(angle), np.sin(angle)), 1), ((0, 1), LEVEL_BONUS)):
            if offer := _across(samples, path[point], np.array(heading), size):
                yield offer._replace(worth=bonus * offer.worth)


def _across(samples: np.ndarray, origin: np.ndarray, heading: np.ndarray, size: Size) -> _Offer | None:
    """The line through a point that is square to a heading, and as long as the stream is wide there."""
    along = np.array([-heading[1], heading[0]])
    depths, places = ((samples[..., :2] - origin) @ axis for axis in (heading, along))
    is_steep = abs(np.diff(depths)) >= LEAST_SINE * np.hypot(np.diff(depths), np.diff(places))
    rows, steps = np.nonzero(np.diff(depths > 0) & is_steep)
    if not len(rows):
        return None
    order = np.argsort(places[rows, steps])
    rows, places, sizes = rows[order], places[rows, steps][order], samples[rows, steps, 2][order]
    streams = np.append(0, (np.diff(places) > LANE_GAP * np.maximum(sizes[1:], sizes[:-1])).cumsum())
    rows, places, sizes = (each[streams == streams[abs(places).argmin()]] for each in (rows, places, sizes))
    span = np.array([places[0] - OVERHANG * sizes[0], places[-1] + OVERHANG * sizes[-1]])
    with np.errstate(divide="ignore", invalid="ignore"):
        edges = np.sort((np.array([(0, 0), size]) - origin) / along, axis=0)
    ends = np.clip(origin + np.outer(np.clip(span, np.nanmax(edges[0]), np.nanmin(edges[1])), along), 0, size)
    if np.ptp(ends, axis=0).max() < 2:
        return None
    reach = np.minimum(depths[rows].max(axis=1), -depths[rows].min(axis=1)) / sizes
    sureness = np.minimum(1, reach / SURE_DEPTH) * np.minimum(1, sizes / (SURE_SIZE * max(size)))
    # Against it count the tracks that cross it twice, and those that only graze it or end at it.
    is_near = distances_to(ends, samples[..., :2].reshape(-1, 2)).reshape(-1, POINTS) < NEAR * samples[..., 2]
    crossers = np.unique(rows)
    doubtful = 2 * (len(rows) - len(crossers)) + np.delete(is_near.any(axis=1), crossers).sum()
    return _Offer(float(sureness.sum() - doubtful), ends, crossers)

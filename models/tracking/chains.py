"""Tracks as chains of boxes, and the motion along them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streetgrid.models.tracking.timeline import Sightings

NONE = -1
NEIGHBOURS = 8  # boxes on either side that a fit may use
FITS_AT_ONCE = 8192  # so that their sums stay in the processor's cache


class Chains(NamedTuple):
    """For each box, the row of the one before it on its track, and of the one after it; or `NONE`."""

    before: np.ndarray
    after: np.ndarray

    @classmethod
    def of(cls, numbers: np.ndarray) -> "Chains":
        """From each box's track. A box of number 0 stays alone."""
        chains, order = cls(*np.full((2, len(numbers)), NONE)), np.argsort(numbers, kind="stable")
        is_linked = (np.diff(numbers[order]) == 0) & (numbers[order[1:]] > 0)
        chains.link(order[:-1][is_linked], order[1:][is_linked])
        return chains

    def link(self, earlier: np.ndarray, later: np.ndarray) -> None:
        self.after[earlier], self.before[later] = later, earlier

    def firsts(self) -> np.ndarray:
        """For each box, the row of its track's first."""
        firsts = np.where(self.before == NONE, np.arange(len(self.before)), self.before)
        while ((further := firsts[firsts]) != firsts).any():
            firsts = further
        return firsts

    def neighbours(self, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Walks both ways from some boxes. Gives each step's number, which walks get so far, and where they are."""
        for links in self:
            reached = rows
            for step in range(NEIGHBOURS):
                if not (goes_on := (further := links.take(reached)) != NONE).any():
                    break
                reached = np.where(goes_on, further, reached)
                yield step, goes_on, reached


def mean_colours(sightings: Sightings, chains: Chains, rows: np.ndarray) -> np.ndarray:
    """(n, 6) of the boxes near each of some boxes. Sure ones weigh most, since little hides their object."""
    weights = np.square(sightings.found.scores)
    total, colours = weights[rows], weights[rows, None] * sightings.unpacked_colours[rows]
    for _, is_there, others in chains.neighbours(rows):
        total += (weight := weights.take(others) * is_there)
        colours += weight[:, None] * sightings.unpacked_colours.take(others, axis=0)
    return colours / total[:, None]


class Motion(NamedTuple):
    """A straight line through the boxes near each of some boxes."""

    boxes: np.ndarray  # (n, 4) where the line puts the box
    velocities: np.ndarray  # (n, 4) of its corners, per second
    evidence: np.ndarray  # (n,) in square seconds; a velocity's variance is a position's over this

    @property
    def sizes(self) -> np.ndarray:
        return np.maximum(self.boxes[:, 2:] - self.boxes[:, :2], 1e-3)

    @property
    def paces(self) -> np.ndarray:
        """(n, 2): the centre's velocity, in the box's own widths and heights a second."""
        return (self.velocities[:, :2] + self.velocities[:, 2:]) / 2 / self.sizes


def fit_motion(sightings: Sightings, chains: Chains, rows: np.ndarray, span_s: float, span_sizes: float) -> Motion:
    """A box weighs less the further it is in time, and in its own sizes: perspective bends a long path."""
    parts = np.array_split(rows, len(rows) // FITS_AT_ONCE + 1)
    fits = (_fit(sightings, chains, part, span_s, span_sizes) for part in parts)
    return Motion(*map(np.concatenate, zip(*fits, strict=True)))


def _fit(sightings: Sightings, chains: Chains, rows: np.ndarray, span_s: float, span_sizes: float) -> Motion:
    boxes, times_us, scores = sightings.boxes[rows].T.copy(), sightings.times_us[rows], sightings.found.scores
    spans = (2 * span_sizes * sightings.sizes[rows]).T
    total, (by_time, by_square) = scores[rows].astype(float), np.zeros((2, len(rows)))
    moved, moved_by_time = np.zeros((2, 4, len(rows)))
    for step, is_there, others in chains.neighbours(rows):
        seconds, moves = (
            (sightings.times_us.take(others) - times_us) / 1e6,
            sightings.boxes.take(others, axis=0).T - boxes,
        )
        weights = np.exp(-(np.square(seconds / span_s) + np.square((moves[:2] + moves[2:]) / spans).sum(axis=0)) / 2)
        # However far the next box is, it is all that tells of the velocity.
        weights = scores.take(others) * is_there * (weights if step else np.maximum(weights, 0.2))
        total += weights
        by_time += weights * seconds
        by_square += weights * seconds**2
        moved += weights * moves
        moved_by_time += weights * seconds * moves
    mean_s, mean_move = by_time / total, moved / total
    evidence = np.maximum(by_square - by_time * mean_s, 0)
    velocities = (moved_by_time - by_time * mean_move) / (evidence + 1e-9)
    return Motion((boxes + mean_move - velocities * mean_s).T, velocities.T, evidence)

"""Ranges of rows as columns, so that pairing boxes needs no loop over frames."""

from collections.abc import Iterator

import numpy as np

PAIRS_AT_ONCE = 1 << 17  # their columns then fit a processor's cache


def spans(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every number in each range, as two columns: the range's row, and the number."""
    lengths = np.maximum(stops - starts, 0)
    owners = np.repeat(np.arange(len(lengths)), lengths)
    return owners, np.arange(len(owners)) + np.repeat(starts - lengths.cumsum() + lengths, lengths)


def spans_in_parts(starts: np.ndarray, stops: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """As `spans`, a part at a time: an hour of a crowd has too many pairs of boxes to hold."""
    parts = np.maximum(stops - starts, 0).cumsum() // PAIRS_AT_ONCE
    for rows in np.split(np.arange(len(starts)), np.flatnonzero(np.diff(parts)) + 1):
        owners, numbers = spans(starts[rows], stops[rows])
        yield rows[owners], numbers


def touching_pairs(
    boxes: np.ndarray, others: np.ndarray, starts: np.ndarray, stops: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """As `spans_in_parts`, with a range of `others` for each of `boxes`, less the pairs that share no area."""
    ours, theirs = np.ascontiguousarray(boxes.T), np.ascontiguousarray(others.T)
    for one, other in spans_in_parts(starts, stops):
        for axis in (0, 1):  # one at a time, since the first rules most pairs out
            meet = np.flatnonzero(
                (ours[axis][one] < theirs[axis + 2][other]) & (theirs[axis][other] < ours[axis + 2][one])
            )
            one, other = one[meet], other[meet]
        yield one, other

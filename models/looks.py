"""The closer look: a second pass over the part of a picture where the objects are small."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streetgrid.schemas.boxes import Detections, Stacked, area

EDGE = 0.01  # of a window's side; a box that comes this near the window's edge may go on beyond it


class Window(NamedTuple):
    """A part of a picture, in the picture's own shape. All three are shares of the picture's sides."""

    left: float
    top: float
    side: float

    def corners(self, size: tuple[int, int]) -> np.ndarray:
        """(x1, y1, x2, y2) in a picture of the given width and height."""
        return np.array([self.left, self.top, self.left + self.side, self.top + self.side]) * (size * 2)

    def holds(self, boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Which boxes lie clear of the window's edges, apart from those that are the picture's edges too."""
        shares = self.corners((1, 1))
        margins = np.where(np.isclose(shares, [0, 0, 1, 1]), -1, EDGE * self.side) * [1, 1, -1, -1]
        limits = (shares + margins) * (size * 2)
        return (boxes[:, :2] > limits[:2]).all(axis=1) & (boxes[:, 2:] < limits[2:]).all(axis=1)


WHOLE = Window(0, 0, 1)
ZOOMS = (2.0, 1.5)
MOST_ENLARGED = 1.7  # beyond the picture's own pixels, a closer look shows only blur
SMALL, LARGE = 0.07, 0.14  # the side of a box, as a share of the picture's; both are the root of an area
HINT_SCORE = 0.1  # even a doubtful small box tells where the far road is
LEAST_HINTS = 2.0  # their scores, summed
PLACES = 7  # that a window is tried at, along each side
OUTDONE = 0.5  # what is left of the score of a small box that the closer look has seen better


def with_hints(batch: Stacked, sizes: Sequence[tuple[int, int]]) -> list[int]:
    """The places of the pictures that have enough small candidates to be worth a closer look."""
    found, pixels = batch.found, np.prod(np.reshape(sizes, (-1, 2)), axis=1)[batch.pictures]
    is_hint = (found.scores >= HINT_SCORE) & (area(found.boxes) < SMALL**2 * pixels)
    return np.flatnonzero(np.bincount(batch.pictures, found.scores * is_hint) >= LEAST_HINTS).tolist()


def choose_window(found: Detections, size: tuple[int, int], detail: float) -> Window | None:
    """Where a closer look would gain most, if anywhere.

    `found` holds the candidates of the whole picture, whose width and height are `size`.
    `detail` is how many times finer the picture is than the detector's input.
    """
    hints = found[(found.scores >= HINT_SCORE) & (_sides(found, size) < SMALL)]
    if not (zooms := [z for z in ZOOMS if z <= MOST_ENLARGED * detail]):
        return None
    centres = (hints.boxes[:, :2] + hints.boxes[:, 2:]) / 2 / size
    best, most = None, 0.0
    for zoom in zooms:
        starts = np.linspace(0, 1 - 1 / zoom, PLACES)
        across = (centres - starts[:, None, None]) * zoom  # (places, hints, 2), from 0 to 1 within the window
        # Unseen objects lie beyond the seen ones, so a hint counts for a little more at the window's middle.
        seen = ((across > 0) & (across < 1)) * (1 - 0.2 * np.abs(across - 0.5))
        gains = np.log(zoom) * (seen[..., 0] * hints.scores) @ seen[..., 1].T
        if gains.max() > most:
            column, row = divmod(int(gains.argmax()), PLACES)
            best, most = Window(starts[column], starts[row], 1 / zoom), gains.max()
    return best


def merge_looks(whole: Detections, closer: Detections, window: Window, size: tuple[int, int]) -> Detections:
    """The candidates of both looks, each trusted for the sizes that it sees best. NMS then settles between them."""
    outdone = window.holds(whole.boxes, size) & (_sides(whole, size) < SMALL)
    whole = Detections.of(whole.boxes, np.where(outdone, OUTDONE, 1) * whole.scores, whole.classes)
    return Detections.join([whole, closer[_sides(closer, size) < LARGE]])


def _sides(found: Detections, size: tuple[int, int]) -> np.ndarray:
    return np.sqrt(area(found.boxes) / (size[0] * size[1]))

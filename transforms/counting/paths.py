"""Where each object stood, from its track's boxes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streetgrid.models.tracking.timeline import AT_EDGE
from streetgrid.transforms.windows.linking import SECOND
from streetgrid.transforms.windows.planning import Size
from streetgrid.transforms.windows.reading import PlacedFrames, rows_by_number

HEADING_S = 0.4  # of a path's end, which tells where it was going
LEAST_MOVE = 0.1  # in that time, of the box's shorter side
OUTWARD = 0.4  # the least share of that move that leads straight out of the picture


class Path(NamedTuple):
    """Where one object was, in the pixels of the camera's lines and zones."""

    times_s: np.ndarray  # (n,)
    feet: np.ndarray  # (n, 2): the bottom centre of its box
    sizes: np.ndarray  # (n,) the shorter side of its box
    came_from: np.ndarray | None = None  # a point outside the picture, if it came in over the edge
    went_to: np.ndarray | None = None  # likewise, if it left

    def evenly_spaced(self, count: int, start_s: float = -np.inf, stop_s: float = np.inf) -> np.ndarray:
        """(count, 3): x, y and size, at even steps of distance, so that a wait at the lights weighs nothing."""
        lengths = np.append(0, np.hypot(*np.diff(self.feet, axis=0).T).cumsum())
        first, last = np.interp([start_s, stop_s], self.times_s, lengths)
        places = np.linspace(first, last, count)
        return np.column_stack([np.interp(places, lengths, each) for each in (*self.feet.T, self.sizes)])

    def beyond_the_edges(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Its times, feet and sizes with those two points. No box stands near an edge, but a line may lie there."""
        padding = [int(point is not None) for point in (self.came_from, self.went_to)]
        feet = np.vstack([each for each in (self.came_from, self.feet, self.went_to) if each is not None])
        return np.pad(self.times_s, padding, "edge"), feet, np.pad(self.sizes, padding, "edge")


def paths_of(placed: PlacedFrames, begins_shot: np.ndarray, size: Size) -> Iterator[tuple[np.ndarray, Path]]:
    """The path of each real track that is no rider's, with the rows of its boxes.

    What the view has moved since a track began is taken out of it, so a jolt of the camera carries nothing over a line.
    """
    frames, marks, frame_of_box = placed.frames, placed.marks, placed.frames.frame_of_box
    limits, ends_shot = np.array(size), np.roll(begins_shot, -1)
    for number, own in rows_by_number(marks["number"] * (marks["real"] & ~marks["rider"])):
        if not number:
            continue
        rows = frame_of_box[own]
        times_s, boxes = placed.times_us[rows] / SECOND, frames.found.boxes[own] * np.tile(size / frames.sizes[rows], 2)
        moved, sizes = placed.moved_since(rows) * size, np.maximum(1, (boxes[:, 2:] - boxes[:, :2]).min(axis=1))
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2 - moved
        # Feet on the picture's edge must fall inside a zone that ends there.
        feet = np.clip(np.column_stack([centres[:, 0], boxes[:, 3] - moved[:, 1]]), 0, limits - 1e-3)
        inner = np.clip(
            times_s.searchsorted([times_s[0] + HEADING_S, times_s[-1] - HEADING_S - 1e-4]), 0, len(rows) - 1
        )
        outside = (
            None if is_last else _outside(boxes[end], feet[end], centres[end] - centres[near], sizes[end], limits)
            for end, near, is_last in zip((0, -1), inner, (begins_shot[rows[0]], ends_shot[rows[-1]]), strict=True)
        )
        yield own, Path(times_s, feet, sizes, *outside)


def _outside(
    box: np.ndarray, foot: np.ndarray, heading: np.ndarray, size: float, limits: np.ndarray
) -> np.ndarray | None:
    """The point straight out from a path's end, if its box is on the edge that it is heading for."""
    is_on_edge = np.where(heading < 0, box[:2] < AT_EDGE * limits, box[2:] > (1 - AT_EDGE) * limits)
    outward = abs(heading) * is_on_edge
    if outward[axis := outward.argmax()] <= max(LEAST_MOVE * size, OUTWARD * np.hypot(*heading)):
        return None
    point = foot.copy()
    point[axis] = -size if heading[axis] < 0 else limits[axis] + size
    return point

"""Boxes as columns. A box is (x1, y1, x2, y2) in pixels, origin top left."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from streetgrid.schemas.classes import CLASSES


def area(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def intersection(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The area that boxes share. Broadcasts, so `a[:, None]` against `b` gives every pair."""
    width = np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0])
    height = np.minimum(a[..., 3], b[..., 3]) - np.maximum(a[..., 1], b[..., 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Intersection over union. Broadcasts like `intersection`."""
    shared = intersection(a, b)
    return shared / np.maximum(area(a) + area(b) - shared, 1e-12)


def mirror_boxes(boxes: np.ndarray, width: int) -> np.ndarray:
    """Returns where (n, 4) boxes lie once their picture, of the given width, is flipped from left to right."""
    x1, y1, x2, y2 = boxes.T
    return np.column_stack([width - x2, y1, width - x1, y2])


def in_polygon(points: np.ndarray, polygon: Sequence[tuple[float, float]]) -> np.ndarray:
    """Whether each (x, y) lies inside, by counting the edges to its right."""
    x, y = points.T[..., None]
    (x1, y1), (x2, y2) = np.transpose(polygon), np.roll(polygon, 1, axis=0).T
    on_the_right = ((x2 - x1) * (y - y1) - (x - x1) * (y2 - y1)) * (y2 - y1) > 0
    return (((y1 > y) != (y2 > y)) & on_the_right).sum(axis=1) % 2 == 1


@dataclass(frozen=True, eq=False)
class Detections:
    """Scored boxes."""

    boxes: np.ndarray  # (n, 4) float32: x1, y1, x2, y2 in pixels
    scores: np.ndarray  # (n,) float32, from 0 to 1
    classes: np.ndarray  # (n,) int8, places in the model's `ClassList`
    names: tuple[str, ...] = CLASSES  # of those classes; a predictor sets them

    @property
    def labels(self) -> list[str]:
        """The name of each box's class."""
        return [self.names[number] for number in self.classes]

    @classmethod
    def of(cls, boxes: Any, scores: Any, classes: Any) -> Self:
        """From lists or arrays of (n, 4) corners, (n,) scores and (n,) class numbers."""
        return cls(
            np.asarray(boxes, np.float32).reshape(-1, 4), np.asarray(scores, np.float32), np.asarray(classes, np.int8)
        )

    @classmethod
    def empty(cls) -> Self:
        return cls.of([], [], [])

    @classmethod
    def join(cls, parts: Sequence["Detections"]) -> Self:
        parts = parts or [cls.empty()]
        return cls(
            np.concatenate([part.boxes for part in parts]),
            np.concatenate([part.scores for part in parts]),
            np.concatenate([part.classes for part in parts]),
            parts[0].names,
        )

    def __len__(self) -> int:
        return len(self.scores)

    def renumbered(self, numbers: np.ndarray) -> "Detections":
        """With each class replaced by its entry in a look-up table. Boxes whose entry is negative go."""
        return Detections(self.boxes, self.scores, numbers[self.classes])[numbers[self.classes] >= 0]

    def __getitem__(self, rows: np.ndarray | slice) -> "Detections":
        if isinstance(rows, slice):
            return Detections(self.boxes[rows], self.scores[rows], self.classes[rows], self.names)
        rows = np.flatnonzero(rows) if (rows := np.asarray(rows)).dtype == bool else rows  # `take` is the quickest
        return Detections(self.boxes.take(rows, axis=0), self.scores.take(rows), self.classes.take(rows), self.names)


class Stacked(NamedTuple):
    """The boxes of a batch of pictures in one table, on which numpy is far quicker than on a table for each."""

    found: Detections
    pictures: np.ndarray  # (n,) each box's place in the batch, in order
    batch_size: int

    @classmethod
    def of(cls, parts: Sequence[Detections]) -> "Stacked":
        return cls(Detections.join(parts), np.repeat(np.arange(len(parts)), [len(each) for each in parts]), len(parts))

    def where(self, rows: np.ndarray) -> "Stacked":
        return Stacked(self.found[rows], self.pictures[rows], self.batch_size)

    def apart(self) -> list[Detections]:
        return [
            self.found[slice(*ends)]
            for ends in pairwise(self.pictures.searchsorted(range(self.batch_size + 1)).tolist())
        ]

    def placed(self, size: tuple[int, int], regions: np.ndarray) -> "Stacked":
        """From pictures of the given (width, height) to the (batch_size, 4) regions of others that they show.

        Boxes are clipped to those, and go if they are left with no area.
        """
        low, high = (
            regions[:, corner].astype(np.float32).take(self.pictures, axis=0) for corner in ([0, 1] * 2, [2, 3] * 2)
        )
        boxes = np.minimum(
            np.maximum(self.found.boxes * ((high - low) / np.array(size * 2, np.float32)) + low, low), high
        )
        has_area = (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])
        return self._replace(found=replace(self.found, boxes=boxes)).where(has_area)


@dataclass(frozen=True, eq=False)
class FrameDetections:
    """The detections of many frames, in one table."""

    analysed: np.ndarray  # the sorted indices of the frames that were looked at, with or without boxes
    frames: np.ndarray  # (n,) the frame of each detection
    found: Detections

    @classmethod
    def stack(cls, indices: Sequence[int], found: Sequence[Detections]) -> Self:
        frames = np.asarray(indices, np.int64)
        return cls(np.sort(frames), np.repeat(frames, [len(each) for each in found]), Detections.join(found))

"""Boxes as columns. A box is (x1, y1, x2, y2) in pixels, origin top left."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np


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


def in_polygon(points: np.ndarray, polygon: Sequence[tuple[float, float]]) -> np.ndarray:
    """Whether each (x, y) lies inside, by counting the edges to its right."""
    x, y = points.T[..., None]
    (x1, y1), (x2, y2) = np.transpose(polygon), np.roll(polygon, 1, axis=0).T
    on_the_right = ((x2 - x1) * (y - y1) - (x - x1) * (y2 - y1)) * (y2 - y1) > 0
    return (((y1 > y) != (y2 > y)) & on_the_right).sum(axis=1) % 2 == 1


@dataclass(frozen=True, eq=False)
class Detections:
    """Scored boxes."""

    boxes: np.ndarray  # (n, 4) float32
    scores: np.ndarray  # (n,) float32, from 0 to 1
    classes: np.ndarray  # (n,) int8, indices into CLASSES

    @classmethod
    def of(cls, boxes: Any, scores: Any, classes: Any) -> Self:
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
        )

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: np.ndarray | slice) -> "Detections":
        return Detections(self.boxes[rows], self.scores[rows], self.classes[rows])

    def resized(self, source: tuple[int, int], target: tuple[int, int]) -> "Detections":
        """From a picture of one (width, height) to another, clipped to it. Boxes left with no area go."""
        limits = np.array(target * 2, np.float32)
        boxes = np.clip(self.boxes * (limits / np.array(source * 2, np.float32)), 0, limits)
        return Detections(boxes, self.scores, self.classes)[(boxes[:, 2:] > boxes[:, :2]).all(axis=1)]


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

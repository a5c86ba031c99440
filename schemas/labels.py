"""The one table that every label format loads into."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from streetgrid.schemas.classes import ALL_CLASSES


@dataclass(frozen=True, eq=False)
class Labels:
    """The true boxes of one video or one image set, in which an image's position is its frame."""

    frames: np.ndarray  # (n,) int64, from 0, sorted
    boxes: np.ndarray  # (n, 4) float32
    classes: np.ndarray  # (n,) int8: an index into CLASSES, or ANY_CLASS on an ignore region
    ignore: np.ndarray  # (n,) bool: a region in which a detection is neither right nor wrong
    declared: frozenset[int]  # the classes that are labelled wherever they appear
    covered: np.ndarray | None  # the sorted frames that were labelled, with or without boxes; None for all

    @classmethod
    def of(
        cls,
        frames: Any,
        boxes: Any,
        classes: Any,
        ignore: Any,
        declared: frozenset[int] = ALL_CLASSES,
        covered: Any = None,
    ) -> Self:
        order = np.argsort(frames, kind="stable")
        return cls(
            np.asarray(frames, np.int64)[order],
            np.asarray(boxes, np.float32).reshape(-1, 4)[order],
            np.asarray(classes, np.int8)[order],
            np.asarray(ignore, bool)[order],
            declared,
            None if covered is None else np.unique(np.asarray(covered, np.int64)),
        )

    @classmethod
    def join(cls, parts: Sequence["Labels"], declared: frozenset[int], covered: Any = None) -> Self:
        parts = parts or [cls.of([], [], [], [])]
        columns = zip(*((part.frames, part.boxes, part.classes, part.ignore) for part in parts), strict=True)
        frames, boxes, classes, ignore = map(np.concatenate, columns)
        return cls.of(frames, boxes, classes, ignore, declared, covered)

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, rows: np.ndarray | slice) -> "Labels":
        return replace(
            self, frames=self.frames[rows], boxes=self.boxes[rows], classes=self.classes[rows], ignore=self.ignore[rows]
        )

    def between(self, start: int, stop: int) -> "Labels":
        """The labels of the frames from `start` up to, but not including, `stop`."""
        part = self[slice(*np.searchsorted(self.frames, [start, stop]))]
        if self.covered is None:
            return part
        return replace(part, covered=self.covered[slice(*np.searchsorted(self.covered, [start, stop]))])

    def covers(self, frames: np.ndarray) -> np.ndarray:
        return np.ones(len(frames), bool) if self.covered is None else np.isin(frames, self.covered)

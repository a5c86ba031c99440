"""The one table that every label format loads into."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from streetgrid.schemas.classes import STREET_CLASSES, ClassList


@dataclass(frozen=True, eq=False)
class Labels:
    """The true boxes of one video or one image set, in which an image's position is its frame."""

    frames: np.ndarray  # (n,) int64, from 0, sorted
    boxes: np.ndarray  # (n, 4) float32
    classes: np.ndarray  # (n,) int8: a place in `class_list`, or ANY_CLASS on an ignore region
    ignore: np.ndarray  # (n,) bool: a region in which a detection is neither right nor wrong
    declared: frozenset[int]  # the classes that are labelled wherever they appear
    covered: np.ndarray | None  # the sorted frames that were labelled, with or without boxes; None for all
    class_list: ClassList = STREET_CLASSES
    tracks: np.ndarray | None = None  # (n,) each box's object, where the format tells; 0 for none

    @classmethod
    def of(
        cls,
        frames: Any,
        boxes: Any,
        classes: Any,
        ignore: Any,
        declared: frozenset[int] | None = None,
        covered: Any = None,
        class_list: ClassList = STREET_CLASSES,
        tracks: Any = None,
    ) -> Self:
        """Unless `declared` says otherwise, all classes are."""
        order = np.argsort(frames, kind="stable")
        return cls(
            np.asarray(frames, np.int64)[order],
            np.asarray(boxes, np.float32).reshape(-1, 4)[order],
            np.asarray(classes, np.int8)[order],
            np.asarray(ignore, bool)[order],
            class_list.numbers if declared is None else declared,
            None if covered is None else np.unique(np.asarray(covered, np.int64)),
            class_list,
            None if tracks is None else np.asarray(tracks, np.int64)[order],
        )

    @classmethod
    def join(cls, parts: Sequence["Labels"], declared: frozenset[int], covered: Any = None) -> Self:
        parts = parts or [cls.of([], [], [], [])]
        columns = zip(*((part.frames, part.boxes, part.classes, part.ignore) for part in parts), strict=True)
        frames, boxes, classes, ignore = map(np.concatenate, columns)
        return cls.of(frames, boxes, classes, ignore, declared, covered, parts[0].class_list)

    def with_boxes(self, boxes: Any, classes: Any, ignore: Any) -> "Labels":
        """The labels of one picture, in the same class list, with all classes declared."""
        return Labels.of(np.zeros(len(classes)), boxes, classes, ignore, class_list=self.class_list)

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, rows: np.ndarray | slice) -> "Labels":
        columns = {name: getattr(self, name) for name in ("frames", "boxes", "classes", "ignore", "tracks")}
        return replace(self, **{name: column[rows] for name, column in columns.items() if column is not None})

    def between(self, start: int, stop: int) -> "Labels":
        """The labels of the frames from `start` up to, but not including, `stop`."""
        part = self[slice(*np.searchsorted(self.frames, [start, stop]))]
        if self.covered is None:
            return part
        return replace(part, covered=self.covered[slice(*np.searchsorted(self.covered, [start, stop]))])

    def covers(self, frames: np.ndarray) -> np.ndarray:
        return np.ones(len(frames), bool) if self.covered is None else np.isin(frames, self.covered)

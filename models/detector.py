"""What the pipeline asks of a model."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from streetgrid.schemas.boxes import Detections
from streetgrid.schemas.classes import CLASSES, STREET_CLASSES
from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.fit import Fit

MAX_CANDIDATES = 1500
"""How many of a frame's best boxes reach NMS."""
AP_FLOOR = 0.001
"""AP counts scores down to this, whatever is stored."""


class Detector(Protocol):
    """A loaded model. Several threads may call it at once."""

    fit: Fit
    batch_size: int

    def detect(self, frames: np.ndarray, min_score: float) -> list[Detections]:
        """Each frame's candidate boxes, before NMS, in the pixels of `frames`: (n, height, width, 3) uint8 RGB."""


def best_per_cell(boxes: np.ndarray, scores: np.ndarray, min_score: float) -> Detections:
    """Candidates from a dense output of (cells, 4) boxes and (cells, classes) scores. A cell names one class."""
    cells = np.unique(np.flatnonzero(scores >= min_score) // scores.shape[1])
    found = Detections.of(boxes[cells], scores[cells].max(axis=1), scores[cells].argmax(axis=1))
    return found[np.argsort(-found.scores, kind="stable")[:MAX_CANDIDATES]]


def best_per_box(found: Detections) -> Detections:
    """Some models list a box once for each class that it may have. Keeps the best of those."""
    found = found[np.argsort(-found.scores, kind="stable")]
    return found[np.sort(np.unique(found.boxes, axis=0, return_index=True)[1])]


def our_classes(names: Mapping[int, str], origin: str) -> np.ndarray:
    """A look-up table from another model's class numbers to ours, by name. Negative where we have no such class."""
    table = STREET_CLASSES.numbers_of(names.get(number, "") for number in range(max(names, default=0) + 1))
    if table.max() < 0:
        theirs = ", ".join(list(names.values())[:5])
        raise UsageError(f"{origin} detects none of {', '.join(CLASSES)}; its classes begin {theirs}")
    return table

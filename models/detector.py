"""What the pipeline asks of a model."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from streetgrid.models.images import resize
from streetgrid.models.nms import Nms
from streetgrid.schemas.boxes import Detections
from streetgrid.schemas.classes import CLASSES, class_index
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


def our_classes(names: Mapping[int, str], origin: str) -> np.ndarray:
    """A look-up table from another model's class numbers to ours, by name. Negative where we have no such class."""
    table = np.full(max(names, default=0) + 1, -1, np.int8)
    for number, name in names.items():
        if (index := class_index(name)) is not None:
            table[number] = index
    if table.max() < 0:
        theirs = ", ".join(list(names.values())[:5])
        raise UsageError(f"{origin} detects none of {', '.join(CLASSES)}; its classes begin {theirs}")
    return table


def detect_images(detector: Detector, images: Sequence[np.ndarray], nms: Nms, min_score: float) -> list[Detections]:
    """Final detections for RGB images of any sizes, each in its own pixels."""
    by_size = defaultdict(list)
    for position, image in enumerate(images):
        by_size[detector.fit.size(image.shape[1], image.shape[0])].append(position)

    results = [Detections.empty()] * len(images)
    for size, positions in by_size.items():
        for start in range(0, len(positions), detector.batch_size):
            batch = positions[start : start + detector.batch_size]
            frames = np.stack([resize(images[position], size) for position in batch])
            for position, found in zip(batch, detector.detect(frames, nms.candidate_floor(min_score)), strict=True):
                height, width = images[position].shape[:2]
                results[position] = nms(found.resized(size, (width, height)), min_score)
    return results

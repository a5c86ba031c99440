"""Non-maximum suppression: greedy, and Liu's scale-based rule."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from streetgrid.schemas.boxes import Detections, area, intersection, iou

CONTAINED = 0.95
"""A box contains another when it covers this share of it: regressed edges never coincide exactly."""
MAX_DETECTIONS = 300


@dataclass(frozen=True)
class Nms:
    method: Literal["scale", "greedy"] = "scale"
    iou: float = 0.5
    """Boxes of one class that overlap by more than this are rivals."""
    tolerance: float = 0.15
    """The paper's lambda: how far below the best score, as a share of it, a larger box may be and still win."""

    def candidate_floor(self, min_score: float) -> float:
        """The lowest score that can still shape a result at `min_score`."""
        return min_score * (1 - self.tolerance) if self.method == "scale" else min_score

    def __call__(self, candidates: Detections, min_score: float) -> Detections:
        """The survivors that score at least `min_score`, best first.

        Raising `min_score` only cuts the result short, so one pass at a low score serves every higher one.
        """
        ranked = candidates[np.argsort(-candidates.scores, kind="stable")]
        best = _greedy(ranked[ranked.scores >= min_score], self.iou)[:MAX_DETECTIONS]
        if self.method == "greedy" or not len(best):
            return ranked[best]
        return Detections(ranked.boxes[self._winners(ranked, best)], ranked.scores[best], ranked.classes[best])

    def _winners(self, ranked: Detections, best: np.ndarray) -> np.ndarray:
        """For each greedy survivor, the largest rival that may take its place, or else itself.

        Both rules delete all of a survivor's rivals, so they agree on who survives, and this can be a second pass.
        """
        boxes, scores, sizes = ranked.boxes, ranked.scores, area(ranked.boxes)
        survivor = best[:, None]
        rivals = (iou(boxes[survivor], boxes) > self.iou) & (ranked.classes[survivor] == ranked.classes)
        rivals &= rivals.cumsum(axis=0) == 1  # a box is deleted by the first survivor that it meets
        rivals &= sizes > sizes[survivor]
        rivals &= intersection(boxes[survivor], boxes) >= CONTAINED * sizes[survivor]
        rivals &= scores[survivor] - scores < self.tolerance * scores[survivor]
        return np.where(rivals.any(axis=1), np.where(rivals, sizes, 0).argmax(axis=1), best)


def _greedy(ranked: Detections, threshold: float) -> np.ndarray:
    """The rows that greedy NMS keeps within each class, in order."""
    if not len(ranked):
        return np.empty(0, np.int64)
    corners = ranked.boxes.astype(np.float64)
    corners -= corners.min()  # OpenCV parts the classes by an offset that assumes no negative coordinate
    rectangles = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])
    ranks = np.arange(len(ranked), 0, -1, dtype=np.float32)
    kept = cv2.dnn.NMSBoxesBatched(rectangles, ranks, ranked.classes.astype(np.int32), 0, threshold)  # type: ignore[arg-type]
    return np.asarray(kept, np.int64)

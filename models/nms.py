"""Non-maximum suppression: greedy, Liu's scale-based rule, and the clustering of Tabor et al."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from streetgrid.schemas.boxes import Detections, area, intersection, iou

CONTAINED = 0.95
"""A box contains another when it covers this share of it: regressed edges never coincide exactly."""
MEMBER_SHARE = 0.5
"""A box moves its cluster's mean only if it has this share of the best score, so that no threshold changes a box."""
MAX_DETECTIONS = 300


@dataclass(frozen=True)
class Nms:
    method: Literal["scale", "greedy", "cluster"] = "scale"
    iou: float = 0.5
    """Boxes of one class that overlap by more than this are rivals."""
    tolerance: float = 0.15
    """The paper's lambda: how far below the best score, as a share of it, a larger box may be and still win."""

    def candidate_floor(self, min_score: float) -> float:
        """The lowest score that can still shape a result at `min_score`."""
        return min_score * {"scale": 1 - self.tolerance, "greedy": 1, "cluster": MEMBER_SHARE}[self.method]

    def __call__(self, candidates: Detections, min_score: float) -> Detections:
        """The survivors that score at least `min_score`, best first.

        Raising `min_score` only cuts the result short, so one pass at a low score serves every higher one.
        """
        ranked = candidates[np.argsort(-candidates.scores, kind="stable")]
        best = _greedy(ranked[ranked.scores >= min_score], self.iou)[:MAX_DETECTIONS]
        if self.method == "greedy" or not len(best):
            return ranked[best]
        rivals = self._rivals(ranked, best)
        boxes = (
            ranked.boxes[self._winners(ranked, best, rivals)]
            if self.method == "scale"
            else _means(ranked, best, rivals)
        )
        return Detections(boxes, ranked.scores[best], ranked.classes[best])

    def _rivals(self, ranked: Detections, best: np.ndarray) -> np.ndarray:
        """(survivors, candidates). Every rule deletes a survivor's rivals, so all agree on who survives."""
        survivor = best[:, None]
        rivals = (iou(ranked.boxes[survivor], ranked.boxes) > self.iou) & (ranked.classes[survivor] == ranked.classes)
        return rivals & (rivals.cumsum(axis=0) == 1)  # a box is deleted by the first survivor that it meets

    def _winners(self, ranked: Detections, best: np.ndarray, rivals: np.ndarray) -> np.ndarray:
        """For each greedy survivor, the largest rival that may take its place, or else itself."""
        boxes, scores, sizes = ranked.boxes, ranked.scores, area(ranked.boxes)
        survivor = best[:, None]
        rivals &= sizes > sizes[survivor]
        rivals &= intersection(boxes[survivor], boxes) >= CONTAINED * sizes[survivor]
        rivals &= scores[survivor] - scores < self.tolerance * scores[survivor]
        return np.where(rivals.any(axis=1), np.where(rivals, sizes, 0).argmax(axis=1), best)


def _means(ranked: Detections, best: np.ndarray, rivals: np.ndarray) -> np.ndarray:
    """Each cluster's mean box, weighted by score x area, which favours the whole of an object over its parts."""
    members = rivals & (ranked.scores >= MEMBER_SHARE * ranked.scores[best, None])
    members[np.arange(len(best)), best] = True
    weights = members * np.maximum(ranked.scores.astype(float) * area(ranked.boxes), 1e-30)
    return (weights @ ranked.boxes / weights.sum(axis=1, keepdims=True)).astype(np.float32)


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

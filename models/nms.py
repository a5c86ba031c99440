"""Non-maximum suppression: greedy, Liu's scale-based rule, and the clustering of Tabor et al."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from streetgrid.schemas.boxes import Detections, Stacked, area, intersection
from streetgrid.schemas.classes import STREET_CLASSES, ClassList, Kind

CONTAINED = 0.95
"""A box contains another when it covers this share of it: regressed edges never coincide exactly."""
NESTED, PART_SHARE = 0.85, 0.6
"""Where one box covers `NESTED` of another, they are one vehicle at `PART_SHARE` of the usual IoU."""
MEMBER_SHARE = 0.5
"""A box moves its cluster's mean only if it has this share of the best score, so that no threshold changes a box."""
MAX_DETECTIONS = 300


@dataclass(frozen=True)
class Nms:
    """Keeps one box of each object. Boxes of one `Kind` can be rivals whatever their classes."""

    method: Literal["scale", "greedy", "cluster"] = "scale"
    iou: float = 0.5
    """Boxes that overlap by more than this are rivals."""
    tolerance: float = 0.15
    """The paper's lambda: how far below the best score, as a share of it, a larger box may be and still win."""
    vehicle_iou: float = 0.5
    """In place of `iou` for cars, trucks and buses, which can't stand as close together as people do."""

    def candidate_floor(self, min_score: float) -> float:
        """The lowest score that can still shape a result at `min_score`."""
        return min_score * {"scale": 1 - self.tolerance, "greedy": 1, "cluster": MEMBER_SHARE}[self.method]

    def __call__(self, candidates: Detections, min_score: float, classes: ClassList = STREET_CLASSES) -> Detections:
        """The survivors that score at least `min_score`, best first.

        Raising `min_score` only cuts the result short, so one pass at a low score serves every higher one.
        """
        return self.each([candidates], [min_score], classes)[0]

    def each(self, frames: Sequence[Detections], min_scores: Sequence[float], classes: ClassList) -> list[Detections]:
        """The same for several frames at once, which takes a fraction of the time of one after another."""
        found, frame_of, _ = Stacked.of(frames)
        order = np.argsort(2.0 * frame_of - found.scores, kind="stable")
        ranked, is_admitted = found[order], found.scores[order] >= np.array(min_scores, np.float32)[frame_of]
        owners = self._owners(ranked.boxes, classes.kinds[ranked.classes], frame_of, is_admitted)
        best = np.flatnonzero(owners == np.arange(len(owners)))
        best = best[np.arange(len(best)) - frame_of[best].searchsorted(frame_of[best]) < MAX_DETECTIONS]
        kept, frame_of = ranked[best], frame_of[best]
        if self.method == "cluster":
            kept = replace(kept, boxes=_means(ranked, owners, best))
        elif self.method == "scale" and ((winners := self._winners(ranked, owners)[best]) != best).any():
            # A part that has grown to its whole may now be the rival of a better box.
            kept = replace(kept, boxes=ranked.boxes[winners])
            owners = self._owners(kept.boxes, classes.kinds[kept.classes], frame_of, np.ones(len(kept), bool))
            survives = owners == np.arange(len(owners))
            kept, frame_of = kept[survives], frame_of[survives]
        return Stacked(kept, frame_of, len(frames)).apart()

    def _owners(
        self, boxes: np.ndarray, kinds: np.ndarray, frame_of: np.ndarray, is_admitted: np.ndarray
    ) -> np.ndarray:
        """For each ranked box, the row of the best survivor that is its rival: its own if it survives, or else -1.

        Every method agrees on those. In each round, the best box that is left of each frame and kind takes its rivals.
        """
        groups, owners = frame_of * (kinds.max(initial=0) + 1) + kinds, np.full(len(boxes), -1)
        left = np.argsort(groups, kind="stable")
        is_vehicle = kinds == Kind.VEHICLE
        overlaps = (
            np.where(is_vehicle, self.vehicle_iou, self.iou),
            np.where(is_vehicle, PART_SHARE * self.vehicle_iou, 2),
        )
        columns, groups = np.array([*boxes.T, area(boxes), *overlaps], np.float32)[:, left], groups[left]
        for _ in range(MAX_DETECTIONS):
            if not len(left):
                break
            firsts = groups.searchsorted(groups)
            leaders, theirs = left[firsts], columns[:5].take(firsts, axis=1)
            sides = np.maximum(np.minimum(columns[2:4], theirs[2:4]) - np.maximum(columns[:2], theirs[:2]), 0)
            shared = sides[0] * sides[1]
            overlap = shared / np.maximum(columns[4] + theirs[4] - shared, 1e-12)
            is_nested = shared > NESTED * np.minimum(columns[4], theirs[4])
            is_taken = (overlap > columns[5]) | (is_nested & (overlap > columns[6])) | (left == leaders)
            is_taken &= (goes_on := is_admitted[leaders])
            owners[left[is_taken]] = leaders[is_taken]
            rest = np.flatnonzero(goes_on & ~is_taken)
            left, groups, columns = left[rest], groups[rest], columns.take(rest, axis=1)
        return owners

    def _winners(self, ranked: Detections, owners: np.ndarray) -> np.ndarray:
        """For each survivor, the largest of its rivals that may take its place, or else itself."""
        boxes, scores, sizes = ranked.boxes, ranked.scores, area(ranked.boxes)
        heirs = np.flatnonzero(
            (owners >= 0) & (sizes > sizes[owners]) & (scores[owners] - scores < self.tolerance * scores[owners])
        )
        heirs = heirs[intersection(boxes[owners[heirs]], boxes[heirs]) >= CONTAINED * sizes[owners[heirs]]]
        heirs = heirs[np.argsort(-sizes[heirs], kind="stable")]
        winners, (survivors, largest) = np.arange(len(ranked)), np.unique(owners[heirs], return_index=True)
        winners[survivors] = heirs[largest]
        return winners


def _means(ranked: Detections, owners: np.ndarray, best: np.ndarray) -> np.ndarray:
    """Each cluster's mean box, weighted by score x area, which favours the whole of an object over its parts."""
    members = np.flatnonzero((owners >= 0) & (ranked.scores >= MEMBER_SHARE * ranked.scores[owners]))
    weights = np.maximum(ranked.scores.astype(float) * area(ranked.boxes), 1e-30)[members]
    *sums, total = (np.bincount(owners[members], weights * each)[best] for each in (*ranked.boxes[members].T, 1))
    return (np.column_stack(sums) / total[:, None]).astype(np.float32)

"""From verdicts to figures: average precision and miss rate."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from streetgrid.models.evaluation.matching import SIZES, Matches, criterion_bit

RECALLS = np.linspace(0, 1, 101)
CALTECH_RATES = np.logspace(-2, 0, 9)
"""The false positives per image at which the log-average miss rate is read."""


def ranked(matches: Matches) -> Matches:
    order = np.argsort(-matches.scores, kind="stable")
    return Matches(matches.scores[order], matches.hits[order], matches.ignored[order], matches.objects, matches.frames)


@dataclass(frozen=True, eq=False)
class Curve:
    """One class's detections under one criterion, best first. Recall and its kin need `objects` above 0."""

    scores: np.ndarray
    is_hit: np.ndarray
    objects: int
    frames: int

    @classmethod
    def of(cls, ranked_matches: Matches, overlap: float, size: str = "all") -> "Curve":
        bit = criterion_bit(overlap, size)
        counted = ranked_matches.ignored & bit == 0
        objects = int(ranked_matches.objects[list(SIZES).index(size)])
        is_hit = (ranked_matches.hits & bit != 0)[counted]
        return cls(ranked_matches.scores[counted], is_hit, objects, ranked_matches.frames)

    def precisions(self) -> np.ndarray:
        """The best precision at or beyond each of `RECALLS`, as COCO interpolates it."""
        ranks = np.flatnonzero(self.is_hit) + 1
        found = np.arange(1, len(ranks) + 1)
        envelope = np.maximum.accumulate((found / ranks)[::-1])[::-1]
        return np.append(envelope, 0)[np.searchsorted(found / self.objects, RECALLS)]

    def average_precision(self) -> float | None:
        return float(self.precisions().mean()) if self.objects else None

    def miss_rates(self, false_positives_per_image: np.ndarray) -> np.ndarray:
        """The miss rate at the last point of the curve that has at most each rate of false positives."""
        false_ranks = np.flatnonzero(~self.is_hit)
        found_before = np.append(false_ranks - np.arange(len(false_ranks)), np.count_nonzero(self.is_hit))
        allowed = np.floor(false_positives_per_image * self.frames + 1e-9).astype(np.int64)
        return 1 - found_before[np.minimum(allowed, len(false_ranks))] / self.objects

    def log_average_miss_rate(self) -> float | None:
        if not self.objects:
            return None
        return float(np.exp(np.log(np.maximum(self.miss_rates(CALTECH_RATES), 1e-10)).mean()))

    def precision_and_recall(self, min_score: float) -> tuple[float | None, float | None]:
        kept = self.is_hit[self.scores >= min_score]
        found = int(np.count_nonzero(kept))
        return found / len(kept) if len(kept) else None, found / self.objects if self.objects else None


def mean(values: Iterable[float | None]) -> float | None:
    """The mean of the values that are known."""
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None

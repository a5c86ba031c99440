"""From all verdicts on a class to its rows of the `metrics` table."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from streetgrid.models.evaluation.curves import Curve, ranked
from streetgrid.models.evaluation.matching import CRITERIA, Matches
from streetgrid.models.evaluation.results import MatchResult, keyed_matches

FALSE_POSITIVE_RATES = np.logspace(-3, 1, 49)  # per image, for the plotted curve
OrderedMatches = tuple[tuple[str, int], Matches]


@dataclass(frozen=True, eq=False)
class ClassScore:
    camera: str
    label: str
    rows: dict[tuple[float, str], dict[str, Any]]  # by overlap and size
    precisions: np.ndarray | None  # the two curves at IoU 0.5, if the class has labelled objects
    miss_rates: np.ndarray | None


def score_class(camera: str, label: str, parts: Iterable[OrderedMatches], min_score: float) -> ClassScore:
    matches = ranked(Matches.join([each for _, each in sorted(parts, key=lambda part: part[0])]))
    rows = {}
    for overlap, size in CRITERIA:
        curve = Curve.of(matches, overlap, size)
        precision, recall = curve.precision_and_recall(min_score)
        rows[overlap, size] = {
            "camera": camera or None,
            "label": label,
            "size": size,
            "iou": overlap,
            "ap": curve.average_precision(),
            "log_average_miss_rate": curve.log_average_miss_rate(),
            "precision": precision,
            "recall": recall,
            "labels": curve.objects,
            "frames": curve.frames,
        }
    curve = Curve.of(matches, 0.5)
    if not curve.objects:
        return ClassScore(camera, label, rows, None, None)
    return ClassScore(camera, label, rows, curve.precisions(), curve.miss_rates(FALSE_POSITIVE_RATES))


def score(results: Iterable[MatchResult], min_score: float) -> list[ClassScore]:
    """The plain twin of the `Score` transform."""
    parts = defaultdict(list)
    for part in results:
        for key, matches in keyed_matches(part):
            parts[key].append(matches)
    return [score_class(*key, parts[key], min_score) for key in sorted(parts)]


def metrics_rows(model: str, scores: Iterable[ClassScore]) -> list[dict[str, Any]]:
    ordered = sorted(scores, key=lambda each: (each.camera, each.label))
    return [{"model": model, **row} for each in ordered for row in each.rows.values()]

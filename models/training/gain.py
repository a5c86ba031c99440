"""Whether an adapted model is better than the one that it started from, by frames that it was not trained on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streetgrid.models.evaluation.curves import Curve, mean, ranked
from streetgrid.models.evaluation.matching import COCO_OVERLAPS, Matches
from streetgrid.models.predictor import Predictor
from streetgrid.models.training.adaptation import LEAST_BOXES, only_present_classes
from streetgrid.models.training.validate import matches_by_class
from streetgrid.schemas.classes import ANY_CLASS
from streetgrid.schemas.examples import Example

LEAST_GAIN = 0.005  # of the classes' mean AP; less is not worth what the model forgets
MOST_LOSS = 0.03  # of any one class's AP
STRETCHES = 12  # neighbouring frames are alike, so whole stretches of them are resampled
RESAMPLES, CONFIDENCE = 200, 0.9


class Gain(NamedTuple):
    """The agreement of two models with the same model-made labels, for the classes that those hold enough of."""

    ap: dict[str, tuple[float, float]]  # before and after, averaged over COCO's overlaps
    confidence: float  # the share of resamples of the frames in which the classes' mean rises

    def objection(self) -> str | None:
        """Returns the reason not to keep the adapted model, or None if it is shown to be better."""
        if not self.ap:
            return f"no class has {LEAST_BOXES} sure boxes in the held-out frames, so no gain can be measured"
        for name, (before, after) in self.ap.items():
            if before - after > MOST_LOSS:
                return f"the class '{name}' got {100 * (before - after):.1f} points worse on the held-out frames"
        if (gain := np.diff(list(self.ap.values())).mean()) < LEAST_GAIN:
            return f"the mean changed by {100 * gain:+.1f} points, and it must gain {100 * LEAST_GAIN:.1f}"
        if self.confidence < CONFIDENCE:
            return "the gain varies so much among the held-out frames that it may be chance"
        return None


def measure_gain(before: Predictor, after: Predictor, held: Sequence[Example], seed: int) -> Gain:
    """Compares two models on labelled frames, which are in order of video and time.

    Doubtful boxes count as objects here. A model already finds nearly all that its own ensemble is sure of, so those
    alone could show no gain.
    """
    held = [
        replace(each, labels=replace(each.labels, ignore=each.labels.classes == ANY_CLASS))
        for each in only_present_classes(held)
    ]
    models = [matches_by_class(predictor, held) for predictor in (before, after)]
    if not (names := list(models[0])):
        return Gain({}, 0)

    def scores(rows: Sequence[int]) -> np.ndarray:
        return np.array([[_ap([model[name][row] for row in rows]) for model in models] for name in names])

    stretches = np.array_split(range(len(held)), STRETCHES)
    resamples = np.random.default_rng(seed).integers(STRETCHES, size=(RESAMPLES, STRETCHES))
    rises = [np.diff(scores([row for each in drawn for row in stretches[each]])).mean() > 0 for drawn in resamples]
    return Gain(dict(zip(names, map(tuple, scores(range(len(held))).tolist()), strict=True)), float(np.mean(rises)))


def _ap(frames: Sequence[Matches]) -> float:
    matches = ranked(Matches.join(frames))
    return mean(Curve.of(matches, overlap).average_precision() for overlap in COCO_OVERLAPS) or 0

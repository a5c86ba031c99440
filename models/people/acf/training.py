"""Ever larger forests, each trained with the mistakes of the last."""

import numpy as np

from streetgrid.models.people.acf.boosting import boost
from streetgrid.models.people.acf.scanner import REJECT_BELOW, AcfScanner, window_features
from streetgrid.models.people.sampling import Samples, jittered
from streetgrid.models.people.windows import Weights

TREES = (32, 128, 512, 1024, 2048)
NEW_NEGATIVES, MOST_NEGATIVES, PER_IMAGE = 5000, 15_000, 25


class AcfTrainer:
    rounds = len(TREES)

    def __init__(self, samples: Samples) -> None:
        self._samples = samples

    def run_round(self, number: int, state: Weights, rng: np.random.Generator) -> None:
        samples = self._samples
        if number:
            found = samples.hard_negatives(AcfScanner(state), REJECT_BELOW, NEW_NEGATIVES, PER_IMAGE, rng)
            kept = rng.permutation(state["negatives"])[: MOST_NEGATIVES - len(found)]
            state["negatives"] = np.array([*kept, *found])
        else:
            people = [
                (image, each) for image, box in samples.people() for each in (box, jittered(box, 0.02, 0.04, rng))
            ]
            state["positives"] = np.array([window_features(*each) for each in people])
            state["negatives"] = np.array(
                [window_features(*each) for each in samples.random_windows(NEW_NEGATIVES, rng)]
            )
        state |= boost(state["positives"], state["negatives"], TREES[number], rng)

    def weights(self, state: Weights) -> tuple[Weights, bytes | None]:
        return {name: state[name] for name in ("features", "thresholds", "leaves")}, None

"""Discrete AdaBoost of trees of depth two."""

import numpy as np

from streetgrid.models.people.windows import Weights

BINS = 256
FEATURES_TRIED = 1 / 16  # at each node
WEIGHT_KEPT = 0.99  # the lightest examples take no part in choosing a split
MOST_ALPHA = 5.0


def boost(positives: np.ndarray, negatives: np.ndarray, trees: int, rng: np.random.Generator) -> Weights:
    values = np.concatenate([positives, negatives]).T
    least, step = values.min(axis=1), np.maximum(np.ptp(values, axis=1), 1e-6) / (BINS - 1)
    binned = np.ascontiguousarray(((values - least[:, None]) / step[:, None]).astype(np.uint8))
    is_person = np.arange(binned.shape[1]) < len(positives)
    prior, margins = np.where(is_person, 0.5 / len(positives), 0.5 / len(negatives)), np.zeros(len(is_person))
    features, cuts, leaves = np.zeros((trees, 3), np.int32), np.zeros((trees, 3), int), np.zeros((trees, 4), np.float32)
    for tree in range(trees):
        weights = prior * np.exp(-(signed := np.where(is_person, margins, -margins)) + signed.min())
        weights /= weights.sum()
        ranked = np.sort(weights)
        heavy = weights >= ranked[np.searchsorted(ranked.cumsum(), 1 - WEIGHT_KEPT)]

        features[tree, 0], cuts[tree, 0] = _best_split(binned, is_person, weights, heavy, rng)
        side = binned[features[tree, 0]] >= cuts[tree, 0]
        leaf = 2 * side
        for node, members in ((1, ~side), (2, side)):
            features[tree, node], cuts[tree, node] = _best_split(binned, is_person, weights, heavy & members, rng)
            leaf += members & (binned[features[tree, node]] >= cuts[tree, node])
        says_person = np.bincount(leaf, np.where(is_person, weights, -weights), 4) > 0
        error = max(weights[says_person[leaf] != is_person].sum(), 1e-12)
        leaves[tree] = np.where(says_person, 1, -1) * min(MOST_ALPHA, 0.5 * np.log((1 - error) / error))
        margins += leaves[tree, leaf]
    thresholds = least[features] + cuts * step[features]
    return {"features": features, "thresholds": thresholds.astype(np.float32), "leaves": leaves}


def _best_split(
    binned: np.ndarray, is_person: np.ndarray, weights: np.ndarray, members: np.ndarray, rng: np.random.Generator
) -> tuple[int, int]:
    """Of a random few features, the one and the bin from which on a stump errs least."""
    tried = rng.choice(len(binned), max(1, round(FEATURES_TRIED * len(binned))), replace=False)
    signed = np.where(is_person, weights, -weights)[members]
    below = np.array([np.bincount(row, signed, BINS) for row in binned[tried].compress(members, axis=1)]).cumsum(axis=1)
    feature, last_below = np.unravel_index(np.argmax(abs(2 * below - signed.sum())), below.shape)
    return int(tried[feature]), int(last_below) + 1

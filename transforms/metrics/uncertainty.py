"""A line's error over all its footage, with a 95% interval, from a random sample of stretches.

Right, missed and extra crossings are each taken to come at a steady rate, but in clumps: one dark or crowded stretch
brings several errors at once. A sample leaves the rates and the clumps' size in doubt. So each of many draws picks
them anew, and plays out the footage that was not checked. The interval holds the middle 95% of the draws.
"""

from typing import NamedTuple

import numpy as np

DRAWS = 4000
PRIOR_CLUMPS = 0.5  # Jeffreys's prior for a rate, by which a sample with no error still leaves room for some
PRIOR_STRETCHES = 6  # the weight of the belief that errors come singly
# What a right, a missed and an extra crossing each add to a sum.
_TRUE, _ERROR, _BIAS = np.array([[1, 1, 0], [0, 1, 1], [0, -1, 1]])


class Estimate(NamedTuple):
    """Shares of the true count."""

    value: float
    low: float
    high: float


def estimate_errors(counts: np.ndarray, share: float) -> tuple[Estimate, Estimate]:
    """The error, which is the missed and the extra crossings together, and the bias, which is their difference.

    Args:
        counts: (stretches, 3) right, missed and extra crossings. At least one must be right or missed.
        share: how much of the footage those stretches are. At 1 nothing is left in doubt.
    """
    return _estimate(counts, share, _ERROR), _estimate(counts, share, _BIAS)


def _estimate(counts: np.ndarray, share: float, weights: np.ndarray) -> Estimate:
    random, totals = np.random.default_rng(0), counts.sum(axis=0)
    value = totals @ weights / (totals @ _TRUE)
    clumps = _clump_sizes(counts, weights - value * _TRUE, random)
    rates = random.gamma(totals / clumps + PRIOR_CLUMPS)
    draws = totals + clumps * random.poisson(rates * (1 / share - 1))
    low, high = np.quantile(draws @ weights / (draws @ _TRUE), [0.025, 0.975])
    return Estimate(*np.round([value, min(low, value), max(high, value)], 4).tolist())


def _clump_sizes(counts: np.ndarray, residuals: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(DRAWS, 1): how much more the stretches differ than they would if crossings came singly."""
    seen, by_chance = np.square(counts @ residuals).sum(), counts.sum(axis=0) @ np.square(residuals)
    freedom = min(len(counts) - 1, counts[:, 1:].sum())  # few errors say little of how errors clump
    size = seen / by_chance * len(counts) / (len(counts) - 1) if freedom and by_chance else 1
    spread = PRIOR_STRETCHES + freedom * size
    return spread / random.chisquare(PRIOR_STRETCHES + freedom, (DRAWS, 1))

"""A linear SVM, by dual coordinate descent. Some weights have a floor, which library solvers don't offer."""

import numpy as np

EPOCHS, TOLERANCE = 60, 0.02
RECHECK_EVERY = 6  # epochs; between them, only the examples that hold the margin are visited


def fit_svm(
    examples: np.ndarray, signs: np.ndarray, penalties: np.ndarray, floors: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Minimises half the squared norm plus each example's penalty times its hinge loss, with weights >= `floors`."""
    bounded = np.flatnonzero(np.isfinite(floors))
    free = np.zeros(examples.shape[1], np.float32)  # the weights before their floors
    weights, duals = np.maximum(free, floors, dtype=np.float32), np.zeros(len(examples))
    norms, rows = np.einsum("ij,ij->i", examples, examples), np.arange(len(examples))
    for epoch in range(EPOCHS):
        if is_full := epoch % RECHECK_EVERY == 0:
            rows = np.flatnonzero((duals > 0) | (signs * (examples @ weights) < 1))
        worst = 0.0
        for row in rng.permutation(rows).tolist():
            shortfall = 1 - signs[row] * float(examples[row] @ weights)
            if step := min(max(duals[row] + shortfall / norms[row], 0), penalties[row]) - duals[row]:
                worst, duals[row] = max(worst, abs(step) * norms[row]), duals[row] + step
                free += np.float32(step * signs[row]) * examples[row]
                weights[:] = free
                weights[bounded] = np.maximum(free[bounded], floors[bounded])
        rows = rows[duals[rows] > 0]
        if is_full and worst < TOLERANCE:
            break
    return weights

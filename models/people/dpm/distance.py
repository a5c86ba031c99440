"""The generalised distance transform: each place's best score nearby, less the cost of going there."""

import numpy as np


def reach(spread: float, linear: float, quadratic: float) -> int:
    """No move beyond this many cells can gain the `spread` between the best and the worst score."""
    return int((abs(linear) + np.sqrt(linear**2 + 4 * quadratic * spread)) / (2 * quadratic))


def distance_transform(scores: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """`costs` multiply a move's dx, dx², dy and dy². They are separable, so each axis takes one pass."""
    return _along_rows(_along_rows(scores, *costs[2:]).T.copy(), *costs[:2]).T


def _along_rows(scores: np.ndarray, linear: float, quadratic: float) -> np.ndarray:
    best = scores.copy()
    for move in range(1, min(reach(np.ptp(scores), linear, quadratic), len(scores) - 1) + 1):
        np.maximum(best[:-move], scores[move:] - np.float32(move * (quadratic * move + linear)), out=best[:-move])
        np.maximum(best[move:], scores[:-move] - np.float32(move * (quadratic * move - linear)), out=best[move:])
    return best


def best_move(scores: np.ndarray, costs: np.ndarray, x: int, y: int) -> tuple[int, int]:
    """The (dx, dy) that gives the transform its value at one place."""
    dx, dy = np.arange(scores.shape[1]) - x, np.arange(scores.shape[0])[:, None] - y
    gains = scores - dx * (costs[0] + costs[1] * dx) - dy * (costs[2] + costs[3] * dy)
    row, column = np.unravel_index(gains.argmax(), gains.shape)
    return int(column) - x, int(row) - y

"""Boosted trees of depth two, run as a soft cascade over all windows at once."""

from itertools import pairwise

import numpy as np

from streetgrid.models.people.acf.channels import CELL, CHANNELS, channels, fast_pyramid, triangle
from streetgrid.models.people.windows import Hits, Weights, Window, pad

WINDOW = Window(56, 112, 88)
SHAPE = (WINDOW.height // CELL, WINDOW.width // CELL, CHANNELS)
PAD = 4  # cells, so that a person at the picture's edge still gets a window
REJECT_BELOW, CREDIT_PER_TREE = -1.0, 0.01
STAGES = (0, 3, 6, 12, 24, 48, 96, 192, 384, 768)  # the trees after which windows are rejected


def window_features(image: np.ndarray, box: np.ndarray) -> np.ndarray:
    return triangle(channels(WINDOW.crop(image, box, 2 * CELL)), 1)[2:-2, 2:-2].ravel()


class AcfScanner:
    """A tree is the `features` and `thresholds` of its root and two children, and its four `leaves`."""

    def __init__(self, weights: Weights) -> None:
        self._features, self._thresholds = weights["features"], weights["thresholds"]
        self._leaves = weights["leaves"] + np.float32(CREDIT_PER_TREE)

    def scan(self, image: np.ndarray, floor: float) -> Hits:
        levels = [(pad(triangle(found, 1), PAD), scale) for found, scale in fast_pyramid(image, WINDOW)]
        if not levels:
            return Hits(np.zeros((0, 4), np.float32), np.zeros(0), np.zeros)
        # The levels lie one below the other, so a feature is the same distance from its window's corner in all.
        tops = np.cumsum([0, *(len(found) for found, _ in levels)])
        sheet = np.zeros((CHANNELS, tops[-1], levels[0][0].shape[1]), np.float32)
        has_window = np.zeros(sheet.shape[1:], bool)
        for (found, _), top in zip(levels, tops, strict=False):
            rows, columns = found.shape[:2]
            sheet[:, top : top + rows, :columns] = found.transpose(2, 0, 1)
            has_window[top : top + max(0, rows - SHAPE[0] + 1), : max(0, columns - SHAPE[1] + 1)] = True
        row, column, channel = np.unravel_index(self._features, SHAPE)
        offsets = np.ravel_multi_index((channel, row, column), sheet.shape, mode="clip")
        corners, margins = self._cascade(sheet.ravel(), np.flatnonzero(has_window), offsets)

        y, x = np.divmod(corners[margins > floor], sheet.shape[2])
        level = np.searchsorted(tops, y, side="right") - 1
        scales = np.array([scale for _, scale in levels])[level]
        boxes = WINDOW.boxes(CELL * (np.column_stack([x, y - tops[level]]) - PAD), scales)
        return Hits(boxes, margins[margins > floor], lambda hit: window_features(image, boxes[hit]))

    def _cascade(self, values: np.ndarray, corners: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        margins, count = np.zeros(len(corners), np.float32), len(offsets)
        for first, stop in pairwise([*(stage for stage in STAGES if stage < count), count]):
            trees = np.s_[first:stop, ..., None]
            root, low, high = (
                values.take(offsets[trees][:, node] + corners) >= self._thresholds[trees][:, node] for node in range(3)
            )
            leaves = self._leaves[trees]
            votes = np.where(
                root, np.where(high, leaves[:, 3], leaves[:, 2]), np.where(low, leaves[:, 1], leaves[:, 0])
            )
            margins += votes.sum(axis=0)
            corners, margins = corners[margins > REJECT_BELOW], margins[margins > REJECT_BELOW]
        return corners, margins

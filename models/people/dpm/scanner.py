"""A root filter, and part filters at twice its resolution that each take the best place near their anchor."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from streetgrid.models.images import resize
from streetgrid.models.people.dpm.distance import best_move, distance_transform
from streetgrid.models.people.dpm.hog import hog_pair
from streetgrid.models.people.windows import Hits, Weights, Window, pad

WINDOW = Window(48, 104, 88)
CELL, PART_SIDE = 8, 6
ROWS, COLUMNS = WINDOW.height // CELL, WINDOW.width // CELL
PAD = 2 * CELL
STEP = 2 ** (1 / 6)


def correlate(features: np.ndarray, filters: np.ndarray) -> np.ndarray:
    """(filters, rows, columns): the response of each (features, height, width) filter wherever it fits."""
    count, depth, height, width = filters.shape
    _, rows, columns = features.shape
    # One product gives every filter cell's response to every cell; they are then added up with their shifts.
    by_cell = (filters.transpose(2, 3, 0, 1).reshape(-1, depth) @ features.reshape(depth, -1)).reshape(
        height, width, -1
    )
    length = count * rows * columns - (height - 1) * columns - (width - 1)
    total = np.zeros(count * rows * columns, np.float32)
    for y, x in np.ndindex(height, width):
        total[:length] += by_cell[y, x, y * columns + x :][:length]
    return total.reshape(count, rows, columns)[:, : rows - height + 1, : columns - width + 1]


class _Level(NamedTuple):
    coarse: np.ndarray
    fine: np.ndarray
    responses: np.ndarray  # of the parts


class DpmScanner:
    """The weights are a `root`, a `bias`, and for each of the `parts` its (x, y) in `anchors` and its `costs`."""

    def __init__(self, weights: Weights) -> None:
        self._root, self._bias = weights["root"], weights["bias"]
        self._parts, self._anchors, self._costs = weights["parts"], weights["anchors"].tolist(), weights["costs"]

    def scan(self, image: np.ndarray, floor: float) -> Hits:
        levels = WINDOW.pyramid(image, STEP, CELL)
        return self.scan_levels(((pad(resize(image, size), PAD), scale) for size, scale in levels), floor, PAD)

    def scan_levels(self, pictures: Iterable[tuple[np.ndarray, np.ndarray]], floor: float, padding: int) -> Hits:
        places: list[tuple[_Level, int, int]] = []
        boxes, margins = [np.zeros((0, 4), np.float32)], [np.zeros(0, np.float32)]
        for picture, scale in pictures:
            level, scores = self._score(picture)
            y, x = np.nonzero(scores > floor)
            boxes.append(WINDOW.boxes(CELL * np.column_stack([x, y]) - padding, scale))
            margins.append(scores[y, x])
            places += [(level, *place) for place in zip(x.tolist(), y.tolist(), strict=True)]
        return Hits(np.concatenate(boxes), np.concatenate(margins), lambda hit: self._features(*places[hit]))

    def _score(self, picture: np.ndarray) -> tuple[_Level, np.ndarray]:
        coarse, fine = hog_pair(picture)
        scores = correlate(coarse, self._root[None])[0] + self._bias
        responses = correlate(fine, self._parts) if len(self._parts) else self._parts
        rows, columns = scores.shape
        for response, costs, (x, y) in zip(responses, self._costs, self._anchors, strict=True):
            scores += distance_transform(response, costs)[y::2, x::2][:rows, :columns]
        return _Level(coarse, fine, responses), scores

    def _features(self, level: _Level, x: int, y: int) -> np.ndarray:
        """The vector whose product with the root, parts, costs and bias, in that order, is the window's score."""
        cells, moves = [level.coarse[:, y : y + ROWS, x : x + COLUMNS].ravel()], []
        for response, costs, (anchor_x, anchor_y) in zip(level.responses, self._costs, self._anchors, strict=True):
            left, top = 2 * x + anchor_x, 2 * y + anchor_y
            dx, dy = best_move(response, costs, left, top)
            cells.append(level.fine[:, top + dy :, left + dx :][:, :PART_SIDE, :PART_SIDE].ravel())
            moves += [-dx, -(dx**2), -dy, -(dy**2)]
        return np.concatenate([*cells, moves, [1]], dtype=np.float32)

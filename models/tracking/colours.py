"""A box's colour signature, by which tracking knows an object again after it was hidden."""

import numpy as np

BITS = 5  # of each of red, green and blue, for the upper half and the lower
# The middle of a box, since its corners show the background.
_ACROSS, _DOWN = np.linspace(0.3, 0.7, 4), np.linspace(0.15, 0.85, 8)
_PLACES = BITS * np.arange(6)


def colour_signatures(pictures: np.ndarray, picture_of_box: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """(boxes,) int32. `pictures` are (n, height, width, 3) uint8, and the boxes' corners are shares of their sides."""
    _, height, width, _ = pictures.shape
    x1, y1, x2, y2 = boxes.T[..., None]
    columns, rows = ((x1 + (x2 - x1) * _ACROSS) * width).astype(int), ((y1 + (y2 - y1) * _DOWN) * height).astype(int)
    places = (picture_of_box[:, None, None] * height + rows[..., None]) * width + columns[:, None]
    halves = pictures.reshape(-1, 3).take(places, axis=0, mode="clip").reshape(len(boxes), 2, 16, 3)
    means = np.einsum("bhpc->bhc", halves.astype(np.uint16)).reshape(-1, 6) // 16
    return ((means >> 8 - BITS).astype(np.int32) << _PLACES).sum(axis=1, dtype=np.int32)


def unpacked(signatures: np.ndarray) -> np.ndarray:
    """(boxes, 6) from 0 to 1. Where none were stored, all are alike."""
    return (signatures[:, None] >> _PLACES & (1 << BITS) - 1) / np.float32((1 << BITS) - 1)

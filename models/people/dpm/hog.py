"""Histograms of oriented gradients, in the 31 numbers a cell of Felzenszwalb et al."""

import numpy as np

from streetgrid.models.people.windows import cell_sums, strongest_gradient

DIRECTIONS, FEATURES = 18, 31
CLIP = 0.2
QUARTER = 2  # pixels: half the side of the smallest cell


def hog_pair(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The features of cells of 8 pixels, and of 4, from one pass over the gradients. Sides must be multiples of 8."""
    magnitude, turns = strongest_gradient(image)
    quarters = cell_sums(magnitude, (turns * DIRECTIONS + 0.5).astype(np.uint8) % DIRECTIONS, DIRECTIONS, QUARTER)
    fine = halve(quarters)
    return normalise(halve(fine)), normalise(fine)


def halve(cells: np.ndarray) -> np.ndarray:
    """Cells twice as large. Each small one votes for the two nearest on each axis, by its distance from them."""
    for axis in (0, 1):
        cells = np.moveaxis(cells, axis, 0)
        even, odd = cells[0::2], cells[1::2]
        large = 3 * (even + odd)
        large[1:] += odd[:-1]
        large[:-1] += even[1:]
        cells = np.moveaxis(large / 4, 0, axis)
    return cells


def normalise(histograms: np.ndarray) -> np.ndarray:
    """18 directions, 9 orientations and 4 energies, from each cell's histogram under its four blocks' norms."""
    planes = np.ascontiguousarray(histograms.transpose(2, 0, 1))
    planes = np.concatenate([planes, planes[: DIRECTIONS // 2] + planes[DIRECTIONS // 2 :]])
    energy = np.pad(np.square(planes[DIRECTIONS:]).sum(axis=0), 1, mode="edge")
    gains = 1 / np.sqrt(energy[:-1, :-1] + energy[1:, :-1] + energy[:-1, 1:] + energy[1:, 1:] + 1e-4)
    features = np.zeros((FEATURES, *planes.shape[1:]), np.float32)
    for block, gain in enumerate((gains[:-1, :-1], gains[:-1, 1:], gains[1:, :-1], gains[1:, 1:])):
        clipped = np.minimum(planes * gain, CLIP)
        features[: len(planes)] += clipped
        features[len(planes) + block] = clipped[:DIRECTIONS].sum(axis=0) / np.sqrt(DIRECTIONS)
    features[: len(planes)] /= 2
    return features

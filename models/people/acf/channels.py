"""The ten channels, and their fast pyramid."""

from collections.abc import Iterator

import cv2
import numpy as np

from streetgrid.models.images import resize
from streetgrid.models.people.windows import Window, cell_sums, strongest_gradient

CELL, ORIENTATIONS, COLOURS = 4, 6, 3
CHANNELS = COLOURS + 1 + ORIENTATIONS
LEVELS_PER_OCTAVE = 8
NORM_RADIUS, NORM_FLOOR = 5, 0.01
GRADIENT_EXPONENT = 0.11  # Dollár et al.: a gradient channel's mean grows by this power of the shrinking


def triangle(array: np.ndarray, radius: int) -> np.ndarray:
    taps = (radius + 1 - abs(np.arange(-radius, radius + 1, dtype=np.float32))) / (radius + 1) ** 2
    return cv2.sepFilter2D(array, -1, taps, taps, borderType=cv2.BORDER_REFLECT)


def channels(image: np.ndarray) -> np.ndarray:
    """(rows, columns, 10) cell means of L, U, V, normalised gradient magnitude, and its share in six orientations."""
    height, width = (side // CELL * CELL for side in image.shape[:2])
    luv = triangle(cv2.cvtColor(image[:height, :width].astype(np.float32) / 255, cv2.COLOR_RGB2Luv) / 270, 1)
    magnitude, turns = strongest_gradient(luv)
    magnitude /= triangle(magnitude, NORM_RADIUS) + NORM_FLOOR
    place = turns * (2 * ORIENTATIONS)
    lower = place.astype(np.uint8)
    upper_share = magnitude * (place - lower)
    oriented = cell_sums(magnitude - upper_share, lower % ORIENTATIONS, ORIENTATIONS, CELL)
    oriented += cell_sums(upper_share, (lower + 1) % ORIENTATIONS, ORIENTATIONS, CELL)
    oriented /= CELL**2
    return np.dstack([resize(luv, (width // CELL, height // CELL)), oriented.sum(axis=2), oriented])


def fast_pyramid(image: np.ndarray, window: Window) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each level's channels and scale. One level an octave is computed, and the rest are resampled from the nearest."""
    levels = list(window.pyramid(image, 2 ** (1 / LEVELS_PER_OCTAVE), CELL))
    computed = [channels(resize(image, size)) for size, _ in levels[::LEVELS_PER_OCTAVE]]
    for level, ((width, height), scale) in enumerate(levels):
        octave = min((level + LEVELS_PER_OCTAVE // 2 - 1) // LEVELS_PER_OCTAVE, len(computed) - 1)
        found: np.ndarray = cv2.resize(computed[octave], (width // CELL, height // CELL))
        found[..., COLOURS:] *= 2 ** (GRADIENT_EXPONENT * (level / LEVELS_PER_OCTAVE - octave))
        yield found, scale

"""What sliding-window detectors share: the window, the image pyramid, gradients, and the result of a scan."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from streetgrid.models.images import resize

ASPECT = 0.36  # of a scan's boxes, until they are calibrated
Weights = dict[str, np.ndarray]


@dataclass(frozen=True)
class Window:
    """In pixels. The person stands in its middle."""

    width: int
    height: int
    person_height: float

    def boxes(self, corners: np.ndarray, scale: np.ndarray) -> np.ndarray:
        """People's boxes in the picture, from windows' top left (x, y) in a copy that was scaled by (x, y)."""
        centres, half = (
            corners + np.array([self.width, self.height]) / 2,
            np.array([ASPECT, 1]) * self.person_height / 2,
        )
        return np.hstack([(centres - half) / scale, (centres + half) / scale]).astype(np.float32)

    def crop(self, image: np.ndarray, box: np.ndarray, margin: int) -> np.ndarray:
        """The window round a person's box, with a margin on each side. The picture's edge is repeated beyond it."""
        size = (self.width + 2 * margin, self.height + 2 * margin)
        extent = np.maximum(1, np.round(np.multiply(size, (box[3] - box[1]) / self.person_height))).astype(int)
        centre = np.clip((box[:2] + box[2:] - 1) / 2, 0, np.subtract(image.shape[1::-1], 1))
        return resize(cv2.getRectSubPix(image, extent.tolist(), centre.tolist()), size)

    def pyramid(
        self, image: np.ndarray, step: float, multiple: int = 1
    ) -> Iterator[tuple[tuple[int, int], np.ndarray]]:
        """The (width, height) and (x, y) scale of each level, from the picture's size to where a person fills it."""
        size = np.array(image.shape[1::-1])
        for level in range(1000):
            shrunk = size / step**level
            if shrunk[1] < 0.9 * self.person_height or shrunk[0] < ASPECT * self.person_height:
                return
            width, height = (multiple * np.round(shrunk / multiple)).astype(int).tolist()
            yield (width, height), np.array([width, height]) / size


class Hits(NamedTuple):
    boxes: np.ndarray
    margins: np.ndarray  # the classifier's own scores
    features: Callable[[int], np.ndarray]  # of a hit, as its classifier is trained on them


class Scanner(Protocol):
    def scan(self, image: np.ndarray, floor: float) -> Hits:
        """Every window of an RGB picture whose margin is above the floor."""


def pad(array: np.ndarray, by: int) -> np.ndarray:
    return cv2.copyMakeBorder(array, by, by, by, by, cv2.BORDER_REPLICATE)


def strongest_gradient(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Magnitude, and direction in turns from the x axis, of central differences in each pixel's steepest channel."""
    best = None
    for plane in cv2.split(image):
        dx, dy = (cv2.Sobel(plane, cv2.CV_32F, x, 1 - x, ksize=1, borderType=cv2.BORDER_REPLICATE) for x in (1, 0))
        here = (cv2.magnitude(dx, dy), dx, dy)
        if best is None:
            best = here
            continue
        steeper = (here[0] > best[0]).view(np.uint8)
        for source, target in zip(here, best, strict=True):
            cv2.copyTo(source, steeper, target)
    assert best is not None
    return best[0], cv2.phase(best[1], best[2]) / np.float32(2 * np.pi)


def cell_sums(values: np.ndarray, bins: np.ndarray, count: int, side: int) -> np.ndarray:
    """(rows, columns, count): a histogram for each square of `side` pixels."""
    rows, columns = (length // side for length in values.shape)
    cells = np.add.outer(np.arange(rows).repeat(side) * columns, np.arange(columns).repeat(side)) * count
    whole = np.s_[: rows * side, : columns * side]
    sums = np.bincount((cells + bins[whole]).ravel(), values[whole].ravel(), rows * columns * count)
    return sums.astype(np.float32).reshape(rows, columns, count)

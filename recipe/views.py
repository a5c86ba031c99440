"""What a glance at a picture tells: whether it is night, whether another is the same, and which camera took it."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from streetgrid.models.images import decode_image, resize

SAME_PHOTO, SAME_VIEW = 0.9, 0.8  # correlations of outlines
OUTLINE_SIDE = 32
DARK, DARK_SHARE = 45, 0.3  # at night, this share of a picture is below this level, however bright the road is
GREY = 4  # the most that an infrared picture's channels differ by
LEAST_FRAMES, MOST_FRAMES = 11, 25  # of one view, for a median that no passer-by survives


def is_night(image: np.ndarray) -> bool:
    """A camera that has switched to infrared counts too."""
    sample = image[::8, ::8]
    return bool(np.quantile(sample.max(axis=2), DARK_SHARE) < DARK or np.ptp(sample, axis=2).mean() < GREY)


def outline(image: np.ndarray) -> np.ndarray:
    """A unit vector that survives scaling, stretching and compression."""
    small = cv2.resize(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), (OUTLINE_SIDE,) * 2, interpolation=cv2.INTER_AREA)
    detail = (small - cv2.GaussianBlur(small.astype(np.float32), (0, 0), 3)).ravel()
    return detail / max(float(np.linalg.norm(detail)), 1e-6)


class HeldOut:
    """The pictures that no source may repeat. Photo sets borrow from one another, under other names."""

    def __init__(self, files: Iterable[Path]) -> None:
        images = (decode_image(file.read_bytes()) for file in files)
        self._outlines = np.array([outline(each) for image in images for each in (image, cv2.flip(image, 1))])

    def holds(self, image: np.ndarray) -> bool:
        return bool((self._outlines @ outline(image)).max() > SAME_PHOTO)


def empty_views(files: Sequence[Path]) -> Iterator[np.ndarray]:
    """The median of the frames of each fixed view in each light, which shows only what never moves."""
    outlines = np.array([outline(decode_image(file.read_bytes())) for file in files])
    alike, free = outlines @ outlines.T > SAME_VIEW, np.ones(len(files), bool)
    while len(view := np.flatnonzero(alike[((alike & free).sum(axis=1) * free).argmax()] & free)) >= LEAST_FRAMES:
        free[view] = False
        frames = [decode_image(files[position].read_bytes()) for position in view[:: -(-len(view) // MOST_FRAMES)]]
        size = (frames[0].shape[1], frames[0].shape[0])
        yield np.median([resize(frame, size) for frame in frames], axis=0).astype(np.uint8)

"""The network, run convolutionally over five scales of a picture."""

import itertools
from collections.abc import Callable

import cv2
import numpy as np

from streetgrid.models.images import resize
from streetgrid.models.people.windows import Hits, Window, pad

# A person, grown by a tenth each way, is 80 pixels tall. The network sees 60 x 45 of them at a time.
WINDOW = Window(45, 60, 80 / 1.2)
STRIDE = 4
FIRST_SCALE, STEP, SCALES = 0.62, 1.42, 5
PAD = 12
CONTRAST_SIGMA, CONTRAST_FLOOR = 3.0, 10.0  # pixels, and grey levels
CONTEXT = 8  # pixels round a training window, for its normalisation


def normalise_contrast(image: np.ndarray) -> np.ndarray:
    """Each colour less its local mean, over its local deviation. The floor keeps noise in flat regions small."""
    pixels = image.astype(np.float32)
    pixels -= cv2.GaussianBlur(pixels, (13, 13), CONTRAST_SIGMA)
    return pixels / np.sqrt(cv2.GaussianBlur(pixels * pixels, (13, 13), CONTRAST_SIGMA) + CONTRAST_FLOOR**2)


def patch(image: np.ndarray, box: np.ndarray, margin: int = 0) -> np.ndarray:
    crop = normalise_contrast(WINDOW.crop(image, box, margin + CONTEXT))
    return crop[CONTEXT:-CONTEXT, CONTEXT:-CONTEXT].astype(np.float16)


class CnnScanner:
    """`respond` turns (1, height, width, 3) normalised pixels into the log-odds of a person in each window."""

    def __init__(self, respond: Callable[[np.ndarray], np.ndarray]) -> None:
        self._respond = respond

    def scan(self, image: np.ndarray, floor: float) -> Hits:
        size = np.array(image.shape[1::-1])
        first = resize(image, tuple(np.maximum(1, np.round(size * FIRST_SCALE)).astype(int)))
        boxes, margins = [np.zeros((0, 4), np.float32)], [np.zeros(0, np.float32)]
        for level, _ in itertools.islice(WINDOW.pyramid(first, STEP), SCALES):
            responses = self._respond(normalise_contrast(pad(resize(first, level), PAD))[None])[0]
            responses = cv2.blur(responses, (3, 3), borderType=cv2.BORDER_REPLICATE)
            y, x = np.nonzero(responses > floor)
            boxes.append(WINDOW.boxes(STRIDE * np.column_stack([x, y]) - PAD, level / size))
            margins.append(responses[y, x])
        found = np.concatenate(boxes)
        return Hits(found, np.concatenate(margins), lambda hit: patch(image, found[hit]))

"""From pictures to boxes: resize, look closer, detect and NMS. Every command goes through here."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from streetgrid.models.detector import Detector
from streetgrid.models.images import resize
from streetgrid.models.looks import HINT_SCORE, WHOLE, ZOOMS, Window, choose_window, merge_looks, with_hints
from streetgrid.models.nms import Nms
from streetgrid.schemas.boxes import Detections, Stacked
from streetgrid.schemas.classes import STREET_CLASSES, ClassList
from streetgrid.schemas.fit import AtMost
from streetgrid.schemas.values import InputSize

Size = tuple[int, int]
Images = Sequence[np.ndarray] | np.ndarray


class Predictor:
    """A loaded detector, with all that happens to a picture before and after it. Threads may share one.

    Args:
        size: the long side, in pixels, at which the detector sees a picture. `model` is the detector's own size.
            `auto` is that too, with a closer look wherever the objects are small.
        classes: what the detector's class numbers stand for.
    """

    def __init__(
        self, detector: Detector, nms: Nms, size: InputSize = "auto", classes: ClassList = STREET_CLASSES
    ) -> None:
        self.detector, self.nms, self.classes = detector, nms, classes
        self._looks_closer = size == "auto"
        self._input = detector.fit.with_long_side(size) if isinstance(size, int) else detector.fit
        self.useful_size = AtMost(self._input, max(ZOOMS) if self._looks_closer else 1)
        """How far a decoder may shrink a frame before it comes here."""
        self._input_size = lru_cache(self._fitted)

    def predict(self, images: Images, min_score: float = 0.25, sizes: Sequence[Size] | None = None) -> list[Detections]:
        """The objects in each (height, width, 3) uint8 RGB image, best first.

        Boxes are in the image's pixels or, where a decoder has scaled it, in the width and height that `sizes` gives.
        """
        proposals = self.propose(images, self.nms.candidate_floor(min_score), sizes)
        return [replace(each, names=self.classes.names) for each in self.suppress(proposals, [min_score] * len(images))]

    def propose(self, images: Images, min_score: float, sizes: Sequence[Size] | None = None) -> list[Detections]:
        """The first half of `predict`: candidates. Neither `min_score` nor the other images change where it looks."""
        sizes = sizes or [_size_of(image) for image in images]
        if not self._looks_closer:
            return self.look(images, [WHOLE] * len(images), sizes, min_score)
        found = self.look(images, [WHOLE] * len(images), sizes, min(min_score, HINT_SCORE))
        windows = {}
        for position in with_hints(Stacked.of(found), sizes):
            image, size = images[position], sizes[position]
            if window := choose_window(
                found[position], size, image.shape[1] / self._input_size(_size_of(image), size)[0]
            ):
                windows[position] = window
        closer = self.look([images[p] for p in windows], list(windows.values()), [sizes[p] for p in windows], min_score)
        for (position, window), more in zip(windows.items(), closer, strict=True):
            found[position] = merge_looks(found[position], more, window, sizes[position])
        stacked = Stacked.of(found)
        return stacked.where(stacked.found.scores >= min_score).apart()

    def suppress(self, proposals: Sequence[Detections], min_scores: Sequence[float]) -> list[Detections]:
        """The second half of `predict`: NMS, down to each picture's score."""
        return self.nms.each(proposals, min_scores, self.classes)

    def look(
        self, images: Images, windows: Sequence[Window], sizes: Sequence[Size], min_score: float
    ) -> list[Detections]:
        """One pass of the detector over a window of each image. Gives the candidates that the window doesn't cut."""
        alike = defaultdict(list)
        for position, (image, size) in enumerate(zip(images, sizes, strict=True)):
            alike[self._input_size(_size_of(image), size)].append(position)
        results, is_plain = [Detections.empty()] * len(images), len(alike) == 1 and set(windows) == {WHOLE}
        for (width, height), positions in alike.items():
            for start in range(0, len(positions), step := self.detector.batch_size):
                batch = positions[start : start + step]
                if isinstance(images, np.ndarray) and is_plain and _size_of(images[0]) == (width, height):
                    frames, shown = images[start : start + step], [WHOLE.corners((1, 1))]  # a decoder's, as they are
                else:
                    frames = np.empty((len(batch), height, width, 3), np.uint8)
                    shown = [_show(images[p], windows[p], frame) for p, frame in zip(batch, frames, strict=True)]
                regions = np.array(shown) * [sizes[p] * 2 for p in batch]
                placed = Stacked.of(self.detector.detect(frames, min_score)).placed((width, height), regions)
                for p, found in zip(batch, placed.apart(), strict=True):
                    results[p] = found if windows[p] == WHOLE else found[windows[p].holds(found.boxes, sizes[p])]
        return results

    def _fitted(self, image_size: Size, size: Size) -> Size:
        """By the frame's own size, since scaling rounds its shape. If its pixels weren't square, by the image's."""
        return self._input.size(*(size if self.useful_size.size(*size) == image_size else image_size))


def _size_of(image: np.ndarray) -> Size:
    return image.shape[1], image.shape[0]


def _show(image: np.ndarray, window: Window, frame: np.ndarray) -> np.ndarray:
    """Fills the frame with the window, and returns its corners, rounded to whole pixels, as shares of the image."""
    x1, y1, x2, y2 = corners = window.corners(_size_of(image)).round().astype(int)
    resize(image[y1:y2, x1:x2], _size_of(frame), frame)
    return corners / (_size_of(image) * 2)

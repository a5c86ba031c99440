"""Finds which frames of a video were labelled, when the labels number a sample of its frames 1, 2, 3."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streetgrid.schemas.fit import Fit
from streetgrid.schemas.video import NOISE, Probe
from streetgrid.transforms.datasets.sets import LabelError, LabelOptions, LabelSet
from streetgrid.transforms.datasets.syntax import read_text
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.video.supervisor import batches_of

THUMBNAIL = Fit("stretch", 96, 54)
COMPARED_FRAMES, COMPARED_SPAN = 32, 300  # so many labelled frames are compared, out of the first so many
SEARCHED_FRAMES = 10_000  # of the video
# A fit is the correlation between boxes and movement. On street footage, it is 0.3 to 0.6 for the right frames.
GOOD_FIT, NO_FIT, CLEARLY_BETTER = 0.25, 0.04, 0.2


class Numbering(NamedTuple):
    """Says that the labels' frame n, from 0, is the video's frame `start + step * n`."""

    start: int = 0
    step: int = 1

    def frames(self, numbers: np.ndarray) -> np.ndarray:
        """Returns the video's frame for each of the labels' frames."""
        return self.start + self.step * numbers

    def apply(self, found: LabelSet) -> LabelSet:
        """Returns the labels on the video's frames. Frames between those, or after the last, are not covered."""
        if self == Numbering() or found.states_frames or (last := _last_frame(found)) < 0:
            return found
        return found.moved_to(self.frames(np.arange(last + 1)))

    @classmethod
    def given(cls, options: LabelOptions) -> "Numbering":
        """Returns what `--start-frame` and `--frame-step` say."""
        return cls(options.start_frame or 0, options.frame_step or 1)


def find_numbering(found: LabelSet, url: str, probe: Probe, options: LabelOptions) -> tuple[Numbering, list[str]]:
    """Returns how the labels number the video's frames, and a message if the user should check that.

    Labels of every fifth frame look just like labels of the video's first fifth. Only the pictures tell them apart.
    """
    if found.states_frames or not len(boxed := np.unique(found.labels.frames[found.labels.frames >= 0])):
        return Numbering(), []
    length, last = len(probe.pts), _last_frame(found)
    stated = Numbering(options.start_frame or 0, options.frame_step or _seqinfo_step(found, probe))
    boxed = boxed[boxed < boxed[0] + COMPARED_SPAN]
    numbers = boxed[:: -(-len(boxed) // COMPARED_FRAMES)]
    is_settled = options.start_frame is not None and options.frame_step is not None
    if is_settled or stated.start + stated.step * last >= length - 1 or len(numbers) < 4:
        return stated, []
    try:
        boxes = _boxed_pixels(found, numbers, (probe.width, probe.height))
    except LabelError:  # they are for another picture size, which scoring reports
        return stated, []
    if not boxes.any():  # nothing that is labelled moves
        return stated, []
    as_stated = stated.frames(numbers)
    fit = _correlations(boxes, url, probe, as_stated.tolist()).diagonal().mean()
    # Labels that fit fairly well are at most a little out, so a long video need not be decoded for them.
    searched = min(length, SEARCHED_FRAMES, as_stated[-1] + COMPARED_SPAN if fit >= GOOD_FIT else length)
    table = _correlations(boxes, url, probe, range(searched))
    if as_stated[-1] < searched:  # the longer stretch shows the background better
        fit = max(fit, table[np.arange(len(numbers)), as_stated].mean())
    best_fit, best = max(_candidates(table, numbers, last, length, options), default=(0.0, stated))

    cause = f"{found.origin}: its boxes are not where the video moves, as when a task has a frame step or a start frame"
    if best_fit >= max(GOOD_FIT, fit + CLEARLY_BETTER, 2 * fit):
        taken = f"--start-frame {best.start} --frame-step {best.step}"
        return best, [f"{cause}. They fit with {taken}, and are read so; give the task's own values to be sure"]
    if fit < NO_FIT and (best_fit >= fit + CLEARLY_BETTER / 2 or searched < length):
        return stated, [f"{cause}. Give the task's --start-frame and --frame-step, which are 0 and 1 if it has none"]
    return stated, []


def _candidates(
    table: np.ndarray, numbers: np.ndarray, last: int, length: int, options: LabelOptions
) -> Iterator[tuple[float, Numbering]]:
    """Yields the fit and the best start of each step that the options allow and that keeps the labels in the video."""
    searched = table.shape[1]
    for step in [options.frame_step] if options.frame_step else range(1, searched // numbers[-1] + 1):
        starts = np.arange(min(length - step * last, searched - step * numbers[-1]))
        starts = starts if options.start_frame is None else starts[starts == options.start_frame]
        if len(fits := table[np.arange(len(numbers)), starts[:, None] + step * numbers].mean(axis=1)):
            # Slow walkers fit as well a frame or two later, and most tasks start at 0.
            chosen = 0 if fits[0] >= 0.9 * fits.max() else fits.argmax()
            yield float(fits.max()), Numbering(int(starts[chosen]), step)


def _last_frame(found: LabelSet) -> int:
    return int((found.labels.frames if found.labels.covered is None else found.labels.covered).max(initial=-1))


def _seqinfo_step(found: LabelSet, probe: Probe) -> int:
    """Returns the step that the frame rate in a MOT sequence's seqinfo.ini implies, or 1."""
    file = f"{posixpath.dirname(posixpath.dirname(found.origin))}/seqinfo.ini"
    if found.format != "mot" or not storage.info(file):
        return 1
    rate = re.search(r"(?i)framerate\s*=\s*(\d+\.?\d*)", read_text(file))
    ratio = 1 / (float(rate[1]) * probe.timing.period_s) if rate and float(rate[1]) else 1
    step = max(1, round(ratio))
    # A video that was made from the sequence's images may have any rate, but has no room for a step.
    return step if abs(ratio / step - 1) < 0.05 and step * _last_frame(found) < len(probe.pts) else 1


def _boxed_pixels(found: LabelSet, numbers: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Returns a thumbnail of each frame's boxes as a row, less the mean row, so that parked cars weigh nothing."""
    width, height = THUMBNAIL.size(*size)
    masks = np.zeros((len(numbers), height, width), np.float32)
    for mask, frame in zip(masks, numbers.tolist(), strict=True):
        boxes = found.between(frame, frame + 1, size).boxes * np.tile(np.divide((width, height), size), 2)
        for x1, y1, x2, y2 in boxes.clip(0, width).round().astype(int):
            mask[y1 : max(y2, y1 + 1), x1 : max(x2, x1 + 1)] = 1
    return (masks - masks.mean(axis=0)).reshape(len(numbers), -1)


def _correlations(boxes: np.ndarray, url: str, probe: Probe, frames: Sequence[int]) -> np.ndarray:
    """Returns how well each row of `boxes` agrees with what differs from the background in each of the frames."""
    width, height = THUMBNAIL.size(probe.width, probe.height)
    pictures, places = np.zeros((len(frames), height, width, 3), np.uint8), np.asarray(frames)
    for batch in batches_of(url, probe, frames, THUMBNAIL):
        pictures[places.searchsorted(batch.indices)] = batch.pixels
    background = np.median(pictures[:: -(-len(frames) // 100)], axis=0)
    moving = np.array([abs(each - background).max(axis=2).ravel() > 2 * NOISE for each in pictures])
    usual, rows = moving.mean(axis=0), boxes / np.linalg.norm(boxes, axis=1, keepdims=True).clip(1e-6)
    return np.column_stack([rows @ (unusual := each - usual) / max(np.linalg.norm(unusual), 1e-6) for each in moving])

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
# A fit is the correlation between boxes and movement. On street footage, it is 0.3 to 0.6 for the right frames, but
# only about 0.1 in a slow queue. For frames that are far out, it is near 0.
GOOD_FIT, FAIR_FIT, SOME_FIT = 0.25, 0.1, 0.05
CLEARLY_BETTER, BETTER = 0.2, 0.07
EARLY_END = 0.9  # labels that stop before this share of the video must be shown to fit
ADVICE = "Give the task's --start-frame and --frame-step, which are 0 and 1 if it has none"


class Numbering(NamedTuple):
    """Says that the labels' frame n, from 0, is the video's frame `start + step * n`."""

    start: int = 0
    step: int = 1

    def frames(self, numbers: np.ndarray) -> np.ndarray:
        """Returns the video's frame for each of the labels' frames."""
        return self.start + self.step * numbers

    def apply(self, found: LabelSet) -> LabelSet:
        """Returns the labels on the video's frames. Frames between those, or after the last, are not covered."""
        if self == Numbering() or (last := _last_frame(found)) < 0:
            return found
        return found.moved_to(self.frames(np.arange(last + 1)))

    @classmethod
    def given(cls, found: LabelSet, options: LabelOptions) -> "Numbering":
        """Returns what `--start-frame` and `--frame-step` add to what the labels and their images' names say."""
        if found.states_frames:
            return cls()
        own, start = _own_numbering(found), options.start_frame or 0
        step = 1 if own.step > 1 else options.frame_step or 1
        # Names that begin at the start frame, as CVAT's do, already count from the video's beginning.
        return cls(0 if step == 1 and own.start >= start else start, step)


def unapplied_options(found: LabelSet, options: LabelOptions, applied: Numbering) -> list[str]:
    """Returns a message for each of the two options that was given, but is neither applied nor what the labels say."""
    own = _own_numbering(found)
    cause = "its images have no video" if found.images else "the labels or their images' names tell the frames"
    given = {"--start-frame": options.start_frame, "--frame-step": options.frame_step}
    return [
        f"{found.origin}: {option} {value} is not applied, since {cause}"
        for (option, value), *in_force in zip(given.items(), applied, own, strict=True)
        if value not in (None, *in_force)
    ]


def is_settled(found: LabelSet, options: LabelOptions) -> bool:
    """Tells whether the labels and the options leave neither the start nor the step open."""
    own = _own_numbering(found)
    if found.states_frames or options.start_frame is None:
        return found.states_frames
    return options.frame_step is not None or own.step > 1 or own.start >= options.start_frame > 0


def unchecked_note(found: LabelSet, length: int) -> list[str]:
    """Returns a message if labels end before their video, whose pictures were not there to show why."""
    if not found.is_unchecked or not _has_room(found, Numbering(), length):
        return []
    return [f"{found.origin}: it ends before the video, which could not be read to find a start or a step. {ADVICE}"]


def find_numbering(found: LabelSet, url: str, probe: Probe, options: LabelOptions) -> tuple[Numbering, list[str]]:
    """Returns how the labels number the video's frames, and a message if the user should check that.

    Labels of every fifth frame look just like labels of the video's first fifth. Only the pictures tell them apart.
    """
    stated, length, own_step = Numbering.given(found, options), len(probe.pts), _own_numbering(found).step
    if is_settled(found, options):
        return stated, []
    if options.frame_step is None and found.labels.covered is None:
        stated = stated._replace(step=_seqinfo_step(found, probe))
    if not _has_room(found, stated, length):
        return stated, []
    try:
        fit, best_fit, best = _compare(found, url, probe, options, stated)
    except LabelError:  # they are for another picture size, which scoring reports
        return stated, []

    cause = f"{found.origin}: its boxes are not where the video moves, as when a task has a frame step or a start frame"
    if best_fit >= max(GOOD_FIT, fit + CLEARLY_BETTER, 2 * fit):
        taken = f"--start-frame {best.start} --frame-step {best.step * own_step}"
        return best, [f"{cause}. They fit with {taken}, and are read so; give the task's own values to be sure"]
    if _is_better(best_fit, fit):
        return stated, [f"{cause}. {ADVICE}"]
    end = stated.start + stated.step * _last_frame(found)
    # Names that go up in steps are evidence enough that they count the video's frames.
    if fit < SOME_FIT and own_step == 1 and end + stated.step < EARLY_END * length:
        cause = f"it ends at frame {end} of {length}, and the video doesn't show that its boxes are on the right frames"
        return stated, [f"{found.origin}: {cause}. {ADVICE}"]
    return stated, []


def _compare(
    found: LabelSet, url: str, probe: Probe, options: LabelOptions, stated: Numbering
) -> tuple[float, float, Numbering]:
    """Returns the stated numbering's fit, the best fit, and the numbering with that. Fits are 0 where nothing tells."""
    boxed = np.unique(found.labels.frames[found.labels.frames >= 0])
    boxed = boxed[boxed < boxed[0] + COMPARED_SPAN]
    numbers = boxed[:: -(-len(boxed) // COMPARED_FRAMES)]
    if len(numbers) < 4 or not (boxes := _boxed_pixels(found, numbers, (probe.width, probe.height))).any():
        return 0, 0, stated
    as_stated, length = stated.frames(numbers), len(probe.pts)
    fit = _correlations(boxes, url, probe, as_stated.tolist()).diagonal().mean()
    first = int(numbers[0]) + stated.start  # no numbering puts a box before this frame
    far = min(length, first + SEARCHED_FRAMES)
    # Labels that fit the nearby frames as they are need no more of a long video decoded.
    for stop in sorted({min(far, as_stated[-1] + COMPARED_SPAN), far}):
        table = _correlations(boxes, url, probe, searched := range(first, stop))
        if as_stated[-1] < stop:  # the longer stretch may show the background better
            fit = max(fit, table[np.arange(len(numbers)), as_stated - first].mean())
        best_fit, best = max(_candidates(table, searched, numbers, found, length, options), default=(0.0, stated))
        if fit >= GOOD_FIT or (fit >= FAIR_FIT and not _is_better(best_fit, fit)):
            break
    return fit, best_fit, best


def _is_better(rival_fit: float, fit: float) -> bool:
    """Tells whether another numbering leads by more than the best of many tries does by chance."""
    return rival_fit >= fit + max(BETTER, fit / 4)


def _candidates(
    table: np.ndarray, searched: range, numbers: np.ndarray, found: LabelSet, length: int, options: LabelOptions
) -> Iterator[tuple[float, Numbering]]:
    """Yields the fit and the best start of each step that the options allow and that keeps the labels in the video."""
    known_step, last = 1 if _own_numbering(found).step > 1 else options.frame_step, _last_frame(found)
    for step in [known_step] if known_step else range(1, searched.stop // numbers[-1] + 1):
        starts = np.arange(min(length - step * last, searched.stop - step * numbers[-1]))
        starts = starts if options.start_frame is None else starts[starts == options.start_frame]
        if len(fits := table[np.arange(len(numbers)), starts[:, None] + step * numbers - searched.start].mean(axis=1)):
            # Slow walkers fit as well a frame or two later, and most tasks start at 0.
            chosen = 0 if fits[0] >= 0.9 * fits.max() else fits.argmax()
            yield float(fits.max()), Numbering(int(starts[chosen]), step)


def _own_numbering(found: LabelSet) -> Numbering:
    """Returns the start and the step of the frames that the labels list, such as by their images' names."""
    if (covered := found.labels.covered) is None or not len(covered):
        return Numbering()
    return Numbering(int(covered[0]), int(np.gcd.reduce(np.diff(covered))) or 1)


def _has_room(found: LabelSet, numbering: Numbering, length: int) -> bool:
    """Tells whether there are boxes, and the video goes on after the labels, as it would if they lacked a start."""
    following = numbering.start + numbering.step * _last_frame(found) + _own_numbering(found).step
    return bool((found.labels.frames >= 0).any()) and following < length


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

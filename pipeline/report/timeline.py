"""Each camera's detections over time, in a fixed number of steps."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streetgrid.transforms.windows.tables import Activity

MAX_CAMERAS, MAX_STEPS = 12, 120


class Timeline(NamedTuple):
    camera: str
    origin: np.datetime64 | None  # None where a start is unknown, and the videos are laid end to end
    edges_s: np.ndarray
    per_frame: np.ndarray  # (steps, classes): the mean number of objects, NaN where there is no footage


class Crossed(NamedTuple):
    """The crossings of one line."""

    origin: np.datetime64 | None
    step_s: int
    counts: np.ndarray  # (directions, steps, classes)
    covered: np.ndarray  # the share of each step that has footage
    warned: np.ndarray  # whether it has a warning


def timelines(windows: Sequence[Activity]) -> list[Timeline]:
    """Of the cameras with most detections."""
    by_camera, boxes = defaultdict(list), defaultdict[str, int](int)
    for window in windows:
        by_camera[window.camera].append(window)
        boxes[window.camera] += int(np.sum(window.bins, axis=0)[2:].sum())
    busiest = sorted(by_camera, key=lambda camera: -boxes[camera])
    return [_timeline(camera, by_camera[camera]) for camera in sorted(busiest[:MAX_CAMERAS])]


def _timeline(camera: str, windows: Sequence[Activity]) -> Timeline:
    clocks, bins = [each.start for each in windows], [np.array(each.bins) for each in windows]
    if all(clocks):
        starts = np.array(clocks, "datetime64[ms]")
        origin, offsets_s = starts.min(), (starts - starts.min()) / np.timedelta64(1, "s")
    else:
        origin, offsets_s = None, np.cumsum([0, *(each.length_s for each in windows[:-1])])
    whole_s = max(offsets_s + [each.length_s for each in windows])
    # A step shorter than the time between analysed frames would show gaps that the footage doesn't have.
    step_s = max(whole_s / MAX_STEPS, *(each.bin_s for each in windows))
    steps = max(1, int(np.ceil(whole_s / step_s - 1e-6)))
    totals = np.zeros((steps, bins[0].shape[1] - 1))
    for window, own, offset_s in zip(windows, bins, offsets_s, strict=True):
        middles_s = offset_s + np.minimum((own[:, 0] + 0.5) * window.bin_s, window.length_s)
        np.add.at(totals, np.clip(middles_s // step_s, 0, steps - 1).astype(int), own[:, 1:])
    per_frame = totals[:, 1:] / np.where(totals[:, :1], totals[:, :1], np.nan)
    return Timeline(camera, origin, np.minimum(np.arange(steps + 1) * step_s, whole_s), per_frame)

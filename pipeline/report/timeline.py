"""Each camera's detections over time, in a fixed number of steps."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streetgrid.schemas.classes import CLASSES
from streetgrid.transforms.summary import VideoSummary

MAX_CAMERAS, MAX_STEPS = 12, 120


class Timeline(NamedTuple):
    camera: str
    origin: np.datetime64 | None  # None where a start is unknown, and the videos are laid end to end
    edges_s: np.ndarray
    per_frame: np.ndarray  # (steps, classes): the mean number of objects, NaN where there is no footage


class Flow(NamedTuple):
    """The crossings of one line."""

    origin: np.datetime64 | None
    step_s: int
    counts: np.ndarray  # (directions, steps, classes)
    covered: np.ndarray  # the share of each step that has footage


def timelines(summaries: Sequence[VideoSummary]) -> list[Timeline]:
    """Of the cameras with most detections."""
    by_camera = defaultdict(list)
    for summary in summaries:
        if summary.frames:
            by_camera[summary.video.camera].append(summary)
    busiest = sorted(by_camera, key=lambda camera: -sum(each.activity[:, 2:].sum() for each in by_camera[camera]))
    return [_timeline(camera, by_camera[camera]) for camera in sorted(busiest[:MAX_CAMERAS])]


def _timeline(camera: str, summaries: Sequence[VideoSummary]) -> Timeline:
    clocks = [each.video.start.local_time for each in summaries]
    if all(clocks):
        starts = np.array(clocks, "datetime64[ms]")
        origin, offsets_s = starts.min(), (starts - starts.min()) / np.timedelta64(1, "s")
    else:
        origin, offsets_s = None, np.cumsum([0, *(each.end_s for each in summaries[:-1])])
    placed = list(zip(summaries, offsets_s, strict=True))
    middles_s = [
        offset + np.minimum((each.activity[:, 0] + 0.5) * each.video.bin_s, each.end_s) for each, offset in placed
    ]
    span_s = max(offset + each.end_s for each, offset in placed)
    # A step shorter than the time between analysed frames would show gaps that the footage doesn't have.
    step_s = max(span_s / MAX_STEPS, *(max(each.video.bin_s, each.end_s / each.frames) for each in summaries))
    steps = max(1, int(np.ceil(span_s / step_s - 1e-6)))
    totals = np.zeros((steps, 1 + len(CLASSES)))
    for summary, times_s in zip(summaries, middles_s, strict=True):
        np.add.at(totals, np.clip(times_s // step_s, 0, steps - 1).astype(int), summary.activity[:, 1:])
    per_frame = totals[:, 1:] / np.where(totals[:, :1], totals[:, :1], np.nan)
    return Timeline(camera, origin, np.minimum(np.arange(steps + 1) * step_s, span_s), per_frame)

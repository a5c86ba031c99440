"""What tracking knows of the frames, and the boxes as it measures them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streetgrid.models.tracking.colours import unpacked
from streetgrid.schemas.boxes import Detections
from streetgrid.schemas.classes import ClassList

BETWEEN_SHOTS_US = 10**9  # longer than anything that tracking reaches across
LONGEST_STEP_US = 500_000
AT_EDGE = 0.006  # of the picture's side


@dataclass(frozen=True, eq=False)
class Timeline:
    """Frames in order. A look is a frame that the detector saw, and a shot a run of frames with no gap or cut."""

    times_us: np.ndarray  # (frames,) whole microseconds, so that no rounding depends on where the clock began
    begins_shot: np.ndarray  # (frames,) bool
    seen: np.ndarray  # (frames,) bool
    shifts: np.ndarray  # (frames, 2): how far the view moves before the next frame, in shares of the picture

    @cached_property
    def clock_us(self) -> np.ndarray:
        """(frames,) times that always rise, and that put shots far apart."""
        return np.where(self.begins_shot, BETWEEN_SHOTS_US, np.diff(self.times_us, prepend=0)).cumsum()

    @cached_property
    def looks(self) -> np.ndarray:
        """The rows of the frames that were seen."""
        return np.flatnonzero(self.seen)

    @cached_property
    def look_clock_us(self) -> np.ndarray:
        """(looks,) as `clock_us`, less the time in which nothing moved: only then does the detector rest for long."""
        steps_us = np.diff(self.clock_us[self.looks], prepend=0)
        return np.where(steps_us < BETWEEN_SHOTS_US, np.minimum(steps_us, LONGEST_STEP_US), BETWEEN_SHOTS_US).cumsum()

    @cached_property
    def offsets(self) -> np.ndarray:
        """(frames, 4): how far the view has moved a box's corners since the first frame."""
        return np.tile(self.shifts.cumsum(axis=0, dtype=float) - self.shifts, 2)


@dataclass(frozen=True, eq=False)
class Sightings:
    """The detector's boxes, frame by frame. Corners are shares of the picture's sides. Arrays have a row a box."""

    timeline: Timeline
    frames: np.ndarray  # the row of each box's frame
    found: Detections
    colours: np.ndarray  # their signatures
    class_list: ClassList

    def __len__(self) -> int:
        return len(self.frames)

    @cached_property
    def looks(self) -> np.ndarray:
        return np.searchsorted(self.timeline.looks, self.frames)

    @cached_property
    def times_us(self) -> np.ndarray:
        return self.timeline.look_clock_us[self.looks]

    @cached_property
    def boxes(self) -> np.ndarray:
        """Where they would be had the view never moved."""
        return self.found.boxes - self.timeline.offsets[self.frames]

    @cached_property
    def centres(self) -> np.ndarray:
        return (self.boxes[:, :2] + self.boxes[:, 2:]) / 2

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.maximum(self.found.boxes[:, 2:] - self.found.boxes[:, :2], 1e-3).astype(float)

    @cached_property
    def unpacked_colours(self) -> np.ndarray:
        return unpacked(self.colours)

    @cached_property
    def kinds(self) -> np.ndarray:
        return self.class_list.kinds[self.found.classes]

    @cached_property
    def is_cut(self) -> np.ndarray:
        """(boxes, 2): whether the picture's edge cuts the box's width, and its height."""
        return (self.found.boxes[:, :2] < AT_EDGE) | (self.found.boxes[:, 2:] > 1 - AT_EDGE)

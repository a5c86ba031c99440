"""Tells from small grey pictures what moves, and when the camera itself does, or cuts to another scene."""

import math
from functools import cache

import cv2
import numpy as np
from av.video.frame import VideoFrame

from streetgrid.schemas.video import MOTION_GRID, NOISE, ViewChange
from streetgrid.transforms.video.scale import pixels_of, upright

THUMBNAIL_SIDE = 320
BLANK = 2.0  # the standard deviation of a picture that shows nothing
MOTION_EVERY_S, MOVING_SHARE = 0.5, 0.2  # the last is of a cell
TILES = (4, 3)
LEAST_SHIFT = 0.4  # pixels, of up to 160. A smaller one waits until it has grown
MOST_SHIFT = 0.3  # of the shorter side
SHIFT_STEPS = 1 << 14  # in a picture's side. Sums of such shifts are exact, wherever they begin
_WITH_GREY_PLANE = ("yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuvj444p", "nv12", "gray")

Shift = tuple[float, float]
STILL = (0.0, 0.0)


def thumbnail(frame: VideoFrame, is_mirrored: bool = False) -> np.ndarray:
    """Upright and grey. Each pixel is the mean of up to sixteen, which quietens the sensor's noise."""
    plane = (frame if frame.format.name in _WITH_GREY_PLANE else frame.reformat(format="gray", threads=1)).planes[0]
    grey = pixels_of(plane)
    scale = min(0.5, THUMBNAIL_SIDE / max(grey.shape))
    width, height = (max(8, round(side * scale)) for side in (frame.width, frame.height))
    small = cv2.resize(cv2.resize(grey, (2 * width, 2 * height)), (width, height), interpolation=cv2.INTER_AREA)
    return np.ascontiguousarray(upright(small, frame, is_mirrored))


def changes(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """1 where two thumbnails differ by more than noise, and else 0."""
    return cv2.threshold(cv2.absdiff(one, other), NOISE, 1, cv2.THRESH_BINARY)[1]


class View:
    """Follows the background from one thumbnail on."""

    def __init__(self, first: np.ndarray, time_s: float) -> None:
        self._reference = self._last = _smaller(first)
        self._picture = first
        self._changed: np.ndarray | None = None  # as the last picture came
        self._sampled_s = time_s - MOTION_EVERY_S

    def follow(self, picture: np.ndarray, time_s: float) -> ViewChange:
        """What has happened since the last picture, of which the motion is too."""
        last, self._last = self._last, (now := _smaller(picture))
        change, self._picture = int(cv2.absdiff(self._picture, picture).max()), picture
        shift, earlier, motion = self._shift(last, now), self._changed, None
        self._changed = changes(last, now) if shift == STILL else None
        if earlier is not None and self._changed is not None and time_s - self._sampled_s >= MOTION_EVERY_S:
            # What differs from both its neighbours is the object itself, not the road that it has left or will reach.
            earlier = cv2.dilate(earlier, np.ones((3, 3), np.uint8))  # of a plain one, only the edges differ
            cells = cv2.resize((earlier & self._changed).astype(np.float32), MOTION_GRID, interpolation=cv2.INTER_AREA)
            motion, self._sampled_s = np.packbits(cells > MOVING_SHARE).tobytes(), time_s
        is_blank = max(cv2.meanStdDev(each)[1].item() for each in (last, now)) < BLANK
        return ViewChange(shift or STILL, shift is None, 0 if is_blank else change, motion)

    def _shift(self, last: np.ndarray, now: np.ndarray) -> Shift | None:
        """How far the background has moved since this last said so, in shares of the picture. None after a cut."""
        before = _changed_tiles(self._reference, now)
        if np.count_nonzero(before > 0.02) < before.size / 2:
            return STILL
        size = now.shape[::-1]
        shift = cv2.phaseCorrelate(self._reference.astype(np.float32), now.astype(np.float32), _window(size))[0]
        if LEAST_SHIFT < math.hypot(*shift) < MOST_SHIFT * min(size):
            matrix = np.column_stack([np.eye(2), shift])
            moved = cv2.warpAffine(self._reference, matrix, size, now.copy(), borderMode=cv2.BORDER_TRANSPARENT)
            after = _changed_tiles(moved, now)
            # A bus that fills half of the picture would pass for a pan, but that the other half stays put.
            better, worse = (before > 0.02) & (after < 0.7 * before), after > 1.2 * before + 0.01
            if better.mean() >= 0.5 and worse.mean() < 0.2:
                self._reference = now
                x, y = (np.round(np.divide(shift, size) * SHIFT_STEPS) / SHIFT_STEPS).tolist()
                return x, y
        is_cut = changes(last, now).mean() > 0.5 and cv2.matchTemplate(last, now, cv2.TM_CCOEFF_NORMED)[0, 0] < 0.6
        if is_cut or before.mean() > 0.5:  # too little of it is left to measure by
            self._reference = now
        return None if is_cut else STILL


@cache
def _window(size: tuple[int, int]) -> np.ndarray:
    return cv2.createHanningWindow(size, cv2.CV_32F)


def _smaller(picture: np.ndarray) -> np.ndarray:
    scale = 0.5 if max(picture.shape) > THUMBNAIL_SIDE / 2 else 1
    return cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def _changed_tiles(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return cv2.resize(changes(one, other).astype(np.float32), TILES, interpolation=cv2.INTER_AREA)

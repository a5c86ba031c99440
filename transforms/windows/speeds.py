"""Where on the ground each track is, and how fast it moves."""

import numpy as np

from streetgrid.models.tracking.timeline import AT_EDGE
from streetgrid.schemas.classes import Kind
from streetgrid.transforms.cameras.ground import Ground
from streetgrid.transforms.windows.linking import SECOND
from streetgrid.transforms.windows.planning import Window
from streetgrid.transforms.windows.reading import PlacedFrames, rows_by_number

WALKING_S, DRIVING_S = 1.5, 0.6  # on either side of a moment. Feet swing, and vehicles turn
WALKING_M, DRIVING_M = 0.3, 0.8  # the most that one pixel may span. Nearer to the horizon, jitter would pass for speed
LEAST_S = 0.3
KMH = 3.6


def ground_motion(window: Window, placed: PlacedFrames) -> np.ndarray:
    """(boxes, 3): x and y in metres and the speed in km/h, for real tracks. NaN where they can't be known."""
    frames, frame_of_box = placed.frames, placed.frames.frame_of_box
    motion = np.full((len(frame_of_box), 3), np.nan)
    if not window.camera.ground:
        return motion
    ground, kinds = Ground.fit(window.camera.ground), window.settings.class_list.kinds[frames.found.classes]
    is_timed = ~placed.is_clock_in_doubt
    for number, own in rows_by_number(placed.marks["number"] * placed.marks["real"]):
        if not number:
            continue
        rows = frame_of_box[own]
        shares = frames.found.boxes[own] / np.tile(frames.sizes[rows], 2)
        feet = np.column_stack([(shares[:, 0] + shares[:, 2]) / 2, shares[:, 3]]) - placed.moved_since(rows)
        metres, above = (ground.metres(each * window.size) for each in (feet, feet - [0, 1] / frames.sizes[rows]))
        is_sure = (shares[:, 0] > AT_EDGE) & (shares[:, 2:] < 1 - AT_EDGE).all(axis=1)
        is_on_foot = kinds[own[0]] == Kind.PERSON and not placed.marks["rider"][own[0]]
        is_sure &= np.hypot(*(above - metres).T) < (WALKING_M if is_on_foot else DRIVING_M)
        motion[own[is_sure], :2] = metres[is_sure].round(2)
        if (is_sure := is_sure & is_timed[rows]).any():
            step_s = placed.videos[placed.video_of_frame[rows[0]]].version.step_s
            span_s = max(WALKING_S if is_on_foot else DRIVING_S, 1.1 * step_s)  # a time-lapse's frames are far apart
            speeds = _speeds(placed.times_us[rows[is_sure]], metres[is_sure], span_s)
            motion[own[is_sure], 2] = (KMH * speeds).round(1)
    return motion


def _speeds(times_us: np.ndarray, metres: np.ndarray, span_s: float) -> np.ndarray:
    """The slope of a straight line through the positions near each moment."""
    starts, stops = (
        times_us.searchsorted(times_us - span_s * SECOND),
        times_us.searchsorted(times_us + span_s * SECOND, "right"),
    )
    seconds, moves = (times_us - times_us[0])[:, None] / SECOND, metres - metres[0]
    sums = np.pad(np.hstack([seconds, seconds**2, moves, moves * seconds]).cumsum(axis=0), ((1, 0), (0, 0)))
    time, square, move, product = np.hsplit((sums[stops] - sums[starts]) / (stops - starts)[:, None], [1, 2, 4])
    lasts = (times_us[stops - 1] - times_us[starts] >= LEAST_S * SECOND)[:, None]
    return np.hypot(*((product - move * time) / np.where(lasts, square - time**2, np.nan)).T)

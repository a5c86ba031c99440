"""The signs that a count is wrong, which need no labels: gathered for each moment, and judged for each interval."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from streetgrid.schemas.boxes import in_polygon
from streetgrid.schemas.cameras import Camera
from streetgrid.schemas.records import Seconds
from streetgrid.schemas.video import MOTION_GRID, NOISE
from streetgrid.transforms.counting.lines import distances_to
from streetgrid.transforms.counting.paths import Path
from streetgrid.transforms.windows.linking import SECOND
from streetgrid.transforms.windows.planning import MARGIN_S, Window
from streetgrid.transforms.windows.reading import PlacedFrames, rows_by_number

LEAST_FPS = 4
NEAR_LINE = 0.06  # of the picture's longer side
BOX_MARGIN = 0.2  # of its sides, for its shadow
LEAST_MOVING, LEAST_BOXED = 100, 0.55  # cells of the motion grid, summed over time; and the share of them
FROZEN_S, FROZEN_VIDEO_S = MARGIN_S - 1, 2  # two windows must both see that much
FROZEN_SHARE = 0.75  # of the frames, which change by one grey level at most
JOLT, JOLT_S, DRIFT = 0.06, 3, 0.12  # of the picture's side within so many seconds, or in all
AT_LINE, LEAST_ENDS = 0.3, 5  # in sizes of the box; tracks that end so near, if they outnumber half of the crossings

Sign = tuple[str, str]  # what it is a sign of, and the line or zone, or "" for the whole picture
Signs = dict[Sign, tuple[np.ndarray, np.ndarray]]  # times and amounts


def warnings_of(signs: Mapping[Sign, float], shapes: Sequence[str]) -> str | None:
    """Why an interval's counts at some lines or zones shouldn't be trusted. `signs` are its sums."""
    reasons = {
        "the picture is frozen or black": signs.get(("dead", "")),
        "the view has moved, so the lines may be out of place": signs.get(("moved", "")),
        f"there are under {LEAST_FPS} frames a second, too few to track by": signs.get(("slow", "")),
        "the video's clock is in doubt, so its times may be wrong, and it gives no speeds": signs.get(("clock", "")),
    }
    for shape in shapes:
        moving, boxed, ends, crossed = (signs.get((name, shape), 0) for name in ("moving", "boxed", "ends", "crossed"))
        name = shape.partition(" ")[2]
        is_blind = moving >= LEAST_MOVING and boxed < LEAST_BOXED * moving
        is_hidden = ends >= max(LEAST_ENDS, crossed / 2)
        reasons[f"the detector misses much of what moves at {name}"] = is_blind
        reasons[f"tracks begin and end at {name}, so objects are not in full view there"] = is_hidden
    return "; ".join(reason for reason, holds in reasons.items() if holds) or None


def line_shape(name: str) -> str:
    """A line and a zone may share a name."""
    return f"line {name}"


def zone_shape(name: str) -> str:
    return f"zone {name}"


def dead_times(placed: PlacedFrames, gaps: np.ndarray, moves_s: np.ndarray) -> Iterator[Seconds]:
    """When the picture is frozen or black: for minutes, or for a whole video. `moves_s` are when a track moved."""
    times_s, change = placed.times_us / SECOND, placed.frames.change
    is_quiet = change <= NOISE
    runs = np.cumsum(gaps | ~np.roll(is_quiet, 1)) * is_quiet
    # A video's last frames have nothing after them to be compared with.
    whole = [
        rows
        for _, rows in rows_by_number(placed.video_of_frame)
        if is_quiet[rows[times_s[rows] < times_s[rows[-1]] - 0.1]].all()
    ]
    spells = [
        (rows, FROZEN_VIDEO_S) for rows in whole if len(rows) == placed.videos[placed.video_of_frame[rows[0]]].frames
    ]
    long = np.flatnonzero(np.bincount(runs, np.diff(times_s, append=times_s[-1:]))[1:] >= FROZEN_S) + 1
    for rows, least_s in (*spells, *((np.flatnonzero(runs == run), FROZEN_S) for run in long)):
        step_s = placed.videos[placed.video_of_frame[rows[-1]]].version.step_s
        start_s, stop_s = times_s[rows[0]], times_s[rows[-1]] + step_s
        is_still = (change[rows] <= 1).mean() >= FROZEN_SHARE and not ((start_s <= moves_s) & (moves_s < stop_s)).any()
        if is_still and stop_s - start_s >= least_s:
            yield float(start_s), float(stop_s)


def picture_signs(window: Window, placed: PlacedFrames) -> Signs:
    """Returns the signs of a view that moves, too few frames, a clock in doubt, and motion that has no box."""
    frames, times_s = placed.frames, placed.times_us / SECOND
    steps_s = np.array([video.version.step_s for video in placed.videos])[placed.video_of_frame]
    is_slow = np.maximum(steps_s, 1 / (window.settings.detect_fps or np.inf)) > 1.01 / LEAST_FPS
    offsets, is_shifted = placed.offsets + frames.shifts, frames.shifts.any(axis=1)
    jolts = abs(offsets - placed.offsets[times_s.searchsorted(times_s - JOLT_S)]).max(axis=1) > JOLT
    drifts = abs(offsets - placed.offsets[times_s.searchsorted(times_s - MARGIN_S)]).max(axis=1) > DRIFT
    has_moved = frames.ends_shot | (is_shifted & (jolts | drifts))
    by_frame = {"slow": is_slow, "moved": has_moved, "clock": placed.is_clock_in_doubt}
    signs = {(name, ""): (times_s[holds], np.ones(holds.sum())) for name, holds in by_frame.items()}

    sampled = placed[np.flatnonzero(frames.motion.astype(bool))]
    if len(sampled.frames) and (shapes := _cells_of(window)):
        packed = np.frombuffer(b"".join(sampled.frames.motion), np.uint8)
        moving = np.unpackbits(packed).reshape(len(sampled.frames), -1)
        for name, cells in (("moving", moving), ("boxed", moving & _boxed_cells(sampled))):
            signs |= {
                (name, shape): (sampled.times_us / SECOND, cells[:, near].sum(axis=1)) for shape, near in shapes.items()
            }
    return signs


def end_signs(camera: Camera, paths: Sequence[Path], shot_ends_s: np.ndarray) -> Signs:
    """Of lines at which moving objects come into sight, or are lost. `shot_ends_s` are where all tracks do that."""
    ends = [
        (path.times_s[end], *path.feet[end], path.sizes[end])
        for path in paths
        for end, outside in ((0, path.came_from), (-1, path.went_to))
        if outside is None
    ]
    times_s, x, y, sizes = np.reshape(ends, (-1, 4)).T
    signs = {}
    for name, line in camera.lines.items():
        is_near = distances_to(np.array(line), np.column_stack([x, y])) < AT_LINE * sizes
        is_near &= ~np.isin(times_s, shot_ends_s)
        signs["ends", line_shape(name)] = times_s[is_near], np.ones(is_near.sum())
    return signs


def _cells_of(window: Window) -> dict[str, np.ndarray]:
    """Which cells of the motion grid lie near each line, and in each zone."""
    rows, columns = np.indices(MOTION_GRID[::-1]).reshape(2, -1) + 0.5
    centres, camera = np.column_stack([columns, rows]) / MOTION_GRID * window.size, window.camera
    near = {
        line_shape(name): distances_to(np.array(line), centres) < NEAR_LINE * max(window.size)
        for name, line in camera.lines.items()
    }
    near |= {zone_shape(name): in_polygon(centres, zone) for name, zone in camera.zones.items()}
    is_shown = ~np.any([np.zeros(len(centres), bool), *(in_polygon(centres, mask) for mask in camera.masks)], axis=0)
    return {shape: cells & is_shown for shape, cells in near.items()}


def _boxed_cells(placed: PlacedFrames) -> np.ndarray:
    """(frames, cells): which lie in a box of a real track."""
    frames = placed.with_boxes(placed.marks["real"]).frames
    boxes = frames.found.boxes / np.tile(frames.sizes, 2)[frames.frame_of_box] * (MOTION_GRID * 2)
    margins = BOX_MARGIN * (boxes[:, 2:] - boxes[:, :2])
    (x1, y1), (x2, y2) = (
        np.clip(each, 0, MOTION_GRID).astype(int).T
        for each in (boxes[:, :2] - margins, np.ceil(boxes[:, 2:] + margins))
    )
    corners = np.zeros((len(frames), MOTION_GRID[1] + 1, MOTION_GRID[0] + 1), np.int16)
    for y, x, step in ((y1, x1, 1), (y1, x2, -1), (y2, x1, -1), (y2, x2, 1)):  # whose running sums fill each box
        np.add.at(corners, (frames.frame_of_box, y, x), step)
    depths = corners.cumsum(axis=1, dtype=np.int16).cumsum(axis=2, dtype=np.int16)
    return (depths[:, :-1, :-1] > 0).reshape(len(frames), -1)

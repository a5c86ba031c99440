"""What each track did in a window: the lines that it crossed, and its visits to zones."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from streetgrid.schemas.boxes import in_polygon
from streetgrid.schemas.cameras import Camera, Polygon
from streetgrid.schemas.records import Seconds, Video
from streetgrid.transforms.counting.flows import Trip, find_trips
from streetgrid.transforms.counting.lines import cross_line
from streetgrid.transforms.counting.paths import Path, paths_of
from streetgrid.transforms.counting.trust import Signs, dead_times, end_signs, picture_signs
from streetgrid.transforms.windows.linking import SECOND
from streetgrid.transforms.windows.planning import WINDOW_S, Recording, Window
from streetgrid.transforms.windows.reading import PlacedFrames
from streetgrid.transforms.windows.tracking import TrackedRecording, TrackedWindow, after_gap, begins_shot

TRAVEL = 0.5  # of its shorter side: a box that never gets this far from where it began crosses nothing
SMOOTHING_S = 0.5  # of its position, for that test
AWAY_S = 1.0  # a shorter time outside a zone doesn't end a visit


class Crossing(NamedTuple):
    time_s: float  # since the window's start
    line: str
    direction: str  # `left` or `right`
    label: str
    track_id: int
    next_line: str | None  # the one that the track crossed next, if it did
    video: Video
    frame_index: int  # of the last frame before it
    video_s: float  # its time in that video
    speed_kmh: float | None


class Visit(NamedTuple):
    """It may begin before the window and end after it. Its neighbours then know it by one of the two ids."""

    zone: str
    label: str
    start_s: float
    stop_s: float
    first_id: int
    track_id: int


@dataclass
class Events:
    """What happened in one recording, within its window."""

    recording: Recording
    frames: int = 0
    covered: list[Seconds] = field(default_factory=list)  # from when to when there was footage
    dead: list[Seconds] = field(default_factory=list)  # and when it was frozen or black, which is not that
    signs: Signs = field(default_factory=dict)
    tracks: Counter[str] = field(default_factory=Counter)  # those that began in the window, by label
    road_users: Counter[str] = field(default_factory=Counter)  # those whose first crossing is in it
    trips: list[Trip] = field(default_factory=list)
    crossings: list[Crossing] = field(default_factory=list)
    visits: list[Visit] = field(default_factory=list)


class WindowEvents(NamedTuple):
    window: Window
    recordings: list[Events]


def find_events(tracked: TrackedWindow) -> WindowEvents:
    """A rider causes no event: the vehicle does."""
    return WindowEvents(tracked.window, [_events_of(tracked.window, each) for each in tracked.recordings])


def labelled_paths(window: Window, placed: PlacedFrames) -> Iterator[tuple[str, np.ndarray, Path]]:
    """The label, the rows of the boxes, and the path of each track that may be counted."""
    for boxes, path in paths_of(placed, begins_shot(placed, after_gap(placed)), window.size):
        yield window.settings.classes[placed.frames.found.classes[boxes[0]]], boxes, path


def crossings_of(path: Path, camera: Camera) -> list[tuple[float, str, str]]:
    """The time, the line and the direction of each, in order."""
    beyond = path.beyond_the_edges()
    crossed = sorted(
        (round(time_s, 6), name, direction)  # so that two windows agree on which of them has it
        for name, line in camera.lines.items()
        for time_s, direction in cross_line(line, *beyond)
    )
    return crossed if crossed and _has_travelled(path) else []


def visits_of(path: Path, zone: Polygon) -> list[Seconds]:
    visits, times_s = list[Seconds](), path.times_s
    edges = np.flatnonzero(np.diff(in_polygon(path.feet, zone), prepend=False, append=False))
    for first, stop in edges.reshape(-1, 2).tolist():
        # An object came or left halfway between two sightings.
        start_s, stop_s = times_s[max(0, first - 1) : first + 1].mean(), times_s[stop - 1 : stop + 1].mean()
        start_s = visits.pop()[0] if visits and round(start_s - visits[-1][1], 4) < AWAY_S else start_s
        visits.append((round(float(start_s), 6), round(float(stop_s), 6)))
    return [(start_s, stop_s) for start_s, stop_s in visits if stop_s > start_s]


def _events_of(window: Window, tracked: TrackedRecording) -> Events:
    placed, camera = tracked.placed, window.camera
    events, gaps = Events(tracked.recording, int(placed.is_own.sum())), after_gap(placed)
    if not events.frames:
        return events
    begins, tracks = begins_shot(placed, gaps), []
    for label, boxes, path in labelled_paths(window, placed):
        track_id, first_id = (int(placed.marks[name][boxes[0]]) for name in ("track_id", "first_id"))
        tracks.append((label, path, crossed := crossings_of(path, camera)))
        events.tracks[label] += bool(0 <= path.times_s[0] < WINDOW_S)
        events.road_users[label] += bool(crossed and 0 <= crossed[0][0] < WINDOW_S)
        for (time_s, line, direction), following in zip_longest(crossed, (each[1] for each in crossed[1:])):
            if 0 <= time_s < WINDOW_S:
                speed = float(placed.marks["motion"][boxes[abs(path.times_s - time_s).argmin()], 2])
                facts = (*_moment(placed, time_s), None if np.isnan(speed) else round(speed, 1))
                events.crossings.append(Crossing(time_s, line, direction, label, track_id, following, *facts))
        for name, zone in camera.zones.items():
            for start_s, stop_s in visits_of(path, zone):
                if stop_s > 0 and start_s < WINDOW_S:
                    events.visits.append(Visit(name, label, start_s, stop_s, first_id, track_id))
    events.trips = [trip for trip in find_trips(camera, tracks) if 0 <= trip.time_s < WINDOW_S]

    moving = [path for _, path, _ in tracks if np.ptp(path.feet, axis=0).max() > path.sizes.max()]
    shot_ends_s = placed.times_us[begins | np.roll(begins, -1)] / SECOND
    events.signs = picture_signs(window, placed) | end_signs(camera, moving, shot_ends_s)
    dead = dead_times(placed, gaps, np.array([np.median(path.times_s) for path in moving]))
    events.covered, events.dead = _parted(_covered(tracked), sorted(dead))
    return events


def _moment(placed: PlacedFrames, time_s: float) -> tuple[Video, int, float]:
    """The video that shows a time of the window, its last frame before then, and the time in it."""
    row = placed.times_us.searchsorted(round(time_s * SECOND), "right") - 1
    video_s = placed.frames.times_s[row] + time_s - placed.times_us[row] / SECOND
    return placed.videos[placed.video_of_frame[row]], int(placed.frames.indices[row]), round(float(video_s), 6)


def _parted(covered: Iterable[Seconds], dead: list[Seconds]) -> tuple[list[Seconds], list[Seconds]]:
    """Footage as what is outside the dead times, which are in order, and what is inside."""
    outside, inside = [], []
    for start_s, stop_s in covered:
        for first_s, last_s in dead:
            if (low := max(start_s, first_s)) < (high := min(stop_s, last_s)):
                outside.append((start_s, low))
                inside.append((low, start_s := high))
        outside.append((start_s, stop_s))
    return [(start_s, stop_s) for start_s, stop_s in outside if stop_s - start_s > 1e-3], inside


def _covered(tracked: TrackedRecording) -> Iterator[Seconds]:
    """A frame stands for the time until the next is due, or until its video ends."""
    placed = tracked.placed
    firsts = np.flatnonzero(after_gap(placed))
    for first, last in zip(firsts, [*(firsts[1:] - 1), -1], strict=False):
        video = placed.videos[placed.video_of_frame[last]]
        lasts_s = max(0, min(video.version.step_s, video.end_s - placed.frames.times_s[last]))
        start_s, stop_s = placed.times_us[first] / SECOND, placed.times_us[last] / SECOND + lasts_s
        if stop_s > 0 and start_s < WINDOW_S:
            yield float(max(0, start_s)), float(min(WINDOW_S, stop_s))


def _has_travelled(path: Path) -> bool:
    place = path.feet[0].copy()
    for step_s, foot, size in zip(np.diff(path.times_s), path.feet[1:], path.sizes[1:], strict=True):
        place += (foot - place) * step_s / (step_s + SMOOTHING_S)
        if np.hypot(*(place - path.feet[0])) > TRAVEL * size:
            return True
    return False

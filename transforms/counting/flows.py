"""Turning movements: which flow each object took, also where its track broke on the way."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streetgrid.schemas.cameras import Camera
from streetgrid.transforms.counting.lines import DIRECTIONS
from streetgrid.transforms.counting.paths import Path

POINTS = 40  # to which a path is resampled
LEAST_EXAMPLES, MOST_EXAMPLES = 3, 30  # whole paths of a flow, by which a broken one is judged
ON_PATH, CLEAR_BY = 0.7, 0.5  # in sizes of the box: from the flow's paths, and beyond twice that from any other's
WELL_ALONG = 0.6  # of a flow's path, where a rival flow has no examples to be compared with

Crossed = Sequence[tuple[float, str, str]]  # one track's times, lines and directions, in order


class Trip(NamedTuple):
    """An object's way in at a line."""

    time_s: float
    line: str
    direction: str
    label: str
    flow: str | None  # None if it was never seen to leave, and its path doesn't tell
    is_broken: bool


def find_trips(camera: Camera, tracks: Sequence[tuple[str, Path, Crossed]]) -> list[Trip]:
    """`tracks` are the label, the path and the crossings of each."""
    trips, broken, examples = [], [], defaultdict[str, list[np.ndarray]](list)
    inward, arms = _inward(camera), {line for ends in camera.flows.values() for line in ends}
    for label, path, crossed in tracks:
        for place, (time_s, line, direction) in enumerate(crossed):
            later = crossed[place + 1 :]
            taken = list(_flows_from(camera, line, later))
            for flow, end_s in taken:
                trips.append(Trip(time_s, line, direction, label, flow, False))
                if len(examples[flow]) < MOST_EXAMPLES:
                    examples[flow].append(path.evenly_spaced(POINTS, time_s, end_s)[:, :2])
            if inward.get(line) == direction and arms.isdisjoint(each[1] for each in later):
                broken.append((Trip(time_s, line, direction, label, None, True), path))
    for trip, path in broken:
        rivals = {flow: examples[flow] for flow, (first, _) in camera.flows.items() if first == trip.line}
        points = path.evenly_spaced(POINTS, trip.time_s)[:, :2]
        trips.append(trip._replace(flow=_clear_flow(points, path.sizes[-1], rivals)))
    return trips


def _flows_from(camera: Camera, line: str, later: Crossed) -> Iterator[tuple[str, float]]:
    """Each flow that a crossing begins, and when it ends. It is void if its first line is crossed again before."""
    for flow, ends in camera.flows.items():
        following = next((each for each in later if each[1] in ends), None)
        if ends[0] == line and following and following[1] == ends[1]:
            yield flow, following[0]


def _inward(camera: Camera) -> dict[str, str]:
    """For each line that flows begin at, the direction that leads toward the lines that they end at."""
    sides = defaultdict[str, float](float)
    for first, second in camera.flows.values():
        start, end = np.array(camera.lines[first])
        (along_x, along_y), (x, y) = end - start, np.mean(camera.lines[second], axis=0) - start
        sides[first] += along_x * y - along_y * x
    return {line: DIRECTIONS[int(side > 0)] for line, side in sides.items() if abs(side) > 1e-6}


def _clear_flow(points: np.ndarray, size: float, rivals: dict[str, list[np.ndarray]]) -> str | None:
    """The flow on whose paths a broken one ends, if it lies well off those of all others."""
    fits = []
    for flow, paths in rivals.items():
        if paths:
            apart = np.linalg.norm(np.array(paths)[:, None] - points[-POINTS // 4 :, None], axis=-1)
            distances = apart.min(axis=2).mean(axis=1) / size
            fits.append((distances.min(), apart[distances.argmin(), -1].argmin() / POINTS, flow))
    if not fits:
        return None
    (distance, along, flow), *others = sorted(fits)
    is_clear = distance < ON_PATH and all(other[0] > 2 * distance + CLEAR_BY for other in others)
    is_known = len(rivals[flow]) >= LEAST_EXAMPLES and (len(fits) == len(rivals) or along >= WELL_ALONG)
    return flow if is_clear and is_known else None

"""What each track did: the lines that it crossed, and its visits to zones."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streetgrid.schemas.boxes import in_polygon
from streetgrid.schemas.tables import CORNERS
from streetgrid.transforms.cameras.file import Camera
from streetgrid.transforms.counting.lines import Crossing, LineWatch
from streetgrid.transforms.tracking.follow import rows_by_id
from streetgrid.transforms.tracking.tracker import LOST_S

TRAVEL = 0.5  # of its shorter side: a box that never gets this far from where it began crosses nothing
SMOOTHING_S = 0.5  # of its position, for that test
AWAY_S = 1.0  # a shorter time outside a zone doesn't end a visit


class Passage(NamedTuple):
    label: str
    crossings: list[tuple[Crossing, str]]  # with their lines, in order of time
    visits: list[tuple[str, float, float]]  # zone, start and stop


class _Journey:
    """A track so far."""

    def __init__(self, label: str, camera: Camera) -> None:
        self._label, self._zones = label, camera.zones
        self._lines = {name: LineWatch(line) for name, line in camera.lines.items()}
        self._visits: dict[str, list[list[float]]] = {name: [] for name in camera.zones}
        self._last = np.zeros((0, 4))
        self._home: np.ndarray | None = None
        self._place, self._has_travelled = np.zeros(2), False

    @property
    def seen_s(self) -> float:
        return float(self._last[0, 0])

    def follow(self, points: np.ndarray) -> None:
        """Rows of time, x and y of the feet, and size."""
        points = np.concatenate([self._last, points])
        self._last = points[-1:].copy()
        times_s, feet, sizes = points[:, 0], points[:, 1:3], points[:, 3]
        self._note_travel(times_s, feet, sizes)
        for watch in self._lines.values():
            watch.follow(times_s, feet, sizes)
        for name, zone in self._zones.items():
            inside = in_polygon(feet, zone)
            visits, edges = self._visits[name], np.flatnonzero(np.diff(inside, prepend=False, append=False))
            for first, stop in edges.reshape(-1, 2).tolist():
                # An object came or left halfway between two sightings.
                start_s, stop_s = times_s[max(0, first - 1) : first + 1].mean(), times_s[stop - 1 : stop + 1].mean()
                if visits and start_s - visits[-1][1] < AWAY_S:
                    visits[-1][1] = stop_s
                else:
                    visits.append([start_s, stop_s])

    def finish(self) -> Passage:
        crossings = sorted((crossing, name) for name, watch in self._lines.items() for crossing in watch.finish())
        visits = [(name, start, stop) for name, spans in self._visits.items() for start, stop in spans if stop > start]
        return Passage(self._label, crossings if self._has_travelled else [], visits)

    def _note_travel(self, times_s: np.ndarray, feet: np.ndarray, sizes: np.ndarray) -> None:
        if self._home is None:
            self._home, self._place = feet[0].copy(), feet[0].copy()
        for step_s, foot, size in zip(np.diff(times_s), feet[1:], sizes[1:], strict=True):
            if self._has_travelled:
                return
            self._place += (foot - self._place) * step_s / (step_s + SMOOTHING_S)
            self._has_travelled = np.hypot(*(self._place - self._home)) > TRAVEL * size


def passages(
    tracks: Iterable[pa.Table], offsets_s: Mapping[str, float], camera: Camera, size: tuple[int, int]
) -> Iterator[Passage]:
    """`tracks` are in order of time. `offsets_s` place each video in that time, and `size` is that of the shapes.

    A rider makes no passage: the vehicle does.
    """
    journeys: dict[int, _Journey] = {}
    for table in filter(len, (each.filter(~np.asarray(each["rider"])) for each in tracks)):
        videos = table["video"].combine_chunks().dictionary_encode()
        times_s = (
            table["time_s"].to_numpy()
            + np.array([offsets_s[name] for name in videos.dictionary.to_pylist()])[videos.indices]
        )
        scale = np.divide(size, np.column_stack([table["width"], table["height"]]))
        x1, y1, x2, y2 = (np.column_stack([table[name] for name in CORNERS]) * np.tile(scale, 2)).T
        # Feet on the picture's edge must fall inside a zone that ends there.
        feet_y, sizes = np.minimum(y2, size[1] - 1e-3), np.maximum(1, np.minimum(x2 - x1, y2 - y1))
        points = np.column_stack([times_s, (x1 + x2) / 2, feet_y, sizes])
        for track, rows in rows_by_id(table["track_id"].to_numpy()):
            if track not in journeys:
                journeys[track] = _Journey(table["label"][rows[0]].as_py(), camera)
            journeys[track].follow(points[rows])
        for track in [track for track, each in journeys.items() if each.seen_s < points[-1, 0] - 2 * LOST_S]:
            yield journeys.pop(track).finish()
    yield from (journey.finish() for journey in journeys.values())

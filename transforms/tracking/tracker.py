"""Links boxes from frame to frame: a Kalman filter for each object, and an optimal assignment by likelihood.

It goes by timestamps and by distance, not by frame numbers and overlap, so it also follows a car that moves more than
its own length between two sampled frames. Lengths are in widths and heights of the object's own box.
"""

from typing import NamedTuple

import lap
import numpy as np

from streetgrid.schemas.boxes import iou

# People, two-wheelers and larger vehicles. A detector mixes up the classes of one kind, so a track may hold them all.
KIND_OF_CLASS = np.array([0, 1, 1, 2, 2, 2])
PERSON, TWO_WHEELER = 0, 1
SAME_VEHICLE = 0.7  # the IoU above which boxes of two classes are one vehicle

JITTER = 0.08  # the standard deviations of a box's centre,
SIZE_JITTER = 0.25  # of the logarithm of its sides,
FIRST_SPEED = 3.0  # of a new object's speed, per second,
SPEED_CHANGE = 0.5  # and of the change in speed over a second
SIZE_MEMORY_S = 0.1
MOST_COST = 17.0  # twice the negative log-likelihood of a match
NEWCOMER_COST = 5.0  # so that a box of a moment ago doesn't take an old track's place
SETTLED_S = 0.3
LOST_S = 3.0  # how long a track waits for its object


class Linked(NamedTuple):
    """For each box of a frame."""

    ids: np.ndarray  # 0 for a second box on one vehicle
    ages_s: np.ndarray
    speeds: np.ndarray


_STATE = np.dtype(
    [
        ("id", np.int64),
        ("kind", np.int64),
        ("born_s", float),
        ("seen_s", float),
        ("centre", float, 2),
        ("velocity", float, 2),
        ("log_size", float, 2),
        ("spread", float, 3),  # the variance of the centre, its covariance with the velocity, and the velocity's
    ]
)


class Tracker:
    def __init__(self) -> None:
        self._tracks = np.zeros(0, _STATE)
        self._next_id, self._last_s = 1, -np.inf

    @property
    def open_ids(self) -> list[int]:
        return self._tracks["id"].tolist()

    def end_all(self) -> None:
        self._tracks = self._tracks[:0]

    def update(self, time_s: float, boxes: np.ndarray, scores: np.ndarray, classes: np.ndarray) -> Linked:
        self._forget(time_s)
        linked = Linked(np.zeros(len(boxes), np.int64), np.zeros(len(boxes)), np.zeros(len(boxes)))
        if not len(boxes):
            return linked
        rows = _distinct(boxes, scores, classes)
        low, high, kinds = boxes[rows, :2], boxes[rows, 2:], KIND_OF_CLASS[classes[rows]]
        centres, log_sizes = (low + high) / 2, np.log(np.maximum(high - low, 1))
        owners = self._follow(time_s, centres, log_sizes, kinds) if len(self._tracks) else np.full(len(rows), -1)
        if (new := owners < 0).any():
            owners[new] = len(self._tracks) + np.arange(new.sum())
            self._begin(time_s, centres[new], log_sizes[new], kinds[new])
        tracks = self._tracks
        linked.ids[rows], linked.ages_s[rows] = tracks["id"][owners], time_s - tracks["born_s"][owners]
        linked.speeds[rows] = np.hypot(*(tracks["velocity"] / np.exp(tracks["log_size"]))[owners].T)
        return linked

    def _forget(self, time_s: float) -> None:
        """A track that has lasted only a moment gets only a moment's grace, but always one missed frame."""
        seen_s, step_s = self._tracks["seen_s"], time_s - self._last_s
        grace_s = np.minimum(LOST_S, 2.5 * step_s + 2 * (seen_s - self._tracks["born_s"]))
        if not (alive := time_s - seen_s <= grace_s).all():
            self._tracks = self._tracks[alive]
        self._last_s = time_s

    def _follow(self, time_s: float, centres: np.ndarray, log_sizes: np.ndarray, kinds: np.ndarray) -> np.ndarray:
        """Corrects the tracks that get a box. Returns each box's track, or -1."""
        tracks = self._tracks
        dt, (pp, pv, vv) = time_s - tracks["seen_s"], tracks["spread"].T
        drift = SPEED_CHANGE**2 * dt
        pp, pv, vv = pp + dt * (2 * pv + dt * (vv + drift / 3)), pv + dt * (vv + drift / 2), vv + drift
        expected, variance = tracks["centre"] + tracks["velocity"] * dt[:, None], pp + JITTER**2

        surprise, growth = centres - expected[:, None], log_sizes - tracks["log_size"][:, None]
        cost = np.square(surprise / np.exp(tracks["log_size"])[:, None]).sum(axis=2) / variance[:, None]
        cost += np.square(growth).sum(axis=2) / SIZE_JITTER**2
        is_newcomer = tracks["seen_s"] - tracks["born_s"] < SETTLED_S
        cost += (np.log(variance / JITTER**2) + NEWCOMER_COST * is_newcomer)[:, None]
        cost[tracks["kind"][:, None] != kinds] = 2 * MOST_COST
        owners = lap.lapjv(cost, extend_cost=True, cost_limit=MOST_COST)[2]

        box = np.flatnonzero(owners >= 0)
        track = owners[box]
        pp, pv, vv, variance, surprise = pp[track], pv[track], vv[track], variance[track], surprise[track, box]
        gain, speed_gain = pp / variance, pv / variance
        tracks["centre"][track] = expected[track] + gain[:, None] * surprise
        tracks["velocity"][track] += speed_gain[:, None] * surprise
        tracks["spread"][track] = np.array([pp - gain * pp, pv - gain * pv, vv - speed_gain * pv]).T
        tracks["log_size"][track] += (dt / (dt + SIZE_MEMORY_S))[track, None] * growth[track, box]
        tracks["seen_s"][track] = time_s
        return owners

    def _begin(self, time_s: float, centres: np.ndarray, log_sizes: np.ndarray, kinds: np.ndarray) -> None:
        new = np.zeros(len(kinds), _STATE)
        new["id"], new["kind"] = self._next_id + np.arange(len(new)), kinds
        new["centre"], new["log_size"], new["spread"] = centres, log_sizes, (JITTER**2, 0, FIRST_SPEED**2)
        new["born_s"] = new["seen_s"] = time_s
        self._next_id += len(new)
        self._tracks = np.concatenate([self._tracks, new], dtype=_STATE)


def _distinct(boxes: np.ndarray, scores: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The rows that are not a vehicle's second, weaker box. NMS works within a class, and so leaves those."""
    is_vehicle = KIND_OF_CLASS[classes] != PERSON
    rivals = is_vehicle[:, None] & is_vehicle & (classes[:, None] != classes)
    if not rivals.any():
        return np.arange(len(boxes))
    rank = np.argsort(np.argsort(-scores, kind="stable"))
    return np.flatnonzero(~(rivals & (rank[:, None] > rank) & (iou(boxes[:, None], boxes) > SAME_VEHICLE)).any(axis=1))

"""What each track is: real or a brief false positive, of which class, and whether a rider."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streetgrid.schemas.boxes import Detections, area, intersection
from streetgrid.schemas.classes import CLASSES
from streetgrid.transforms.tracking.tracker import KIND_OF_CLASS, PERSON, TWO_WHEELER, Linked

VOTING_S = 60.0  # only a track's start votes, so a parked car holds back no more rows than that
LEAST_BOXES, LEAST_S = 3, 0.35
LEAST_BEST_SCORE = 0.4  # weak boxes may carry a track through a crowd, but don't make one
MOVING = 0.5  # box sizes per second
RIDING_SHARE = 0.4  # of the frames in which a person moves


class Verdict(NamedTuple):
    is_real: bool
    class_index: int
    is_rider: bool


@dataclass
class Ballot:
    votes: np.ndarray = field(default_factory=lambda: np.zeros(len(CLASSES)))  # summed scores
    boxes: int = 0
    best_score: float = 0.0
    age_s: float = 0.0
    moving: int = 0
    riding: int = 0

    @property
    def is_closed(self) -> bool:
        return self.age_s > VOTING_S

    def add(self, found: Detections, linked: Linked, riding: np.ndarray, rows: np.ndarray) -> None:
        self.age_s = float(linked.ages_s[rows[-1]])
        rows = rows[linked.ages_s[rows] <= VOTING_S]
        moves = linked.speeds[rows] > MOVING
        self.votes += np.bincount(found.classes[rows], found.scores[rows], len(CLASSES))
        self.boxes += len(rows)
        self.best_score = float(found.scores[rows].max(initial=self.best_score))
        self.moving += int(moves.sum())
        self.riding += int((moves & riding[rows]).sum())

    def verdict(self) -> Verdict:
        is_real = self.boxes >= LEAST_BOXES and self.age_s >= LEAST_S and self.best_score >= LEAST_BEST_SCORE
        return Verdict(is_real, int(self.votes.argmax()), self.riding > RIDING_SHARE * self.moving)


def find_riders(found: Detections, speeds: np.ndarray) -> np.ndarray:
    """Which boxes of a frame are people astride a moving two-wheeler: centred on it, above it and well into its box."""
    kinds = KIND_OF_CLASS[found.classes]
    boxes, cycles = found.boxes[:, None], found.boxes[(kinds == TWO_WHEELER) & (speeds > MOVING)]
    middle, hips = (boxes[..., 0] + boxes[..., 2]) / 2, (boxes[..., 1] + boxes[..., 3]) / 2
    astride = (cycles[:, 0] < middle) & (middle < cycles[:, 2]) & (hips < (cycles[:, 1] + 2 * cycles[:, 3]) / 3)
    astride &= boxes[..., 3] < cycles[:, 3] + 0.2 * (cycles[:, 3] - cycles[:, 1])  # else someone who walks in front
    return (kinds == PERSON) & (astride & (intersection(boxes, cycles) > 0.2 * area(boxes))).any(axis=1)

"""Tracks that lie on one another: a second one on the same object, or a person on or in a vehicle."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streetgrid.models.tracking.chains import NONE, Chains
from streetgrid.models.tracking.timeline import Sightings
from streetgrid.schemas.boxes import Detections, area, intersection, iou
from streetgrid.schemas.classes import Kind
from streetgrid.schemas.spans import spans, spans_in_parts

SAME_BOX, SAME_PERSON, SAME_VEHICLE = 0.85, 0.6, 0.45  # IoU
SAME_TWO_WHEELER = 0.35  # less, since its box may or may not take in the rider
NESTED, FLUSH = 0.8, 0.12  # the share of a part that lies in the whole; of the whole's side, between shared edges
MEETING = 0.3  # IoU
MOSTLY = 0.7  # of the looks while both tracks last
MOVING = 0.5  # sizes a second
RIDING_SHARE = 0.3  # of the looks at which a person moves
SPRINT = 3.5  # of a person's heights a second, which is 6 metres


class Pairs(NamedTuple):
    """The rows of boxes that touch in one frame, both ways round."""

    one: np.ndarray
    other: np.ndarray


def at_every_look(sightings: Sightings, chains: Chains, rows: np.ndarray) -> tuple[Sightings, np.ndarray]:
    """Some boxes, and one of score 0 wherever a look missed their track. Second comes the box that each is, or follows.

    Two tracks on one object often take turns, and would otherwise never be seen together.
    """
    following = np.where(chains.after[rows] == NONE, rows, chains.after[rows])
    places, looks = spans(sightings.looks[rows], np.maximum(sightings.looks[following], sightings.looks[rows] + 1))
    sources, following, found = rows[places], following[places], sightings.found
    since_us = sightings.timeline.look_clock_us[looks] - sightings.times_us[sources]
    share = since_us / np.maximum(sightings.times_us[following] - sightings.times_us[sources], 1)
    boxes = found.boxes[sources] + (found.boxes[following] - found.boxes[sources]) * share[:, None]
    filled = Detections.of(boxes, found.scores[sources] * (share == 0), found.classes[sources])
    return replace(
        sightings, frames=sightings.timeline.looks[looks], found=filled, colours=sightings.colours[sources]
    ), sources


def touching(sightings: Sightings) -> Pairs:
    rows = np.lexsort((sightings.found.boxes[:, 0], sightings.looks))
    boxes, shelf = sightings.found.boxes[rows], 2.0 * sightings.looks[rows]  # all frames side by side on one axis
    stops, pairs = np.searchsorted(shelf + boxes[:, 0], shelf + boxes[:, 2]), []
    for one, other in spans_in_parts(np.arange(len(rows)) + 1, stops):
        touch = intersection(boxes[one], boxes[other]) > 0
        pairs += [rows[np.stack(each)] for each in ((one[touch], other[touch]), (other[touch], one[touch]))]
    return Pairs(*np.concatenate(pairs, axis=1))


def meeting(sightings: Sightings, pairs: Pairs) -> np.ndarray:
    """The rows of the boxes that could be taken for another in their frame."""
    one, other = (rows[sightings.kinds[pairs.one] == sightings.kinds[pairs.other]] for rows in pairs)
    return np.unique(one[iou(sightings.boxes[one], sightings.boxes[other]) > MEETING])


def find_doubles(sightings: Sightings, numbers: np.ndarray, pairs: Pairs) -> np.ndarray:
    """Which boxes are a weaker track's, on an object that a stronger one follows. `numbers` gives each box's track."""
    strength = np.bincount(numbers, sightings.found.scores)
    is_weaker = strength[numbers[pairs.one]] < strength[numbers[pairs.other]]
    is_weaker |= (strength[numbers[pairs.one]] == strength[numbers[pairs.other]]) & (
        numbers[pairs.one] > numbers[pairs.other]
    )
    weak, strong = (rows[is_weaker] for rows in pairs)
    weak, strong = (rows[is_alike] for is_alike in [_one_object(sightings, weak, strong)] for rows in (weak, strong))

    couples, couple_of, agreeing = np.unique(
        np.stack([numbers[weak], numbers[strong]]), axis=1, return_inverse=True, return_counts=True
    )
    firsts, lasts = np.full(len(strength), np.iinfo(np.int64).max), np.zeros(len(strength), np.int64)
    np.minimum.at(firsts, numbers, sightings.looks)
    np.maximum.at(lasts, numbers, sightings.looks)
    shared = lasts[couples].min(axis=0) - firsts[couples].max(axis=0) + 1
    is_double = np.zeros(len(sightings), bool)
    is_double[weak[(agreeing >= MOSTLY * shared)[couple_of.ravel()]]] = True
    return is_double


def _one_object(sightings: Sightings, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Whether two boxes are much the same, or one is a part of a vehicle that shares two of the whole's edges."""
    a, b, kinds = sightings.boxes[one], sightings.boxes[other], sightings.kinds
    are_vehicles = (kinds[one] == kinds[other]) & (kinds[one] == Kind.VEHICLE)
    is_rider = (kinds[one] == Kind.PERSON) != (kinds[other] == Kind.PERSON)
    sides = np.tile(np.maximum(sightings.sizes[one], sightings.sizes[other]), 2)
    is_part = (intersection(a, b) > NESTED * np.minimum(area(a), area(b))) & (
        (abs(a - b) < FLUSH * sides).sum(axis=1) >= 2
    )
    cases = [is_rider, kinds[one] == Kind.PERSON, (kinds[one] == kinds[other]) & (kinds[one] == Kind.TWO_WHEELER)]
    is_same = iou(a, b) > np.select(cases, [SAME_BOX, SAME_PERSON, SAME_TWO_WHEELER], SAME_VEHICLE)
    return is_same | (are_vehicles & is_part & (iou(a, b) > 0.15))


def find_riders(
    sightings: Sightings, numbers: np.ndarray, pairs: Pairs, velocities: np.ndarray, votes: np.ndarray
) -> np.ndarray:
    """The numbers of the tracks of people who are on or in a vehicle, or too fast to be on foot.

    Args:
        velocities: (boxes, 2) of the centres, per second.
        votes: which boxes have a say.
    """
    kinds, sizes = sightings.kinds, sightings.sizes
    person, vehicle = (rows[(kinds[pairs.one] == Kind.PERSON) & (kinds[pairs.other] != Kind.PERSON)] for rows in pairs)
    a, b, (middle, hips) = sightings.boxes[person], sightings.boxes[vehicle], sightings.centres[person].T
    covered, height = intersection(a, b) / area(a), sizes[vehicle, 1]
    astride = (kinds[vehicle] == Kind.TWO_WHEELER) & (b[:, 0] < middle) & (middle < b[:, 2]) & (covered > 0.2)
    astride &= (hips < b[:, 3] - height / 3) & (a[:, 3] < b[:, 3] + 0.2 * height)  # else someone who walks in front
    inside = (kinds[vehicle] == Kind.VEHICLE) & (covered > 0.9) & (a[:, 3] < b[:, 3] - height / 4)
    speeds = np.hypot(*(velocities / sizes).T)
    apart = np.hypot(*((velocities[person] - velocities[vehicle]) / sizes[person]).T)
    is_lone = np.bincount(numbers)[numbers[vehicle]] == 1  # its box has no velocity

    rides = abs(velocities[:, 1]) / sizes[:, 1] > SPRINT
    rides |= abs(velocities[:, 0]) / sizes[:, 0] > 3 * SPRINT  # a person is about a third as wide as tall
    rides[person[(astride & is_lone) | ((astride | inside) & (apart < 0.5 * speeds[person]))]] = True
    moves = votes & (kinds == Kind.PERSON) & (speeds > MOVING)
    return np.flatnonzero(np.bincount(numbers, moves & rides) > RIDING_SHARE * np.bincount(numbers, moves))

"""Builds whole tracks, and judges each: real or a brief false positive, of which class, and whether a rider."""

from typing import NamedTuple

import numpy as np

from streetgrid.models.tracking.chains import Chains, fit_motion
from streetgrid.models.tracking.linking import FIRST_ROUNDS, FIT_S, FIT_SIZES, LAST_ROUNDS, Linker
from streetgrid.models.tracking.overlaps import at_every_look, find_doubles, find_riders, meeting, touching
from streetgrid.models.tracking.timeline import Sightings
from streetgrid.schemas.classes import Kind
from streetgrid.schemas.observations import WEAK_SCORE

VOTING_S = 60.0  # only a track's start votes, so two windows that both see that agree on its class
LEAST_BOXES, LEAST_S = 3, 0.3
FAINT_SCORE = 0.05  # a frame has hundreds of weaker boxes, which would only mislead
SURE_SCORE, LEAST_SURE = 0.5, 2  # weak boxes may carry a track through a crowd, but don't make one


class Tracks(NamedTuple):
    """For each box, what its track is."""

    numbers: np.ndarray  # (boxes,) int32, from 1; 0 for a second box on an object
    classes: np.ndarray  # (boxes,) int8
    riders: np.ndarray  # (boxes,) bool
    real: np.ndarray  # (boxes,) bool: false for a track that is too brief or too weak to count


def build_tracks(sightings: Sightings, min_score: float = 0.25, linker: Linker | None = None) -> Tracks:
    """Follows the objects through a run of frames. A real track has boxes that reach `min_score`."""
    linker, chains = linker or Linker(), Chains.of(np.zeros(len(sightings), int))
    usable = sightings.found.scores >= np.clip(min_score, FAINT_SCORE, WEAK_SCORE)
    is_single = np.ones(len(sightings), bool)  # false for a second box on an object
    for rounds in (FIRST_ROUNDS, LAST_ROUNDS):
        linker.link(sightings, chains, usable & is_single, rounds)
        numbers = np.unique(chains.firsts(), return_inverse=True)[1] + 1
        filled, sources = at_every_look(sightings, chains, np.flatnonzero(usable & is_single))
        pairs = touching(filled)
        is_single[sources[find_doubles(filled, numbers[sources], pairs) & (filled.found.scores > 0)]] = False
        chains = Chains.of(numbers * is_single)
        if rounds is FIRST_ROUNDS:
            linker.cut_kinks(sightings, chains, np.unique(sources[meeting(filled, pairs)]))

    clock_us, tracks = sightings.timeline.clock_us[sightings.frames], int(numbers.max(initial=0)) + 1
    ages_s = (clock_us - clock_us[chains.firsts()]) / 1e6
    votes = ages_s <= VOTING_S
    classes = _elected(sightings, numbers, votes, tracks)[numbers]

    is_real, is_sure = is_single.copy(), sightings.found.scores >= max(SURE_SCORE, min_score)
    for passes, least in ((True, LEAST_BOXES), (ages_s >= LEAST_S, 1), (is_sure, LEAST_SURE)):
        is_real &= np.bincount(numbers, is_single & passes, tracks)[numbers] >= least

    corners = fit_motion(sightings, chains, sources, FIT_S, FIT_SIZES).velocities
    riders = find_riders(filled, numbers[sources], pairs, (corners[:, :2] + corners[:, 2:]) / 2, votes[sources])
    is_rider = np.isin(numbers, riders) & (sightings.class_list.kinds[classes] == Kind.PERSON)
    return Tracks((numbers * is_single).astype(np.int32), classes, is_rider, is_real)


def _elected(sightings: Sightings, numbers: np.ndarray, votes: np.ndarray, tracks: int) -> np.ndarray:
    """Each track's class. A sure box, and a near one, tells it best."""
    found, classes = sightings.found, len(sightings.class_list)
    weights = votes * found.scores * np.sqrt(sightings.sizes.prod(axis=1))
    ballots = np.bincount(numbers * classes + found.classes, weights, tracks * classes)
    return ballots.reshape(tracks, classes).argmax(axis=1).astype(np.int8)

"""From a track's sightings to a steady box in each of its frames."""

from typing import NamedTuple

import numpy as np

from streetgrid.models.tracking.builder import Tracks
from streetgrid.models.tracking.chains import NONE, Chains, Motion, fit_motion
from streetgrid.models.tracking.timeline import BETWEEN_SHOTS_US, Sightings
from streetgrid.schemas.boxes import Detections, area, iou
from streetgrid.schemas.spans import spans, touching_pairs

SMOOTH_S, SMOOTH_SIZES = 0.3, 0.6
CARRIED_US = 250_000  # how long a track goes on at its last velocity, before its first look and after its last
LEAST_SHOWN = 0.25  # of a carried box that leaves the picture
NEAR_LOOKS, NEAR_US = 4, 850_000  # on either side, which bear on a box's score
BEST_SHARE = 0.4  # of a box's score that is its track's best nearby
MISS_COST = 0.6  # the share of its score that a box would lose if all other looks nearby missed its object
HIDDEN_S = 1.5  # over which the score falls, by a factor of e, while the detector misses the object
SAME_OBJECT = 0.5  # IoU


class Filled(NamedTuple):
    """Boxes frame by frame, best first, in shares of the picture's sides."""

    frames: np.ndarray  # (rows,) the row of each box's frame
    found: Detections
    sources: np.ndarray  # (rows,) the sighting that it is, or a nearby one of its track
    interpolated: np.ndarray  # (rows,) bool: true where the detector gave no box


def fill_tracks(sightings: Sightings, tracks: Tracks) -> Filled:
    chains, timeline, everything = Chains.of(tracks.numbers), sightings.timeline, np.arange(len(sightings))
    motion = fit_motion(sightings, chains, everything, SMOOTH_S, SMOOTH_SIZES)
    sources, frames = spans(*_frames_of(sightings, chains))
    sources, frames = (each[tracks.numbers[sources] > 0] for each in (sources, frames))
    boxes, scores = _between(sightings, chains, motion, _scores(sightings, chains), sources, frames)

    shown = np.clip(whole := boxes + timeline.offsets[frames], 0, 1)
    interpolated = frames != sightings.frames[sources]
    found = Detections.of(shown, scores, tracks.classes[sources])
    is_shown = (shown[:, 2:] > shown[:, :2]).all(axis=1) & (~interpolated | (area(shown) > LEAST_SHOWN * area(whole)))
    order = np.lexsort((found.boxes[:, 0], -found.scores, frames))
    order = order[is_shown[order]]
    kinds, is_real = sightings.class_list.kinds[found.classes], tracks.real[sources]
    order = order[~_repeats(frames[order], shown[order], kinds[order], is_real[order])]
    return Filled(frames[order], found[order], sources[order], interpolated[order])


def _frames_of(sightings: Sightings, chains: Chains) -> tuple[np.ndarray, np.ndarray]:
    """The range of frames that each sighting gives a box: up to its track's next, and at the ends a little further."""
    clock_us = sightings.timeline.clock_us
    looks_us = np.concatenate([[-BETWEEN_SHOTS_US], clock_us[sightings.timeline.looks], [np.iinfo(np.int64).max]])
    own_us = clock_us[sightings.frames]

    def reach_us(steps_us: np.ndarray) -> np.ndarray:
        """Halfway to a look that missed the object. Where the shot has no such look, all the way."""
        return np.where(steps_us < BETWEEN_SHOTS_US, np.minimum(steps_us // 2, CARRIED_US), BETWEEN_SHOTS_US - 1)

    starts = clock_us.searchsorted(own_us - reach_us(own_us - looks_us[sightings.looks]), "right")
    stops = clock_us.searchsorted(own_us + reach_us(looks_us[sightings.looks + 2] - own_us), "right")
    return (
        np.where(chains.before == NONE, np.minimum(starts, sightings.frames), sightings.frames),
        np.where(chains.after == NONE, stops, sightings.frames[chains.after]),
    )


def _scores(sightings: Sightings, chains: Chains) -> np.ndarray:
    """An object that was sure a moment ago is still there, and one that few looks of that moment find is doubtful."""
    own, looks = sightings.found.scores.astype(float), sightings.looks
    looks_us = sightings.timeline.clock_us[sightings.timeline.looks]
    first = np.maximum(looks_us.searchsorted(looks_us - NEAR_US)[looks], looks - NEAR_LOOKS)
    stop = np.minimum(looks_us.searchsorted(looks_us + NEAR_US, "right")[looks], looks + NEAR_LOOKS + 1)
    total, best, hits = own.copy(), own.copy(), np.ones(len(own))
    for _, is_there, others in chains.neighbours(np.arange(len(own))):
        theirs = own.take(others)
        best = np.maximum(best, theirs * (abs(looks_us.take(looks.take(others)) - looks_us[looks]) <= 2 * NEAR_US))
        is_near = is_there & (first <= looks.take(others)) & (looks.take(others) < stop)
        total += is_near * theirs
        hits += is_near
    steady, missed = (own + total / hits) / 2, (stop - first - hits) / (2 * NEAR_LOOKS + 1)
    return (steady + BEST_SHARE * (best - steady)) * (1 - MISS_COST * missed)


def _between(
    sightings: Sightings, chains: Chains, motion: Motion, scores: np.ndarray, sources: np.ndarray, frames: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The box and the score in each frame: on the way from its sighting to the next, or carried on."""
    clock_us, following = sightings.timeline.clock_us, chains.after[sources]
    since_us = clock_us[frames] - clock_us[sightings.frames[sources]]
    is_inside = (since_us > 0) & (following != NONE)
    following = np.where(is_inside, following, sources)
    until_us = clock_us[sightings.frames[following]] - clock_us[frames]
    share = is_inside * since_us / np.maximum(since_us + until_us, 1)
    carried_s = ~is_inside * np.clip(since_us, -CARRIED_US, CARRIED_US) / 1e6
    boxes = motion.boxes[sources] + motion.velocities[sources] * carried_s[:, None]
    boxes += (motion.boxes[following] - motion.boxes[sources]) * share[:, None]
    is_hidden = sightings.looks[following] - sightings.looks[sources] > 1
    fading = np.exp(-(is_hidden * np.minimum(since_us, until_us)) / 1e6 / HIDDEN_S)
    return boxes, (scores[sources] + (scores[following] - scores[sources]) * share) * fading


def _repeats(frames: np.ndarray, boxes: np.ndarray, kinds: np.ndarray, is_real: np.ndarray) -> np.ndarray:
    """Which boxes are of no real track, and lie on one that is."""
    real, doubtful, repeats = np.flatnonzero(is_real), np.flatnonzero(~is_real), np.zeros(len(frames), bool)
    starts, stops = frames[real].searchsorted(frames[doubtful]), frames[real].searchsorted(frames[doubtful], "right")
    for one, other in touching_pairs(boxes[doubtful], boxes[real], starts, stops):
        one, other = doubtful[one], real[other]
        repeats[one[(kinds[one] == kinds[other]) & (iou(boxes[one], boxes[other]) > SAME_OBJECT)]] = True
    return repeats

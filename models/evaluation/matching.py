"""Matching detections to labels, by COCO's rules, for many overlap thresholds and object sizes at once.

Each (overlap, size) criterion is one bit of a 64-bit word, so one pass judges them all.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from streetgrid.schemas.boxes import FrameDetections, area, intersection, iou
from streetgrid.schemas.classes import ANY_CLASS
from streetgrid.schemas.labels import Labels
from streetgrid.schemas.spans import touching_pairs

COCO_OVERLAPS = tuple(percent / 100 for percent in range(50, 100, 5))
OVERLAPS = (0.1, 0.2, 0.3, 0.4, *COCO_OVERLAPS)
SIZES = {"all": (0, np.inf), "small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, np.inf)}
CRITERIA = tuple((overlap, size) for size in SIZES for overlap in (OVERLAPS if size == "all" else COCO_OVERLAPS))
MAX_SCORED = 100
"""As in COCO, only this many of a frame's best boxes of each class count."""


def criterion_bit(overlap: float, size: str = "all") -> np.uint64:
    return np.uint64(1 << CRITERIA.index((overlap, size)))


_SIZE_BITS = {name: np.uint64(sum(1 << i for i, (_, size) in enumerate(CRITERIA) if size == name)) for name in SIZES}
_BITS_MET = np.array(
    [sum(1 << i for i, (overlap, _) in enumerate(CRITERIA) if overlap <= most) for most in (0, *OVERLAPS)], np.uint64
)


@dataclass(frozen=True, eq=False)
class Matches:
    """The verdicts on one class's detections over some frames."""

    scores: np.ndarray  # float32
    hits: np.ndarray  # uint64: the criteria under which the detection found an object
    ignored: np.ndarray  # uint64: the criteria under which it is neither right nor wrong
    objects: np.ndarray  # the number of labelled objects in each of SIZES
    frames: int

    @classmethod
    def join(cls, parts: Sequence["Matches"]) -> "Matches":
        """Equal scores are later ranked in the order given here."""
        return cls(
            np.concatenate([part.scores for part in parts]),
            np.concatenate([part.hits for part in parts]),
            np.concatenate([part.ignored for part in parts]),
            np.sum([part.objects for part in parts], axis=0),
            sum(part.frames for part in parts),
        )


def match(detections: FrameDetections, labels: Labels) -> dict[str, Matches]:
    """Verdicts for each declared class, on the frames that are both analysed and labelled."""
    frames = detections.analysed[labels.covers(detections.analysed)]
    labels = labels[np.isin(labels.frames, frames)]
    scored = np.isin(detections.frames, frames)
    result = {}
    for index in sorted(labels.declared):
        truth = labels[np.isin(labels.classes, [index, ANY_CLASS])]
        rows = np.flatnonzero(scored & (detections.found.classes == index))
        rows = rows[np.lexsort((-detections.found.scores[rows], detections.frames[rows]))]
        rows = rows[_rank_in_run(detections.frames[rows]) < MAX_SCORED]
        hits, ignored = _judge(detections.frames[rows], detections.found.boxes[rows].astype(np.float64), truth)
        sizes = area(truth.boxes[~truth.ignore].astype(np.float64))
        objects = np.array([np.count_nonzero((low <= sizes) & (sizes <= high)) for low, high in SIZES.values()])
        name = labels.class_list.names[index]
        result[name] = Matches(detections.found.scores[rows], hits, ignored, objects, len(frames))
    return result


def overlapping_pairs(
    frames: np.ndarray, boxes: np.ndarray, truth: Labels, least: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(box row, label row, overlap) wherever the two share a frame and overlap by at least `least`, which is above 0.

    The overlap is IoU, or for an ignore region the share of the box that lies in it.
    """
    starts, stops, parts = truth.frames.searchsorted(frames), truth.frames.searchsorted(frames, "right"), []
    for box, label in touching_pairs(boxes, truth.boxes, starts, stops):
        ours, theirs = boxes[box], truth.boxes[label].astype(np.float64)
        inside = intersection(ours, theirs) / np.maximum(area(ours), 1e-12)
        overlap = np.where(truth.ignore[label], inside, iou(ours, theirs))
        parts.append([column[overlap >= least] for column in (box, label, overlap)])
    box, label, overlap = (np.concatenate(column) for column in zip(*parts, strict=True))
    return box, label, overlap


def _judge(frames: np.ndarray, boxes: np.ndarray, truth: Labels) -> tuple[np.ndarray, np.ndarray]:
    """Hit and ignore bits for boxes that are sorted by frame, then by falling score."""
    box, label, overlap = overlapping_pairs(frames, boxes, truth, OVERLAPS[0])
    order = np.lexsort((-label, -overlap, box))
    box, label, overlap = box[order], label[order], overlap[order]
    met = _BITS_MET[np.searchsorted(OVERLAPS, overlap, side="right")]
    uncounted = np.where(truth.ignore, ~np.uint64(0), _wrong_size(truth.boxes.astype(np.float64)))

    # Matching is sequential within a frame only, so all frames take each turn together: the best box picks first,
    # among counted objects before uncounted ones, and by falling overlap.
    offered = np.concatenate([met & ~uncounted[label], met & uncounted[label]])
    pair = np.tile(np.arange(len(box)), 2)
    choice = np.concatenate([_rank_in_run(box), _rank_in_run(box) + len(truth)])
    turn = _rank_in_run(frames)[box][pair] * (2 * len(truth)) + choice
    order = np.flatnonzero(offered)
    order = order[np.argsort(turn[order], kind="stable")]

    matched, hits = np.zeros((2, len(boxes)), np.uint64)
    taken = np.zeros(len(truth), np.uint64)
    for start, stop in pairwise([0, *(np.flatnonzero(np.diff(turn[order])) + 1), len(order)]):
        offers = order[start:stop]
        ours, theirs = box[pair[offers]], label[pair[offers]]
        won = offered[offers] & ~matched[ours] & ~taken[theirs]
        matched[ours] |= won
        hits[ours] |= won & ~uncounted[theirs]
        taken[theirs] |= np.where(truth.ignore[theirs], np.uint64(0), won)  # a region absorbs any number of boxes
    return hits, (matched & ~hits) | (~matched & _wrong_size(boxes))


def _wrong_size(boxes: np.ndarray) -> np.ndarray:
    """The criteria whose size range leaves each box out."""
    sizes = area(boxes)
    bits = np.zeros(len(boxes), np.uint64)
    for name, (low, high) in SIZES.items():
        bits[(sizes < low) | (sizes > high)] |= _SIZE_BITS[name]
    return bits


def _rank_in_run(values: np.ndarray) -> np.ndarray:
    """Each element's position among its equals, in a sorted array."""
    return np.arange(len(values)) - np.searchsorted(values, values)

"""The comparison of some frames' detections with their labels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streetgrid.models.evaluation.matching import Matches, match, overlapping_pairs
from streetgrid.schemas.boxes import FrameDetections, area
from streetgrid.schemas.classes import ANY_CLASS
from streetgrid.schemas.labels import Labels

OVERALL = ""  # in place of a camera, whose name is never empty
NOTHING = -1  # the confusion matrix's last row and column
CONFUSION_OVERLAP = 0.5
MISTAKES_KEPT = 8  # of each kind
FRAMES_PER_SCENE = 50  # of which one mistake is kept, or a gallery would show one object eight times


class Mistake(NamedTuple):
    kind: str  # `miss` or `false positive`
    weight: float  # a miss's area, or a false positive's score
    source: str  # the video or the image set
    frame: int
    label: str
    box: tuple[float, ...]
    scene: int


@dataclass(frozen=True, eq=False)
class Errors:
    """What goes wrong at the stored threshold."""

    confusion: np.ndarray  # [true class, detected class]
    worst: tuple[Mistake, ...]

    @classmethod
    def merge(cls, parts: Iterable["Errors"]) -> "Errors":
        parts = list(parts)
        # With no parts the number of classes is unknown, and a single 0 adds to a matrix of any size.
        confusion = sum((part.confusion for part in parts), np.zeros((1, 1), np.int64))
        return cls(confusion, _worst(mistake for part in parts for mistake in part.worst))


@dataclass(frozen=True, eq=False)
class MatchResult:
    camera: str
    order: tuple[str, int]  # the source and first frame, by which equal scores are ranked at any sharding
    matches: dict[str, Matches]
    errors: Errors


def match_frames(
    camera: str, source: str, detections: FrameDetections, labels: Labels, min_score: float, is_video: bool = True
) -> MatchResult:
    analysed = detections.analysed[labels.covers(detections.analysed)]
    stored = (detections.found.scores >= min_score) & np.isin(detections.frames, analysed)
    shown = FrameDetections(analysed, detections.frames[stored], detections.found[stored])
    errors = _errors(source, shown, labels[np.isin(labels.frames, analysed)], FRAMES_PER_SCENE if is_video else 1)
    return MatchResult(camera, (source, int(analysed[0]) if len(analysed) else 0), match(detections, labels), errors)


def _errors(source: str, detections: FrameDetections, truth: Labels, scene_frames: int) -> Errors:
    """Pairs boxes with objects whatever their classes, though a box of the right class comes first."""
    found = detections.found
    box, label, overlap = overlapping_pairs(detections.frames, found.boxes, truth, CONFUSION_OVERLAP)
    agree = np.equal(found.classes[box], truth.classes[label])
    declared = np.isin(found.classes, list(truth.declared))
    # A rider fills the box of a motorcycle, and is no confusion where persons aren't labelled.
    eligible = np.flatnonzero(~truth.ignore[label] & declared[box])
    partner, taken = [-1] * len(found), [False] * len(truth)
    order = eligible[np.lexsort((-overlap[eligible], -found.scores[box[eligible]], ~agree[eligible]))]
    for ours, theirs in zip(box[order].tolist(), label[order].tolist(), strict=True):
        if partner[ours] < 0 and not taken[theirs]:
            partner[ours], taken[theirs] = theirs, True

    partners = np.array(partner, np.int64)
    paired, false = partners >= 0, (partners < 0) & declared
    false[box[truth.ignore[label] & (agree | (truth.classes[label] == ANY_CLASS))]] = False
    missed = ~np.array(taken, bool) & ~truth.ignore
    confusion = np.zeros((len(truth.class_list) + 1,) * 2, np.int64)
    np.add.at(confusion, (truth.classes[partners[paired]], found.classes[paired]), 1)
    np.add.at(confusion[:, NOTHING], truth.classes[missed], 1)
    np.add.at(confusion[NOTHING], found.classes[false], 1)

    def mistakes(
        kind: str, weights: np.ndarray, frames: np.ndarray, classes: np.ndarray, boxes: np.ndarray
    ) -> list[Mistake]:
        ranked = np.lexsort((frames, -weights))
        firsts = np.sort(np.unique(frames[ranked] // scene_frames, return_index=True)[1])
        return [
            Mistake(
                kind,
                float(weights[i]),
                source,
                int(frames[i]),
                truth.class_list.names[classes[i]],
                tuple(boxes[i].tolist()),
                int(frames[i]) // scene_frames,
            )
            for i in ranked[firsts[:MISTAKES_KEPT]]
        ]

    lost, invented = truth[missed], found[false]
    worst = mistakes("miss", area(lost.boxes), lost.frames, lost.classes, lost.boxes)
    worst += mistakes("false positive", invented.scores, detections.frames[false], invented.classes, invented.boxes)
    return Errors(confusion, _worst(worst))


def _worst(mistakes: Iterable[Mistake]) -> tuple[Mistake, ...]:
    by_kind: dict[str, dict[tuple[str, int], Mistake]] = {}
    for mistake in sorted(mistakes, key=lambda each: (each.kind, -each.weight, each.source, each.frame)):
        by_kind.setdefault(mistake.kind, {}).setdefault((mistake.source, mistake.scene), mistake)
    return tuple(mistake for scenes in by_kind.values() for mistake in list(scenes.values())[:MISTAKES_KEPT])


def keyed_matches(part: MatchResult) -> Sequence[tuple[tuple[str, str], tuple[tuple[str, int], Matches]]]:
    """Each class's verdicts under (camera, class), once for their camera and once for `OVERALL`."""
    return [
        ((camera, name), (part.order, each)) for name, each in part.matches.items() for camera in (part.camera, OVERALL)
    ]

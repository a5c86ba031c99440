"""The shape of a scanner's boxes and the meaning of its margins, from training pictures that it didn't learn from."""

from collections.abc import Sequence

import numpy as np

from streetgrid.models.devices import count_cores
from streetgrid.models.nms import Nms
from streetgrid.models.people.detector import FIT, PeopleDetector
from streetgrid.models.people.windows import Scanner, Weights
from streetgrid.models.predictor import Predictor
from streetgrid.models.training.validate import detect_examples
from streetgrid.schemas.boxes import iou
from streetgrid.schemas.classes import PERSON
from streetgrid.schemas.examples import Example

NEAR, RIGHT = 0.35, 0.5  # the IoU of a box that tells of the shape, and of one that is a hit
LEAST_BOXES = 5


def calibrate(scanner: Scanner, nms: Nms, examples: Sequence[Example], floor: float, spread: float) -> Weights:
    """`floor` is the least margin worth a look, and `spread` about the margin of a sure person above it."""
    slope, offset = 4 / spread, -4 * floor / spread - 3
    calibration = {"shape": np.zeros(4, np.float32), "logistic": np.array([slope, offset])}
    predictor = Predictor(PeopleDetector(scanner, calibration, FIT, count_cores()), nms, "model")
    found = detect_examples(predictor, examples, 1 / (1 + np.e**3))
    boxes, truths, odds = [np.zeros((0, 4))], [np.zeros((0, 4))], [np.zeros(0)]
    for example, each in zip(examples, found, strict=True):
        people = example.labels.boxes[(example.labels.classes == PERSON) & ~example.labels.ignore]
        people = np.vstack([np.zeros(4), people])  # so that every box has a nearest
        boxes.append(each.boxes)
        truths.append(people[iou(each.boxes[:, None], people).argmax(axis=1)])
        odds.append(-np.log(1 / each.scores.astype(float).clip(max=1 - 1e-7) - 1))
    box, truth, margins = np.concatenate(boxes), np.concatenate(truths), (np.concatenate(odds) - offset) / slope
    sizes, near = np.tile(box[:, 2:] - box[:, :2], 2), iou(box, truth) > NEAR
    if near.sum() >= LEAST_BOXES:
        calibration["shape"] = np.median(((truth - box) / sizes)[near], axis=0).astype(np.float32)
        is_hit = iou(box + calibration["shape"] * sizes, truth) >= RIGHT
        if (fitted := fit_logistic(margins, is_hit))[0] > 0.1 * slope:  # else there were too few mistakes to tell
            calibration["logistic"] = fitted
    return calibration


def fit_logistic(margins: np.ndarray, is_hit: np.ndarray) -> np.ndarray:
    """Platt's slope and offset, by Newton's method. His softened targets keep them finite."""
    hits, misses = is_hit.sum(), (~is_hit).sum()
    targets = np.where(is_hit, (hits + 1) / (hits + 2), 1 / (misses + 2))
    design, fitted = np.column_stack([margins, np.ones(len(margins))]), np.zeros(2)
    for _ in range(50):
        chances = (1 + np.tanh(design @ fitted / 2)) / 2
        curvature = design.T * (chances * (1 - chances)) @ design + 1e-6 * np.eye(2)
        fitted -= np.linalg.solve(curvature, design.T @ (chances - targets))
    return fitted

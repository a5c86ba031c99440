"""Mends what a source's labels leave out or draw differently, so that no set contradicts another."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from streetgrid.models.catalog import load_predictor, open_model
from streetgrid.models.looks import Window
from streetgrid.models.nms import Nms
from streetgrid.models.predictor import Predictor
from streetgrid.models.training.teacher import DEFAULT_TEACHER, complete
from streetgrid.schemas.boxes import Detections, area, iou
from streetgrid.schemas.classes import ALL_CLASSES, ANY_CLASS, CLASSES
from streetgrid.schemas.labels import Labels

BICYCLE, MOTORCYCLE, CAR, TRUCK, BUS = map(CLASSES.index, ("bicycle", "motorcycle", "car", "truck", "bus"))
RIDER_SHARE = 0.25  # of the height of a box that holds a two-wheeler and its rider
RIDDEN = 0.85  # the least height of such a box, in widths
DOUBLE = 0.8  # IoU
TEACHER_SIZE, STUDENT_SIZE = 896, 768
TILED_FROM = 640 * 480 + 1  # pixels; the teacher sees a smaller picture enlarged as it is
TILE = 0.6  # of each side, so that four overlap
TEACHER_UNSURE, STUDENT_UNSURE, STUDENT_SURE = 0.25, 0.3, 0.55


def trim_riders(labels: Labels) -> Labels:
    """Cuts the rider's head and shoulders off a two-wheeler's box. As in COCO, the rider is a person apart."""
    boxes = labels.boxes.copy()
    width, height = (boxes[:, 2:] - boxes[:, :2]).T
    ridden = np.isin(labels.classes, (BICYCLE, MOTORCYCLE)) & ~labels.ignore & (height > RIDDEN * width)
    boxes[:, 1] += ridden * RIDER_SHARE * height
    return replace(labels, boxes=boxes)


def without_doubles(labels: Labels) -> Labels:
    """Open Images may label one person as a man too."""
    same = (iou(labels.boxes[:, None], labels.boxes) > DOUBLE) & (labels.classes[:, None] == labels.classes)
    return labels[labels.ignore | ~np.tril(same & ~labels.ignore, -1).any(axis=1)]


def crop_letterbox(image: np.ndarray, labels: Labels) -> tuple[np.ndarray, Labels]:
    lit = image.max(axis=2) > 24
    (top, bottom), (left, right) = (np.flatnonzero(lit.any(axis=axis))[[0, -1]] for axis in (1, 0))
    boxes = labels.boxes - np.array([left, top, left, top], np.float32)
    return image[top : bottom + 1, left : right + 1], replace(labels, boxes=boxes)


def quarters(image: np.ndarray, labels: Labels) -> Iterator[tuple[np.ndarray, Labels]]:
    """Those that show an object. One that is cut by half or more becomes an ignore region."""
    size = np.array(image.shape[1::-1]) // 2
    for left, top in size * [[0, 0], [1, 0], [0, 1], [1, 1]]:
        boxes = np.clip(labels.boxes - [left, top, left, top], 0, np.tile(size, 2)).astype(np.float32)
        shown = replace(labels, boxes=boxes, ignore=area(boxes) <= area(labels.boxes) / 2)[area(boxes) > 0]
        if not shown.ignore.all():
            yield image[top : top + size[1], left : left + size[0]], shown


def ignore_far_road(labels: Labels, width: int) -> Labels:
    """Labellers stop where objects get small, so what lies above the farthest label must not be taught as empty."""
    if not len(objects := labels[~labels.ignore]):
        return labels
    return _with_regions(labels, np.array([[0, 0, width, objects.boxes[:, 3].min()]]))


def _with_regions(labels: Labels, boxes: np.ndarray) -> Labels:
    count = len(boxes)
    return Labels.join([labels, Labels.of([0] * count, boxes, [ANY_CLASS] * count, [True] * count)], labels.declared)


class Teachers:
    """A large model that labels pictures, and the student itself, which is quick enough to look at all of them."""

    def __init__(self, student: str) -> None:
        self._student = load_predictor(open_model(student), size=STUDENT_SIZE)

    @cached_property
    def _teacher(self) -> Predictor:
        return load_predictor(open_model(DEFAULT_TEACHER), size=TEACHER_SIZE)

    def label(self, image: np.ndarray) -> Labels:
        """The teacher's boxes on the whole picture and, if that is large, on four enlarged tiles."""
        size = (image.shape[1], image.shape[0])
        (found,) = self._teacher.propose([image], TEACHER_UNSURE)
        if size[0] * size[1] >= TILED_FROM:
            tiles = [Window(left, top, TILE) for left in (0, 1 - TILE) for top in (0, 1 - TILE)]
            found = Detections.join([found, *self._teacher.look([image] * 4, tiles, [size] * 4, TEACHER_UNSURE)])
        return complete(Labels.of([], [], [], [], declared=frozenset()), found)

    def name_vehicles(self, image: np.ndarray, labels: Labels) -> Labels:
        """Labels that call every vehicle a car, with the class that the student gives each box."""
        found, classes = self._student_boxes(image), labels.classes.copy()
        found = found[np.isin(found.classes, (CAR, TRUCK, BUS))]
        for row in np.flatnonzero(labels.classes == CAR):
            if len(same := found[iou(labels.boxes[row], found.boxes) > 0.6]):
                classes[row] = same.classes[same.scores.argmax()]
        return replace(labels, classes=classes, declared=labels.declared | {CAR, TRUCK, BUS})

    def ignore_gaps(self, image: np.ndarray, labels: Labels) -> Labels:
        """Where the student sees an object that has no label, nothing is taught.

        If it is sure, and the source doesn't label that class at all, the box becomes a label.
        """
        found = self._student_boxes(image)
        like_labelled = (found.classes == 0)[:, None] == (labels.classes == 0)
        overlap = iou(found.boxes[:, None], labels.boxes) * like_labelled * ~labels.ignore
        found = found[overlap.max(axis=1, initial=0) < 0.15]  # a loose box on a labelled object is a mistake
        sure = (found.scores >= STUDENT_SURE) & np.isin(found.classes, list(ALL_CLASSES - labels.declared))
        added = Labels.of([0] * len(found), found.boxes, found.classes, ~sure)
        return Labels.join([labels, added], labels.declared)

    def _student_boxes(self, image: np.ndarray) -> Detections:
        (found,) = self._student.propose([image], STUDENT_UNSURE)
        return Nms("greedy", 0.45)(found, STUDENT_UNSURE)

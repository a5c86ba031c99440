"""Mends what a source's labels leave out or draw differently, so that no set contradicts another."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import cv2
import numpy as np
import torch

from streetgrid.models.catalog import HUB_PREFIX, load_predictor, open_model
from streetgrid.models.looks import Window
from streetgrid.models.nms import Nms
from streetgrid.models.predictor import Predictor
from streetgrid.models.runtimes.hub import HubModel
from streetgrid.models.training.teacher import DEFAULT_TEACHER, complete
from streetgrid.schemas.boxes import Detections, area, intersection, iou
from streetgrid.schemas.classes import ALL_CLASSES, ANY_CLASS, CLASSES, PERSON
from streetgrid.schemas.labels import Labels

BICYCLE, MOTORCYCLE, CAR, TRUCK, BUS = map(CLASSES.index, ("bicycle", "motorcycle", "car", "truck", "bus"))
UNNAMED = len(CLASSES)  # a car, truck or bus, where the source doesn't say which
CROWD = 8  # objects of one class; COCO labels every object unless there are more
GLARE, GLARE_AREA = 240, 12  # the least level of a lamp, and its least number of pixels
RIDER_SHARE = 0.25  # of the height of a box that holds a two-wheeler and its rider
RIDDEN = 0.85  # the least height of such a box, in widths
RIDING = 0.2  # the least share of a rider's box that lies in the two-wheeler's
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


def only_riders(labels: Labels) -> Labels:
    """Ignores a model's people but for riders. A post that it takes for one would be taught in every frame."""
    ridden = labels[np.isin(labels.classes, (BICYCLE, MOTORCYCLE)) & ~labels.ignore]
    rides = (intersection(labels.boxes[:, None], ridden.boxes) > RIDING * area(labels.boxes)[:, None]).any(axis=1)
    return replace(labels, ignore=labels.ignore | ((labels.classes == PERSON) & ~rides))


def is_crowded(labels: Labels) -> bool:
    return bool(np.bincount(labels.classes[~labels.ignore], minlength=1).max() >= CROWD)


def ignore_glare(image: np.ndarray, labels: Labels) -> Labels:
    """Labellers miss a vehicle that its lamps hide, as the student does, so no stray glare is taught as empty."""
    spots = cv2.connectedComponentsWithStats((image.min(axis=2) > GLARE).astype(np.uint8))[2][1:]
    left, top, width, height = spots[spots[:, 4] >= GLARE_AREA, :4].T
    lamps = np.column_stack([left, top, left + width, top + height]).astype(np.float32)
    reach = np.clip(1.5 * np.minimum(width, height), 8, 0.1 * len(image))
    is_stray = intersection(lamps[:, None], labels[~labels.ignore].boxes).sum(axis=1) < area(lamps) / 2
    # A vehicle's body lies mostly above its lamps.
    return _with_regions(labels, (lamps + np.outer(reach, [-1, -2, 1, 0.5]))[is_stray])


def _with_regions(labels: Labels, boxes: np.ndarray) -> Labels:
    count = len(boxes)
    return Labels.join([labels, Labels.of([0] * count, boxes, [ANY_CLASS] * count, [True] * count)], labels.declared)


class Teachers:
    """A large model that labels pictures, and the student itself, which is quick enough to look at all of them."""

    def __init__(self, student: str) -> None:
        self._student = load_predictor(open_model(student), size=STUDENT_SIZE)

    @cached_property
    def _teacher(self) -> Predictor:
        model = HubModel(DEFAULT_TEACHER.removeprefix(HUB_PREFIX))
        if torch.cpu._is_avx512_bf16_supported():  # the heads stay in 32 bits, or boxes would move by whole pixels
            body = model.network.model
            body.forward = torch.autocast("cpu", torch.bfloat16)(body.forward)
        return load_predictor(model, size=TEACHER_SIZE)

    def label(self, image: np.ndarray) -> Labels:
        """The teacher's boxes on the whole picture and, if that is large, on four enlarged tiles."""
        size = (image.shape[1], image.shape[0])
        (found,) = self._teacher.propose([image], TEACHER_UNSURE)
        if size[0] * size[1] >= TILED_FROM:
            tiles = [Window(left, top, TILE) for left in (0, 1 - TILE) for top in (0, 1 - TILE)]
            found = Detections.join([found, *self._teacher.look([image] * 4, tiles, [size] * 4, TEACHER_UNSURE)])
        return complete(Labels.of([], [], [], [], declared=frozenset()), found)

    def recall(self, image: np.ndarray) -> Labels:
        """The student's boxes. Where it has learned the teacher's labels, it repeats them far more cheaply."""
        found = self._student_boxes(image)
        return Labels.of([0] * len(found), found.boxes, found.classes, found.scores < STUDENT_SURE)

    def name_vehicles(self, image: np.ndarray, labels: Labels) -> Labels:
        """Gives each unnamed vehicle the class that the student gives it. One that the student misses is a car."""
        declared = labels.declared - {UNNAMED} | {CAR, TRUCK, BUS}
        if UNNAMED not in labels.classes:
            return replace(labels, declared=declared)
        found, classes = self._student_boxes(image), np.where(labels.classes == UNNAMED, CAR, labels.classes)
        found = found[np.isin(found.classes, (CAR, TRUCK, BUS))]
        for row in np.flatnonzero(labels.classes == UNNAMED):
            if len(same := found[iou(labels.boxes[row], found.boxes) > 0.6]):
                classes[row] = same.classes[same.scores.argmax()]
        return replace(labels, classes=classes, declared=declared)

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

    def label_empty(self, image: np.ndarray) -> Labels:
        """A view with all that moves taken out holds no person, but a parked vehicle may be left, and is ignored."""
        found = self._student_boxes(image)
        return _with_regions(Labels.of([], [], [], []), found[found.classes != PERSON].boxes)

    def _student_boxes(self, image: np.ndarray) -> Detections:
        (found,) = self._student.propose([image], STUDENT_UNSURE)
        return Nms("greedy", 0.45)(found, STUDENT_UNSURE)

"""Model-made labels, for the classes and objects that a source leaves out."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streetgrid.models.catalog import load_predictor, open_model
from streetgrid.models.training.validate import detect_examples
from streetgrid.schemas.boxes import Detections, area, intersection, iou
from streetgrid.schemas.classes import ClassList, Kind
from streetgrid.schemas.examples import Example
from streetgrid.schemas.labels import Labels

DEFAULT_TEACHER = "hf:facebook/detr-resnet-50"
SURE, UNSURE = 0.8, 0.4
SAME_OBJECT = 0.6  # IoU
LOG_EVERY_S = 20

log = logging.getLogger(__name__)


def same_object(found: Detections, boxes: np.ndarray, classes: np.ndarray, class_list: ClassList) -> np.ndarray:
    """Returns whether each of a teacher's boxes, in rows, shows the same object as each of the others, in columns."""
    is_person = np.append(class_list.kinds == Kind.PERSON, False)  # the last is for `ANY_CLASS`
    # Teachers mix up cars, trucks and buses, but a rider is not the bicycle.
    alike = is_person[found.classes][:, None] == is_person[classes]
    return alike & (iou(found.boxes[:, None], boxes) > SAME_OBJECT)


def complete(labels: Labels, found: Detections) -> Labels:
    """One image's labels with the teacher's boxes added, after which all classes are declared.

    A sure box of an undeclared class becomes an object. Every other new box becomes an ignore region: it is too
    doubtful to teach as an object, and too likely to teach as background.
    """
    found = found[np.argsort(-found.scores, kind="stable")]
    repeated = np.tril(same_object(found, found.boxes, found.classes, labels.class_list), -1).any(axis=1)
    labelled = same_object(found, labels.boxes, labels.classes, labels.class_list).any(axis=1)
    found = found[np.flatnonzero(~repeated & ~labelled)]
    regions = labels[labels.ignore & (labels.classes < 0)].boxes
    in_region = (intersection(found.boxes[:, None], regions) > area(found.boxes)[:, None] / 2).any(axis=1)
    taught = (found.scores >= SURE) & ~np.isin(found.classes, list(labels.declared)) & ~in_region
    columns = zip((labels.boxes, labels.classes, labels.ignore), (found.boxes, found.classes, ~taught), strict=True)
    boxes, classes, ignore = (np.concatenate(pair) for pair in columns)
    return labels.with_boxes(boxes, classes, ignore)


def label_with_teacher(examples: Sequence[Example], teacher: str, device: str) -> list[Example]:
    """The examples in order, with `complete` applied to those that lack a class which the teacher knows."""
    model, labelled = open_model(teacher), list(examples)
    numbers = examples[0].labels.class_list.numbers_of(model.classes.names)
    known = frozenset(numbers[numbers >= 0].tolist())
    partial = [position for position, example in enumerate(examples) if not known <= example.labels.declared]
    results = detect_examples(load_predictor(model, device), [examples[position] for position in partial], UNSURE)
    logged = time.monotonic()
    for done, (position, found) in enumerate(zip(partial, results, strict=True)):
        given = examples[position].labels
        whole = replace(complete(given, found.renumbered(numbers)), declared=given.declared | known)
        labelled[position] = replace(examples[position], labels=whole)
        if time.monotonic() - logged > LOG_EVERY_S:
            logged = time.monotonic()
            log.info("The teacher has labelled %d of %d images", done + 1, len(partial))
    return labelled

"""Model-made labels, for the classes and objects that a source leaves out."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streetgrid.models.catalog import open_model
from streetgrid.models.devices import count_cores
from streetgrid.models.training.validate import detect_examples
from streetgrid.schemas.boxes import Detections, area, intersection, iou
from streetgrid.schemas.classes import ALL_CLASSES, PERSON
from streetgrid.schemas.examples import Example
from streetgrid.schemas.labels import Labels

DEFAULT_TEACHER = "hf:facebook/detr-resnet-50"
SURE, UNSURE = 0.8, 0.4
SAME_OBJECT = 0.6  # IoU
LOG_EVERY_S = 20

log = logging.getLogger(__name__)


def complete(labels: Labels, found: Detections) -> Labels:
    """One image's labels with the teacher's boxes added, after which all classes are declared.

    A sure box of an undeclared class becomes an object. Every other new box becomes an ignore region: it is too
    doubtful to teach as an object, and too likely to teach as background.
    """
    found = found[np.argsort(-found.scores, kind="stable")]

    def same_object(boxes: np.ndarray, classes: np.ndarray) -> np.ndarray:
        # Teachers mix up cars, trucks and buses, but a rider is not the bicycle.
        alike = (found.classes == PERSON)[:, None] == (classes == PERSON)
        return alike & (iou(found.boxes[:, None], boxes) > SAME_OBJECT)

    repeated = np.tril(same_object(found.boxes, found.classes), -1).any(axis=1)
    found = found[np.flatnonzero(~repeated & ~same_object(labels.boxes, labels.classes).any(axis=1))]
    regions = labels[labels.ignore & (labels.classes < 0)].boxes
    in_region = (intersection(found.boxes[:, None], regions) > area(found.boxes)[:, None] / 2).any(axis=1)
    taught = (found.scores >= SURE) & ~np.isin(found.classes, list(labels.declared)) & ~in_region
    columns = zip((labels.boxes, labels.classes, labels.ignore), (found.boxes, found.classes, ~taught), strict=True)
    boxes, classes, ignore = (np.concatenate(pair) for pair in columns)
    return Labels.of(np.zeros(len(boxes)), boxes, classes, ignore, ALL_CLASSES)


def label_with_teacher(examples: Sequence[Example], teacher: str, device: str) -> list[Example]:
    """The examples in order, with `complete` applied to those that lack a class."""
    model, labelled = open_model(teacher), list(examples)
    partial = [position for position, example in enumerate(examples) if example.labels.declared != ALL_CLASSES]
    detector = model.load(device if model.supports_cuda else "cpu", count_cores())
    results = detect_examples(detector, [examples[position] for position in partial], model.nms, UNSURE)
    logged = time.monotonic()
    for done, (position, found) in enumerate(zip(partial, results, strict=True)):
        labelled[position] = replace(examples[position], labels=complete(examples[position].labels, found))
        if time.monotonic() - logged > LOG_EVERY_S:
            logged = time.monotonic()
            log.info("The teacher has labelled %d of %d images", done + 1, len(partial))
    return labelled

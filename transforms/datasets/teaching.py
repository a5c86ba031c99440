"""Model-made labels for sampled frames, as a COCO data set that a person can correct."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from streetgrid.models.images import decode_image
from streetgrid.models.training.teacher import LOG_EVERY_S
from streetgrid.schemas.boxes import iou
from streetgrid.schemas.classes import ANY_CLASS
from streetgrid.schemas.labels import Labels
from streetgrid.transforms.datasets.coco import to_coco
from streetgrid.transforms.datasets.sampling import Sample
from streetgrid.transforms.plumbing import storage

ANNOTATIONS = "annotations.json"
SAME_PLACE = 0.7  # IoU
COMPARED_FRAMES = 40  # of a camera, at most

Labelled = list[tuple[Sample, Labels]]

log = logging.getLogger(__name__)


def label_samples(samples: Sequence[Sample], label: Callable[[np.ndarray], Labels], deadline: float) -> Labelled:
    """Labels the samples in order, until they or the time run out."""
    labelled: Labelled = []
    logged = time.monotonic()
    for sample in samples:
        if time.monotonic() > deadline:
            break
        labelled.append((sample, label(decode_image(sample.image))))
        if time.monotonic() - logged > LOG_EVERY_S:
            logged = time.monotonic()
            log.info("Labelled %d frames", len(labelled))
    return labelled


def without_fixtures(labelled: Labelled) -> Labelled:
    """Turns each box that stays in one place for most of its camera's frames into a region that is ignored.

    It may be a parked car, or a bollard that the model takes for a person. Teaching it would harden that mistake, and
    scoring it would count one object many times.
    """
    by_camera = defaultdict(list)
    for sample, labels in labelled:
        by_camera[sample.camera].append(labels)
    result = []
    for sample, labels in labelled:
        frames = by_camera[sample.camera]
        others = [other for other in frames[:: len(frames) // COMPARED_FRAMES + 1] if other is not labels]
        stays = [(iou(labels.boxes[:, None], other.boxes) > SAME_PLACE).any(axis=1) for other in others]
        is_fixed = np.sum(stays, axis=0) > len(others) / 2
        classes = np.where(is_fixed, ANY_CLASS, labels.classes)
        result.append((sample, labels.with_boxes(labels.boxes, classes, labels.ignore | is_fixed)))
    return result


def save_labelled(labelled: Labelled, labellers: str, folder: Path) -> None:
    images = []
    for position, (sample, labels) in enumerate(sorted(labelled, key=lambda each: each[0][:3])):
        name = f"{position:05}_{Path(sample.video).stem[:60]}_{sample.frame}.jpg".replace("\\", "_")
        storage.write(f"{folder}/images/{name}", sample.image)
        height, width = decode_image(sample.image).shape[:2]
        images.append((name, (width, height), labels))
    description = f"Model-labelled by {labellers}. Boxes with iscrowd 1 are doubtful or never move, and are ignored."
    storage.write_json(f"{folder}/{ANNOTATIONS}", to_coco(images, description), indent=1)

"""Model-made labels for sampled frames, as a COCO data set that a person can correct."""

import logging
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from streetgrid.models.images import decode_image
from streetgrid.models.training.teacher import LOG_EVERY_S
from streetgrid.schemas.labels import Labels
from streetgrid.transforms.datasets.coco import to_coco
from streetgrid.transforms.datasets.sampling import Sample
from streetgrid.transforms.plumbing import storage

ANNOTATIONS = "annotations.json"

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


def save_labelled(labelled: Labelled, labellers: str, folder: Path) -> None:
    images = []
    for position, (sample, labels) in enumerate(sorted(labelled, key=lambda each: each[0][:2])):
        name = f"{position:05}_{Path(sample.video).stem[:60]}_{sample.frame}.jpg".replace("\\", "_")
        storage.write(f"{folder}/images/{name}", sample.image)
        height, width = decode_image(sample.image).shape[:2]
        images.append((name, (width, height), labels))
    description = f"Model-labelled by {labellers}. Boxes with iscrowd 1 are the doubtful ones."
    storage.write_json(f"{folder}/{ANNOTATIONS}", to_coco(images, description), indent=1)

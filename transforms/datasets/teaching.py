"""A teacher's labels for sampled frames, as a COCO data set that a person can correct."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path

from streetgrid.models.images import decode_image
from streetgrid.models.predictor import Predictor
from streetgrid.models.training.teacher import LOG_EVERY_S, UNSURE, complete
from streetgrid.schemas.labels import Labels
from streetgrid.transforms.datasets.coco import to_coco
from streetgrid.transforms.datasets.sampling import Sample
from streetgrid.transforms.plumbing import storage

ANNOTATIONS = "annotations.json"

log = logging.getLogger(__name__)


def label_samples(samples: Sequence[Sample], teacher: Predictor, deadline: float) -> list[tuple[Sample, Labels]]:
    """As many as the time allows, in order, and at least one."""
    labelled: list[tuple[Sample, Labels]] = []
    unlabelled = Labels.of([], [], [], [], declared=frozenset(), class_list=teacher.classes)
    logged = time.monotonic()
    while len(labelled) < len(samples) and (not labelled or time.monotonic() < deadline):
        batch = samples[len(labelled) : len(labelled) + teacher.detector.batch_size]
        found = teacher.predict([decode_image(sample.image) for sample in batch], UNSURE)
        labelled += [(sample, complete(unlabelled, each)) for sample, each in zip(batch, found, strict=True)]
        if time.monotonic() - logged > LOG_EVERY_S:
            logged = time.monotonic()
            log.info("The teacher has labelled %d frames", len(labelled))
    return labelled


def save_labelled(labelled: Sequence[tuple[Sample, Labels]], teacher: str, folder: Path) -> None:
    images = []
    for position, (sample, labels) in enumerate(sorted(labelled, key=lambda each: each[0][:2])):
        name = f"{position:05}_{Path(sample.video).stem[:60]}_{sample.frame}.jpg".replace("\\", "_")
        storage.write(f"{folder}/images/{name}", sample.image)
        height, width = decode_image(sample.image).shape[:2]
        images.append((name, (width, height), labels))
    description = f"Model-labelled by {teacher}. Boxes with iscrowd 1 are those that it was unsure of."
    storage.write_json(f"{folder}/{ANNOTATIONS}", to_coco(images, description), indent=1)

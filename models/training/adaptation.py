"""Fine-tuning on model-made labels for a few cameras, without unlearning what they don't show."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streetgrid.models.predictor import Predictor
from streetgrid.models.training import teacher as teaching
from streetgrid.models.training.ensemble import Ensemble
from streetgrid.models.training.recipe import Recipe, default_recipe
from streetgrid.schemas.boxes import Detections
from streetgrid.schemas.examples import Example
from streetgrid.schemas.labels import Labels

LEAST_BOXES = 20  # with fewer sure boxes, a class counts as absent
SURE, UNSURE = 0.35, 0.15  # of the ensemble's scores, which are means over passes, and so lower than a teacher's


def adaptation_recipe(model: str, device: str, seed: int) -> Recipe:
    """Returns a gentle recipe, so that the model keeps most of what it knows of other scenes."""
    recipe = replace(default_recipe(model, None, device, seed), zoom=(0.7, 1.4), mosaic=0.3, crowds=0, degrade=0.5)
    return replace(recipe, weight_decay=0, frozen_norms=True, start_share=0.3, class_drift=1)


def label_frame(image: np.ndarray, ensemble: Ensemble, teacher: Predictor | None) -> Labels:
    """Returns the ensemble's boxes as labels, with the doubtful ones as ignore regions.

    A teacher may add objects, and vouch for the ensemble's doubtful ones. It never changes a class or a box.
    """
    own, class_list, theirs = ensemble.predict(image), ensemble.classes, Detections.empty()
    if teacher:
        theirs = teacher.predict([image], teaching.UNSURE)[0].renumbered(class_list.numbers_of(teacher.classes.names))
    own = own[np.argsort(-own.scores, kind="stable")]
    alike = teaching.same_object(theirs, own.boxes, own.classes, class_list)
    # Each of the teacher's boxes speaks for the best of the ensemble's that it lies on.
    support = (theirs.scores[:, None] * (alike & (alike.cumsum(axis=1) == 1))).max(axis=0, initial=0)
    is_sure = (own.scores >= SURE) | (support >= teaching.SURE)
    labels = Labels.of(np.zeros(len(own)), own.boxes, own.classes, ~is_sure, frozenset(), class_list=class_list)
    return teaching.complete(labels[(own.scores >= UNSURE) | (support > 0)], theirs)


def only_present_classes(examples: Sequence[Example]) -> list[Example]:
    """Declares only the classes that occur, so that no frame is a negative example for the others."""
    counts = Counter(index for each in examples for index in each.labels.classes[~each.labels.ignore].tolist())
    present = frozenset(index for index, count in counts.items() if count >= LEAST_BOXES)
    return [replace(example, labels=replace(example.labels, declared=present)) for example in examples]

"""Giving a trained network another list of classes, each of which starts from the nearest that it knows."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import torch

from streetgrid.models.catalog import TrainedModel, load_predictor
from streetgrid.models.networks.base import Network
from streetgrid.models.networks.widths import replace_tensor
from streetgrid.models.training.validate import detect_examples
from streetgrid.schemas.boxes import iou
from streetgrid.schemas.classes import ClassList
from streetgrid.schemas.examples import Example

PICTURES_TRIED = 48
LEAST_SCORE, LEAST_OVERLAP = 0.2, 0.5
LEAST_SHARE = 0.4  # of a class's objects that the model must take for one known class

log = logging.getLogger(__name__)


def with_nearest_classes(examples: Sequence[Example], model: TrainedModel) -> list[Example]:
    """Where a class's name doesn't tell what it is like, goes by what the model takes its objects for."""
    classes = examples[0].labels.class_list
    known = dict(zip(model.classes.names, model.classes.nearest, strict=True))
    nearest = [
        known[name] if name in known else by_name or _taken_for(number, examples, model)
        for number, (name, by_name) in enumerate(zip(classes.names, classes.nearest, strict=True))
    ]
    for name, like in zip(classes.names, nearest, strict=True):
        if name not in known:
            log.info("The new class %s starts from %s", name, like or "scratch")
    classes = ClassList.of(classes.names, nearest)
    return [replace(each, labels=replace(each.labels, class_list=classes)) for each in examples]


def _taken_for(number: int, examples: Sequence[Example], model: TrainedModel) -> str | None:
    showing = [each for each in examples if (each.labels.classes == number).any()]
    tried, votes = showing[:: len(showing) // PICTURES_TRIED + 1], Counter[str | None]()
    for example, found in zip(tried, detect_examples(load_predictor(model), tried, LEAST_SCORE), strict=True):
        for box in example.labels.boxes[example.labels.classes == number]:
            same = found.classes[iou(box, found.boxes) > LEAST_OVERLAP]
            votes[model.classes.nearest[same[0]] if len(same) else None] += 1
    return next((name for name, count in votes.most_common() if name and count >= LEAST_SHARE * votes.total()), None)


@torch.no_grad()
def change_classes(network: Network, old: ClassList, new: ClassList) -> None:
    """A class that is like none of the old ones starts as their mean."""
    parents = [_parent(name, nearest, old) for name, nearest in zip(new.names, new.nearest, strict=True)]
    for layer in network.class_layers():
        for part in ("weight", "bias"):
            logits, rest = getattr(layer, part).tensor_split([len(old)])
            rows = [logits.mean(dim=0) if parent is None else logits[parent] for parent in parents]
            replace_tensor(layer, part, torch.cat([torch.stack(rows), rest]))


def _parent(name: str, nearest: str | None, old: ClassList) -> int | None:
    guesses = [old.number_of(name), *([old.number_of(nearest), *old.like(nearest)] if nearest else [])]
    return next((guess for guess in guesses if guess is not None and guess >= 0), None)

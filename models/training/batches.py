"""Training batches. A batch depends only on the seed and its step, so a resumed run sees what it would have."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import torch
from torch.utils.data import Dataset

from streetgrid.models.images import decode_image
from streetgrid.models.networks.base import Targets
from streetgrid.models.training.augment import Picture, compose, degrade
from streetgrid.models.training.crowds import Cutouts, add_crowds
from streetgrid.models.training.recipe import Recipe
from streetgrid.schemas.classes import ANY_CLASS, CLASSES, PERSON
from streetgrid.schemas.examples import Example
from streetgrid.schemas.fit import Fit
from streetgrid.schemas.labels import Labels

MAX_OBJECTS = 64  # per image, which bounds the assignment's memory; the rest become ignore regions
PEOPLE_BONUS = 1.0  # people vary more than any vehicle does
RARE_BELOW = 0.25  # an image is drawn more often if it holds a class that fewer than this share of images do


class Batches(Dataset):
    def __init__(self, examples: Sequence[Example], recipe: Recipe, fit: Fit) -> None:
        self._examples, self._recipe, self._fit = examples, recipe, fit
        self._chances = np.cumsum(draw_weights(examples))
        self._decoded = _decode_if_room(examples)
        self._cutouts = Cutouts(examples if recipe.crowds else [], self._image)

    def __getitem__(self, step: int) -> tuple[torch.Tensor, Targets]:
        recipe = self._recipe
        rng = np.random.default_rng([recipe.seed, step])
        side = int(rng.choice(recipe.crop_sides))
        fit = replace(self._fit, width=side, height=side) if self._fit.mode == "stretch" else self._fit
        frames, labels = np.empty((recipe.batch_size, side, side, 3), np.uint8), []
        for frame in frames:
            image, found = compose(lambda: self._draw(rng), side, fit, recipe.mosaic, rng)
            if rng.random() < recipe.crowds:
                image, found = add_crowds((image, found), self._cutouts, rng)
            frame[:] = degrade(image, rng) if rng.random() < recipe.degrade else image
            labels.append(found)
        return torch.from_numpy(frames), to_targets(labels)

    def _draw(self, rng: np.random.Generator) -> Picture:
        position = int(np.searchsorted(self._chances, rng.random() * self._chances[-1]))
        return self._image(position), self._examples[position].labels

    def _image(self, position: int) -> np.ndarray:
        return self._decoded[position] if self._decoded else decode_image(self._examples[position].image)


def draw_weights(examples: Sequence[Example]) -> np.ndarray:
    """How often to draw each example: more if it holds a rare class, people, or many objects."""
    holds = np.zeros((len(examples), len(CLASSES)), bool)
    for row, example in zip(holds, examples, strict=True):
        row[example.labels.classes[~example.labels.ignore]] = True
    rarity = np.sqrt(RARE_BELOW / np.maximum(holds.mean(axis=0), 0.01))
    objects = np.array([(~example.labels.ignore).sum() for example in examples])
    shows_people = 1 + PEOPLE_BONUS * holds[:, PERSON]
    return np.maximum(shows_people, (holds * rarity).max(axis=1)) * np.sqrt(np.clip(objects, 1, 8))


def to_targets(batch: Sequence[Labels]) -> Targets:
    taught = [~labels.ignore & (np.cumsum(~labels.ignore) <= MAX_OBJECTS) for labels in batch]
    objects = max(1, *(int(rows.sum()) for rows in taught))
    regions = max(1, *(int((~rows).sum()) for rows in taught))
    boxes, classes = np.zeros((len(batch), objects, 4), np.float32), np.full((len(batch), objects), -1, np.int64)
    spans = np.zeros((len(batch), regions, 4), np.float32)
    span_classes = np.zeros((len(batch), regions, len(CLASSES)), np.float32)
    for i, (labels, rows) in enumerate(zip(batch, taught, strict=True)):
        real, rest = labels[rows], labels[~rows]
        boxes[i, : len(real)], classes[i, : len(real)] = real.boxes, real.classes
        spans[i, : len(rest)] = rest.boxes
        span_classes[i, : len(rest)] = (rest.classes[:, None] == np.arange(len(CLASSES))) | (
            rest.classes[:, None] == ANY_CLASS
        )
    return Targets(*map(torch.from_numpy, (boxes, classes, spans, span_classes)))


def _decode_if_room(examples: Sequence[Example]) -> list[np.ndarray]:
    """All pictures, if they fit in half of the memory: decoding would otherwise starve the network."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    sample = examples[:: max(1, len(examples) // 50)]
    if np.mean([decode_image(example.image).nbytes for example in sample]) * len(examples) > memory / 2:
        return []
    with ThreadPoolExecutor() as pool:
        return list(pool.map(decode_image, (example.image for example in examples)))

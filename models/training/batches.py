"""Training batches. A batch depends only on the seed and its step, so a resumed run sees what it would have."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import torch

from streetgrid.models.devices import memory_bytes
from streetgrid.models.images import decode_image
from streetgrid.models.networks.base import Targets
from streetgrid.models.training.augment import Picture, compose, degrade, relight
from streetgrid.models.training.crowds import Cutouts, add_crowds
from streetgrid.models.training.glare import render_glare, suits_glare
from streetgrid.models.training.night import render_night
from streetgrid.models.training.recipe import Recipe
from streetgrid.schemas.classes import ANY_CLASS, Kind
from streetgrid.schemas.examples import Example
from streetgrid.schemas.fit import Fit
from streetgrid.schemas.labels import Labels

MAX_OBJECTS = 64  # per image, which bounds the assignment's memory; the rest become ignore regions
NIGHT_VEHICLES = 4  # with fewer, night would teach little, and hide the people
GLARE_ZOOM = 1.4  # glare hides near vehicles, while `render_night` serves the far ones
PEOPLE_BONUS = 1.0  # people vary more than any vehicle does
RARE_BELOW = 0.25  # an image is drawn more often if it holds a class that fewer than this share of images do


class Batches:
    def __init__(self, examples: Sequence[Example], recipe: Recipe, fit: Fit) -> None:
        self._examples, self._recipe, self._fit = examples, recipe, fit
        self._chances = np.cumsum(draw_weights(examples))
        self._decoded = _decode_if_room(examples)
        self.cutouts = Cutouts(examples if recipe.crowds else [], self._image)
        self.most_bytes = max(3 * side * side * self._count(side) for side in recipe.crop_sides)
        """Of one batch's frames."""

    def __getitem__(self, step: int) -> tuple[torch.Tensor, Targets]:
        return self.make(step, lambda shape: np.empty(shape, np.uint8))

    def make(self, step: int, room: Callable[[tuple[int, ...]], np.ndarray]) -> tuple[torch.Tensor, Targets]:
        """The step's batch, with its frames in the array that `room` gives for their shape."""
        recipe = self._recipe
        rng = np.random.default_rng([recipe.seed, step])
        side = int(rng.choice(recipe.crop_sides))
        fit = replace(self._fit, width=side, height=side) if self._fit.mode == "stretch" else self._fit
        frames, labels = room((self._count(side), side, side, 3)), []
        for frame in frames:
            glares = recipe.glare > 0 and rng.random() < recipe.glare
            zoom = (GLARE_ZOOM * recipe.zoom[0], GLARE_ZOOM * recipe.zoom[1]) if glares else recipe.zoom
            image, found = compose(lambda: self._draw(rng), side, fit, recipe.mosaic, rng, zoom)
            if rng.random() < recipe.crowds:
                image, found = add_crowds((image, found), self.cutouts, rng)
            vehicles = found.boxes[~found.ignore & (found.class_list.kinds[found.classes] == Kind.VEHICLE)]
            if glares and suits_glare(found):
                image = degrade(render_glare(image, found, rng), rng)
            elif rng.random() < recipe.night and len(vehicles) >= NIGHT_VEHICLES:
                image = degrade(render_night(image, vehicles, rng), rng)
            elif rng.random() < recipe.degrade:
                image = degrade(relight(image, rng), rng)
            frame[:] = image
            labels.append(found)
        return torch.from_numpy(frames), to_targets(labels)

    def _count(self, side: int) -> int:
        """There are fewer of larger crops, so that steps cost alike."""
        return max(2, round(self._recipe.batch_size * (min(self._recipe.crop_sides) / side) ** 2))

    def _draw(self, rng: np.random.Generator) -> Picture:
        position = int(np.searchsorted(self._chances, rng.random() * self._chances[-1]))
        return self._image(position), self._examples[position].labels

    def _image(self, position: int) -> np.ndarray:
        return self._decoded[position] if self._decoded else decode_image(self._examples[position].image)


def draw_weights(examples: Sequence[Example]) -> np.ndarray:
    """How often to draw each example: more if it holds a rare class, people, or many objects.

    Where the examples have weights, those fix each source's share, and this only divides it.
    """
    class_list = examples[0].labels.class_list
    holds = np.zeros((len(examples), len(class_list)), bool)
    for row, example in zip(holds, examples, strict=True):
        row[example.labels.classes[~example.labels.ignore]] = True
    rarity = np.sqrt(RARE_BELOW / np.maximum(holds.mean(axis=0), 0.01))
    objects = np.array([(~example.labels.ignore).sum() for example in examples])
    shows_people = 1 + PEOPLE_BONUS * holds[:, class_list.like("person")].any(axis=1)
    weights = np.maximum(shows_people, (holds * rarity).max(axis=1)) * np.sqrt(np.clip(objects, 1, 8))
    if any(example.weight is None for example in examples):
        return weights
    sources = np.unique([example.source for example in examples], return_inverse=True)[1]
    shares = np.bincount(sources, np.array([example.weight for example in examples]))
    return weights * (shares / np.bincount(sources, weights))[sources]


def to_targets(batch: Sequence[Labels]) -> Targets:
    taught = [~labels.ignore & (np.cumsum(~labels.ignore) <= MAX_OBJECTS) for labels in batch]
    objects = max(1, *(int(rows.sum()) for rows in taught))
    regions = max(1, *(int((~rows).sum()) for rows in taught))
    boxes, classes = np.zeros((len(batch), objects, 4), np.float32), np.full((len(batch), objects), -1, np.int64)
    spans = np.zeros((len(batch), regions, 4), np.float32)
    numbers = np.arange(len(batch[0].class_list))
    span_classes = np.zeros((len(batch), regions, len(numbers)), np.float32)
    for i, (labels, rows) in enumerate(zip(batch, taught, strict=True)):
        real, rest = labels[rows], labels[~rows]
        boxes[i, : len(real)], classes[i, : len(real)] = real.boxes, real.classes
        spans[i, : len(rest)] = rest.boxes
        span_classes[i, : len(rest)] = (rest.classes[:, None] == numbers) | (rest.classes[:, None] == ANY_CLASS)
    return Targets(*map(torch.from_numpy, (boxes, classes, spans, span_classes)))


def _decode_if_room(examples: Sequence[Example]) -> list[np.ndarray]:
    """All pictures, if they fit in half of the memory: decoding would otherwise starve the network."""
    sample = examples[:: max(1, len(examples) // 50)]
    if np.mean([decode_image(example.image).nbytes for example in sample]) * len(examples) > memory_bytes() / 2:
        return []
    with ThreadPoolExecutor() as pool:
        return list(pool.map(decode_image, (example.image for example in examples)))

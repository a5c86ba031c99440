"""Copy-paste that builds crowds and queues, which streets are full of and photo sets are not.

A half-hidden object keeps its whole box, so the detector learns where its feet or wheels are.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import NamedTuple

import cv2
import numpy as np

from streetgrid.models.devices import count_cores
from streetgrid.models.images import resize
from streetgrid.models.training.augment import LEAST_VISIBLE, Picture
from streetgrid.schemas.boxes import area, intersection
from streetgrid.schemas.examples import Example
from streetgrid.schemas.labels import Labels

LEAST_AREA = 44 * 44
STANDING = 1.9  # the least height of a person, in widths
MOST_PER_CLASS = 1200
MARGIN, MASK_SIDE = 0.12, 72  # GrabCut learns the background from the margin, and is slow on many pixels
LARGEST = 0.7  # of the canvas: a neighbour of anything larger would hide the scene
MOST_HIDDEN = 0.7  # of a box; beyond that its object is ignored
SHAPES_TRIED = 6


class Cutout(NamedTuple):
    pixels: np.ndarray  # RGBA, exactly the object's box
    class_index: int
    declared: frozenset[int]


class Cutouts:
    """The objects of a training set that stand clear of all others. Each is cut out when it is first drawn."""

    def __init__(self, examples: Sequence[Example], image_of: Callable[[int], np.ndarray]) -> None:
        self._examples, self._image_of = examples, image_of
        self._made: dict[tuple[int, int], Cutout | None] = {}
        places = defaultdict(list)
        for position, example in enumerate(examples):
            for row in _standing_clear(example.labels).tolist():
                places[int(example.labels.classes[row])].append((position, row))
        self._places = {index: each[:: -(-len(each) // MOST_PER_CLASS)] for index, each in places.items()}

    def draw(self, class_index: int, aspect: float | None, rng: np.random.Generator) -> Cutout | None:
        """One of about the given width over height, since a like shape means a like point of view."""
        if not (places := self._places.get(class_index)):
            return None
        tried = [places[i] for i in rng.integers(len(places), size=SHAPES_TRIED)]
        boxes = np.array([self._examples[position].labels.boxes[row] for position, row in tried])
        aspects = (boxes[:, 2] - boxes[:, 0]) / (boxes[:, 3] - boxes[:, 1])
        return self._cut(tried[int(np.abs(np.log(aspects / aspect)).argmin()) if aspect else 0])

    def cut_all(self) -> None:
        with ThreadPoolExecutor(count_cores()) as pool:
            list(pool.map(self._cut, chain(*self._places.values())))

    def _cut(self, place: tuple[int, int]) -> Cutout | None:
        if place not in self._made:
            position, row = place
            labels = self._examples[position].labels
            pixels = cut_out(self._image_of(position), labels.boxes[row])
            self._made[place] = None if pixels is None else Cutout(pixels, int(labels.classes[row]), labels.declared)
        return self._made[place]


def _standing_clear(labels: Labels) -> np.ndarray:
    boxes, sizes = labels.boxes, labels.boxes[:, 2:] - labels.boxes[:, :2]
    shared = intersection(boxes[:, None], boxes).sum(axis=1) - area(boxes)
    upright = ~np.isin(labels.classes, labels.class_list.like("person")) | (sizes[:, 1] > STANDING * sizes[:, 0])
    return np.flatnonzero(~labels.ignore & upright & (area(boxes) > LEAST_AREA) & (shared < 0.1 * area(boxes)))


def cut_out(image: np.ndarray, box: np.ndarray) -> np.ndarray | None:
    """The box's pixels as RGBA, with its background clear. None if the picture's edge cuts the object."""
    (x1, y1, x2, y2), (height, width) = np.round(box).astype(int).tolist(), image.shape[:2]
    if min(x1, y1, width - x2, height - y2) < 3:
        return None
    size = np.array([x2 - x1, y2 - y1])
    inner = np.maximum(4, size * MASK_SIDE / size.max()).astype(int)
    pad = np.ceil(inner * MARGIN).astype(int)
    extent = np.round(size * (inner + 2 * pad) / inner).astype(int)
    around = cv2.getRectSubPix(image, extent.tolist(), ((x1 + x2 - 1) / 2, (y1 + y2 - 1) / 2))
    y, x = np.ogrid[-1 : 1 : inner[1] * 1j, -1 : 1 : inner[0] * 1j]
    core = 0.35 if size[1] > STANDING * size[0] else 0.8  # a vehicle fills more of its box than a person
    guess = np.select([np.hypot(x / core, y / 0.88) < 1, x**4 + y**4 < 1], [cv2.GC_FGD, cv2.GC_PR_FGD], cv2.GC_PR_BGD)
    mask = np.pad(guess.astype(np.uint8), pad[::-1, None])
    cv2.setRNGSeed(0)
    cv2.grabCut(resize(around, mask.shape[::-1]), mask, None, None, None, 2, cv2.GC_INIT_WITH_MASK)  # type: ignore[call-overload]
    alpha = 255 * (mask[pad[1] : -pad[1], pad[0] : -pad[0]] & 1)
    if alpha.any(axis=1).mean() < 0.85 or alpha.any(axis=0).mean() < 0.65:  # it lost a head, legs or an end
        return None
    return np.dstack([image[y1:y2, x1:x2], cv2.resize(cv2.blur(alpha, (2, 2)), size.tolist())])


def add_crowds(picture: Picture, cutouts: Cutouts, rng: np.random.Generator) -> Picture:
    """Puts one to three others in front of a few of the picture's objects, and mostly a new group anywhere."""
    canvas, labels = picture
    side, all_classes = len(canvas), labels.class_list.numbers
    people, cars, heavy = (labels.class_list.like(*known) for known in (["person"], ["car"], ["truck", "bus"]))
    boxes, classes, ignore = list(labels.boxes), list(labels.classes), list(labels.ignore)
    top = np.full((side, side), -1, np.int16)  # the last cut-out that covers each pixel, by its row

    def place(cutout: Cutout, feet: np.ndarray, height: float) -> np.ndarray:
        size = np.maximum(4, np.array(cutout.pixels.shape[1::-1]) * height / len(cutout.pixels)).astype(int)
        corner = (feet - size * [0.5, 1]).astype(int)
        whole = np.concatenate([corner, corner + size])
        x1, y1, x2, y2 = shown = np.clip(whole, 0, side)
        if area(shown) > LEAST_VISIBLE * area(whole):
            pixels = resize(cutout.pixels, tuple(size))[:, :: rng.choice([-1, 1])]
            pixels = pixels[y1 - corner[1] : y2 - corner[1], x1 - corner[0] : x2 - corner[0]]
            alpha, behind = pixels[..., 3:] / np.float32(255), canvas[y1:y2, x1:x2]
            light = np.clip((behind.mean() + 20) / (pixels[..., :3].mean() + 20), 0.4, 1.3) ** 0.7
            behind[:] = np.minimum(255, alpha * light * pixels[..., :3] + (1 - alpha) * behind)
            top[y1:y2, x1:x2][alpha[..., 0] > 0.5] = len(boxes)
            for index in (cutout.class_index, *(all_classes - cutout.declared)):  # it may carry an unlabelled rider
                boxes.append(shown)
                classes.append(index)
                ignore.append(index != cutout.class_index)
        return whole

    sizes = labels.boxes[:, 2:] - labels.boxes[:, :2]
    hosts = np.flatnonzero(~labels.ignore & (sizes.min(axis=1) > 11) & (sizes.max(axis=1) < LARGEST * side))
    groups = [(labels.boxes[row], int(labels.classes[row])) for row in rng.permutation(hosts)[: rng.integers(1, 3)]]
    stray = int(rng.choice([*people * 12, *cars, *all_classes]))
    if (not groups or rng.random() < 0.9) and (cutout := cutouts.draw(stray, None, rng)):
        height = side * np.exp(rng.uniform(*np.log([0.2, 0.65] if stray in people else [0.06, 0.25])))
        groups.append((place(cutout, rng.uniform([0.1, 0.1 + height / side], 0.95) * side, height), stray))
    for box, kind in groups:
        along = rng.choice([-1, 1]) * rng.uniform(0.3, 0.8) if kind in people else rng.uniform(-0.6, 0.6)
        for _ in range(rng.integers(1, 4)):
            (width, height), feet = box[2:] - box[:2], np.array([(box[0] + box[2]) / 2, box[3]])
            next_kind = cars[0] if kind in heavy and cars and rng.random() < 0.6 else kind
            if not (cutout := cutouts.draw(next_kind, width / height, rng)):
                break
            nearer = rng.uniform(0, 0.12) if kind in people else rng.uniform(0.35, 0.8)
            step = np.array([width * (along + rng.uniform(-0.15, 0.15)), height * nearer])
            growth = rng.uniform(0.9, 1.2) * (1 if next_kind == kind else 0.6)
            box, kind = place(cutout, feet + step, min(height * growth, LARGEST * side)), next_kind

    for row, (x1, y1, x2, y2) in enumerate(np.array(boxes, int).reshape(-1, 4)):
        ignore[row] = ignore[row] or (top[y1:y2, x1:x2] > row).mean() > MOST_HIDDEN
    return canvas, labels.with_boxes(boxes, classes, ignore)

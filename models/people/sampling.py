"""Training windows: people, random background, and the background that a detector takes for people."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from streetgrid.models.devices import count_cores
from streetgrid.models.images import decode_image
from streetgrid.models.nms import Nms
from streetgrid.models.people.windows import ASPECT, Scanner
from streetgrid.schemas.boxes import Detections, area, intersection, iou, mirror_boxes
from streetgrid.schemas.classes import PERSON
from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.examples import Example

LEAST_HEIGHT, WIDEST = 56, 0.75  # of a person whom an upright window can learn from: pixels, and width over height
MOST_PEOPLE, MOST_SCANNED = 2000, 700  # they bound the time of a round
FREE_BELOW = 0.15  # the share of a window that people may cover, for it to be background
PART_OVERLAP = 0.25  # a window on a person, with less IoU than this, shows only a limb: a negative too
Sample = tuple[np.ndarray, np.ndarray]  # a picture, and a box in it
A = TypeVar("A")
B = TypeVar("B")


def in_threads(work: Callable[[A], B], items: Iterable[A]) -> Iterator[B]:
    """In order, and only a few items ahead."""
    items, cores = iter(items), count_cores()
    with ThreadPoolExecutor(cores) as pool:
        while batch := list(itertools.islice(items, 4 * cores)):
            yield from pool.map(work, batch)


def upright_people(example: Example) -> np.ndarray:
    labels, sizes = example.labels, example.labels.boxes[:, 2:] - example.labels.boxes[:, :2]
    fits = (sizes[:, 1] >= LEAST_HEIGHT) & (sizes[:, 0] <= WIDEST * sizes[:, 1])
    return labels.boxes[(labels.classes == PERSON) & ~labels.ignore & fits]


def jittered(box: np.ndarray, shift: float, growth: float, rng: np.random.Generator) -> np.ndarray:
    centre = (box[:2] + box[2:]) / 2 + rng.uniform(-shift, shift, 2) * (box[3] - box[1])
    half = (box[2:] - box[:2]) / 2 * np.exp(rng.uniform(-growth, growth))
    return np.concatenate([centre - half, centre + half])


class Samples:
    """People come from `examples`. So does the background, unless `backgrounds` are given."""

    def __init__(self, examples: Sequence[Example], backgrounds: Sequence[Example] = ()) -> None:
        peopled = [each for each in examples if len(upright_people(each))]
        if not peopled:
            raise UsageError(f"the training set holds no upright person of {LEAST_HEIGHT} pixels or more")
        self._peopled = peopled[:: -(-sum(len(upright_people(each)) for each in peopled) // MOST_PEOPLE)]
        self._backgrounds = [each for each in backgrounds or examples if PERSON in each.labels.declared]
        if not self._backgrounds:
            raise UsageError("no set of --negatives labels people, so none of it is known to be free of them")
        self._only_limbs = self._peopled[::3] if backgrounds else []

    def people(self) -> Iterator[Sample]:
        """Each also in a mirror."""
        for example in self._peopled:
            image = decode_image(example.image)
            mirrored, boxes = np.ascontiguousarray(image[:, ::-1]), upright_people(example)
            for box, mirrored_box in zip(boxes, mirror_boxes(boxes, image.shape[1]), strict=True):
                yield from ((image, box), (mirrored, mirrored_box))

    def random_windows(self, count: int, rng: np.random.Generator) -> Iterator[Sample]:
        chosen = rng.permutation(len(self._backgrounds))[:MOST_SCANNED]
        each, made = min(200, -(-count // len(chosen))), 0
        for example in (self._backgrounds[position] for position in chosen):
            image = decode_image(example.image)
            size = np.array(image.shape[1::-1])
            heights = size[1] * np.exp(rng.uniform(np.log(0.18), 0, (5 * each, 1)))
            corners = rng.uniform(size=(len(heights), 2)) * (size - heights * [ASPECT, 1])
            boxes = np.hstack([corners, corners + heights * [ASPECT, 1]])
            for box in boxes[_is_free(boxes, example)][:each]:
                made += 1
                yield image, box
        if not made:
            raise UsageError("people fill all the training pictures; give some background with --negatives")

    def hard_negatives(
        self, scanner: Scanner, floor: float, count: int, per_image: int, rng: np.random.Generator
    ) -> list[np.ndarray]:
        """The features of the best-scoring wrong windows of random pictures, until there are enough."""

        def mine(source: tuple[Example, bool]) -> list[np.ndarray]:
            example, is_background = source
            hits = scanner.scan(decode_image(example.image), floor)
            wrong = np.flatnonzero(_is_limb(hits.boxes, example) | (is_background & _is_free(hits.boxes, example)))
            wrong = wrong[np.argsort(-hits.margins[wrong], kind="stable")[: 20 * per_image]]
            # Ranks stand in for the scores, so that the survivors can be found again. Near copies teach nothing.
            ranked = Detections.of(hits.boxes[wrong], np.arange(len(wrong), 0, -1), np.zeros(len(wrong)))
            kept = len(wrong) - Nms("greedy", 0.6)(ranked, 0).scores[:per_image].astype(int)
            return [hits.features(hit) for hit in wrong[kept]]

        sources = [*((each, True) for each in self._backgrounds), *((each, False) for each in self._only_limbs)]
        found: list[np.ndarray] = []
        for features in in_threads(
            mine, (sources[position] for position in rng.permutation(len(sources))[:MOST_SCANNED])
        ):
            if len(found := found + features) >= count:
                break
        return found


def _covered(boxes: np.ndarray, by: np.ndarray) -> np.ndarray:
    return intersection(boxes[:, None], by).max(axis=1, initial=0) / area(boxes)


def _people_and_unknowns(example: Example) -> np.ndarray:
    return example.labels.boxes[example.labels.classes <= PERSON]


def _is_free(boxes: np.ndarray, example: Example) -> np.ndarray:
    return _covered(boxes, _people_and_unknowns(example)) < FREE_BELOW


def _is_limb(boxes: np.ndarray, example: Example) -> np.ndarray:
    overlap = iou(boxes[:, None], _people_and_unknowns(example)).max(axis=1, initial=0)
    unknown = example.labels.boxes[example.labels.ignore & (example.labels.classes <= PERSON)]
    return (_covered(boxes, upright_people(example)) > 0.7) & (overlap < PART_OVERLAP) & (_covered(boxes, unknown) == 0)

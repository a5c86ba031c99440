"""Latent SVM: place the model on each person, mine hard negatives, fit, and repeat. First the root, then with parts."""

import cv2
import numpy as np

from streetgrid.models.images import resize
from streetgrid.models.people.dpm.hog import FEATURES, hog_pair
from streetgrid.models.people.dpm.scanner import CELL, COLUMNS, PART_SIDE, ROWS, STEP, WINDOW, DpmScanner
from streetgrid.models.people.dpm.svm import fit_svm
from streetgrid.models.people.sampling import Samples, in_threads
from streetgrid.models.people.windows import Weights
from streetgrid.schemas.boxes import iou

ROOT_ROUNDS, PART_ROUNDS, PARTS = 3, 4, 8
NEW_NEGATIVES, MOST_NEGATIVES, PER_IMAGE = 4000, 12_000, 15
HARD_ABOVE, EASY_BELOW = -1.0, -1.15
LATENT_OVERLAP = 0.7
PENALTY, POSITIVE_WEIGHT = 0.004, 2.0
FIRST_COSTS, LEAST_QUADRATIC = (0, 0.05, 0, 0.05), 0.01
# The solver sees these features scaled, which sets how strongly their weights are held toward 0.
BIAS_SCALE, MOVE_SCALE = 5.0, 0.3
MODEL = ("root", "parts", "anchors", "costs", "bias")
ALONE = "alone."  # before the names of the root's own weights, which the parts' gain is measured against


class DpmTrainer:
    rounds = ROOT_ROUNDS + PART_ROUNDS

    def __init__(self, samples: Samples) -> None:
        self._samples = samples

    def run_round(self, number: int, state: Weights, rng: np.random.Generator) -> None:
        samples = self._samples
        if not number:
            state |= _no_parts()
            positives = [_root_features(*each) for each in samples.people()]
            negatives = [_root_features(*each) for each in samples.random_windows(NEW_NEGATIVES, rng)]
        else:
            if number == ROOT_ROUNDS:
                state |= {ALONE + name: state[name] for name in MODEL} | _first_parts(state["root"])
            scanner = DpmScanner(state)
            positives = list(in_threads(lambda person: _best_placement(scanner, *person), samples.people()))
            if number == ROOT_ROUNDS:  # untrained parts only add to the score, so the threshold follows the people's
                state["bias"] = state["bias"] + 1 - np.median(np.array(positives) @ _as_vector(state))
                scanner, state["negatives"] = DpmScanner(state), np.zeros((0, len(positives[0])), np.float32)
            found = samples.hard_negatives(scanner, HARD_ABOVE, NEW_NEGATIVES, PER_IMAGE, rng)
            negatives = [*found, *state["negatives"]][:MOST_NEGATIVES]
        _fit(state, positives, negatives, rng)

    def weights(self, state: Weights) -> tuple[Weights, bytes | None]:
        return {name: value for name, value in state.items() if name != "negatives"}, None


def _root_features(image: np.ndarray, box: np.ndarray) -> np.ndarray:
    return np.append(hog_pair(WINDOW.crop(image, box, CELL))[0][:, 1:-1, 1:-1], np.float32(1))


def _best_placement(scanner: DpmScanner, image: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The features of the best-scoring window, and placement of parts, that still covers the person well."""
    margin = 2 * CELL
    crop = WINDOW.crop(image, box, margin)
    size = np.array(crop.shape[1::-1])
    sizes = [CELL * np.round(size * STEP**level / CELL).astype(int) for level in (-1, 0, 1)]
    hits = scanner.scan_levels(((resize(crop, tuple(each)), each / size) for each in sizes), -np.inf, 0)
    covers = iou(hits.boxes, WINDOW.boxes(np.array([[margin, margin]]), np.ones(2))) > LATENT_OVERLAP
    return hits.features(int(np.where(covers, hits.margins, -np.inf).argmax()))


def _no_parts() -> Weights:
    shapes = {"parts": (0, FEATURES, PART_SIDE, PART_SIDE), "anchors": (0, 2), "costs": (0, 4)}
    return {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}


def _first_parts(root: np.ndarray) -> Weights:
    """Mirrored pairs, cut from the enlarged root where its positive weights are strongest."""
    enlarged = np.array([cv2.resize(plane, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC) for plane in root])
    energy, anchors = np.square(np.maximum(enlarged, 0)).sum(axis=0), []
    for _ in range(PARTS // 2):
        covered = np.lib.stride_tricks.sliding_window_view(energy, (PART_SIDE, PART_SIDE)).sum(axis=(2, 3))
        covered = (covered + covered[:, ::-1])[:, : (2 * COLUMNS - PART_SIDE) // 2]
        y, x = np.unravel_index(covered.argmax(), covered.shape)
        for left in (x, 2 * COLUMNS - PART_SIDE - x):
            anchors.append((left, y))
            energy[y : y + PART_SIDE, left : left + PART_SIDE] = 0
    parts = np.array([enlarged[:, y : y + PART_SIDE, x : x + PART_SIDE] for x, y in anchors]) / 4
    return {
        "parts": parts,
        "anchors": np.array(anchors, np.int32),
        "costs": np.array([FIRST_COSTS] * PARTS, np.float32),
    }


def _as_vector(state: Weights) -> np.ndarray:
    return np.concatenate([state[name].ravel() for name in ("root", "parts", "costs", "bias")])


def _fit(state: Weights, positives: list[np.ndarray], negatives: list[np.ndarray], rng: np.random.Generator) -> None:
    examples, moves = np.array([*positives, *negatives]), np.s_[-1 - state["costs"].size : -1]
    scales, floors = np.ones(examples.shape[1], np.float32), np.full(examples.shape[1], -np.inf, np.float32)
    scales[moves], scales[-1], floors[moves][1::2] = MOVE_SCALE, BIAS_SCALE, LEAST_QUADRATIC / MOVE_SCALE
    signs = np.where(np.arange(len(examples)) < len(positives), 1.0, -1.0)
    weights = scales * fit_svm(examples * scales, signs, PENALTY * np.where(signs > 0, POSITIVE_WEIGHT, 1), floors, rng)
    root, parts, costs, bias = np.split(
        weights, np.cumsum([FEATURES * ROWS * COLUMNS, state["parts"].size, state["costs"].size])
    )
    state["root"], state["bias"] = root.reshape(FEATURES, ROWS, COLUMNS), bias
    state["parts"], state["costs"] = parts.reshape(state["parts"].shape), costs.reshape(-1, 4)
    state["negatives"] = examples[(signs < 0) & (examples @ weights > EASY_BELOW)]

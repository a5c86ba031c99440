"""The parts of the three person detectors, against brute force and values worked out on paper."""

import itertools

import cv2
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from streetgrid.models.images import encode_jpeg, resize
from streetgrid.models.people.acf import scanner as acf
from streetgrid.models.people.acf.boosting import boost
from streetgrid.models.people.acf.channels import channels, fast_pyramid, triangle
from streetgrid.models.people.calibration import fit_logistic
from streetgrid.models.people.cnn.network import WindowNetwork
from streetgrid.models.people.cnn.scanner import normalise_contrast
from streetgrid.models.people.dpm import scanner as dpm
from streetgrid.models.people.dpm.distance import best_move, distance_transform
from streetgrid.models.people.dpm.hog import halve, hog_pair, normalise
from streetgrid.models.people.dpm.svm import fit_svm
from streetgrid.models.people.sampling import Samples
from streetgrid.models.people.windows import Hits, pad, strongest_gradient
from streetgrid.schemas.boxes import iou
from streetgrid.schemas.examples import Example
from streetgrid.schemas.labels import Labels

seeds = st.integers(0, 10**6)


def texture(seed, height=64, width=48):
    noise = np.random.default_rng(seed).integers(0, 256, (height // 4, width // 4, 3), np.uint8)
    return cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC)


def ramp(dx, dy, side=48):
    y, x = np.mgrid[:side, :side]
    return np.dstack([128 + dx * (x - side // 2) + dy * (y - side // 2)] * 3).astype(np.uint8)


def test_the_gradient_is_that_of_the_steepest_colour():
    image = np.dstack([ramp(1, 0)[..., 0], ramp(0, -3)[..., 0], ramp(2, 0)[..., 0]])
    magnitude, turns = strongest_gradient(image)
    assert (magnitude[9, 9], turns[9, 9]) == (6, pytest.approx(0.75, abs=1e-3))


@pytest.mark.parametrize(
    ("colour", "luv"), [((255, 255, 255), (100, 0, 0)), ((255, 0, 0), (53.24, 175.01, 37.76)), ((0, 0, 0), (0, 0, 0))]
)
def test_the_channels_of_a_flat_colour(colour, luv):
    found = channels(np.full((18, 16, 3), colour, np.uint8))
    np.testing.assert_allclose(found, np.broadcast_to([*np.divide(luv, 270), *[0] * 7], (4, 4, 10)), atol=1e-3)


@settings(max_examples=5)
@given(seeds)
def test_the_channels_equal_a_loop_over_pixels(seed):
    image = texture(seed, 24, 20)
    luv = triangle(cv2.cvtColor(image.astype(np.float32) / 255, cv2.COLOR_RGB2Luv) / 270, 1)
    edged = np.pad(luv, ((1, 1), (1, 1), (0, 0)), mode="edge")
    dx, dy = edged[1:-1, 2:] - edged[1:-1, :-2], edged[2:, 1:-1] - edged[:-2, 1:-1]
    magnitudes, expected = np.hypot(dx, dy), np.zeros((6, 5, 10))
    normalised = magnitudes.max(axis=2) / (triangle(magnitudes.max(axis=2), 5) + 0.01)
    for y, x in np.ndindex(24, 20):
        steepest = magnitudes[y, x].argmax()
        degrees = np.degrees(np.arctan2(dy[y, x, steepest], dx[y, x, steepest]))
        apart = abs((degrees - 30 * np.arange(6) + 90) % 180 - 90)
        expected[y // 4, x // 4] += np.r_[luv[y, x], normalised[y, x] * np.r_[1, np.maximum(0, 1 - apart / 30)]] / 16
    np.testing.assert_allclose(channels(image), expected, atol=5e-3)


def test_the_fast_pyramid_is_near_the_computed_one():
    image = resize(texture(0, 96, 64), (256, 384))
    levels = list(fast_pyramid(image, acf.WINDOW))
    assert len(levels) == 19  # 384 / 2 ** (18 / 8) is the last height that nearly holds a person of 88
    for level, (found, scale) in enumerate(levels[:9]):
        computed = channels(resize(image, tuple(np.round(scale * [256, 384]).astype(int))))
        assert abs(found - computed).mean() <= (0.3 * computed.std() if level % 8 else 1e-6)


def test_boosted_trees_learn_what_no_stump_can():
    rng = np.random.default_rng(0)
    points = np.repeat(rng.uniform(-1, 1, (600, 2)), 32, axis=1).astype(np.float32)  # so that both axes get tried
    inside = points[:, 0] * points[:, -1] > 0
    forest = boost(points[inside], points[~inside], 40, rng)
    assert ((votes(forest, points).sum(axis=1) > 0) == inside).mean() > 0.97


def votes(forest, rows):
    passes = rows[:, forest["features"]] >= forest["thresholds"]
    leaf = 2 * passes[..., 0] + np.where(passes[..., 0], passes[..., 2], passes[..., 1])
    return forest["leaves"][np.arange(leaf.shape[1]), leaf]


def test_the_cascade_equals_each_window_alone():
    rng, image = np.random.default_rng(1), texture(1, 96, 60)
    features = rng.integers(np.prod(acf.SHAPE), size=(30, 3))
    forest = {"features": features, "thresholds": np.full((30, 3), 0.1), "leaves": rng.normal(0.05, 0.8, (30, 4))}
    windows = [
        np.lib.stride_tricks.sliding_window_view(pad(triangle(found, 1), acf.PAD), acf.SHAPE).reshape(-1, 3920)
        for found, _ in fast_pyramid(image, acf.WINDOW)
    ]
    partial = (votes(forest, np.concatenate(windows)) + acf.CREDIT_PER_TREE).cumsum(axis=1)
    survives = (partial[:, [2, 5, 11, 23, 29]] > acf.REJECT_BELOW).all(axis=1)
    assert 0 < survives.sum() < (partial[:, -1] > acf.REJECT_BELOW).sum()
    np.testing.assert_allclose(acf.AcfScanner(forest).scan(image, -9).margins, partial[survives, -1], atol=1e-5)


@pytest.mark.parametrize(("dx", "dy", "direction"), [(2, 0, 0), (-2, 0, 9), (1, 2, 3), (1, -2, 15)])
def test_the_hog_of_a_ramp(dx, dy, direction):
    """Each block's norm leaves one bin at 0.5, which is clipped to 0.2; four of them, halved, make 0.4."""
    expected = np.zeros(31)
    expected[[direction, 18 + direction % 9]], expected[27:] = 0.4, 0.2 / np.sqrt(18)
    coarse, fine = hog_pair(ramp(dx, dy))
    assert (coarse.shape, fine.shape) == ((31, 6, 6), (31, 12, 12))
    np.testing.assert_allclose([coarse[:, 2, 3], fine[:, 5, 6]], [expected] * 2, atol=1e-5)


@settings(max_examples=10)
@given(seeds)
def test_hog_equals_a_loop_over_cells(seed):
    small = np.random.default_rng(seed).exponential(size=(8, 10, 18)).astype(np.float32) ** 3
    shares = [np.maximum(0, 1 - abs((np.arange(n) + 0.5) / 2 - np.arange(n // 2)[:, None] - 0.5)) for n in (8, 10)]
    cells = np.einsum("ay,bx,yxd->abd", *shares, small)
    np.testing.assert_allclose(halve(small), cells, rtol=1e-5)
    folded = cells[..., :9] + cells[..., 9:]
    for y, x in itertools.product((1, 2), (1, 2, 3)):
        norms = [np.linalg.norm(folded[top : top + 2, left : left + 2]) for top in (y - 1, y) for left in (x - 1, x)]
        clipped = np.minimum(np.r_[cells[y, x], folded[y, x]] / np.c_[norms], 0.2)
        expected = np.r_[clipped.sum(axis=0) / 2, clipped[:, :18].sum(axis=1) / np.sqrt(18)]
        np.testing.assert_allclose(normalise(halve(small))[:, y, x], expected, atol=1e-5)


@given(seeds)
def test_the_distance_transform_equals_trying_every_move(seed):
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=rng.integers(1, 12, 2)).astype(np.float32)
    a, b, c, d = costs = np.array([rng.normal(0, 0.3), rng.uniform(0.01, 1), rng.normal(0, 0.3), rng.uniform(0.01, 1)])
    found = distance_transform(scores, costs)
    for y, x in np.ndindex(scores.shape):
        gains = {
            (u - x, v - y): score - a * (u - x) - b * (u - x) ** 2 - c * (v - y) - d * (v - y) ** 2
            for (v, u), score in np.ndenumerate(scores)
        }
        assert [found[y, x], gains[best_move(scores, costs, x, y)]] == pytest.approx(
            [max(gains.values())] * 2, abs=1e-5
        )


def test_a_dpm_score_is_the_product_of_its_weights_and_features():
    rng = np.random.default_rng(0)
    weights = {
        "root": rng.normal(size=(31, dpm.ROWS, dpm.COLUMNS)).astype(np.float32),
        "parts": rng.normal(size=(2, 31, 6, 6)).astype(np.float32),
        "costs": np.float32([[0.1, 0.2, -0.1, 0.3]] * 2),
        "bias": np.float32([3]),
    }
    hits = dpm.DpmScanner(weights | {"anchors": np.array([[0, 1], [6, 20]])}).scan(texture(0, 104, 48), -np.inf)
    features = np.array([hits.features(hit) for hit in range(len(hits.boxes))])
    np.testing.assert_allclose(features @ np.concatenate([*map(np.ravel, weights.values())]), hits.margins, atol=1e-3)
    assert features[:, -9:-1].any(axis=0).all()  # each part has moved, along both axes


@pytest.mark.parametrize(("floor", "expected"), [(-np.inf, [0.5, -0.5]), (0.25, [1.25, 0.25])])
def test_the_svm_on_two_points(floor, expected):
    """The least weights for which w . (1, -1) is 1."""
    examples, floors = np.float32([[1, -1], [-1, 1]]), np.array([-np.inf, floor])
    found = fit_svm(examples, np.array([1, -1]), np.full(2, 9), floors, np.random.default_rng(0))
    np.testing.assert_allclose(found, expected, atol=0.02)


@torch.no_grad()
def test_the_convolutional_run_equals_the_papers_network_on_each_window():
    torch.manual_seed(0)
    network, pixels = WindowNetwork(), torch.randn(1, 72, 53, 3)
    responses = network(pixels)[0]
    assert responses.shape == (4, 3)
    for row, column in np.ndindex(4, 3):
        features = pixels[:, 4 * row : 4 * row + 60, 4 * column : 4 * column + 45].permute(0, 3, 1, 2)
        for layer in network.layers[:3]:
            features = F.avg_pool2d(F.leaky_relu(layer(features)), 2)
        person = network.classes(F.leaky_relu(network.layers[3](features))).softmax(dim=1)[0, 1].item()
        assert responses[row, column].sigmoid().item() == pytest.approx(person, abs=1e-5)


def test_contrast_normalisation_removes_brightness_and_most_of_contrast():
    board = np.dstack([np.indices((40, 40)).sum(axis=0) % 2 * 2 - 1] * 3)
    image = (board * [100, 50, 0] + [128, 60, 200]).astype(np.uint8)
    expected = [100 / np.hypot(100, 10), 50 / np.hypot(50, 10), 0]
    np.testing.assert_allclose(normalise_contrast(image)[20, 21], expected, atol=1e-3)


def test_the_logistic_fit_finds_the_true_odds():
    rng = np.random.default_rng(0)
    margins = rng.uniform(0, 100, 20_000)
    is_hit = rng.random(len(margins)) < 1 / (1 + np.exp(4 - 0.1 * margins))
    np.testing.assert_allclose(fit_logistic(margins, is_hit), [0.1, -4], rtol=0.05)


def test_no_negative_shows_a_person_or_an_unlabelled_region():
    labelled = [[10, 10, 50, 130], [100, 10, 140, 130]]
    example = Example("a", encode_jpeg(texture(0, 160, 300)), Labels.of([0, 0], labelled, [0, -1], [False, True]))
    samples, rng = Samples([example]), np.random.default_rng(0)
    assert iou(np.array([box for _, box in samples.random_windows(99, rng)])[:, None], np.array(labelled)).max() < 0.15

    class Fooled:
        def scan(self, image, floor):
            free, limb, near_copy = [200, 10, 240, 130], [20, 90, 34, 130], [201, 10, 241, 130]
            return Hits(np.float32([*labelled, free, limb, near_copy]), np.arange(5, 0, -1), lambda hit: hit)

    assert samples.hard_negatives(Fooled(), 0, 99, 9, rng) == [2, 3]
    assert [box.tolist() for _, box in samples.people()] == [labelled[0], [250, 10, 290, 130]]

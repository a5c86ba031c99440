import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streetgrid.models.nms import Nms
from streetgrid.models.predictor import Predictor
from streetgrid.schemas.boxes import Detections, iou
from streetgrid.schemas.fit import Fit

CAR = 3
NEAR = [[60, 420, 360, 620]]
FAR = [[700 + 50 * column, 100 + 60 * row, 724 + 50 * column, 124 + 60 * row] for column in range(6) for row in (0, 1)]
FARTHEST = [[760, 60, 772, 72], [900, 60, 912, 72]]


class ShortSighted:
    """Finds white patches, is surer of larger ones, and is blind to any under five pixels."""

    fit, batch_size = Fit("area", 320, 192), 3

    def __init__(self):
        self.shapes = []

    def detect(self, frames, min_score):
        self.shapes += [frame.shape for frame in frames]
        return [found[found.scores >= min_score] for found in map(self._detect_one, frames)]

    def _detect_one(self, frame):
        x, y, width, height, _ = cv2.connectedComponentsWithStats((frame[..., 0] > 127).view(np.uint8))[2][1:].T
        found = Detections.of(np.column_stack([x, y, x + width, y + height]), width / (width + 12), [CAR] * len(x))
        return found[width >= 5]


def street(boxes, shape=(768, 1280)):
    image = np.zeros((*shape, 3), np.uint8)
    for x1, y1, x2, y2 in boxes:
        image[y1:y2, x1:x2] = 255
    return image


def matches(found, boxes):
    """How many of the found boxes lie on each true one."""
    return (iou(np.array(boxes, float)[:, None], found.boxes) > 0.6).sum(axis=1).tolist()


def test_auto_finds_the_far_road_and_keeps_the_near_one():
    boxes = NEAR + FAR + FARTHEST
    (once,) = Predictor(ShortSighted(), Nms(), "model").predict([street(boxes)])
    (closer,) = Predictor(ShortSighted(), Nms()).predict([street(boxes)])
    assert matches(once, FARTHEST) == [0, 0]
    assert (matches(closer, boxes), len(closer)) == ([1] * len(boxes), len(boxes))


def test_an_object_that_the_window_cuts_gets_one_box():
    boxes = [*FAR, *([x, 300, x + 60, 460] for x in range(700, 1100, 100)), [300, 230, 900, 260]]
    (found,) = Predictor(ShortSighted(), Nms()).predict([street(boxes)])
    assert (matches(found, boxes), len(found)) == ([1] * len(boxes), len(boxes))


@pytest.mark.parametrize(
    ("image", "passes"),
    [
        (street(NEAR + FAR), 2),
        (street(NEAR), 1),  # nothing is small
        (cv2.resize(street(NEAR + FAR), (160, 96), interpolation=cv2.INTER_AREA), 1),  # there is no more to see
    ],
)
def test_it_looks_closer_only_where_that_can_gain(image, passes):
    Predictor(detector := ShortSighted(), Nms()).predict([image])
    assert detector.shapes == [(192, 320, 3)] * passes


@pytest.mark.parametrize(("size", "shape"), [(640, (384, 640, 3)), (1000, (608, 992, 3))])
def test_a_size_is_the_long_side(size, shape):
    (found,) = Predictor(detector := ShortSighted(), Nms(), size).predict([street(NEAR + FARTHEST)])
    assert (detector.shapes, matches(found, NEAR + FARTHEST)) == ([shape], [1, 1, 1])


def test_a_frame_that_a_decoder_has_shrunk_gives_boxes_in_its_own_pixels():
    predictor, image = Predictor(ShortSighted(), Nms()), street(NEAR + FAR)
    shrunk = cv2.resize(image, predictor.useful_size.size(1280, 768), interpolation=cv2.INTER_AREA)
    assert shrunk.shape == (384, 640, 3)
    assert matches(predictor.predict([shrunk], sizes=[(1280, 768)])[0], NEAR + FAR) == [1] * 13


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from([0.2, 0.35, 0.5]))
def test_boxes_depend_neither_on_the_batch_nor_on_a_lower_threshold(seed, min_score):
    rng, predictor = np.random.default_rng(seed), Predictor(ShortSighted(), Nms())
    corners = rng.integers(0, [600, 340], (4, 25, 2))
    scenes = np.concatenate([corners, corners + rng.integers(6, 30, (4, 25, 1))], axis=2)
    images = [street(boxes, shape) for boxes, shape in zip(scenes, [(384, 640), (400, 640)] * 2, strict=True)]
    for image, low in zip(images, predictor.predict(images, 0.001), strict=True):
        (alone,) = predictor.predict([image], min_score)
        assert alone.boxes.tolist() == low[low.scores >= min_score].boxes.tolist()

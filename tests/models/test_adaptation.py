"""The labels that `adapt` makes, the loss that keeps classes, and the check of its gain."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from streetgrid.models.catalog import open_trained
from streetgrid.models.images import encode_jpeg
from streetgrid.models.predictor import Predictor
from streetgrid.models.training.adaptation import label_frame, only_present_classes
from streetgrid.models.training.batches import to_targets
from streetgrid.models.training.class_drift import ClassKeepingLoss, class_drift
from streetgrid.models.training.ensemble import Ensemble, fuse
from streetgrid.models.training.gain import measure_gain
from streetgrid.models.training.recipe import STREET_FIT, STREET_NMS
from streetgrid.schemas.boxes import Detections
from streetgrid.schemas.classes import STREET_CLASSES, ClassList
from streetgrid.schemas.examples import Example
from streetgrid.schemas.labels import Labels
from support.footage import true_boxes

PERSON, CAR, TRUCK, BUS = 0, 3, 4, 5


def found_at(*rows):
    """Boxes ten pixels square, from each one's left edge, score and class."""
    return Detections.of([[x, 0, x + 10, 10] for x, *_ in rows], [row[1] for row in rows], [row[2] for row in rows])


def rows_of(labels):
    return sorted(zip(labels.boxes[:, 0].tolist(), labels.classes.tolist(), labels.ignore.tolist(), strict=True))


def test_fusion_averages_corners_votes_on_the_class_and_doubts_a_lone_box():
    passes = [
        found_at((0, 0.8, TRUCK), (0, 0.6, PERSON)),
        found_at((1, 0.6, BUS)),
        found_at((2, 0.6, BUS)),
        found_at(),
    ]
    fused = fuse(passes, STREET_CLASSES)
    assert fused.classes.tolist() == [BUS, PERSON]
    assert fused.scores.tolist() == pytest.approx([0.5, 0.15])
    assert fused.boxes[:, 0].tolist() == pytest.approx([0.9, 0])


def test_fusion_keeps_two_people_who_overlap():
    fused = fuse([found_at((0, 0.9, PERSON), (3, 0.8, PERSON))] * 2, STREET_CLASSES)
    assert fused.boxes[:, 0].tolist() == pytest.approx([0, 3])


def test_the_ensembles_passes_all_land_on_the_object():
    def find_white(frames, _):
        places = [np.argwhere(frame[..., 0] > 127)[:, ::-1] for frame in frames]
        return [Detections.of([*each.min(axis=0), *each.max(axis=0) + 1], [0.8], [CAR]) for each in places]

    image = np.zeros((180, 320, 3), np.uint8)
    image[40:100, 30:110] = 255
    detector = SimpleNamespace(fit=STREET_FIT, batch_size=1, detect=find_white)
    fused = Ensemble(Predictor(detector, STREET_NMS)).predict(image)
    assert fused.scores.tolist() == pytest.approx([0.8])
    assert fused.boxes[0].tolist() == pytest.approx([30, 40, 110, 100], abs=1)


def test_a_teacher_adds_objects_and_overrules_no_class():
    own = found_at((0, 0.9, BUS), (20, 0.1, BUS), (40, 0.2, CAR), (60, 0.1, CAR))
    ensemble = SimpleNamespace(predict=lambda _: own, classes=STREET_CLASSES)
    assert rows_of(label_frame(None, ensemble, None)) == [(0, BUS, False), (40, CAR, True)]

    theirs = found_at((1, 0.99, 0), (21, 0.99, 0), (61, 0.5, 0), (80, 0.9, 1), (100, 0.5, 1))
    teacher = SimpleNamespace(predict=lambda *_: [theirs], classes=ClassList.of(["truck", "person"]))
    assert rows_of(label_frame(None, ensemble, teacher)) == [
        (0, BUS, False), (20, BUS, False), (40, CAR, True), (60, CAR, True), (80, PERSON, False), (100, PERSON, True)
    ]  # fmt: skip


def test_an_empty_street_has_no_labels():
    ensemble = SimpleNamespace(predict=lambda _: fuse([found_at()] * 6, STREET_CLASSES), classes=STREET_CLASSES)
    assert rows_of(label_frame(None, ensemble, None)) == []


def test_adaptation_teaches_no_absent_class():
    labels = Labels.of([0, 0], list(true_boxes(0).values()), [PERSON, CAR], [False, False])
    assert only_present_classes([Example("a", b"", labels)] * 20)[0].labels.declared == {PERSON, CAR}


def test_only_a_change_between_classes_is_drift():
    old = torch.tensor([[[2.0, -20], [0, -20]]])  # an object's cell, and an empty one
    assert class_drift(old + 3, old) == 0
    assert class_drift(old + torch.tensor([[2.0, 0], [0, 0]]), old) == pytest.approx(1)
    assert class_drift(old + torch.tensor([[0.0, 2], [0, 0]]), old) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("name", ["street", "grid-9"])
def test_labels_move_all_classes_alike_and_favouring_one_costs(name):
    network, frames = open_trained(name).network().eval(), torch.zeros(1, 288, 288, 3, dtype=torch.uint8)
    targets, loss = (
        to_targets([Labels.of([0], [[90, 90, 200, 160]], [CAR], [False])]),
        ClassKeepingLoss(network, 6, 2, "cpu"),
    )
    loss(frames, targets).backward()
    for layer in network.class_layers():
        assert layer.bias.grad[:6].tolist() == pytest.approx([layer.bias.grad[0].item()] * 6, rel=1e-3, abs=1e-6)
    assert any(layer.bias.grad.any() for layer in network.class_layers())

    with torch.no_grad():
        start = loss(frames, targets)
        for layer in network.class_layers():
            layer.bias[:6] += torch.tensor([-1, -1, -1, 5, -1, -1])
        assert loss(frames, targets) - start == pytest.approx(2 * 5, rel=0.01)


OBJECTS = found_at((0, 0.9, CAR), (20, 0.9, BUS))


def missing(cars=(), buses=()):
    """A predictor for frames that each show a car and a bus, and that hold their own number. It misses some."""

    def predict(images, _):
        return [OBJECTS[np.array([image[0, 0, 0] not in missed for missed in (cars, buses)])] for image in images]

    return SimpleNamespace(predict=predict, detector=SimpleNamespace(batch_size=1))


def held_out(frames, is_sure=lambda _: True):
    return [
        Example(
            "a",
            encode_jpeg(np.full((8, 8, 3), frame, np.uint8), quality=100),
            Labels.of([0, 0], OBJECTS.boxes, OBJECTS.classes, [not is_sure(frame)] * 2),
        )
        for frame in range(frames)
    ]


@pytest.mark.parametrize(
    ("before", "after", "frames", "objection"),
    [
        (missing(range(10)), missing(range(10)), 40, "the mean changed by +0.0 points"),
        (missing([0, 1, 2, 3]), missing(), 48, "may be chance"),
        (missing(range(20)), missing(buses=range(4)), 40, "the class 'bus' got 9.9 points worse"),
        (missing(range(10)), missing(), 19, "no class has 20 sure boxes"),
    ],
)
def test_a_gain_that_is_unclear_or_harms_a_class_is_refused(before, after, frames, objection):
    assert objection in measure_gain(before, after, held_out(frames), seed=0).objection()


def test_finding_the_doubtful_objects_is_a_gain():
    gain = measure_gain(missing(range(0, 40, 4)), missing(), held_out(40, is_sure=lambda frame: frame % 4), seed=0)
    assert gain.ap == {"car": pytest.approx((0.75, 1), abs=0.01), "bus": (1, 1)}
    assert gain.objection() is None

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from streetgrid.models.catalog import open_trained
from streetgrid.models.images import encode_jpeg
from streetgrid.models.networks.street import assign, street_loss
from streetgrid.models.training import loop
from streetgrid.models.training.adaptation import only_present_classes
from streetgrid.models.training.augment import compose
from streetgrid.models.training.batches import to_targets
from streetgrid.models.training.crowds import Cutouts, add_crowds
from streetgrid.models.training.muon import Muon
from streetgrid.models.training.recipe import Budget, default_recipe, pruning_recipe
from streetgrid.models.training.split import hold_out
from streetgrid.models.training.state import TrainingState
from streetgrid.models.training.teacher import complete
from streetgrid.schemas.boxes import Detections
from streetgrid.schemas.classes import ALL_CLASSES
from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.examples import Example
from streetgrid.schemas.labels import Labels
from support.blobs import FIT
from support.footage import picture, true_boxes

PERSON, CAR, TRUCK = 0, 3, 4
POINTS = torch.tensor([[4.0, 4], [12, 4], [60, 60]])
BOXES = torch.tensor([[[0.0, 0, 16, 8], [8, 0, 16, 8], [50, 50, 70, 70]]])


def labels_of(index, declared=frozenset({PERSON, CAR})):
    return Labels.of([0, 0], list(true_boxes(index).values()), [PERSON, CAR], [False, False], declared)


def examples(count, source="a"):
    return [Example(source, encode_jpeg(picture(index)), labels_of(index)) for index in range(count)]


@pytest.mark.parametrize("seed", range(12))
def test_boxes_follow_their_objects_through_augmentation(seed):
    image, labels = compose(lambda: (picture(9), labels_of(9)), 128, FIT, 0.5, np.random.default_rng(seed))
    for index, channel in ((PERSON, 0), (CAR, 2)):
        inside = np.zeros((128, 128), bool)
        for x1, y1, x2, y2 in labels.boxes[labels.classes == index].round().astype(int):
            inside[y1:y2, x1:x2] = True
        coloured = image[..., channel].astype(int) - image[..., 1] > 100
        assert np.count_nonzero(inside ^ coloured) <= 0.1 * np.count_nonzero(inside) + 40
    assert set(labels.classes[labels.ignore]) >= ALL_CLASSES - {PERSON, CAR}


def test_an_object_goes_to_the_cells_that_fit_it():
    targets = to_targets([Labels.of([0], [[0, 0, 16, 8]], [CAR], [False])])
    _, quality = assign(BOXES, torch.full((1, 3, 6), 0.5), POINTS, targets)
    assert quality.tolist() == [pytest.approx([1, 0.5**4, 0])]


def test_a_class_is_not_taught_as_absent_where_it_is_unlabelled():
    logits = torch.zeros(1, 3, 6, requires_grad=True)
    street_loss(BOXES, logits, POINTS, to_targets([Labels.of([0], [[40, 40, 80, 80]], [PERSON], [True])])).backward()
    assert (logits.grad == 0).nonzero().tolist() == [[0, 2, PERSON]]


@pytest.mark.parametrize("seed", range(5))
def test_a_source_is_never_split(seed):
    sets = [each for name, count in zip("abcd", (10, 2, 3, 5), strict=True) for each in examples(1, name) * count]
    training, held = hold_out(sets, 0.25, seed)
    assert 0 < len(held) == 20 - len(training) <= 5
    assert not {each.source for each in training} & {each.source for each in held}
    assert hold_out(sets[:10], 0.25, seed) == (sets[:10], [])


def test_the_teacher_adds_only_what_a_source_lacks():
    labels = Labels.of([0], [[0, 0, 10, 10]], [CAR], [False], frozenset({CAR, TRUCK}))
    boxes = [[0, 0, 10, 11], [20, 0, 30, 10], [40, 0, 50, 10], [60, 0, 70, 10]]
    whole = complete(labels, Detections.of(boxes, [0.99, 0.9, 0.85, 0.5], [TRUCK, PERSON, CAR, PERSON]))
    assert list(zip(whole.boxes[:, 0], whole.classes, whole.ignore, strict=True)) == [
        (0, CAR, False), (20, PERSON, False), (40, CAR, True), (60, PERSON, True)
    ]  # fmt: skip
    assert whole.declared == ALL_CLASSES


def test_adaptation_teaches_no_absent_class():
    complete_sets = [replace(each, labels=labels_of(0, ALL_CLASSES)) for each in examples(1)] * 20
    assert only_present_classes(complete_sets)[0].labels.declared == {PERSON, CAR}


@pytest.mark.parametrize("prunes", [False, True])
def test_a_killed_run_resumes_to_the_same_weights(prunes, tmp_path, monkeypatch):
    recipe = replace(default_recipe("street", None, "cpu", batch_size=2), crop_sides=(64,))
    recipe = pruning_recipe(recipe, 0.2) if prunes else recipe
    monkeypatch.setattr("streetgrid.models.training.start.PRUNING_PICTURES", 2)
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY_S", 0)
    kept = []
    monkeypatch.setattr(loop, "save_model", lambda network, *_: kept.append(network.state_dict()))

    def train(folder, recipe=recipe):
        return loop.train(examples(4), [], recipe, Budget(None, 4), "cpu", tmp_path / folder)

    def learn_until_killed(state, *arguments, learn=TrainingState.learn):
        if state.step == 2:
            raise KeyboardInterrupt
        return learn(state, *arguments)

    train("clean")
    with monkeypatch.context() as patch:
        patch.setattr(TrainingState, "learn", learn_until_killed)
        with pytest.raises(KeyboardInterrupt):
            train("killed")
    with pytest.raises(UsageError, match="unfinished run with seed 0, not 1"):
        train("killed", replace(recipe, seed=1))
    assert json.loads(train("killed").to_json())["training"][-1]["steps"] == 4
    torch.testing.assert_close(*kept, rtol=0, atol=0)
    start = open_trained("street").network().state_dict()
    assert not torch.equal(start["box_heads.0.1.weight"], kept[0]["box_heads.0.1.weight"])


@pytest.mark.parametrize("seed", range(8))
def test_pasted_objects_get_their_boxes(seed):
    source = np.full((200, 200, 3), 120, np.uint8)
    source[20:140, 20:60], source[150:195, 80:170] = (230, 30, 30), (30, 30, 230)
    labels = Labels.of([0, 0], [[20, 20, 60, 140], [80, 150, 170, 195]], [PERSON, CAR], [False, False])
    cutouts = Cutouts([Example("a", b"", labels)], lambda _: source)
    image, crowded = add_crowds(
        (np.pad(source, ((0, 120), (0, 120), (0, 0)), "edge"), labels), cutouts, np.random.default_rng(seed)
    )
    assert len(crowded) > len(labels)
    np.testing.assert_array_equal(crowded.boxes[:2], labels.boxes)  # however much is hidden
    for index, channel in ((PERSON, 0), (CAR, 2)):
        outside = image[..., channel].astype(int) - image[..., 1] > 50
        for x1, y1, x2, y2 in crowded.boxes[crowded.classes == index].astype(int):
            outside[y1:y2, x1:x2] = False
        assert not outside.any()


def test_muon_steps_alike_in_every_direction():
    kernel = torch.zeros(16, 16, 1, 1, requires_grad=True)
    kernel.grad = torch.diag(torch.logspace(0, 1.5, 16)).view(16, 16, 1, 1)
    Muon([{"params": [kernel], "lr": 1.0, "weight_decay": 0}], has_bfloat16=False).step()
    assert -kernel.detach()[..., 0, 0].diag() == pytest.approx([0.2 * 4] * 16, rel=0.35)

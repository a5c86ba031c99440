import copy
import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from streetgrid.models.catalog import open_trained
from streetgrid.models.images import encode_jpeg
from streetgrid.models.networks.base import Targets
from streetgrid.models.networks.grid import BOX_OUTPUTS
from streetgrid.models.networks.street import assign, street_loss
from streetgrid.models.training import loop
from streetgrid.models.training.augment import compose
from streetgrid.models.training.batches import draw_weights, to_targets
from streetgrid.models.training.crowds import Cutouts, add_crowds
from streetgrid.models.training.depthwise import speed_up_depthwise
from streetgrid.models.training.feeding import jittered
from streetgrid.models.training.glare import render_glare, suits_glare
from streetgrid.models.training.muon import Muon
from streetgrid.models.training.new_classes import change_classes, with_nearest_classes
from streetgrid.models.training.night import render_night
from streetgrid.models.training.recipe import Budget, default_recipe, pruning_recipe
from streetgrid.models.training.split import hold_out
from streetgrid.models.training.state import TrainingState
from streetgrid.models.training.teacher import complete
from streetgrid.schemas.boxes import Detections
from streetgrid.schemas.classes import ALL_CLASSES, STREET_CLASSES, ClassList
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
    _, quality, _ = assign(BOXES, torch.full((1, 3, 6), 0.5), POINTS, targets)
    assert quality.tolist() == [pytest.approx([1, 0.5**4, 0])]


def test_a_class_is_not_taught_as_absent_where_it_is_unlabelled():
    logits = torch.zeros(1, 3, 6, requires_grad=True)
    street_loss(BOXES, logits, POINTS, to_targets([Labels.of([0], [[40, 40, 80, 80]], [PERSON], [True])])).backward()
    assert (logits.grad == 0).nonzero().tolist() == [[0, 2, PERSON]]


def test_a_second_box_on_a_labelled_object_is_taught_as_wrong_in_an_ignore_region(monkeypatch):
    monkeypatch.setattr("streetgrid.models.networks.street.CELLS_PER_OBJECT", 1)
    logits, boxes = torch.zeros(1, 3, 6, requires_grad=True), [[0, 0, 16, 8], [0, 0, 80, 80]]
    street_loss(BOXES, logits, POINTS, to_targets([Labels.of([0, 0], boxes, [PERSON] * 2, [False, True])])).backward()
    assert logits.grad[0, :, PERSON].sign().tolist() == [-1, 1, 0]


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
    Muon([{"params": [kernel], "lr": torch.tensor(1.0), "weight_decay": 0}], has_bfloat16=False).step()
    assert -kernel.detach()[..., 0, 0].diag() == pytest.approx([0.2 * 4] * 16, rel=0.35)


@pytest.mark.parametrize(("side", "stride", "pixels"), [(3, 1, 9), (3, 2, 10), (5, 1, 10), (5, 2, 9), (7, 2, 12)])
def test_the_fast_depthwise_layer_has_the_plain_ones_gradients(side, stride, pixels):
    torch.manual_seed(0)
    plain = torch.nn.Conv2d(8, 8, side, stride, side // 2, groups=8, bias=False)
    speed_up_depthwise(fast := copy.deepcopy(plain))
    features = torch.randn(2, 8, pixels, pixels + 1, requires_grad=True)
    gradients = [torch.autograd.grad(each(features).square().sum(), [features, each.weight]) for each in (plain, fast)]
    assert type(fast) is not type(plain)
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ["street", "grid-9"])
def test_a_new_class_starts_as_the_nearest_known_one(name):
    network, frames = open_trained(name).network(), torch.from_numpy(np.tile(picture(0)[None], (1, 2, 2, 1)))

    def logits():
        output = network.predict(frames)
        return output[1] if name == "street" else output[..., :-BOX_OUTPUTS]

    boxes, before = network(frames)[0], logits()
    change_classes(network, STREET_CLASSES, ClassList.of(["van", "pedestrian", "car", "scooter"]))
    torch.testing.assert_close(logits(), before[..., [CAR, PERSON, CAR, 2]])
    torch.testing.assert_close(network(frames)[0], boxes)


def test_a_class_with_an_unknown_name_is_like_what_the_model_takes_it_for(model):
    classes = ClassList.of(["Fußgänger", "Kastenwagen", "Mülltonne"])
    boxes = [*true_boxes(0).values(), (60, 0, 90, 30)]
    labels = Labels.of([0] * 3, boxes, [0, 1, 2], [False] * 3, class_list=classes)
    images = [encode_jpeg(picture(0), quality) for quality in range(85, 100)]  # the stand-in's scores are a checksum
    found = with_nearest_classes([Example("a", image, labels) for image in images], open_trained(str(model)))
    assert found[0].labels.class_list.nearest == ("person", "car", None)


def test_weights_fix_each_sources_share():
    weighted = [replace(each, weight=3 / 2) for each in examples(2, "a")] + [replace(examples(1, "b")[0], weight=7)]
    assert draw_weights(weighted) == pytest.approx([1.5, 1.5, 7])


@pytest.mark.parametrize("seed", range(5))
def test_night_is_dark_but_for_the_lamps_of_its_vehicles(seed):
    night = render_night(
        np.full((200, 200, 3), 150, np.uint8), np.array([[60.0, 80, 130, 140]]), np.random.default_rng(seed)
    )
    assert np.median(night) < 150
    assert night[80:140, 60:130, 0].max() > np.median(night) + 80


@pytest.mark.parametrize("seed", range(4))
def test_an_echo_moves_the_labels_with_the_pixels(seed):
    torch.manual_seed(seed)
    frames = torch.zeros(8, 96, 96, 3, dtype=torch.uint8)
    frames[:, 30:70, 20:44] = 255
    box = torch.tensor([20.0, 30, 44, 70]).expand(8, 1, 4)
    frames, targets = jittered(frames, Targets(box, torch.zeros(8, 1, dtype=torch.long), box, torch.ones(8, 1, 6)))
    for frame, moved, region in zip(frames, targets.boxes[:, 0], targets.regions[:, 0], strict=True):
        rows, columns = np.nonzero(frame[..., 0].numpy() > 120)
        assert moved.tolist() == pytest.approx([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], abs=0.8)
        assert region.tolist() == moved.tolist()
    assert (targets.boxes != box).any(dim=-1).all()


@pytest.mark.parametrize("seed", range(8))
def test_glare_lights_its_vehicles_and_leaves_the_picture_alone(seed):
    image = np.full((192, 224, 3), 150, np.uint8)
    labels = Labels.of([0, 0], [[20, 60, 90, 150], [130, 70, 200, 160]], [3, 4], [False, False])
    glare = render_glare(image, labels, np.random.default_rng(seed))
    assert (glare.shape, glare.dtype) == (image.shape, np.uint8)
    assert glare[60:160, 20:200].max() > np.median(glare) + 30
    assert (image == 150).all()


def test_glare_is_for_traffic():
    def labels(*classes):
        return Labels.of([0] * len(classes), [[0, 0, 9, 9]] * len(classes), classes, [False] * len(classes))

    assert suits_glare(labels(0, 3))
    assert not suits_glare(labels(0, 0, 0, 3))
    assert not suits_glare(labels())

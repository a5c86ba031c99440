"""Liu's detector, against values worked out by hand. Lengths are in cells of 32 pixels."""

import math

import pytest
import torch

from streetgrid.models.catalog import open_trained
from streetgrid.models.networks import grid
from streetgrid.models.networks.grid import ANCHORS, compete, grid_boxes, grid_loss, usable_anchors
from streetgrid.models.training.batches import to_targets
from streetgrid.models.training.recipe import default_recipe
from streetgrid.schemas.labels import Labels

N, CAR, NEVER = 9, 3, -30.0


def silent():
    """An output with no confidence anywhere, and every class equally likely."""
    output = torch.zeros(1, N, N, 36)
    output[..., 10::5] = NEVER
    return output


def confidence_of(anchor):
    return 6 + 5 * ANCHORS.index(anchor) + 4


def targets(*boxes, ignore=False):
    pixels = [[32 * side for side in box] for box in boxes]
    return to_targets([Labels.of([0] * len(boxes), pixels, [CAR] * len(boxes), [ignore] * len(boxes))])


@pytest.mark.parametrize("cells", [9, 11, 13])
def test_the_output_is_n_by_n_by_36(cells):
    model = open_trained(f"grid-{cells}")
    width, height = model.record.fit.size(1920, 1080)
    assert model.network().predict(torch.zeros(1, height, width, 3, dtype=torch.uint8)).shape == (1, cells, cells, 36)


def test_anchors_and_scores():
    output = silent()
    output[0, 4, 5, CAR], output[0, 4, 5, confidence_of((2, 4))] = math.log(15), 0  # probability 0.75, confidence 0.5
    boxes, scores = grid_boxes(output)
    boxes = boxes.view(N, N, 6, 4)[4, 5] / 32
    assert (boxes[:, 2:] - boxes[:, :2]).tolist() == [[1, 1], [1, 2], [2, 1], [2, 2], [2, 4], [4, 2]]
    assert boxes[4].tolist() == [4.5, 2.5, 6.5, 6.5]
    assert scores.view(N, N, 6, 6)[4, 5, 4, CAR] == scores.max() == pytest.approx(0.375)


def test_anchors_across_the_border_give_no_box_and_no_loss():
    usable = usable_anchors(N, N, torch.device("cpu"))
    assert usable.sum(0).tolist() == [9 * 9, 9 * 7, 7 * 9, 7 * 7, 7 * 5, 5 * 7]
    output = silent()
    output[0, 1, 4, confidence_of((2, 4))] = 5
    assert grid_boxes(output)[1].max() == pytest.approx(0)
    assert grid_loss(output, targets()) == pytest.approx(0)


@pytest.mark.parametrize(
    ("size", "anchor"),
    [
        ((1, 2), (1, 2)),
        ((5, 2), (4, 2)),
        ((1, 1.3), (1, 1)),  # IoUs 0.769 and 0.65: the larger is 15.5% worse
        ((1, 1.4), (1, 2)),  # 0.714 and 0.7: within lambda, so the larger wins
        ((2, 2.7), (2, 4)),  # 0.741 and 0.675
    ],
)
def test_anchors_compete_by_the_scale_rule(size, anchor):
    assert ANCHORS[compete(torch.tensor([size], dtype=torch.float32), torch.ones(1, 6, dtype=torch.bool))] == anchor


def test_the_compound_loss():
    # The 2x2 anchor of cell (4, 4) predicts itself, centred on (4.5, 4.5), with confidence 0.5.
    output = silent()
    output[0, 4, 4, confidence_of((2, 2))] = 0
    output[0, 7, 7, confidence_of((1, 1))] = 0
    overlap = 3.75 / (4 + 4.5 - 3.75)  # with a box of 2.25 x 2, centred on (4.75, 4.5)
    expected = (
        0.25**2
        + (math.sqrt(2.25) - math.sqrt(2)) ** 2
        + 0.2 * math.log(overlap) ** 2
        + 0.2 * ((5 / 6) ** 2 + 5 / 6**2)
        + (0.5 - overlap) ** 2
        + 0.1 * 0.5**2
    )
    assert grid_loss(output, targets([3.625, 3.5, 5.875, 5.5])) == pytest.approx(expected)


def test_only_the_hardest_empty_anchors_add_loss(monkeypatch):
    monkeypatch.setattr(grid, "HARD_EXAMPLES", 2)
    output = silent()
    output[0, 2, 2:5, confidence_of((1, 1))] = torch.tensor([0.5, 0.9, 0.8]).logit()
    assert grid_loss(output, targets()) == pytest.approx(0.1 * (0.9**2 + 0.8**2))


def test_a_cell_is_no_negative_for_a_class_that_is_unlabelled_there():
    output = silent()
    output[0, 2, 2, confidence_of((1, 1))], output[0, 2, 2, CAR] = 0, math.log(15)
    assert grid_loss(output, targets([0, 0, 4, 4], ignore=True)) == pytest.approx(0.1 * 0.5**2 * 0.25)


def test_the_papers_training():
    recipe = default_recipe("grid-9", "any backbone", "cpu")
    assert recipe.crop_sides == (288, 352, 416)
    assert recipe.weight_decay == 0  # so AdamW is Adam
    rates = [recipe.rate(step, step / 1000) for step in (30, 400, 700, 1000)]
    assert rates == pytest.approx([0.01, 0.01, 0.0055, 0.001], rel=0.01)

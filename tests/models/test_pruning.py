import pytest
import safetensors.torch
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from streetgrid.models.catalog import open_trained
from streetgrid.models.networks.base import Backbone
from streetgrid.models.networks.build import dump_weights, load_network
from streetgrid.models.networks.street import Street
from streetgrid.models.training.pruning.distillation import distillation_loss
from streetgrid.models.training.pruning.groups import find_channel_groups
from streetgrid.models.training.pruning.measuring import Statistics
from streetgrid.models.training.pruning.surgeon import BLOCK, cuts, prune
from streetgrid.schemas.errors import UsageError


@pytest.fixture
def frames():
    torch.manual_seed(0)
    return torch.randint(0, 256, (2, 96, 128, 3), dtype=torch.uint8)


def arithmetic(network, frames):
    with FlopCounterMode(display=False) as counter:
        network(frames)
    return counter.get_total_flops()


def statistics_of(patches, sensitivity):
    return Statistics(patches.mean(0), patches.T @ patches / len(patches), sensitivity)


@pytest.mark.parametrize("side", [1, 3])
def test_channels_that_others_explain_are_dropped_at_no_loss(side):
    torch.manual_seed(0)
    sources = torch.randn(2000, BLOCK, side, side, dtype=torch.double)
    patches, kernel = torch.cat([sources, 2 * sources + 3], dim=1), torch.randn(5, 2 * BLOCK, side, side).double()
    _, narrow = cuts(kernel, statistics_of(patches.flatten(1), torch.eye(5).double()))
    assert sorted((narrow.kept % BLOCK).tolist()) == list(range(BLOCK))
    found = patches[:, narrow.kept].flatten(1) @ narrow.kernel.flatten(1).T + narrow.shift
    torch.testing.assert_close(found, patches.flatten(1) @ kernel.flatten(1).T, atol=0.05, rtol=0)


def test_what_the_detections_depend_on_is_kept():
    """Each output copies one channel. The even ones are ten times as loud, but only the odd ones matter."""
    torch.manual_seed(0)
    patches = torch.randn(2000, 2 * BLOCK).double() * torch.tensor([10, 1]).repeat(BLOCK)
    sensitivity = torch.tensor([1e-4, 1]).repeat(BLOCK).diag().double()
    _, narrow = cuts(torch.eye(2 * BLOCK)[..., None, None], statistics_of(patches, sensitivity))
    assert narrow.kept.tolist() == list(range(1, 2 * BLOCK, 2))


@pytest.mark.parametrize("backbone", ["mobilenetv4_conv_small", "resnet18", "efficientnet_b0", "regnetx_002"])
def test_a_group_is_all_that_depends_on_its_channels(backbone, frames):
    """So shuffling them changes nothing, whatever sums, gates and groups the backbone has."""
    network = Street(Backbone(backbone, pretrained=False), 6)
    for norm in (layer for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)):
        norm.momentum = 1
    network(frames)  # untrained norms would let the signal die away
    before, groups = network.eval().predict(frames)[1], find_channel_groups(network)
    for group in groups:
        order = torch.randperm(group.consumer.in_channels)
        group.narrow(order, group.consumer.weight[:, order], torch.zeros(group.consumer.out_channels))
    assert len(groups) >= 11  # those of the pyramid and the heads
    torch.testing.assert_close(network.predict(frames)[1], before, atol=1e-3, rtol=0)


def test_narrowing_shifts_the_consumers_outputs(frames):
    """A channel that never varies can go, if its share of each output is added back."""
    network = open_trained("street").network()
    groups = [each for each in find_channel_groups(network) if each.consumer.kernel_size == (1, 1)]
    with torch.no_grad():
        for group in groups:
            group.producers[0].weight[0], group.producers[0].bias[0] = 0, 0.5
    before = network.predict(frames)[1]
    for group in groups:
        kernel = group.consumer.weight
        group.narrow(torch.arange(1, kernel.shape[1]), kernel[:, 1:], 0.5 * kernel[:, 0, 0, 0])
    torch.testing.assert_close(network.predict(frames)[1], before, atol=1e-3, rtol=0)


def test_a_pruned_network_is_as_small_as_asked_and_loads_again(frames):
    model = open_trained("street")
    network = model.network()
    whole = arithmetic(network, frames)
    assert 0.3 <= prune(network, [frames], 0.3) < 0.35
    assert arithmetic(network, frames) / whole == pytest.approx(0.7, abs=0.05)
    loaded = load_network(model.record, dump_weights(network), "pruned")
    torch.testing.assert_close(loaded.state_dict(), network.state_dict(), atol=1e-6, rtol=1e-3)  # stored in 16 bits


def test_weights_of_every_width_load_but_not_widths_that_disagree(frames):
    record = open_trained("street").record
    whole = Street(Backbone(record.backbone, pretrained=False), 6).eval()
    assert arithmetic(load_network(record, dump_weights(whole), "whole"), frames) == arithmetic(whole, frames)
    weights = safetensors.torch.load(dump_weights(whole))
    weights["box_heads.0.1.weight"] = torch.zeros(4, 7, 1, 1)
    with pytest.raises(UsageError, match="odd does not hold this model's weights"):
        load_network(record, safetensors.torch.save(weights), "odd")


def test_distillation_counts_a_box_only_where_there_is_an_object():
    boxes, logits = torch.tensor([[[0.0, 0, 100, 100]] * 2]), torch.tensor([[[30.0], [-30.0]]])
    first, second = (torch.eye(8)[index].view(1, 2, 4) for index in (0, 4))
    assert distillation_loss(boxes + second, logits, boxes, logits) == pytest.approx(0, abs=1e-6)
    assert distillation_loss(boxes + first, logits, boxes, logits) == pytest.approx(20 * 0.01**2 / 2, rel=1e-3)
    assert distillation_loss(boxes, logits * torch.tensor([[0], [1]]), boxes, logits) == pytest.approx(0.693, abs=1e-3)

"""What each layer costs, what it reads, and how much the detections depend on what it writes."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from streetgrid.models.networks.street import Street
from streetgrid.models.networks.tracing import blank_frame, watching
from streetgrid.models.training.pruning.distillation import spread_of_errors

DEPTHWISE_COST = 3  # of a multiplication there, which waits on memory, against one in a dense layer
CELLS_DRAWN = 8192  # from each batch


class Statistics(NamedTuple):
    """A patch is what a kernel covers at one cell."""

    mean: Tensor  # of the patches
    products: Tensor  # the mean of their outer products
    sensitivity: Tensor  # (outputs, outputs): the curvature of the distillation loss


def observe(network: Street, convs: Sequence[nn.Conv2d], batches: Iterable[Tensor]) -> dict[nn.Conv2d, Statistics]:
    means = dict.fromkeys(convs, Statistics(*torch.zeros(3)))
    seen: dict[nn.Conv2d, tuple[Tensor, Tensor]] = {}
    for count, frames in enumerate(batches, 1):
        with watching(convs, lambda conv, inputs, output: seen.update({conv: (inputs[0].detach(), output)})):
            boxes, logits, _ = network.predict(frames.to(network.backbone.mean.device))
        gradients = torch.autograd.grad(spread_of_errors(boxes, logits), [seen[conv][1] for conv in convs])
        for conv, gradient in zip(convs, gradients, strict=True):
            pairs = zip(means[conv], _of_batch(conv, seen[conv][0], gradient), strict=True)
            means[conv] = Statistics(*(mean + (new.double().cpu() - mean) / count for mean, new in pairs))
    return means


def _of_batch(conv: nn.Conv2d, given: Tensor, gradient: Tensor) -> Statistics:
    """Cells are drawn by how much they matter, so that the fit is best on objects, not on the sky."""
    rows = gradient.permute(0, 2, 3, 1).flatten(0, 2)
    cells, draws = torch.multinomial(rows.square().sum(1) + 1e-20, CELLS_DRAWN, True).unique(return_counts=True)
    image, y, x = torch.unravel_index(cells, (len(gradient), *gradient.shape[2:]))
    side, stride = conv.kernel_size[0], conv.stride[0]
    windows = F.pad(given, [side // 2] * 4).unfold(2, side, stride).unfold(3, side, stride)
    patches = windows[image, :, y, x].flatten(1).double()
    weighted = patches * (draws[:, None] / CELLS_DRAWN)
    return Statistics(weighted.sum(0), weighted.T @ patches, rows.T @ rows)


@torch.no_grad()
def measure_costs(network: Street) -> dict[nn.Module, float]:
    """Each convolution's work on a small frame."""
    costs: dict[nn.Module, float] = {}

    def count(conv: nn.Conv2d, _: object, output: Tensor) -> None:
        costs[conv] = output.numel() * conv.weight[0].numel() * (DEPTHWISE_COST if conv.groups > 1 else 1)

    with watching((layer for layer in network.modules() if isinstance(layer, nn.Conv2d)), count):
        network(blank_frame(network.backbone.mean.device))
    return costs

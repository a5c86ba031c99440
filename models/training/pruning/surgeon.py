"""Choosing channels to drop, as in Optimal Brain Surgeon: the rest take over what they can of their work."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from streetgrid.models.networks.street import Street
from streetgrid.models.training.pruning.groups import ChannelGroup, find_channel_groups
from streetgrid.models.training.pruning.measuring import Statistics, measure_costs, observe

BLOCK = 16  # widths stay multiples of this, which the runtime's kernels need
DAMPING = 1e-4  # of the mean variance; it bounds what a nearly silent channel is asked to take over


class Cut(NamedTuple):
    """One way to narrow a group."""

    harm: float
    kept: Tensor
    kernel: Tensor
    shift: Tensor


def prune(network: Street, batches: Iterable[Tensor], share: float) -> float:
    """Drops channels until about `share` of the arithmetic is gone, and returns the share that is."""
    groups = find_channel_groups(network.eval())
    seen, costs = observe(network, [each.consumer for each in groups], batches), measure_costs(network)
    narrower = {each: cuts(each.consumer.weight.detach(), seen[each.consumer]) for each in groups}
    chosen = {each: next(narrower[each]) for each in groups}
    offers = {each: cut for each in groups if (cut := next(narrower[each], None))}

    def share_left(choice: Mapping[ChannelGroup, Cut]) -> float:
        left = dict(costs)
        for group, cut in choice.items():
            for layer in left.keys() & {*group.producers, group.consumer}:
                left[layer] *= len(cut.kept) / group.consumer.in_channels
        return sum(left.values()) / sum(costs.values())

    def harm_per_saving(group: ChannelGroup) -> float:
        saving = share_left(chosen) - share_left(chosen | {group: offers[group]})
        return (offers[group].harm - chosen[group].harm) / saving

    while (dropped := 1 - share_left(chosen)) < share and offers:
        cheapest = min(offers, key=harm_per_saving)
        chosen[cheapest] = offers.pop(cheapest)
        if cut := next(narrower[cheapest], None):
            offers[cheapest] = cut
    # In order: a consumer's new kernel has all of its outputs, which the next group may then narrow.
    for group, cut in chosen.items():
        group.narrow(cut.kept, cut.kernel, cut.shift)
    return dropped


def cuts(kernel: Tensor, seen: Statistics) -> Iterator[Cut]:
    """The consumer at each width, from the whole down to one block, dropping the least missed channel each time."""
    outputs, channels, *window = kernel.shape
    mean, covariance = seen.mean, seen.products - torch.outer(seen.mean, seen.mean)
    inverse = torch.linalg.inv(covariance + (DAMPING * covariance.diag().mean() + 1e-12) * torch.eye(len(mean)))
    trained = kernel.flatten(1).double().cpu()
    weights, weighted = trained.clone(), seen.sensitivity @ trained
    taps, alive, harm = window[0] * window[1], torch.ones(channels, dtype=torch.bool), 0.0
    for width in range(channels, 0, -1):
        kept = alive.nonzero()[:, 0]
        if width == channels or width % BLOCK == 0:
            narrow = weights.view(kernel.shape)[:, kept]
            yield Cut(harm, kept.to(kernel.device), narrow.to(kernel), ((trained - weights) @ mean).to(kernel))
        if width <= BLOCK:
            return
        own = torch.linalg.inv(inverse.view(channels, taps, channels, taps)[kept, :, kept])
        pull = torch.einsum("oci,ocj->cij", *(each.view(outputs, channels, taps) for each in (weights, weighted)))
        least, best = (own * pull[kept]).sum((1, 2)).min(0)
        columns = slice(taps * int(kept[best]), taps * int(kept[best] + 1))
        takeover = own[best] @ inverse[columns]
        for matrix in (weights, weighted, inverse):
            matrix.addmm_(matrix[:, columns].clone(), takeover, alpha=-1)
        alive[kept[best]], harm = False, harm + least.item()

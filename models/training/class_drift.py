"""A loss that lets a network learn where objects are, but holds it to its old opinion of what they are."""

import copy

import torch
from torch import Tensor

from streetgrid.models.networks.base import Network, Targets
from streetgrid.models.networks.tracing import watching


class ClassKeepingLoss:
    """Wraps a network's loss, so that labels change how sure a cell is of an object, but not which class it prefers.

    Otherwise footage that shows only cars raises the score of "car" on every vehicle, and trucks become cars. As the
    shared layers learn, the classes would still drift apart, so `class_drift` is added, against the starting network.
    """

    def __init__(self, network: Network, classes: int, weight: float, device: str) -> None:
        self._network, self._classes, self._weight = network, classes, weight
        self._start = copy.deepcopy(network).eval().requires_grad_(False)
        self._start.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def __call__(self, frames: Tensor, targets: Targets) -> Tensor:
        old: list[Tensor] = []
        new: list[Tensor] = []

        def shift_alike(_layer: object, _inputs: object, output: Tensor) -> Tensor:
            before = old[len(new)]
            new.append(output[:, : self._classes].float())
            shifted = before + (new[-1] - before).mean(dim=1, keepdim=True)
            return torch.cat([shifted, output[:, self._classes :].float()], dim=1)

        with watching(self._start.class_layers(), lambda *call: old.append(call[-1][:, : self._classes].float())):
            self._start.predict(frames)
        with watching(self._network.class_layers(), shift_alike):
            loss = self._network.loss(frames, targets)
        logits, old_logits = (torch.cat([level.flatten(2) for level in levels], dim=2) for levels in (new, old))
        return loss + self._weight * class_drift(logits, old_logits)


def class_drift(logits: Tensor, old_logits: Tensor) -> Tensor:
    """Returns how far the gaps between the classes' logits have moved, in the cells that held an object.

    Both are (batch, classes, cells). A change that raises or lowers all classes of a cell alike costs nothing.
    """
    weights = old_logits.sigmoid().amax(dim=1)
    return (weights * (logits - old_logits).var(dim=1, correction=0)).sum() / weights.sum()

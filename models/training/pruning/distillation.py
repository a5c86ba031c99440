"""How far a network's detections are from another's."""

import torch
import torch.nn.functional as F
from torch import Tensor

from streetgrid.models.networks.base import Targets
from streetgrid.models.networks.street import Street
from streetgrid.models.runtimes.cuda import fold_batch_norms

BOX_WEIGHT = 20.0


class Distillation:
    """The loss of a pruned network against the whole one, in every cell and class. It needs no labels."""

    def __init__(self, pruned: Street, whole: Street, device: str) -> None:
        self._pruned, self._whole = pruned, fold_batch_norms(whole)
        self._whole.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def __call__(self, frames: Tensor, _: Targets) -> Tensor:
        with torch.no_grad():
            wanted = self._whole.predict(frames)[:2]
        found = self._pruned.predict(frames)[:2]
        with torch.autocast(frames.device.type, enabled=False):
            return distillation_loss(*found, *wanted)


def distillation_loss(boxes: Tensor, logits: Tensor, true_boxes: Tensor, true_logits: Tensor) -> Tensor:
    """The divergence of each cell's scores, plus its box's error as far as it holds an object. 0 for the same."""
    scores = true_logits.sigmoid()
    entropy, cross = (F.binary_cross_entropy_with_logits(x, scores, reduction="sum") for x in (true_logits, logits))
    misses = F.huber_loss((boxes - true_boxes) / _sizes(true_boxes), torch.zeros_like(boxes), "none", delta=0.05)
    objectness = scores.amax(-1, keepdim=True)
    return (cross - entropy + BOX_WEIGHT * (misses * objectness).sum()) / objectness.sum().clamp(min=1)


def spread_of_errors(boxes: Tensor, logits: Tensor) -> Tensor:
    """A random sum of the outputs, whose gradients have the curvature of `distillation_loss` as their covariance."""
    scores = logits.detach().sigmoid()
    box_spread = (BOX_WEIGHT * scores.amax(-1, keepdim=True)).sqrt() / _sizes(boxes.detach())
    terms = ((scores * (1 - scores)).sqrt() * logits, box_spread * boxes)
    return torch.cat([(term * torch.randn_like(term)).flatten() for term in terms]).sum()


def _sizes(boxes: Tensor) -> Tensor:
    return (boxes[..., 2:] - boxes[..., :2]).clamp(min=4).tile(2)

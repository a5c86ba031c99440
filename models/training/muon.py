"""Muon (Jordan et al. 2024): momentum whose every direction takes an equal step, so few steps go further."""

import math

import torch
from timm.optim.muon import zeropower_via_newtonschulz
from torch import Tensor

MOMENTUM = 0.95
NEWTON_SCHULZ = [(3.4445, -4.7750, 2.0315)]
ADAM_RMS = 0.2  # of a typical AdamW step. Matching it lets both optimisers share their rate and weight decay
LEAST_SIDE = 16


def suits_muon(parameter: Tensor) -> bool:
    """Kernels that mix many channels into many. Depthwise kernels and the output layers are no such matrices."""
    return parameter.ndim == 4 and min(parameter.shape[:2]) >= LEAST_SIDE


class Muon(torch.optim.Optimizer):
    """timm's and torch's compute in bfloat16 only, which most CPUs emulate at a fraction of their speed.

    Each group's `lr` is a tensor.
    """

    def __init__(self, groups: list[dict], has_bfloat16: bool) -> None:
        super().__init__(groups, {})
        self._precision = torch.bfloat16 if has_bfloat16 else torch.float32

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for kernel in group["params"]:
                velocity = self.state[kernel].setdefault("velocity", torch.zeros_like(kernel))
                velocity.lerp_(kernel.grad, 1 - MOMENTUM)
                ahead = kernel.grad.lerp(velocity, MOMENTUM).flatten(1)
                step = zeropower_via_newtonschulz(ahead, 5, NEWTON_SCHULZ, dtype=self._precision)
                kernel.mul_(1 - group["lr"] * group["weight_decay"])
                kernel.addcmul_(step.reshape(kernel.shape), group["lr"], value=-ADAM_RMS * math.sqrt(max(ahead.shape)))

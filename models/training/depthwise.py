"""Faster gradients for depthwise convolutions on a CPU.

oneDNN has depthwise kernels for the weights' gradient only up to three columns, and for the input's gradient it picks
a general kernel when there is a stride. Those two cases took over a third of a training step. Here both are put in
terms of the fast kernels, with the same result.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.grad import conv2d_weight

FAST_COLUMNS = 3


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Tensor, kernel: Tensor, stride: int) -> Tensor:
        context.save_for_backward(features, kernel)
        context.stride = stride
        return F.conv2d(features, kernel, None, stride, kernel.shape[-1] // 2, groups=len(kernel))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        features, kernel = context.saved_tensors
        of_features, of_kernel, _ = context.needs_input_grad
        return (
            _input_gradient(gradient, features, kernel, context.stride) if of_features else None,
            _kernel_gradient(gradient, features, kernel, context.stride) if of_kernel else None,
            None,
        )


def _input_gradient(gradient: Tensor, features: Tensor, kernel: Tensor, stride: int) -> Tensor:
    """A convolution with the flipped kernel, over the gradient with zeros where the stride skipped."""
    if stride > 1:
        spaced = torch.zeros_like(features)
        spaced[..., ::stride, ::stride] = gradient
        gradient = spaced
    return F.conv2d(gradient, kernel.flip(2, 3), padding=kernel.shape[-1] // 2, groups=len(kernel))


def _kernel_gradient(gradient: Tensor, features: Tensor, kernel: Tensor, stride: int) -> Tensor:
    """A few of the kernel's columns at a time."""
    channels, side = len(kernel), kernel.shape[-1]
    pad = side // 2
    if side <= FAST_COLUMNS:
        return conv2d_weight(features, kernel.shape, gradient, stride, pad, groups=channels)
    parts = []
    for first in range(0, side, FAST_COLUMNS):
        columns = min(FAST_COLUMNS, side - first)
        under = F.pad(features, (pad - first, first + columns - 1 - pad, pad, pad))  # what those columns pass over
        parts.append(conv2d_weight(under, (channels, 1, side, columns), gradient, stride, groups=channels))
    return torch.cat(parts, dim=3)


class DepthwiseConv2d(nn.Conv2d):
    def forward(self, features: Tensor) -> Tensor:
        precision = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else features.dtype
        return _Depthwise.apply(features.to(precision), self.weight.to(precision), self.stride[0])


def speed_up_depthwise(network: nn.Module) -> None:
    """Changes how the network's plain depthwise layers compute, and none of its weights."""
    for layer in network.modules():
        if type(layer) is nn.Conv2d and layer.groups == layer.out_channels == layer.in_channels and layer.bias is None:
            side, stride = layer.kernel_size[0], layer.stride[0]
            shape = (layer.kernel_size, layer.stride, layer.padding, layer.dilation)
            if side % 2 and shape == ((side, side), (stride, stride), (side // 2, side // 2), (1, 1)):
                layer.__class__ = DepthwiseConv2d

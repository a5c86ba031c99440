"""What the detectors share: a pretrained backbone, plain layers, and the interface of the training loop."""

import logging
from typing import Any, NamedTuple

import timm
import torch
from timm.layers import ConvBnAct
from torch import Tensor, nn

from streetgrid.models.networks.tracing import BLANK_SIDE, blank_frame, watching
from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.fit import STRIDE

STRIDES = (8, 16, STRIDE)


class Targets(NamedTuple):
    """A batch's labels, padded to the fullest image."""

    boxes: Tensor  # (batch, objects, 4)
    classes: Tensor  # (batch, objects), -1 for padding
    regions: Tensor  # (batch, regions, 4): where some classes are unlabelled
    region_classes: Tensor  # (batch, regions, classes): 1 for those classes

    def unlabelled_at(self, points: Tensor) -> Tensor:
        """(batch, points, classes): true where a class must not be taught as absent."""
        return contains(self.regions, points).transpose(1, 2).float() @ self.region_classes > 0


def contains(boxes: Tensor, points: Tensor) -> Tensor:
    """(batch, boxes, points): whether each box holds each point."""
    x1, y1, x2, y2 = boxes[..., None].unbind(-2)
    x, y = points.unbind(-1)
    return (x1 < x) & (x < x2) & (y1 < y) & (y < y2)


def corners(centres: Tensor, sizes: Tensor) -> Tensor:
    return torch.cat([centres - sizes / 2, centres + sizes / 2], dim=-1)


def iou_and_union(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Broadcasts over the leading dimensions."""
    (ax1, ay1, ax2, ay2), (bx1, by1, bx2, by2) = a.unbind(-1), b.unbind(-1)
    shared = (ax2.minimum(bx2) - ax1.maximum(bx1)).clamp(min=0) * (ay2.minimum(by2) - ay1.maximum(by1)).clamp(min=0)
    union = ((ax2 - ax1) * (ay2 - ay1) + (bx2 - bx1) * (by2 - by1) - shared).clamp(min=1e-9)
    return shared / union, union


def cell_centres(rows: int, columns: int, device: torch.device) -> Tensor:
    """(rows * columns, 2): the x and y of each cell's centre, in cells."""
    y, x = torch.meshgrid(torch.arange(rows, device=device), torch.arange(columns, device=device), indexing="ij")
    return torch.stack([x, y], dim=-1).reshape(-1, 2).float() + 0.5


def conv(
    inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1, relu: bool = True
) -> nn.Sequential:
    """Only operators that ONNX Runtime fuses, and keeps in its blocked layout."""
    layers = [
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False),
        nn.BatchNorm2d(outputs),
    ]
    return nn.Sequential(*layers, *([nn.ReLU(inplace=True)] if relu else []))


def separable(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(conv(inputs, inputs, kernel, stride, groups=inputs, relu=False), conv(inputs, outputs))


class Residual(nn.Module):
    """Mixes over space, then over channels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mix = nn.Sequential(separable(width, 2 * width, kernel=5), conv(2 * width, width, relu=False))

    def forward(self, features: Tensor) -> Tensor:
        return features + self.mix(features)


class Backbone(nn.Module):
    """A timm network that turns (batch, height, width, 3) uint8 RGB into features at `STRIDES`."""

    mean: Tensor
    gain: Tensor

    def __init__(self, name: str, pretrained: bool) -> None:
        super().__init__()
        logging.getLogger("timm").setLevel(logging.ERROR)  # it warns that the classifier's weights are unused
        try:
            self.body = timm.create_model(
                name.removeprefix("timm/"), pretrained=pretrained, features_only=True, out_indices=(-3, -2, -1)
            )
        except (RuntimeError, OSError) as error:
            raise UsageError(f"cannot load the backbone {name}: {str(error).splitlines()[0]}") from error
        if tuple(self.body.feature_info.reduction()) != STRIDES:
            raise UsageError(f"the backbone {name} has no features at strides {STRIDES}; choose a convolutional one")
        blocks = getattr(self.body, "blocks", None)
        if blocks is not None and all(isinstance(layer, ConvBnAct) for layer in blocks[-1].children()):
            blocks[-1] = nn.Identity()  # a MobileNet ends by widening its features for the classifier
        config = self.body.pretrained_cfg
        self.register_buffer("mean", 255 * torch.tensor(config["mean"]).view(3, 1, 1))
        self.register_buffer("gain", 1 / (255 * torch.tensor(config["std"]).view(3, 1, 1)))

    def widths(self) -> list[int]:
        return [level.shape[1] for level in self._try_out()]

    @torch.no_grad()
    def _try_out(self) -> list[Tensor]:
        """The features of a small blank frame, which leaves the norms' statistics as they are."""
        was_training = self.training
        levels = self.eval()(blank_frame(self.mean.device))
        self.train(was_training)
        return levels

    def stem(self) -> list[nn.Module]:
        """The layers before the first grid's stride. They cost much, and ImageNet has taught them all they need."""
        layers: list[nn.Module] = []

        def watch(layer: nn.Module, _: object, output: Tensor) -> None:
            if output.shape[-1] > BLANK_SIDE // STRIDES[0]:
                layers.append(layer)

        weighted = [layer for layer in self.body.modules() if isinstance(layer, nn.Conv2d | nn.BatchNorm2d)]
        with watching(weighted, watch):
            self._try_out()
        return layers

    def forward(self, frames: Tensor) -> list[Tensor]:
        return self.body((frames.permute(0, 3, 1, 2).to(self.mean.dtype) - self.mean) * self.gain)


class Network(nn.Module):
    """Calling a network gives (batch, n, 4) boxes in input pixels and (batch, n, classes) scores."""

    backbone: Backbone
    pyramid: nn.Module

    def class_layers(self) -> list[nn.Conv2d]:
        """The last layers, whose first outputs are the classes' logits."""
        raise NotImplementedError

    def predict(self, frames: Tensor) -> Any:
        """The raw output, from which both the boxes and the loss follow."""
        raise NotImplementedError

    def loss(self, frames: Tensor, targets: Targets) -> Tensor:
        raise NotImplementedError

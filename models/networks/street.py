"""`street`: a one-stage detector with grids at three strides, so that distant people still get a cell."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from streetgrid.models.networks.base import (
    STRIDES,
    Backbone,
    Network,
    Residual,
    Targets,
    cell_centres,
    contains,
    conv,
    corners,
    iou_and_union,
    separable,
)

WIDTHS = (64, 96, 128)  # the finest grid has most cells, so it gets fewest channels
CELLS_PER_OBJECT = 10
BOX_WEIGHT = 2.5
SAME_OBJECT = 0.3  # IoU


class Pyramid(nn.Module):
    """Passes context down to the fine grid, then detail back up."""

    def __init__(self, inputs: list[int]) -> None:
        super().__init__()
        fine, middle, coarse = WIDTHS
        self.entries = nn.ModuleList(conv(given, width) for given, width in zip(inputs, WIDTHS, strict=True))
        self.coarse_down, self.middle_down, self.fine = Residual(coarse), Residual(middle), Residual(fine)
        self.middle_up, self.coarse_up = Residual(middle), Residual(coarse)
        self.from_coarse = nn.Sequential(conv(coarse, middle), nn.Upsample(scale_factor=2))
        self.from_middle = nn.Sequential(conv(middle, fine), nn.Upsample(scale_factor=2))
        self.to_middle, self.to_coarse = separable(fine, middle, stride=2), separable(middle, coarse, stride=2)

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        fine, middle, coarse = (entry(level) for entry, level in zip(self.entries, levels, strict=True))
        coarse = self.coarse_down(coarse)
        middle = self.middle_down(middle + self.from_coarse(coarse))
        fine = self.fine(fine + self.from_middle(middle))
        middle = self.middle_up(middle + self.to_middle(fine))
        return [fine, middle, self.coarse_up(coarse + self.to_coarse(middle))]


def _head(width: int, outputs: int, bias: float) -> nn.Sequential:
    last = nn.Conv2d(width, outputs, 1)
    nn.init.normal_(last.weight, std=0.01)
    last.bias = nn.Parameter(torch.full((outputs,), bias))
    return nn.Sequential(separable(width, width), last)


class Street(Network):
    def __init__(self, backbone: Backbone, classes: int) -> None:
        super().__init__()
        self.backbone = backbone
        self.pyramid = Pyramid(backbone.widths())
        self.box_heads = nn.ModuleList(_head(width, 4, 0.0) for width in WIDTHS)
        self.class_heads = nn.ModuleList(_head(width, classes, math.log(0.003)) for width in WIDTHS)

    def class_layers(self) -> list[nn.Conv2d]:
        return [head[-1] for head in self.class_heads]  # type: ignore[index]

    def predict(self, frames: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Every cell's box, class logits and centre, in float32 whatever the layers compute in."""
        boxes, logits, points = [], [], []
        levels = self.pyramid(self.backbone(frames))
        for level, stride, box_head, class_head in zip(levels, STRIDES, self.box_heads, self.class_heads, strict=True):
            centres = cell_centres(level.shape[2], level.shape[3], level.device) * stride
            shift, log_size = box_head(level).flatten(2).transpose(1, 2).float().chunk(2, dim=-1)
            boxes.append(corners(centres + shift * stride, log_size.clamp(max=4).exp() * (4 * stride)))
            logits.append(class_head(level).flatten(2).transpose(1, 2).float())
            points.append(centres)
        return torch.cat(boxes, dim=1), torch.cat(logits, dim=1), torch.cat(points)

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        boxes, logits, _ = self.predict(frames)
        return boxes, logits.sigmoid()

    def loss(self, frames: Tensor, targets: Targets) -> Tensor:
        boxes, logits, points = self.predict(frames)
        with torch.autocast(frames.device.type, enabled=False):
            return street_loss(boxes, logits, points, targets)


def street_loss(boxes: Tensor, logits: Tensor, points: Tensor, targets: Targets) -> Tensor:
    """Cross-entropy toward each cell's quality, plus GIoU on the cells that own an object."""
    owner, quality, fit = assign(boxes.detach(), logits.detach().sigmoid(), points, targets)
    classes = targets.classes[..., None] == torch.arange(logits.shape[-1], device=owner.device)
    wanted = classes.gather(1, owner[..., None].expand_as(logits)) * quality[..., None]
    # A second box on a labelled object is wrong even where others of its class are unlabelled.
    is_second = (fit > SAME_OBJECT).transpose(1, 2).float() @ classes.float() > 0
    taught = ~targets.unlabelled_at(points) | (wanted > 0) | is_second
    class_loss = (F.binary_cross_entropy_with_logits(logits, wanted, reduction="none") * taught).sum()

    truth = targets.boxes.gather(1, owner[..., None].expand(-1, -1, 4))
    overlap, union = iou_and_union(boxes, truth)
    span = boxes[..., 2:].maximum(truth[..., 2:]) - boxes[..., :2].minimum(truth[..., :2])
    hull = (span[..., 0] * span[..., 1]).clamp(min=1e-9)
    box_loss = ((2 - overlap - union / hull) * quality).sum()
    return (class_loss + BOX_WEIGHT * box_loss) / quality.sum().clamp(min=1)


def assign(boxes: Tensor, scores: Tensor, points: Tensor, targets: Targets) -> tuple[Tensor, Tensor, Tensor]:
    """Task-aligned assignment: an object goes to the cells in it that already score and fit it best.

    Returns each cell's object, and the score that it should give it: 0 for background, else up to the best IoU.
    Last comes (batch, objects, cells): the IoU of each object with the boxes of the cells in it.
    """
    centres = (targets.boxes[..., :2] + targets.boxes[..., 2:]) / 2
    # An object smaller than a cell might hold no cell's centre.
    reach = corners(centres, (targets.boxes[..., 2:] - targets.boxes[..., :2]).clamp(min=1.5 * STRIDES[0]))
    inside = contains(reach, points) & (targets.classes >= 0)[..., None]
    fit = overlap = iou_and_union(targets.boxes[:, :, None], boxes[:, None])[0] * inside
    own_class = targets.classes.clamp(min=0)[..., None].expand_as(overlap)
    fitness = scores.transpose(1, 2).gather(1, own_class).sqrt() * overlap**4

    best = fitness.topk(min(CELLS_PER_OBJECT, len(points)), dim=-1, sorted=False).indices
    overlap = torch.zeros_like(overlap).scatter(-1, best, overlap.gather(-1, best))
    owned, owner = overlap.max(dim=1, keepdim=True)  # a cell that two objects want goes to the better fit
    overlap = torch.zeros_like(overlap).scatter(1, owner, owned)
    fitness = fitness * (overlap > 0)
    quality = fitness * (overlap.amax(-1, keepdim=True) / fitness.amax(-1, keepdim=True).clamp(min=1e-20))
    return owner[:, 0], quality.gather(1, owner)[:, 0], fit

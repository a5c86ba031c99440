"""`grid-N`: the detector of Liu (2018), with one N x N x 36 output. docs/models.md says how we read the paper."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from streetgrid.models.networks.base import (
    Backbone,
    Network,
    Residual,
    Targets,
    cell_centres,
    conv,
    corners,
    iou_and_union,
)
from streetgrid.models.networks.street import WIDTHS, Pyramid
from streetgrid.schemas.fit import STRIDE

ANCHORS = ((1, 1), (1, 2), (2, 1), (2, 2), (2, 4), (4, 2))  # width and height, in cells
BOX_OUTPUTS = 5 * len(ANCHORS)  # they follow the classes, so six classes make 36 outputs
WIDTH = 256
IOU_WEIGHT, CLASS_WEIGHT, NO_OBJECT_WEIGHT = 0.2, 0.2, 0.1
LEAST_IOU = 0.01  # keeps the logarithm finite
TOLERANCE = 0.15  # the scale rule's lambda
HARD_EXAMPLES = 64  # empty anchors that add loss, per image


class Grid(Network):
    """Fully convolutional: a square input of N x `STRIDE` pixels gives an N x N grid."""

    def __init__(self, backbone: Backbone, classes: int, with_pyramid: bool = False) -> None:
        super().__init__()
        self.backbone = backbone
        self.pyramid = Pyramid(backbone.widths()) if with_pyramid else nn.Identity()
        fine, middle, coarse = WIDTHS if with_pyramid else backbone.widths()
        self.from_fine = conv(fine, middle, 3, stride=2)
        self.from_middle = conv(2 * middle, WIDTH, 3, stride=2)
        last = nn.Conv2d(WIDTH, classes + BOX_OUTPUTS, 1)
        nn.init.normal_(last.weight, std=0.001)
        last.bias = nn.Parameter(torch.tensor([0.0] * classes + [0.0, 0.0, 0.0, 0.0, -2.0] * len(ANCHORS)))
        self.head = nn.Sequential(
            conv(WIDTH + coarse, WIDTH), *(Residual(WIDTH) for _ in range(3)), conv(WIDTH, WIDTH), last
        )

    def class_layers(self) -> list[nn.Conv2d]:
        return [self.head[-1]]  # type: ignore[list-item]

    def predict(self, frames: Tensor) -> Tensor:
        """(batch, N, N, 36): class logits, then x, y, width, height and confidence for each anchor."""
        fine, middle, coarse = self.pyramid(self.backbone(frames))
        detail = self.from_middle(torch.cat([self.from_fine(fine), middle], dim=1))
        return self.head(torch.cat([detail, coarse], dim=1)).permute(0, 2, 3, 1).float()

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        return grid_boxes(self.predict(frames))

    def loss(self, frames: Tensor, targets: Targets) -> Tensor:
        output = self.predict(frames)
        with torch.autocast(frames.device.type, enabled=False):
            return grid_loss(output, targets)


def _anchor_sizes(device: torch.device) -> Tensor:
    """`ANCHORS` as a tensor, made on the device: a CUDA graph cannot hold a copy from the host."""
    return torch.stack([torch.full((), float(side), device=device) for anchor in ANCHORS for side in anchor]).view(
        -1, 2
    )


def usable_anchors(rows: int, columns: int, device: torch.device) -> Tensor:
    """(cells, anchors): false where an anchor crosses the image's border."""
    x, y = cell_centres(rows, columns, device)[:, None].unbind(-1)
    half_width, half_height = (_anchor_sizes(device) / 2).unbind(-1)
    return (x >= half_width) & (y >= half_height) & (x + half_width <= columns) & (y + half_height <= rows)


def decode(output: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Centres and sizes in cells, (batch, cells, anchors, 2); confidences; and each cell's class probabilities."""
    cells = output.flatten(1, 2)
    anchors = cells[..., -BOX_OUTPUTS:].unflatten(-1, (len(ANCHORS), 5))
    centres = cell_centres(output.shape[1], output.shape[2], output.device)[:, None] + anchors[..., :2].tanh()
    sizes = anchors[..., 2:4].clamp(max=3).exp() * _anchor_sizes(output.device)
    return centres, sizes, anchors[..., 4].sigmoid(), cells[..., :-BOX_OUTPUTS].softmax(dim=-1)


def grid_boxes(output: Tensor) -> tuple[Tensor, Tensor]:
    """Boxes in pixels, and scores: confidence times class probability."""
    centres, sizes, confidence, classes = decode(output)
    confidence = confidence * usable_anchors(output.shape[1], output.shape[2], output.device)
    return (corners(centres, sizes) * STRIDE).flatten(1, 2), (confidence[..., None] * classes[:, :, None]).flatten(1, 2)


def compete(sizes: Tensor, usable: Tensor) -> Tensor:
    """The anchor that answers for each object of the given (..., 2) size, by the scale rule.

    The best fit wins, unless an anchor that contains it fits within `TOLERANCE` as well: then the largest such.
    """
    anchors = _anchor_sizes(sizes.device)
    shared = sizes[..., None, :].minimum(anchors).prod(-1)
    fit = shared / (sizes.prod(-1, keepdim=True) + anchors.prod(-1) - shared) * usable
    best_fit, best = fit.max(dim=-1, keepdim=True)
    rivals = (anchors >= anchors[best]).all(-1) & (best_fit - fit < TOLERANCE * best_fit)
    return (rivals * anchors.prod(-1)).argmax(dim=-1)


def grid_loss(output: Tensor, targets: Targets) -> Tensor:
    """The paper's compound loss, per image, with lengths in cells."""
    batch, rows, columns, _ = output.shape
    centres, sizes, confidence, classes = decode(output)
    usable = usable_anchors(rows, columns, output.device)

    truth = targets.boxes / STRIDE
    true_centres, true_sizes = (truth[..., :2] + truth[..., 2:]) / 2, truth[..., 2:] - truth[..., :2]
    cell = true_centres[..., 1].long().clamp(0, rows - 1) * columns + true_centres[..., 0].long().clamp(0, columns - 1)
    anchor = compete(true_sizes, usable[cell])
    slot, real = cell * len(ANCHORS) + anchor, targets.classes >= 0
    # An anchor can learn one box only: of the objects that claim it, the first.
    real = real & ~((slot[:, :, None] == slot[:, None]) & real[:, None]).tril(-1).any(-1)

    image = torch.arange(batch, device=output.device)[:, None]
    centre, size = centres[image, cell, anchor], sizes[image, cell, anchor]
    overlap = iou_and_union(corners(centre, size), truth)[0]
    wanted = F.one_hot(targets.classes.clamp(min=0), classes.shape[-1])
    # The softmax passes its gradient straight through. Its own vanishes for a rare class, which then never recovers.
    logits = output.flatten(1, 2)[image, cell, :-BOX_OUTPUTS]
    chances = classes.detach()[image, cell] + (logits - logits.detach())
    object_loss = (
        (centre - true_centres).square().sum(-1)
        + (size.sqrt() - true_sizes.sqrt()).square().sum(-1)
        + IOU_WEIGHT * overlap.clamp(min=LEAST_IOU).log().square()
        + CLASS_WEIGHT * (chances - wanted).square().sum(-1)
        + (confidence[image, cell, anchor] - overlap.detach()).square()
    )

    # A cell is no negative example for a class that is unlabelled there.
    unlabelled = targets.unlabelled_at(cell_centres(rows, columns, output.device) * STRIDE)
    known = (classes.detach() * ~unlabelled).sum(-1, keepdim=True)
    claimed = confidence.new_zeros(batch, usable.numel()).scatter_add(1, slot, real.float()) > 0
    empty_loss = (confidence.square() * usable * known).flatten(1) * ~claimed
    hardest = empty_loss.topk(min(HARD_EXAMPLES, usable.numel()), dim=1).values
    return ((object_loss * real).sum() + NO_OBJECT_WEIGHT * hardest.sum()) / batch

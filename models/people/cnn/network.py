"""The paper's four convolutions."""

import torch.nn.functional as F
from torch import Tensor, nn

LAYERS = ((10, (5, 4)), (15, (5, 4)), (20, (5, 4)), (25, (4, 3)))  # filters, and their height and width


class WindowNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        inputs = [3, *(filters for filters, _ in LAYERS)]
        self.layers = nn.ModuleList(nn.Conv2d(given, *layer) for given, layer in zip(inputs, LAYERS, strict=False))
        self.classes = nn.Conv2d(inputs[-1], 2, 1)
        for layer in (*self.layers, self.classes):
            nn.init.kaiming_normal_(layer.weight)

    def forward(self, pixels: Tensor) -> Tensor:
        """(batch, rows, columns): the softmax's log-odds of a person, for a window every 4 pixels.

        The last pooling keeps all its phases, and the last convolution skips over them. Each window's result is that of
        the plain network, whose windows would be 8 pixels apart.
        """
        features, (*first, last) = pixels.permute(0, 3, 1, 2), self.layers
        for layer, stride in zip(first, (2, 2, 1), strict=True):
            features = F.avg_pool2d(F.leaky_relu(layer(features)), 2, stride)
        logits = self.classes(F.leaky_relu(F.conv2d(features, last.weight, last.bias, dilation=2)))  # type: ignore[arg-type]
        return logits[:, 1] - logits[:, 0]

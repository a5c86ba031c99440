"""Where a network can be narrowed."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.autograd.graph import Node

from streetgrid.models.networks.base import Network
from streetgrid.models.networks.tracing import blank_frame
from streetgrid.models.networks.widths import replace_tensor

Layer = nn.Conv2d | nn.BatchNorm2d
_ACTIVATIONS = ("Relu", "Silu", "Gelu", "Hardswish", "Hardtanh")


@dataclass(frozen=True)
class ChannelGroup:
    """Channels that one convolution makes and only one other mixes, so that nothing else depends on their number."""

    producers: tuple[Layer, ...]  # last first: the norms and depthwise layers on the way, and that convolution
    consumer: nn.Conv2d
    consumer_norm: nn.BatchNorm2d | None

    @torch.no_grad()
    def narrow(self, kept: Tensor, kernel: Tensor, shift: Tensor) -> None:
        """Keeps only some channels. The consumer takes a new kernel, and `shift` is added to its outputs."""
        for layer in self.producers:
            for part, value in layer.state_dict().items():
                if value.ndim:
                    replace_tensor(layer, part, value[kept])
        replace_tensor(self.consumer, "weight", kernel)
        if self.consumer_norm is not None:
            self.consumer_norm.get_buffer("running_mean").sub_(shift)
        else:
            self.consumer.get_parameter("bias").add_(shift)


def find_channel_groups(network: Network) -> list[ChannelGroup]:
    """In the order in which they run. The graph that autograd records tells what reads what, in any backbone."""
    layers = [layer for layer in network.modules() if isinstance(layer, Layer)]
    boxes, scores = network(blank_frame(network.backbone.mean.device))
    readers = _readers((boxes.sum() + scores.sum()).grad_fn)
    users = {node.variable: nodes[0] for node, nodes in readers.items() if hasattr(node, "variable")}
    layer_at = {users[layer.weight]: layer for layer in layers if layer.weight in users}

    def producers_of(node: Node) -> tuple[Layer, ...]:
        producers: list[Layer] = []
        while (source := node.next_functions[0][0]) and len(readers[source]) == 1:
            node, layer = source, layer_at.get(source)
            if layer and _mixes(layer):
                return (*producers, layer)
            if layer and _keeps_apart(layer):
                producers.append(layer)
            elif not node.name().startswith(_ACTIVATIONS):
                break
        return ()

    groups = []
    for node, consumer in sorted(layer_at.items(), key=lambda item: item[0]._sequence_nr()):  # type: ignore[attr-defined]
        after = layer_at.get(readers[node][0])
        norm = after if isinstance(after, nn.BatchNorm2d) else None
        can_shift = norm or consumer.bias is not None
        if isinstance(consumer, nn.Conv2d) and _mixes(consumer) and can_shift and (producers := producers_of(node)):
            groups.append(ChannelGroup(producers, consumer, norm))
    return groups


def _mixes(layer: Layer) -> bool:
    return isinstance(layer, nn.Conv2d) and layer.groups == 1


def _keeps_apart(layer: Layer) -> bool:
    return isinstance(layer, nn.BatchNorm2d) or layer.groups == layer.in_channels == layer.out_channels


def _readers(root: Node) -> dict[Node, list[Node]]:
    readers, pending = defaultdict(list), [root]
    while pending:
        for source in _sources(node := pending.pop()):
            if source not in readers:
                pending.append(source)
            readers[source].append(node)
    return dict(readers)


def _sources(node: Node) -> Iterator[Node]:
    return (source for source, _ in node.next_functions if source is not None)

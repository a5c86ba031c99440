"""Changing how many channels a network's layers have."""

from collections.abc import Mapping

from torch import Tensor, nn


def adopt(network: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """Loads weights whose layers may be narrower than the network's. Raises `RuntimeError` if they are another's."""
    for name, layer in network.named_modules():
        if isinstance(layer, nn.Conv2d | nn.BatchNorm2d):
            for part, value in layer.state_dict().items():
                given = weights.get(f"{name}.{part}")
                if given is not None and given.shape != value.shape and given.shape[2:] == value.shape[2:]:
                    replace_tensor(layer, part, value.new_empty(given.shape))
    network.load_state_dict(weights)


def replace_tensor(layer: nn.Conv2d | nn.BatchNorm2d, part: str, value: Tensor) -> None:
    is_parameter = isinstance(getattr(layer, part), nn.Parameter)
    setattr(layer, part, nn.Parameter(value.contiguous()) if is_parameter else value)
    if isinstance(layer, nn.BatchNorm2d):
        layer.num_features = len(layer.weight)
    else:
        layer.groups = len(layer.weight) if layer.groups > 1 else 1
        layer.out_channels, layer.in_channels = len(layer.weight), layer.weight.shape[1] * layer.groups

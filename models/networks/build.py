"""Networks from records, and their weights to and from safetensors."""

import safetensors.torch
from safetensors import SafetensorError

from streetgrid.models.networks.base import Backbone, Network
from streetgrid.models.networks.grid import Grid
from streetgrid.models.networks.street import Street
from streetgrid.models.networks.tracing import blank_frame
from streetgrid.models.networks.widths import adopt
from streetgrid.models.record import ModelRecord
from streetgrid.schemas.errors import UsageError


def new_network(record: ModelRecord, backbone: Backbone) -> Network:
    if record.architecture == "street":
        return Street(backbone, len(record.classes))
    return Grid(backbone, len(record.classes), record.inherits_pyramid)


def load_network(record: ModelRecord, weights: bytes, origin: str) -> Network:
    network = new_network(record, Backbone(record.backbone, pretrained=False))
    try:
        adopt(network, safetensors.torch.load(weights))
        _, scores = network.eval()(blank_frame(network.backbone.mean.device))  # only running shows that widths agree
        if scores.shape[-1] != len(record.classes):
            raise RuntimeError(f"they score {scores.shape[-1]} classes, not {len(record.classes)}")
    except (SafetensorError, RuntimeError) as error:
        raise UsageError(f"{origin} does not hold this model's weights: {str(error).splitlines()[0]}") from error
    return network


def dump_weights(network: Network) -> bytes:
    """Kernels in 16 bits. The few other values keep 32: a variance can be too small for 16."""
    state = network.state_dict()
    return safetensors.torch.save(
        {name: (value.half() if value.ndim == 4 else value).cpu().contiguous() for name, value in state.items()}
    )

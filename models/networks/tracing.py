"""Learning a network's structure by running it, which works for any backbone."""

import contextlib
from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor, nn

BLANK_SIDE = 64


def blank_frame(device: torch.device) -> Tensor:
    return torch.zeros(1, BLANK_SIDE, BLANK_SIDE, 3, dtype=torch.uint8, device=device)


@contextlib.contextmanager
def watching(layers: Iterable[nn.Module], watch: Callable[..., Tensor | None]) -> Iterator[None]:
    """Calls `watch(layer, inputs, output)` whenever one of the layers has run.

    A tensor that it returns replaces the output.
    """
    with contextlib.ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(watch))
        yield

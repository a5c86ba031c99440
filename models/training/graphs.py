"""Replays a training step as a CUDA graph. A small network otherwise waits for Python to launch its kernels."""

from collections import Counter
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from streetgrid.models.networks.base import Targets
from streetgrid.models.training.batches import MAX_OBJECTS

WARM_UP_STEPS = 3  # kernels are chosen, and the optimisers' moments made, on first use, which no capture may hold
LEAST_REGIONS = 128


class GraphedStep:
    """Calls like `step`, which must not read anything back from the device. Each shape of batch gets a graph."""

    def __init__(self, step: Callable[[Tensor, Targets], Tensor]) -> None:
        self._step, self._stream, self._pool = step, torch.cuda.Stream(), torch.cuda.graph_pool_handle()
        self._seen: Counter[tuple] = Counter()
        self._graphs: dict[tuple, tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]] = {}
        self._last_step = torch.cuda.Event()

    def __call__(self, frames: Tensor, targets: Targets) -> Tensor:
        inputs = [frames, *padded(targets)]
        shapes = tuple(each.shape for each in inputs)
        self._seen[shapes] += 1
        self._last_step.synchronize()  # or batches would pile up on the device
        if self._seen[shapes] <= WARM_UP_STEPS:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                loss = self._step(frames, Targets(*inputs[1:]))
            self._stream.synchronize()
            return loss.clone()
        if shapes not in self._graphs:
            graph, held = torch.cuda.CUDAGraph(), [each.clone() for each in inputs]
            with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
                self._graphs[shapes] = graph, held, self._step(held[0], Targets(*held[1:]))
        graph, held, loss = self._graphs[shapes]
        for buffer, given in zip(held, inputs, strict=True):
            buffer.copy_(given)
        graph.replay()
        self._last_step.record()
        return loss.clone()


def padded(targets: Targets) -> Targets:
    """The same labels, in one of few shapes."""
    count = targets.regions.shape[1]
    objects, regions = MAX_OBJECTS - targets.boxes.shape[1], max(LEAST_REGIONS, 1 << (count - 1).bit_length()) - count
    return Targets(
        F.pad(targets.boxes, (0, 0, 0, objects)),
        F.pad(targets.classes, (0, objects), value=-1),
        F.pad(targets.regions, (0, 0, 0, regions)),
        F.pad(targets.region_classes, (0, 0, 0, regions)),
    )

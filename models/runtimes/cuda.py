"""The GPU path: half precision, channels-last, pinned uploads and one CUDA graph per frame size.

It runs on CPU tensors too, less those four, which is how its batching is tested.
"""

import copy
import threading
from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights

from streetgrid.models.detector import MAX_CANDIDATES
from streetgrid.models.networks.base import Network
from streetgrid.models.networks.tracing import blank_frame, watching
from streetgrid.schemas.boxes import Detections
from streetgrid.schemas.fit import Fit

BATCH_SIZE = 32
SIZES_KEPT = 4  # each frame size holds its own activations on the device
_capturing = threading.Lock()  # torch allows one capture at a time in a process

AnyNetwork = TypeVar("AnyNetwork", bound=Network)


class TorchDetector:
    def __init__(self, network: Network, fit: Fit, device: str, batch_size: int = BATCH_SIZE) -> None:
        self.fit, self.batch_size = fit, batch_size
        self._device = torch.device(device)
        self._on_gpu = self._device.type == "cuda"
        self._network = fold_batch_norms(network).to(self._device)
        if self._on_gpu:
            self._network.half().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._turn = threading.Lock()
        self._step_for = lru_cache(SIZES_KEPT)(self._prepare)

    def detect(self, frames: np.ndarray, min_score: float) -> list[Detections]:
        found: list[Detections] = []
        while len(found) < len(frames):
            size = self.batch_size
            try:
                rows = self._run(frames[len(found) : len(found) + size], size)
            except torch.OutOfMemoryError:
                if size == 1:
                    raise
                self.batch_size = size // 2
                self._step_for.cache_clear()
                continue
            counts = (rows[..., 4] >= min_score).sum(axis=1)
            found += [Detections.of(r[:n, :4], r[:n, 4], r[:n, 5]) for r, n in zip(rows, counts, strict=True)]
        return found

    @torch.inference_mode()
    def _run(self, frames: np.ndarray, size: int) -> np.ndarray:
        # Outside the lock, so that one caller's copy overlaps another's work on the device.
        staged = torch.empty(frames.shape, dtype=torch.uint8, pin_memory=self._on_gpu)
        np.copyto(staged.numpy(), frames)
        with self._turn:
            # A short batch runs in the full shape: the same kernels then give the same rows at any sharding.
            batch, step = self._step_for((size, *frames.shape[1:]))
            batch[: len(frames)].copy_(staged, non_blocking=True)
            rows = step()[: len(frames)].to("cpu", non_blocking=True)
            done = torch.cuda.current_stream(self._device).record_event() if self._on_gpu else None
        if done is not None:
            done.synchronize()
        return rows.numpy().copy()

    def _prepare(self, shape: tuple[int, ...]) -> tuple[Tensor, Callable[[], Tensor]]:
        """An input buffer on the device, and a function that gives the candidates for what it holds."""
        batch = torch.zeros(shape, dtype=torch.uint8, device=self._device)
        if not self._on_gpu:
            return batch, lambda: self._candidates(batch)
        with _capturing, torch.cuda.device(self._device):
            self._candidates(batch)  # kernels are chosen on first use, which can't happen during a capture
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, stream=torch.cuda.Stream(), capture_error_mode="thread_local"):
                rows = self._candidates(batch)

        def replay() -> Tensor:
            graph.replay()
            return rows

        return batch, replay

    def _candidates(self, batch: Tensor) -> Tensor:
        """(batch, candidates, 6): box, score and class, best first."""
        boxes, scores = self._network(batch)
        scores, classes = scores.max(dim=-1, keepdim=True)
        best = scores.topk(min(MAX_CANDIDATES, scores.shape[1]), dim=1).indices
        return torch.cat([boxes, scores, classes.float()], dim=-1).gather(1, best.expand(-1, -1, 6))


@torch.no_grad()
def fold_batch_norms(network: AnyNetwork) -> AnyNetwork:
    """A copy in which each batch norm is merged into the convolution that feeds it."""
    network = copy.deepcopy(network).eval()
    outputs: list[tuple[nn.Conv2d, Tensor]] = []
    feeders: dict[nn.Module, nn.Conv2d] = {}

    def watch(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if isinstance(layer, nn.Conv2d):
            outputs.append((layer, output))
        elif outputs and inputs[0] is outputs[-1][1]:
            feeders[layer] = outputs[-1][0]

    layers = {name: layer for name, layer in network.named_modules() if isinstance(layer, nn.Conv2d | nn.BatchNorm2d)}
    with watching(layers.values(), watch):
        network(blank_frame(network.backbone.mean.device))
    for name, norm in layers.items():
        if conv := feeders.get(norm):
            statistics = (norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias)
            conv.weight, conv.bias = fuse_conv_bn_weights(conv.weight, conv.bias, *statistics)  # type: ignore[arg-type]
            network.set_submodule(name, getattr(norm, "act", nn.Identity()))  # timm's norms include the activation
    return network

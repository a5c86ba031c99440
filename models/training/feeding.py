"""Gets batches to the network as fast as it learns from them."""

import itertools
import mmap
from collections import deque
from collections.abc import Iterator

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from streetgrid.models.devices import count_cores
from streetgrid.models.networks.base import Targets
from streetgrid.models.training.augment import LEAST_VISIBLE
from streetgrid.models.training.batches import Batches

PREFETCH = 2  # batches of each loader
ECHO_DELAY = 40  # batches, by which time the network has moved on from what it learned the first time
ECHO_ZOOM, ECHO_STRETCH, ECHO_SHIFT, ECHO_GAMMA, ECHO_TINT = 1.2, 1.05, 0.08, 1.3, 1.08

Batch = tuple[Tensor, Targets]


def feed(batches: Batches, first_step: int, device: str, echoes: int) -> Iterator[Batch]:
    """Batches on the device, without end. Each serves `echoes` more times, a little changed."""
    return _echoed(_load(batches, first_step // (1 + echoes), device), echoes)


def _load(batches: Batches, first: int, device: str) -> Iterator[Batch]:
    """A GPU needs nearly every core to feed it. On a CPU, a loader helps only if the network leaves it a core."""
    workers = max(1, count_cores() - 1) if device == "cuda" else int(torch.get_num_threads() < count_cores())
    cv2.setNumThreads(0)
    if workers > 1:
        batches.cutouts.cut_all()  # or each loader would
    ring = _Ring(batches, slots=workers * PREFETCH + 2)
    loader = DataLoader(
        ring,
        batch_size=None,
        sampler=itertools.count(first),
        collate_fn=lambda item: item,
        num_workers=workers,
        prefetch_factor=PREFETCH if workers else None,
        # Any other start method would pickle every picture into every loader.
        multiprocessing_context="fork" if workers else None,
    )
    for number, shape, columns in loader:
        tensors = [torch.from_numpy(array) for array in (ring.slot(number, shape), *columns)]
        frames, *labels = (
            each.pin_memory().to(device, non_blocking=True) if device == "cuda" else each.clone() for each in tensors
        )
        yield frames, Targets(*labels)


class _Ring(Dataset):
    """Leaves frames in memory that forked loaders share. Torch's own way is /dev/shm, which Docker limits to 64 MB."""

    def __init__(self, batches: Batches, slots: int) -> None:
        self._batches, self._slots = batches, slots
        self._memory = mmap.mmap(-1, slots * batches.most_bytes)

    def __getitem__(self, number: int) -> tuple[int, tuple[int, ...], list[np.ndarray]]:
        frames, targets = self._batches.make(number, lambda shape: self.slot(number, shape))
        return number, tuple(frames.shape), [column.numpy() for column in targets]

    def slot(self, number: int, shape: tuple[int, ...]) -> np.ndarray:
        return np.ndarray(shape, np.uint8, self._memory, number % self._slots * self._batches.most_bytes)


def _echoed(fresh: Iterator[Batch], echoes: int) -> Iterator[Batch]:
    """Data echoing (Choi et al. 2019): a fast GPU would wait for the loaders, so it sees earlier batches anew."""
    earlier: deque[Batch] = deque(maxlen=ECHO_DELAY * echoes + 1)
    for batch in fresh:
        earlier.appendleft(batch)
        yield batch
        for echo in range(1, echoes + 1):
            yield jittered(*earlier[(len(earlier) - 1) * echo // echoes])


def jittered(frames: Tensor, targets: Targets) -> Batch:
    """Each of the square frames a little larger or smaller, shifted, maybe mirrored, and in another light."""
    count, side = frames.shape[:2]

    def noise(*shape: int) -> Tensor:
        return 2 * torch.rand(count, *shape, device=frames.device) - 1

    # A point moves to point * scale + shift, where both run from -1 to 1 across the frame.
    scale, shift = ECHO_ZOOM ** noise(1) * ECHO_STRETCH ** noise(2), ECHO_SHIFT * noise(2)
    scale[:, 0] *= noise().sign()
    pixels = frames.permute(0, 3, 1, 2).float()
    inverse = torch.cat([torch.diag_embed(1 / scale), (-shift / scale)[..., None]], dim=2)
    pixels = F.grid_sample(pixels, F.affine_grid(inverse, list(pixels.shape), align_corners=False), align_corners=False)
    pixels = pixels.div_(255).pow_(ECHO_GAMMA ** noise(1, 1, 1)).mul_(255 * ECHO_TINT ** noise(3, 1, 1))

    def moved(boxes: Tensor) -> Tensor:
        points = (2 * boxes.unflatten(-1, (2, 2)) / side - 1) * scale[:, None, None] + shift[:, None, None]
        return (torch.cat([points.amin(dim=2), points.amax(dim=2)], dim=-1) + 1) * side / 2

    def area(boxes: Tensor) -> Tensor:
        return (boxes[..., 2:] - boxes[..., :2]).prod(dim=-1)

    shown = (whole := moved(targets.boxes)).clamp(0, side)
    classes = targets.classes.where(area(shown) > LEAST_VISIBLE * area(whole), -1)
    frames = pixels.clamp_(max=255).round_().byte().permute(0, 2, 3, 1).contiguous()
    return frames, Targets(shown, classes, moved(targets.regions), targets.region_classes)

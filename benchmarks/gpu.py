"""The GPU path: its parity with the CPU, and its speed against the same network in plain eager float32.

    python benchmarks/gpu.py IMAGES

IMAGES is a folder of street pictures. Needs only torch, timm, numpy, OpenCV and `models/`.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch

from streetgrid.models.catalog import TrainedModel, open_trained
from streetgrid.models.detector import Detector, best_per_cell
from streetgrid.models.images import decode_image, resize
from streetgrid.models.runtimes.cuda import TorchDetector
from streetgrid.schemas.boxes import iou

MIN_SCORE = 0.25
SCORE_TOLERANCE = 0.03  # half precision moves scores, so a box this near the threshold may be on either side
LEAST_AGREEMENT = 0.98
ROUNDS, ROUND_S = 3, 0.7
FEEDERS = 4


def agreement(model: TrainedModel, gpu: Detector, frames: np.ndarray) -> tuple[int, float]:
    """The number of boxes that the CPU finds in float32, and the share that the GPU finds alike."""
    floor = model.nms.candidate_floor(MIN_SCORE)
    reference = TorchDetector(model.network(), gpu.fit, "cpu", batch_size=1)
    agreed: list[bool] = []
    for on_cpu, on_gpu in zip(reference.detect(frames, floor), gpu.detect(frames, floor), strict=True):
        ours, theirs = model.nms(on_cpu, MIN_SCORE + SCORE_TOLERANCE), model.nms(on_gpu, MIN_SCORE)
        same = (iou(ours.boxes[:, None], theirs.boxes) > 0.9) & (ours.classes[:, None] == theirs.classes)
        agreed += (same & (abs(ours.scores[:, None] - theirs.scores) < SCORE_TOLERANCE)).any(axis=1).tolist()
    return len(agreed), float(np.mean(agreed)) if agreed else 0.0


def frames_per_second(detect: Callable[[np.ndarray], object], batch: np.ndarray, callers: int) -> float:
    """From pixels in host memory to candidates in host memory, so the GPU has finished when a call returns."""

    def feed(_: int) -> int:
        frames = 0
        while time.perf_counter() - started < ROUND_S:
            detect(batch)
            frames += len(batch)
        return frames

    with ThreadPoolExecutor(callers) as pool:
        list(pool.map(detect, [batch] * 3 * callers))  # warm-up
        started = time.perf_counter()
        return sum(pool.map(feed, range(callers))) / (time.perf_counter() - started)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("--model", default="street")
    parser.add_argument("--device", default="cuda")
    options = parser.parse_args()

    model = open_trained(options.model)
    tuned, network = model.load(options.device, 1), model.network().to(options.device)
    size = tuned.fit.size(1920, 1080)
    frames = np.stack([resize(decode_image(path.read_bytes()), size) for path in sorted(options.images.glob("*.jpg"))])
    batch = np.resize(frames, (tuned.batch_size, *frames.shape[1:]))

    @torch.inference_mode()
    def eager(frames: np.ndarray) -> object:
        boxes, scores = (each.cpu().numpy() for each in network(torch.from_numpy(frames).to(options.device)))
        return [best_per_cell(*pair, MIN_SCORE) for pair in zip(boxes, scores, strict=True)]

    def ours(frames: np.ndarray) -> object:
        return tuned.detect(frames, MIN_SCORE)

    cases = {
        "eager float32, batch 1": (eager, batch[:1], 1),
        f"eager float32, batch {len(batch)}": (eager, batch, 1),
        f"streetgrid, batch {len(batch)}": (ours, batch, 1),
        f"streetgrid, batch {len(batch)}, {FEEDERS} workers": (ours, batch, FEEDERS),
    }
    rounds = [[frames_per_second(*case) for case in cases.values()] for _ in range(ROUNDS)]
    name = torch.cuda.get_device_name() if options.device == "cuda" else options.device
    print(f"{name}, torch {torch.__version__}, {size[0]}x{size[1]}\n\n| Detector | FPS |\n|---|---|")
    for case, rates in zip(cases, zip(*rounds, strict=True), strict=True):
        print(f"| {case} | {statistics.median(rates):,.0f} |")
    boxes, share = agreement(model, tuned, frames)
    print(f"\n{share:.1%} of the CPU's {boxes} boxes in {len(frames)} pictures are found alike")
    return 0 if share >= LEAST_AGREEMENT else 1


if __name__ == "__main__":
    sys.exit(main())

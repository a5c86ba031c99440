"""Checks a GPU machine: parity with the CPU, the detector's speed, training, and the whole run.

    python benchmarks/gpu.py CLIP.mp4

The clip should show a busy street. It prints a table, and fails if any check does.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
import pyarrow.parquet as pq
import torch
from common import loop_video

from streetgrid.models.catalog import load_predictor, open_trained
from streetgrid.models.detector import best_per_cell
from streetgrid.models.devices import choose_device, count_cores
from streetgrid.models.evaluation.curves import mean
from streetgrid.models.images import encode_jpeg, resize
from streetgrid.models.training.loop import train
from streetgrid.models.training.recipe import Budget, default_recipe
from streetgrid.models.training.validate import ap50_by_class
from streetgrid.pipeline import run
from streetgrid.schemas.boxes import iou
from streetgrid.schemas.examples import Example
from streetgrid.schemas.labels import Labels

PICTURES = 64
MIN_SCORE = 0.25
SCORE_TOLERANCE = 0.03  # half precision moves scores, so a box this near the threshold may be on either side
LEAST_AGREEMENT = 0.98
LEAST_LEARNED = 0.6  # mAP50 on the pictures that were trained on
ROUNDS, ROUND_S = 3, 0.4
FEEDERS = 4


class Row(NamedTuple):
    check: str
    result: str
    passed: bool = True


def pictures_of(clip: Path) -> list[np.ndarray]:
    with av.open(clip) as container:
        step = max(1, container.streams.video[0].frames // PICTURES)
        frames = (frame for index, frame in enumerate(container.decode(video=0)) if not index % step)
        return [frame.to_ndarray(format="rgb24") for frame, _ in zip(frames, range(PICTURES), strict=False)]


def parity(name: str, pictures: list[np.ndarray], device: str) -> Row:
    """The share of the candidates of ONNX Runtime, in float32, that the device finds alike."""
    model = open_trained(name)
    size = model.record.fit.size(*pictures[0].shape[1::-1])
    frames, agreed = np.stack([resize(picture, size) for picture in pictures]), list[bool]()
    on_cpu = model.in_floats().load("cpu", count_cores()).detect(frames, MIN_SCORE + SCORE_TOLERANCE)
    for ours, theirs in zip(on_cpu, model.load(device, 1).detect(frames, MIN_SCORE), strict=True):
        same = (iou(ours.boxes[:, None], theirs.boxes) > 0.9) & (ours.classes[:, None] == theirs.classes)
        agreed += (same & (abs(ours.scores[:, None] - theirs.scores) < SCORE_TOLERANCE)).any(axis=1).tolist()
    share = statistics.fmean(agreed or [0])
    return Row(
        f"`{name}`: of the CPU's {len(agreed):,} candidates, found alike", f"{share:.1%}", share >= LEAST_AGREEMENT
    )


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


def detector_speed(pictures: list[np.ndarray], device: str) -> Iterator[Row]:
    model = open_trained("street")
    tuned, network = model.load(device, 1), model.network().to(device)
    size = tuned.fit.size(*pictures[0].shape[1::-1])
    batch = np.stack([resize(picture, size) for picture in pictures[: tuned.batch_size]])

    @torch.inference_mode()
    def eager(frames: np.ndarray) -> object:
        boxes, scores = (each.cpu().numpy() for each in network(torch.from_numpy(frames).to(device)))
        return [best_per_cell(*pair, MIN_SCORE) for pair in zip(boxes, scores, strict=True)]

    def ours(frames: np.ndarray) -> object:
        return tuned.detect(frames, MIN_SCORE)

    cases = {
        "The network in eager float32": (eager, batch, 1),
        "The detector": (ours, batch, 1),
        f"The detector, fed by {FEEDERS} workers": (ours, batch, FEEDERS),
    }
    rounds = [[frames_per_second(*case) for case in cases.values()] for _ in range(ROUNDS)]
    for case, rates in zip(cases, zip(*rounds, strict=True), strict=True):
        yield Row(f"{case}, batch {len(batch)}", f"{statistics.median(rates):,.0f} FPS")


def training(pictures: list[np.ndarray], device: str, steps: int, folder: Path) -> Row:
    """New layers on `street`'s backbone must learn `street`'s boxes, and give them on the CPU."""
    pictures = [resize(each, (640, 640 * each.shape[0] // each.shape[1])) for each in pictures]
    found = load_predictor(open_trained("street"), device, "model").predict(pictures, 0.4)
    examples = [
        Example("clip", encode_jpeg(picture), Labels.of([0] * len(each), each.boxes, each.classes, [False] * len(each)))
        for picture, each in zip(pictures, found, strict=True)
    ]
    recipe = default_recipe("street", "street", device, batch_size=32)
    train(examples, [], recipe, Budget(None, steps), device, folder)
    learned = mean(ap50_by_class(load_predictor(open_trained(str(folder)), size="model"), examples).values()) or 0
    return Row(
        f"New layers, after {steps} steps: mAP50 on their pictures", f"{100 * learned:.1f}", learned >= LEAST_LEARNED
    )


def whole_runs(clip: Path, frames: int, device: str, folder: Path) -> Iterator[Row]:
    """Each must give a row for every frame, and about as many boxes as the CPU."""
    frames, boxes = loop_video(clip, folder / "loop.mp4", frames), []
    cases = {
        "the CPU, in floats": {"device": "cpu", "model": "street-float32"},
        "the GPU": {"device": device},
        "the GPU, with `--nvdec`": {"device": device, "nvdec": True},
    }
    for position, (case, options) in enumerate(cases.items()):
        output = folder / str(position)
        throughput = run(folder / "loop.mp4", output, **options)["throughput"]
        boxes.append(pq.read_table(output / "detections").num_rows)
        is_alike = throughput["frames"] == frames and LEAST_AGREEMENT * max(boxes) <= min(boxes)
        yield Row(
            f"`run` on {frames:,} frames, on {case}", f"{throughput['fps']:,.0f} FPS, {boxes[-1]:,} boxes", is_alike
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clip", type=Path)
    parser.add_argument("--frames", type=int, default=16000, help="of each whole run")
    parser.add_argument("--steps", type=int, default=400, help="of training")
    parser.add_argument("--device", default="cuda", help="cpu only tries this script out")
    options = parser.parse_args()
    device, pictures = choose_device(options.device), pictures_of(options.clip)

    def rows(scratch: Path) -> Iterator[Row]:
        yield from (parity(name, pictures, device) for name in ("street", "grid-13"))
        yield from detector_speed(pictures, device)
        yield from whole_runs(options.clip, options.frames, device, scratch)
        yield training(pictures, device, options.steps, scratch / "model")

    name, passed = torch.cuda.get_device_name() if device == "cuda" else device, []
    print(f"{name}, {count_cores()} cores, torch {torch.__version__}\n\n| Check | Result |\n|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for row in rows(Path(folder)):
            print(f"| {row.check} | {row.result}{'' if row.passed else ', FAILED'} |", flush=True)
            passed.append(row.passed)
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())

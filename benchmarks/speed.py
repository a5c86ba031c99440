"""Our whole command against decoding alone and against Ultralytics YOLO26n, in alternation. Run it on an idle machine.

    python benchmarks/speed.py CLIP.mp4 [--peer PYTHON]

The clip is looped. The still scene is its first frame with a sensor's noise, encoded as a camera would.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from pathlib import Path

import av
import numpy as np
from common import PROGRAM, cost_of, loop_video

from streetgrid.models.devices import count_cores
from streetgrid.schemas.video import Segment
from streetgrid.transforms.video.probe import probe

PEER_SHARES = {"openvino": 1 / 12, "onnx": 1 / 24, "torch": 1 / 48}  # of our frames: its rate is a steady one
NOISE, BIT_RATE, KEYFRAME_S = 3, 4_000_000, 2  # of the still scene; the first is in grey levels
OURS, STILL, DECODING = "`streetgrid run`", "A still scene: `streetgrid run`", "Decoding alone"
Case = Callable[[], float]


def write_still_scene(clip: Path, target: Path) -> Path:
    random = np.random.default_rng(0)
    with av.open(clip) as source, av.open(target, "w") as output:
        first, rate = next(source.decode(video=0)), source.streams.video[0].average_rate
        options = {"preset": "veryfast", "g": str(round(KEYFRAME_S * rate)), "bf": "0"}
        stream = output.add_stream("libx264", rate, options, width=first.width, height=first.height, bit_rate=BIT_RATE)
        planes = first.to_ndarray(format="yuv420p")
        for _ in range(round(4 * KEYFRAME_S * rate)):
            noisy = np.clip(planes + NOISE * random.standard_normal(planes.shape, np.float32), 0, 255)
            output.mux(stream.encode(av.VideoFrame.from_ndarray(noisy.astype(np.uint8), "yuv420p")))
        output.mux(stream.encode())
    return target


def decoding_fps(video: Path) -> float:
    """Of half the video, with a part for each core, which is faster than FFmpeg's own threads. No start-up counts."""

    def decode(segment: Segment) -> int:
        with av.open(segment.url) as container:
            stream = container.streams.video[0]
            stream.codec_context.thread_count = 1
            container.seek(int(segment.pts[0]), stream=stream)
            return sum(1 for _ in zip(range(segment.start, segment.stop), container.decode(stream), strict=False))

    found, cores = probe(str(video)), count_cores()
    ends = [int(found.keyframes[len(found.keyframes) * part // (2 * cores)]) for part in range(cores + 1)]
    segments, started = [found.segment(str(video), *each) for each in pairwise(ends)], time.perf_counter()
    with ThreadPoolExecutor(cores) as pool:
        return sum(pool.map(decode, segments)) / (time.perf_counter() - started)


class Bench:
    def __init__(self, clip: Path, frames: int, scratch: Path) -> None:
        self.scratch, self.frames, self.strides = scratch, {}, {}
        self.video, self.short, self.still = (scratch / f"{name}.mp4" for name in ("loop", "short", "still"))
        self.frames[self.video] = loop_video(clip, self.video, frames)
        self.frames[self.short] = loop_video(clip, self.short, frames // 4)
        self.frames[self.still] = loop_video(write_still_scene(clip, scratch / "once.mp4"), self.still, frames)

    def ours(self, video: Path, *options: object, prefix: tuple[str, ...] = ()) -> float:
        """With start-up, tracking, Parquet and the report."""
        out = self.scratch / f"out-{video.stem}"
        wall_s = cost_of(
            *prefix, PROGRAM, "run", video, "--output", out, "--overwrite", "--device", "cpu", *options
        ).wall_s
        speed = json.loads((out / "report.json").read_text())["throughput"]
        self.strides[video, *options] = speed["frames"] / speed["detector_frames"]
        return self.frames[video] / wall_s

    def peer(self, python: Path, runtime: str, strided: bool = False) -> float:
        stride = round(self.strides[self.video,]) if strided else 1
        frames = round(self.frames[self.video] * PEER_SHARES[runtime])
        command = [
            python.absolute(),
            Path(__file__).with_name("peer.py").absolute(),
            self.video,
            runtime,
            frames,
            stride,
        ]
        offline = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": str(self.scratch), "CI": "true"}
        return float(
            subprocess.check_output(list(map(str, command)), cwd=self.scratch, env=os.environ | offline).split()[-1]
        )

    def cases(self, peer: Path | None) -> dict[str, Case]:
        """What is compared runs back to back, since a shared machine's speed drifts."""
        one_core = ("taskset", "--cpu-list", str(min(os.sched_getaffinity(0))))
        cases: dict[str, Case] = {DECODING: partial(decoding_fps, self.video), OURS: partial(self.ours, self.video)}
        if peer:
            cases |= {f"YOLO26n, {runtime}, every frame": partial(self.peer, peer, runtime) for runtime in PEER_SHARES}
        cases["`--per-frame`"] = partial(self.ours, self.short, "--per-frame")
        if peer:
            cases["YOLO26n, openvino, `vid_stride` at our mean rate"] = partial(self.peer, peer, "openvino", True)
        return cases | {
            "`--fps 2`": partial(self.ours, self.video, "--fps", 2),
            "One worker on one core": partial(self.ours, self.short, "--workers", 1, prefix=one_core),
            f"A still scene: {DECODING.lower()}": partial(decoding_fps, self.still),
            STILL: partial(self.ours, self.still),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clip", type=Path)
    parser.add_argument("--peer", type=Path, help="the Python of an environment that has Ultralytics")
    parser.add_argument("--frames", type=int, default=16000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options.clip, options.frames, Path(folder))
        cases, frames = bench.cases(options.peer), bench.frames[bench.video]
        rates, footage_fps = {name: list[float]() for name in cases}, frames / probe(str(bench.video)).duration_s
        for _ in range(options.rounds):
            for name, case in cases.items():
                rates[name].append(case())
                print(f"{name}: {rates[name][-1]:.1f}", file=sys.stderr)

    fps = {name: statistics.median(each) for name, each in rates.items()}
    fastest = max((each for name, each in fps.items() if name.endswith("every frame")), default=np.nan)
    stride = bench.strides[bench.video,]
    print(f"{frames} frames, one in {stride:.1f} seen; {count_cores()} cores, median of {options.rounds}\n")
    print("| | FPS | Range | Of decoding | Against the fastest peer on every frame |\n|---|---|---|---|---|")
    for name, each in rates.items():
        is_still = name.startswith("A still")
        share = fps[name] / fps[f"A still scene: {DECODING.lower()}" if is_still else DECODING]
        against = "" if is_still or name == DECODING else f"{fps[name] / fastest:.2f}"
        print(f"| {name} | {fps[name]:.0f} | {min(each):.0f} to {max(each):.0f} | {share:.0%} | {against} |")
    hours = " and ".join(f"{1000 * footage_fps * count_cores() / fps[name]:.0f}" for name in (OURS, STILL))
    print(f"\n{hours} core-hours per 1,000 hours at {footage_fps:.0f} frames a second")


if __name__ == "__main__":
    main()

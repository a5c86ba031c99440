"""Our whole command against its parts and against Ultralytics YOLO26n, in alternation. Run it on an idle machine.

python benchmarks/speed.py CLIP.mp4 [--peer PYTHON]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from pathlib import Path

import av
from common import PROGRAM, cost_of, loop_video

from streetgrid.models.catalog import load_predictor, open_model
from streetgrid.models.devices import count_cores
from streetgrid.schemas.video import Segment
from streetgrid.transforms.video.decode import SegmentDecoder
from streetgrid.transforms.video.probe import probe

PEER_SHARES = {"onnx": 1 / 4, "openvino": 1 / 4, "torch": 1 / 16}  # of our own number
OURS, PEER = "streetgrid run, whole command", "Ultralytics YOLO26n, onnx"


def side_by_side(work: Callable[..., int], parts: Sequence[object]) -> float:
    """FPS with a thread for each part. Decoding and detection both release the interpreter's lock."""
    started = time.perf_counter()
    with ThreadPoolExecutor(len(parts)) as pool:
        return sum(pool.map(work, parts)) / (time.perf_counter() - started)


def decode_alone(segment: Segment) -> int:
    with av.open(segment.url) as container:
        stream = container.streams.video[0]
        stream.codec_context.thread_count = 1
        container.seek(int(segment.pts[0]), stream=stream)
        return sum(1 for _ in zip(range(segment.start, segment.stop), container.decode(stream), strict=False))


def own_cases(video: Path, frames: int, scratch: Path) -> dict[str, Callable[[], float]]:
    predictor, cores, found = load_predictor(open_model("street")), count_cores(), probe(str(video))
    batch_size = predictor.detector.batch_size
    starts = [int(found.keyframes[len(found.keyframes) * part // cores]) for part in range(cores)]
    segments = [found.segment(str(video), *ends) for ends in pairwise([*starts, frames])]
    opening = found.segment(str(video), 0, batch_size)
    batch = [frame.pixels for frame in SegmentDecoder(opening, predictor.useful_size)]

    def command(video: Path, frames: int, *options: object, prefix: Sequence[str] = ()) -> float:
        run = (PROGRAM, "run", video, "--output", scratch / "out", "--overwrite", "--device", "cpu", *options)
        return frames / cost_of(*prefix, *run).wall_s

    def detect_alone(_: object) -> int:
        return sum(len(predictor.predict(batch)) for _ in range(50))

    longer = scratch / "longer.mp4"  # so that sampling, too, runs for much longer than it takes to start
    longer_frames = loop_video(video, longer, 2 * frames)
    one_core = ("taskset", "--cpu-list", str(min(os.sched_getaffinity(0))))
    return {  # what is compared runs back to back, since a shared machine's speed drifts
        "detect alone": partial(side_by_side, detect_alone, segments),
        "decode alone": partial(side_by_side, decode_alone, segments),
        "`--fps 2`, in frames of footage": partial(command, longer, longer_frames, "--fps", 2),
        OURS: partial(command, video, frames),
        "the same, with `--per-frame`": partial(command, video, frames, "--per-frame"),
        "the default, one worker on one core": partial(command, video, frames, "--workers", 1, prefix=one_core),
    }


def peer_fps(python: Path, video: Path, runtime: str, frames: int, scratch: Path) -> float:
    script = Path(__file__).with_name("peer.py").absolute()
    command = [python.absolute(), script, video, runtime, str(round(frames * PEER_SHARES[runtime]))]
    settings = os.environ | {
        "YOLO_OFFLINE": "1",
        "YOLO_AUTOINSTALL": "false",
        "YOLO_CONFIG_DIR": str(scratch),
        "CI": "true",
    }
    return float(subprocess.check_output(command, cwd=scratch, env=settings).split()[-1])  # type: ignore[arg-type]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clip", type=Path)
    parser.add_argument("--peer", type=Path, help="the Python of an environment that has Ultralytics")
    parser.add_argument("--frames", type=int, default=16000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        video = scratch / "loop.mp4"
        frames = loop_video(options.clip, video, options.frames)
        footage_fps = frames / probe(str(video)).duration_s
        cases = own_cases(video, frames, scratch)
        for runtime in PEER_SHARES if options.peer else ():
            cases[f"Ultralytics YOLO26n, {runtime}"] = partial(peer_fps, options.peer, video, runtime, frames, scratch)
        rates: dict[str, list[float]] = {name: [] for name in cases}
        for _ in range(options.rounds):
            for name, case in cases.items():
                rates[name].append(case())
                print(f"{name}: {rates[name][-1]:.1f}", file=sys.stderr)

    fps, base = {name: statistics.median(each) for name, each in rates.items()}, PEER if options.peer else OURS
    print(f"{frames} frames, {count_cores()} cores, median of {options.rounds}\n")
    print("| | FPS | Range | Ratio |\n|---|---|---|---|")
    for name, each in rates.items():
        print(f"| {name} | {fps[name]:.1f} | {min(each):.1f} to {max(each):.1f} | {fps[name] / fps[base]:.2f} |")
    core_hours = 1000 * footage_fps * count_cores() / fps[OURS]
    print(f"\n{core_hours:.0f} core-hours per 1,000 hours at {footage_fps:.0f} frames a second")


if __name__ == "__main__":
    main()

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
from itertools import islice, pairwise
from pathlib import Path

import av
import numpy as np
from common import PROGRAM, cost_of, loop_video

from streetgrid.models.catalog import open_model
from streetgrid.models.devices import count_cores
from streetgrid.schemas.video import Span
from streetgrid.transforms.video.decode import SpanDecoder
from streetgrid.transforms.video.probe import probe

PEER_FRAMES = {"onnx": 4000, "openvino": 4000, "torch": 1000}  # about a minute of each
OURS, PEER = "streetgrid run, whole command", "Ultralytics YOLO26n, onnx"


def side_by_side(work: Callable[..., int], parts: Sequence[object]) -> float:
    """FPS with a thread for each part. Decoding and detection both release the interpreter's lock."""
    started = time.perf_counter()
    with ThreadPoolExecutor(len(parts)) as pool:
        return sum(pool.map(work, parts)) / (time.perf_counter() - started)


def decode_alone(span: Span) -> int:
    with av.open(span.url) as container:
        stream = container.streams.video[0]
        stream.codec_context.thread_count = 1
        container.seek(int(span.ticks[0]), stream=stream)
        return sum(1 for _ in zip(range(span.start, span.stop), container.decode(stream), strict=False))


def own_cases(video: Path, frames: int, scratch: Path) -> dict[str, Callable[[], float]]:
    model, cores, found = open_model("street"), count_cores(), probe(str(video))
    detector = model.load("cpu", cores)
    starts = [int(found.entries[len(found.entries) * part // cores]) for part in range(cores)]
    spans = [found.span(str(video), *ends) for ends in pairwise([*starts, frames])]
    opening = found.span(str(video), 0, detector.batch_size)
    batch = np.stack([frame.pixels for frame in SpanDecoder(opening, detector.fit)])

    def command(video: Path, frames: int, *options: object, prefix: Sequence[str] = ()) -> float:
        run = (PROGRAM, "run", video, "--output", scratch / "out", "--overwrite", "--device", "cpu", *options)
        return frames / cost_of(*prefix, *run).wall_s

    def bare_loop(span: Span) -> int:
        decoded = (frame.pixels for frame in SpanDecoder(span, detector.fit))
        batches = iter(lambda: list(islice(decoded, detector.batch_size)), [])
        return sum(len(detector.detect(np.stack(each), 0.25)) for each in batches)

    def detect_alone(_: object) -> int:
        return sum(len(detector.detect(batch, 0.25)) for _ in range(50))

    longer = scratch / "longer.mp4"  # so that sampling, too, runs for much longer than it takes to start
    longer_frames = loop_video(video, longer, 2 * frames)
    one_core = ("taskset", "--cpu-list", str(min(os.sched_getaffinity(0))))
    return {  # what is compared runs back to back, since a shared machine's speed drifts
        "detect alone": partial(side_by_side, detect_alone, spans),
        "decode alone": partial(side_by_side, decode_alone, spans),
        "`--fps 2`, in frames of footage": partial(command, longer, longer_frames, "--fps", 2),
        "a bare loop of decode and detect": partial(side_by_side, bare_loop, spans),
        OURS: partial(command, video, frames),
        "the same, one worker on one core": partial(command, video, frames, "--workers", 1, prefix=one_core),
    }


def peer_fps(python: Path, video: Path, runtime: str, scratch: Path) -> float:
    script = Path(__file__).with_name("peer.py").absolute()
    command = [python.absolute(), script, video, runtime, str(PEER_FRAMES[runtime])]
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
        for runtime in PEER_FRAMES if options.peer else ():
            cases[f"Ultralytics YOLO26n, {runtime}"] = partial(peer_fps, options.peer, video, runtime, scratch)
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

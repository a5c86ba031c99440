"""How many frames one process can feed, suppress and write, which bounds a machine however many GPUs it has.

    python benchmarks/feeding.py

The detector is a stand-in that takes no time, and gives ten candidates for each of 15 objects. The figure is frames per
second of the process's own CPU time, less start-up. Decoders are other processes, and are left out.
"""

import argparse
import contextlib
import io
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import numpy as np
from common import loop_video

SIZE, OBJECTS, CANDIDATES, BATCH_SIZE = (608, 320), 15, 10, 32
FRAMES = (1000, 16000)


def stand_in() -> None:
    """Replaces the CPU's runtime."""
    from streetgrid.models.runtimes.onnx import OnnxDetector
    from streetgrid.schemas.boxes import Detections

    rng = np.random.default_rng(0)
    centres = np.repeat(rng.uniform(40, np.subtract(SIZE, 40), (OBJECTS, 2)), CANDIDATES, axis=0)
    boxes = np.hstack([centres - 24, centres + 24]) + rng.normal(0, 1.5, (len(centres), 4))
    found = Detections.of(boxes, rng.uniform(0.2, 0.9, len(boxes)), np.repeat(rng.integers(0, 6, OBJECTS), CANDIDATES))
    found = found[np.argsort(-found.scores)]
    OnnxDetector.batch_size = BATCH_SIZE
    OnnxDetector.detect = lambda _, frames, min_score: [found] * len(frames)


def measure(folder: Path, options: list[str]) -> float:
    from streetgrid.pipeline.cli import execute

    stand_in()
    seconds = []
    for frames in (FRAMES[0], *FRAMES):  # the first run pays for the imports
        started, output = time.process_time(), tempfile.mkdtemp(dir=folder)
        with contextlib.redirect_stdout(io.StringIO()):
            if execute(["run", f"{folder}/{frames}.mp4", "--output", output, "--device", "cpu", *options]):
                sys.exit("the run failed")
        seconds.append(time.process_time() - started)
    return (FRAMES[1] - FRAMES[0]) / (seconds[2] - seconds[1])


def write_videos(folder: Path) -> None:
    with av.open(folder / "clip.mp4", "w") as output:
        stream = output.add_stream("libx264", 25, width=SIZE[0], height=SIZE[1])
        for index in range(250):
            picture = np.full((*SIZE[::-1], 3), 90, np.uint8)
            picture[100:160, 2 * index : 2 * index + 90] = 220
            output.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        output.mux(stream.encode())
    for frames in FRAMES:
        loop_video(folder / "clip.mp4", folder / f"{frames}.mp4", frames)


def main() -> None:
    if sys.argv[1:2] == ["--measure"]:
        print(measure(Path(sys.argv[2]), sys.argv[3:]))
        return
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print("| One process | FPS |\n|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        write_videos(Path(folder))
        for name, more in (("`--per-frame`", ["--per-frame"]), ("Default", [])):
            command = [sys.executable, __file__, "--measure", folder, *more]
            rates = [float(subprocess.check_output(command, stderr=subprocess.DEVNULL)) for _ in range(options.rounds)]
            print(f"| {name} | {statistics.median(rates):,.0f} |")


if __name__ == "__main__":
    main()

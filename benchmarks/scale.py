"""How time and memory grow: with a video's length, with the number of files, and with the number of labels.

python benchmarks/scale.py CLIP.mp4 [start-up] [length] [files] [labels]
"""

import argparse
import json
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import av
import numpy as np
from common import PROGRAM, Cost, cost_of, loop_video

from streetgrid.models.catalog import WEIGHTS

LABELLED_FRAMES, BOXES_PER_FRAME = 10_000, 100


def run(videos: Path, output: Path, *options: object, watch_memory: bool = False) -> Cost:
    options = ("--output", output, "--workers", 2, "--device", "cpu", *options)
    return cost_of(PROGRAM, "run", videos, *options, watch_memory=watch_memory)


def shrink(clip: Path, target: Path, frames: int, stamp: int = 0) -> Path:
    """The `stamp` is drawn in a corner, since files with the same pictures are analysed only once."""
    with av.open(clip) as source, av.open(target, "w") as output:
        stream = output.add_stream("libx264", 25, width=320, height=180)
        for _, frame in zip(range(frames), source.decode(video=0), strict=False):
            pixels = frame.to_ndarray(width=320, height=180, format="rgb24")
            pixels[:4, :64] = (255 * (stamp >> np.arange(16) & 1)).repeat(4)[:, None]
            output.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        output.mux(stream.encode())
    return target


def start_up(clip: Path, scratch: Path) -> None:
    video, output, rounds = shrink(clip, scratch / "short.mp4", 100), scratch / "out", []
    for _ in range(5):
        whole_s = run(video, output, "--overwrite").wall_s
        stages = json.loads((output / "report.json").read_text())["throughput"]["stages"]
        work_s = stages["detect"]["worker_s"] + stages["decode"]["worker_s"] / 2  # a lone segment detects on both cores
        rounds.append((whole_s, cost_of(sys.executable, "-c", "import apache_beam").wall_s, work_s))
    whole_s, import_s, work_s = map(statistics.median, zip(*rounds, strict=True))
    print(f"100 frames: {whole_s:.1f} s; importing Beam: {import_s:.1f} s; the frames' own work: {work_s:.1f} s")


def length(clip: Path, scratch: Path) -> None:
    for least in (500, 5000):
        frames = loop_video(clip, scratch / "long.mp4", least)
        cost = run(scratch / "long.mp4", scratch / f"out-{least}", watch_memory=True)
        print(f"{frames:,} frames: peak {cost.peak_mb:.0f} MB")


def files(clip: Path, scratch: Path) -> None:
    for count in (1000, 10_000):
        videos, output = scratch / f"videos-{count}", scratch / f"out-{count}"
        for number in range(count):
            (videos / f"{number % 10}").mkdir(parents=True, exist_ok=True)
            shrink(clip, videos / f"{number % 10}/{number}.mp4", 1, stamp=number)
        first_s, again_s = run(videos, output).wall_s, run(videos, output).wall_s
        print(f"{count:,} files: {1000 * first_s / count:.1f} ms each; again, with nothing to do: {again_s:.1f} s")


def labels(clip: Path, scratch: Path) -> None:
    """The second run detects nothing, so all its time is reading labels, matching and reporting."""
    video, model = scratch / "long.mp4", shutil.copytree(WEIGHTS / "street", scratch / "model")
    frames = loop_video(shrink(clip, scratch / "short.mp4", 200), video, LABELLED_FRAMES)
    record = json.loads((model / "model.json").read_text())
    record["fit"] |= {"width": 320, "height": 192}  # only to reach the timed part sooner
    (model / "model.json").write_text(json.dumps(record))
    rng, count = np.random.default_rng(0), frames * BOXES_PER_FRAME
    numbers = np.arange(count)[:, None] // [BOXES_PER_FRAME, 1] + 1
    np.savetxt(
        scratch / "long.txt",
        np.hstack([numbers, rng.integers([1, 40, 8, 20], [290, 80, 30, 90], (count, 4))]),
        "%d",
        ",",
    )
    options = ("--labels", scratch / "long.txt", "--model", model)
    run(video, scratch / "out", *options)
    cost = run(video, scratch / "out", *options, watch_memory=True)
    print(f"{count:,} labelled boxes: {cost.wall_s:.0f} s beyond detection, peak {cost.peak_mb:.0f} MB")


def main() -> None:
    parts = {"start-up": start_up, "length": length, "files": files, "labels": labels}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clip", type=Path)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; default all")
    options = parser.parse_args()
    for name in options.parts or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](options.clip, Path(folder))


if __name__ == "__main__":
    main()

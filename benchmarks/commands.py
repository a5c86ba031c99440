"""Every command and Python call, on small and large inputs, as one Markdown table.

    python benchmarks/commands.py DATA [GROUP ...]

DATA is as for `make accuracy`. Times are of whole processes, and memory is the peak of one with its children.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from common import PROGRAM, cost_of, loop_video

from streetgrid.models.catalog import PEOPLE, SHIPPED

Case = tuple[str, list[object]]
LABELLED_FRAMES, BOXES_PER_FRAME = 10_000, 100
PREDICT = """import cv2, sys, streetgrid.models
streetgrid.models.load_model(sys.argv[1], "cpu").predict([cv2.imread(sys.argv[2], cv2.IMREAD_COLOR_RGB)] * 100)
"""
PIPELINE = """import apache_beam as beam
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from streetgrid.transforms import *
with beam.Pipeline(FnApiRunner()) as p:
    found = p | ReadVideos("busy.mp4") | DetectObjects(per_frame=False)
    (found.observations | GroupIntoWindows()).windows | TrackObjects()
"""


def encode(clip: Path, target: str, options: str) -> str:
    subprocess.run(["ffmpeg", "-v", "error", "-i", clip, "-an", *options.split(), target], check=True)
    return target


def write_short_files(clip: Path, folder: Path, count: int, frames: int) -> Path:
    """Each has its number drawn in a corner, since files with the same pictures are analysed only once."""
    with av.open(clip) as source:
        decoded = zip(range(frames), source.decode(video=0), strict=False)
        pictures = [frame.to_ndarray(width=320, height=180, format="rgb24") for _, frame in decoded]
    for number in range(count):
        (path := folder / f"{number % 10}/{number}.mp4").parent.mkdir(parents=True, exist_ok=True)
        with av.open(path, "w") as output:
            stream = output.add_stream("libx264", 25, {"preset": "ultrafast"}, width=320, height=180)
            for pixels in pictures:
                pixels[:4, :64] = (255 * (number >> np.arange(16) & 1)).repeat(4)[:, None]
                output.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
            output.mux(stream.encode())
    return folder


def run(videos: object, *options: object, output: str = "") -> list[object]:
    return [PROGRAM, "run", videos, "--output", output or f"out-{Path(str(videos)).name}", "--device", "cpu", *options]


def runs(data: Path) -> Iterator[Case]:
    crowd = next(data.glob("video/square/*.mp4"))
    yield "`import apache_beam`, which each job pays", [sys.executable, "-c", "import apache_beam"]
    yield "`run`: 100 frames of 320x180", run(write_short_files(crowd, Path("one"), 1, 100))
    yield "`run`: 525 frames of 1080p", run(crowd)
    for name, codec, options in (
        ("4K", "h264", "-vf scale=3840:-2 -c:v libx264 -preset veryfast -b:v 12M -g 60 -bf 0"),
        ("1080p", "hevc", "-c:v libx265 -preset ultrafast -b:v 3M -x265-params keyint=60:log-level=none"),
        ("1080p", "mjpeg", "-c:v mjpeg -q:v 5"),
    ):
        frames = loop_video(
            Path(encode(crowd, f"{codec}-once.mp4", f"-frames:v 240 {options}")), Path(f"{codec}.mp4"), 2400
        )
        yield f"`run`: {frames:,} frames of {name} in {codec}", run(f"{codec}.mp4")
        yield "  `ffmpeg`, only decoding it", ["ffmpeg", "-v", "error", "-i", f"{codec}.mp4", "-f", "null", "-"]


def files(data: Path) -> Iterator[Case]:
    for count, frames in ((1000, 25), (10_000, 1)):
        videos = write_short_files(next(data.glob("video/square/*.mp4")), Path(f"{count}"), count, frames)
        yield f"`run`: {count:,} files of {frames} frame{'s' * (frames > 1)}", run(videos)
        yield "  again, with nothing to do", run(videos)
    yield "  `forget` a tenth", [PROGRAM, "forget", f"out-{count}", "--video", "3"]


def labels(data: Path) -> Iterator[Case]:
    yield "`run --labels`: london", run(data / "video/london", "--labels", data / "video/london")
    clip = encode(next(data.glob("video/square/*.mp4")), "small.mp4", "-vf scale=320:180 -frames:v 200")
    count = loop_video(Path(clip), Path("long.mp4"), LABELLED_FRAMES) * BOXES_PER_FRAME
    boxes = np.random.default_rng(0).integers([1, 40, 8, 20], [290, 80, 30, 90], (count, 4))
    np.savetxt("long.txt", np.hstack([np.arange(count)[:, None] // [BOXES_PER_FRAME, 1] + 1, boxes]), "%d", ",")
    yield f"`run`: {LABELLED_FRAMES:,} frames of 320x180", run("long.mp4", output="unlabelled")
    yield f"  with {count:,} labelled boxes", run("long.mp4", "--labels", "long.txt")
    for name, size in (("coco", "120 photos"), ("video/square", "525 frames of 1080p")):
        yield f"`evaluate`: {size}", [PROGRAM, "evaluate", data / name, "--output", "scores", "--device", "cpu"]
    yield "`study`: 29 photos, 4 models", [PROGRAM, "study", data / "inria", "--step", 10, "--output", "study"]


def tables(data: Path) -> Iterator[Case]:
    frames = loop_video(data / "counts/jakarta/jakarta.mp4", Path("busy.mp4"), 5000)
    Path("c.toml").write_text(
        "[camera.default]\nlines.a = [[0, 300], [1000, 300]]\nzones.z = [[0, 0], [500, 0], [0, 500]]"
    )
    yield f"`run`: {frames:,} frames of dense traffic, 1024 wide", run("busy.mp4", output="out")
    yield "  the transforms, in a pipeline of your own", [sys.executable, "-c", PIPELINE]
    yield "  `count`", [PROGRAM, "count", "out", "--cameras", "c.toml"]
    yield "  `query`: a sum", [PROGRAM, "query", "out", "SELECT label, count(*) FROM detections GROUP BY ALL"]
    yield "  `query`: all detections as CSV", [PROGRAM, "query", "out", "FROM detections", "--csv"]
    yield "  `render`: a frame", [PROGRAM, "render", "out", "--output", "grid.png"]
    yield "  `render`: a minute", [PROGRAM, "render", "out", "--output", "check.mp4"]


def models(data: Path) -> Iterator[Case]:
    photo = min(data.glob("coco/images/*"))
    for name in (*SHIPPED, *PEOPLE):
        yield f"`load_model('{name}')`, and `predict` 100 photos", [sys.executable, "-c", PREDICT, name, photo]


def training(data: Path) -> Iterator[Case]:
    """The models are thrown away."""
    yield "`train`: 20 steps on 120 photos", [PROGRAM, "train", data / "coco", "--steps", 20, "--output", "trained"]
    clip = min(data.glob("video/london/*.mp4"))
    yield "`adapt`: 242 frames of 352x288", [PROGRAM, "adapt", clip, "--output", "adapted"]


def main() -> None:
    groups = {group.__name__: group for group in (runs, files, labels, tables, models, training)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=lambda text: Path(text).absolute())
    parser.add_argument("groups", nargs="*", help=f"of {', '.join(groups)}; default all")
    parser.add_argument("--keep", type=lambda text: Path(text).absolute(), help="a new folder to work in, and to leave")
    options = parser.parse_args()
    print("| | Seconds | MB |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        os.makedirs(options.keep or folder, exist_ok=True)
        os.chdir(options.keep or folder)
        for name in options.groups or groups:
            for title, command in groups[name](options.data):
                cost = cost_of(*command, watch_memory=True)
                memory = f"{cost.peak_mb:,.0f}" if cost.peak_mb else "-"  # it ended before it was looked at
                print(f"| {title.replace('  ', '... ')} | {cost.wall_s:.1f} | {memory} |", flush=True)


if __name__ == "__main__":
    main()

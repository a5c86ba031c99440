"""The accuracy of tracks and counts, and the speed of `streetgrid count`.

    make bench-count DATA=val

DATA/video has a folder for each set of videos with MOT or CVAT tracks beside them. DATA/counts has a folder for each
clip, with its lines and crossings in a JSON file.
"""

import argparse
import contextlib
import io
import os
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from common import PROGRAM, cost_of

from streetgrid.pipeline import count, run
from support.commands import rows
from support.counts import clip_error
from support.identities import identity_matches_of
from support.tracks import write_cameras

SPEED_FRAMES = 30_000


def accuracy(data: Path, folder: Path, model: str) -> None:
    scenes, matches = sorted(each for each in (data / "video").iterdir() if each.is_dir()), []
    print(f"| mAP50 | `--per-frame` | Default | Frames seen | IDF1 |\n{'|---' * 5}|")
    for scene in scenes:
        alone = run(scene, out := folder / scene.name, labels=scene, model=model, per_frame=True)
        tracked = run(scene, out, labels=scene, model=model, overwrite=True)
        count(out)
        matches.append(sum(identity_matches_of(out, video) for video in scene.glob("*.mp4")))
        scores, speed = (f"{100 * each['accuracy']['map50']:.1f}" for each in (alone, tracked)), tracked["throughput"]
        seen, idf1 = speed["detector_frames"] / speed["frames"], 100 * np.divide(*matches[-1])
        print(f"| {scene.name} | {' | '.join(scores)} | {seen:.0%} | {idf1:.1f} |")
    print(f"| all | | | | {100 * np.divide(*np.sum(matches, axis=0)):.1f} |\n")

    with contextlib.redirect_stdout(io.StringIO()):
        errors = {
            path.stem: clip_error(path, folder, "--model", model) for path in sorted(data.glob("counts/*/*.json"))
        }
    print(f"| Clip | Crossings | Error in volume | By class |\n{'|---' * 4}|")
    for name, (sure, volume, by_class) in (errors | {"all": np.sum(list(errors.values()), axis=0)}).items():
        print(f"| {name} | {sure} | {volume} ({volume / sure:.1%}) | {by_class} ({by_class / sure:.1%}) |")


def speed(video: Path, folder: Path, model: str) -> None:
    """Whole commands on one core, over one video's observations repeated as a camera's consecutive files."""
    run(video, once := folder / "once", model=model)
    (((width, height), frames, boxes),) = rows(
        once, "frames", "[max(width), max(height)], count(*), sum(detections)", ""
    )
    ((duration_s,),) = rows(once, "videos", "duration_s")
    lines = {f"x{i}": [[width * i // 5, 0], [width * i // 5, height]] for i in range(1, 5)}
    zones = {"left": [[0, 0], [width // 2, 0], [width // 2, height], [0, height]]}
    cameras = write_cameras(folder / "cameras.toml", lines=lines, zones=zones)
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    print(f"\n| {boxes / frames:.0f} boxes a frame | `run`, tracking only | Peak memory | `count` |\n{'|---' * 4}|")
    for copies in (SPEED_FRAMES // frames, 3 * SPEED_FRAMES // frames):
        (videos := folder / f"videos-{copies}").mkdir()
        for number in range(copies):  # one content, so it is analysed once
            start = datetime(2024, 3, 5) + timedelta(seconds=number * duration_s)
            (videos / f"{start:%Y%m%d_%H%M%S}.mp4").symlink_to(video.absolute())
        run(videos, out := folder / f"{copies}", model=model)
        for stored in (*out.glob("_streetgrid/*/derived/*"), *out.glob("detections/*/2024*")):
            stored.unlink()
        tracking = cost_of(PROGRAM, "run", videos, "--output", out, watch_memory=True)
        counting, total = cost_of(PROGRAM, "count", out, "--cameras", cameras), copies * frames
        rates = [f"{total / each.wall_s:,.0f} FPS" for each in (tracking, counting)]
        print(f"| {total:,} frames | {rates[0]} | {tracking.peak_mb:.0f} MB | {rates[1]} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="street")
    options = parser.parse_args()
    videos = sorted(options.data.glob("video/*/*.mp4"))
    with tempfile.TemporaryDirectory() as folder:
        accuracy(options.data, Path(folder), options.model)
        speed(max(videos, key=lambda video: video.stat().st_size), Path(folder), options.model)


if __name__ == "__main__":
    main()

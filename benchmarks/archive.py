"""A round-the-clock camera: what a count, one more minute, a query for one hour, and review cost as its archive grows.

    make bench-archive VIDEO=clip.mp4

One minute of the clip is analysed. Its observations are then stored once for each file of the archive, since
detecting in a week of footage would take days. Those files are links that a run lists, and finds unchanged.
"""

import argparse
import resource
import statistics
import tempfile
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import av
from common import PROGRAM, Cost, cost_of, loop_video
from review import STEPS, time_review

from streetgrid.schemas.records import digest_of
from streetgrid.transforms import open_output
from streetgrid.transforms.video.listing import Archive

FIRST = datetime(2024, 3, 5)
HOUR = """SELECT label, count(*) FROM detections
WHERE local_time BETWEEN '2024-03-05 08:00' AND '2024-03-05 09:00' GROUP BY ALL"""


def name_of(minute: int) -> str:
    return f"gate/{FIRST + timedelta(minutes=minute):%Y-%m-%d/%H%M%S}.mp4"


def write_minute(clip: Path, target: Path) -> Path:
    with av.open(clip) as source:
        frames = round(60 * source.streams.video[0].average_rate)
    target.parent.mkdir(parents=True, exist_ok=True)
    loop_video(clip, target, frames, exactly=True)
    return target


def fill(videos: Path, out: Path, files: int) -> None:
    """Stores the observations of the archive's one real minute under a key for each stand-in."""
    for minute in range(1, files):
        (path := videos / name_of(minute)).parent.mkdir(exist_ok=True)
        path.symlink_to(videos / name_of(0))
    with open_output(out, videos) as output:
        catalog, _ = output.read_catalog()
        real = catalog.entries[name_of(0)].latest
        observations = [(each, output.read_observation(real.key, each)) for each in catalog.segments_of(real)]
        for file in Archive(str(videos)).videos():
            key = digest_of(file.name)
            output.record_version(replace(real, name=file.name, fingerprint=file.fingerprint, key=key, marks=(key,)))
            for record, parquet in observations:
                output.write_observation(key, record, parquet)


def timed(*arguments: object) -> tuple[Cost, float]:
    """The command's cost, and how many cores it kept busy."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    cost, after = cost_of(PROGRAM, *arguments, watch_memory=True), resource.getrusage(resource.RUSAGE_CHILDREN)
    return cost, (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) / cost.wall_s


def measure(clip: Path, folder: Path, files: int, fps: float) -> str:
    videos, out, cameras = folder / "videos", folder / "out", folder / "cameras.toml"
    with av.open(write_minute(clip, videos / name_of(0))) as minute:
        width, height = minute.streams.video[0].width, minute.streams.video[0].height
    cameras.write_text(f"[camera.gate]\nlines.middle = [[0, {height // 2}], [{width}, {height // 2}]]")
    cost_of(PROGRAM, "run", videos, "--output", out, "--fps", fps, "--cameras", cameras, "--segment-seconds", 60)
    fill(videos, out, files)
    cost_of(PROGRAM, "run", videos, "--output", out)
    first, cores = timed("count", out)
    write_minute(clip, videos / name_of(files))
    added_s, again_s = cost_of(PROGRAM, "run", videos, "--output", out).wall_s, cost_of(PROGRAM, "count", out).wall_s
    query_s = statistics.median(cost_of(PROGRAM, "query", out, HOUR).wall_s for _ in range(5))
    reviewed = (f"{statistics.median(each):.1f} s" for each in zip(*(time_review(out) for _ in range(3)), strict=True))
    cells = [f"{first.wall_s:.0f} s", f"{cores:.1f}", f"{first.peak_mb:.0f} MB", f"{added_s:.1f} s + {again_s:.1f} s"]
    return f"| {files:,} | {' | '.join(cells)} | {query_s:.2f} s | {' | '.join(reviewed)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clip", type=Path)
    parser.add_argument("--files", type=int, nargs="+", default=[1440, 43_200])
    parser.add_argument("--fps", type=float, default=2)
    options = parser.parse_args()
    header = ["Files", "First count", "Cores busy", "Peak memory", "One more file: run + count", "Query", *STEPS]
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for files in options.files:
        with tempfile.TemporaryDirectory() as folder:
            print(measure(options.clip, Path(folder), files, options.fps), flush=True)


if __name__ == "__main__":
    main()

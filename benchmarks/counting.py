"""IDF1, count error and speed of `streetgrid count`, against labelled tracks.

    make bench-count DATA=videos

DATA holds videos, each with MOT or CVAT tracks beside it. People are counted at four upright lines, and vehicles at
four level ones. A labelled track has crossed if it ends on the other side from where it began.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
from collections import Counter, defaultdict
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import duckdb
import motmetrics
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from common import PROGRAM, cost_of

from streetgrid.schemas.boxes import iou
from streetgrid.schemas.records import Start
from streetgrid.transforms.output.ledger import Ledger, SegmentId
from support.tracks import Box, crossings, lines_across, read_tracks, replace_detections, write_cameras

SPEED_FRAMES = 30_000


def streetgrid(*arguments: object) -> None:
    subprocess.run([PROGRAM, *map(str, arguments)], check=True, capture_output=True)


def select(output: Path, table: str, columns: str, rest: str = "") -> list[tuple]:
    return duckdb.sql(f"SELECT {columns} FROM '{output}/{table}/**/*.parquet' {rest}").fetchall()


def identities(output: Path, truth: list[Box], where: str) -> motmetrics.MOTAccumulator:
    true, found = defaultdict(list), defaultdict(list)
    for box in truth:
        true[box.frame].append((box.track, *box.corners))
    for frame, *row in select(output, "tracks", "frame_index, track_id, x1, y1, x2, y2", where):
        found[frame].append(row)
    events = motmetrics.MOTAccumulator(auto_id=True)
    for (frame,) in select(output, "frames", "frame_index", "ORDER BY ALL"):
        theirs, ours = (np.reshape(each[frame], (-1, 5)) for each in (true, found))
        overlaps = iou(theirs[:, None, 1:], ours[:, 1:])
        events.update(theirs[:, 0], ours[:, 0], np.where(overlaps >= 0.5, 1 - overlaps, np.nan))
    return events


def accuracy(videos: list[Path], folder: Path, model: str) -> None:
    events, counted, true = defaultdict(list), defaultdict(Counter), Counter()
    for video in videos:
        for rate, options in (("every frame", []), ("`--fps 5`", ["--fps", 5])):
            streetgrid("run", video, "--output", out := folder / "out", "--overwrite", "--model", model, *options)
            (size,) = select(out, "videos", "width, height")
            truth = read_tracks(video, size)
            of_people = all(box.label == "person" for box in truth)
            lines, where = lines_across(size, of_people), f"WHERE (label = 'person') = {of_people}"
            for key, count in crossings(truth, lines).items():
                true[video, *key] = count
            for source in (f"`{model}`", "labels"):
                if source == "labels":
                    replace_detections(out, truth)
                streetgrid("count", out, "--cameras", write_cameras(folder / "cameras.toml", lines=lines))
                events[source, rate].append(identities(out, truth, where))
                for *key, count in select(out, "counts", "line, direction, sum(count)", f"{where} GROUP BY ALL"):
                    counted[source, rate][video, *key] = count
    print(f"| Boxes | Frames | IDF1 | Count, of {true.total()} | Error | Errors of each line, summed |\n{'|---' * 6}|")
    for case, each in sorted(events.items(), reverse=True):
        idf1 = motmetrics.metrics.create().compute_many(each, metrics=["idf1"], generate_overall=True)["idf1"].iloc[-1]
        ours, total = counted[case], true.total()
        apart = sum(abs(ours[key] - true[key]) for key in ours)
        errors = f"{ours.total() / total - 1:+.1%} | {apart / total:.1%}"
        print(f"| {' | '.join(case)} | {100 * idf1:.1f} | {ours.total()} | {errors} |")


def speed(video: Path, folder: Path, model: str) -> None:
    """The whole command on one core, over one video's detections repeated as a camera's consecutive files."""
    streetgrid("run", video, "--output", once := folder / "once", "--model", model)
    ((size, frames, boxes),) = select(once, "frames", "(max(width), max(height)), count(*), sum(detections)")
    zones = {"left": [[0, 0], [size[0] // 2, 0], [size[0] // 2, size[1]], [0, size[1]]]}
    cameras = write_cameras(folder / "cameras.toml", lines=lines_across(size, True), zones=zones)
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    print(f"\n| {boxes / frames:.0f} boxes a frame | FPS | Peak memory | FPS after a line has moved |\n{'|---' * 4}|")
    for copies in (SPEED_FRAMES // frames, 3 * SPEED_FRAMES // frames):
        out = repeat_output(once, folder / f"{copies}", copies)
        first, again = (cost_of(PROGRAM, "count", out, "--cameras", cameras, watch_memory=True) for _ in range(2))
        total = copies * frames
        print(
            f"| {total:,} frames | {total / first.wall_s:,.0f} | {first.peak_mb:.0f} MB | {total / again.wall_s:,.0f} |"
        )


def repeat_output(once: Path, out: Path, copies: int) -> Path:
    source, target = Ledger(str(once)), Ledger(str(out))
    ((key, segments),) = source.index().items()
    video = source.video(key)
    shutil.copytree(once, out, ignore=shutil.ignore_patterns(f"{key}*"))
    for number in range(copies):
        start = Start(datetime(2024, 3, 5) + timedelta(seconds=number * video.duration_s))
        target.record_video(copy := replace(video, name=f"{number}.mp4", start=start))
        for segment in segments:
            renamed = SegmentId.of(copy, segment.start, segment.stop)
            for table in ("frames", "detections"):
                rows = pq.ParquetFile(source.table_url(table, video.camera, segment)).read()
                rows = rows.set_column(0, "video", pa.repeat(copy.name, len(rows)))
                pq.write_table(rows, target.table_url(table, video.camera, renamed))
            target.record_commit(renamed, source.commit(segment))
    return out


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="street")
    options = parser.parse_args()
    videos = sorted(options.data.rglob("*.mp4"))
    with tempfile.TemporaryDirectory() as folder:
        accuracy(videos, Path(folder), options.model)
        speed(max(videos, key=lambda video: video.stat().st_size), Path(folder), options.model)


if __name__ == "__main__":
    main()

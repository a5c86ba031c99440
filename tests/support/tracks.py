"""Labelled tracks as the truth for counts, and outputs whose detections are given. A benchmark uses it too."""

from collections import Counter, defaultdict
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streetgrid.schemas.classes import CLASSES, class_index
from streetgrid.schemas.tables import CORNERS, DETECTIONS


class Box(NamedTuple):
    frame: int
    track: int
    label: str
    corners: tuple
    score: float = 0.9


def read_tracks(video, size):
    """From the MOT or CVAT file beside a video, clipped to the picture."""
    if video.with_suffix(".txt").exists():
        rows = np.loadtxt(video.with_suffix(".txt"), delimiter=",")
        rows = rows[rows[:, 7] == 1] if rows.shape[1] == 9 else rows
        corners = np.hstack([rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6]]) - 1
        boxes = [Box(int(row[0]) - 1, int(row[1]), "person", each) for row, each in zip(rows, corners, strict=True)]
    else:
        sides = ("xtl", "ytl", "xbr", "ybr")
        boxes = [
            Box(int(box.get("frame")), int(track.get("id")), CLASSES[index], [float(box.get(each)) for each in sides])
            for track in ElementTree.parse(video.with_suffix(".xml")).iter("track")
            if (index := class_index(track.get("label"))) is not None and index >= 0
            for box in track
            if box.get("outside") == "0"
        ]
    clipped = (box._replace(corners=tuple(np.clip(box.corners, 0, size * 2).tolist())) for box in boxes)
    return sorted(box for box in clipped if box.corners[2] > box.corners[0] and box.corners[3] > box.corners[1])


def lines_across(size, upright):
    """Four evenly spaced lines, from edge to edge."""
    width, height = size
    if upright:
        return {f"x{i}": [[width * i // 5, 0], [width * i // 5, height]] for i in range(1, 5)}
    return {f"y{i}": [[0, height * (i + 1) // 6], [width, height * (i + 1) // 6]] for i in range(1, 5)}


def crossings(boxes, lines):
    """By line and direction: the tracks whose bottom centre ends on the other side from where it began."""
    feet, counts = defaultdict(list), Counter()
    for box in boxes:
        feet[box.track].append(((box.corners[0] + box.corners[2]) / 2, box.corners[3]))
    for name, ((ax, ay), (bx, by)) in lines.items():
        for path in feet.values():
            began_right, ends_right = ((bx - ax) * (y - ay) - (by - ay) * (x - ax) > 0 for x, y in (path[0], path[-1]))
            counts[name, "right" if ends_right else "left"] += began_right != ends_right
    return counts


def replace_detections(output, boxes, video=None):
    """Puts these boxes on the analysed frames of an output's video."""
    by_frame = defaultdict(list)
    for box in boxes:
        by_frame[box.frame].append(
            {"label": box.label, "score": box.score, **dict(zip(CORNERS, box.corners, strict=True))}
        )
    for path in (output / "frames").glob("*/*-*.parquet"):
        frames = pq.ParquetFile(path).read().to_pylist()
        if video in (None, frames[0]["video"]):
            rows = [frame | box for frame in frames for box in by_frame[frame["frame_index"]]]
            pq.write_table(pa.Table.from_pylist(rows, DETECTIONS), output / "detections" / path.parent.name / path.name)


def write_cameras(path, camera="default", **kinds):
    shapes = [f'{kind}."{name}" = {points}' for kind, named in kinds.items() for name, points in named.items()]
    path.write_text("\n".join([f'[camera."{camera}"]', *shapes]))
    return path

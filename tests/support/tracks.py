"""Labelled tracks, and outputs whose detections are given. A benchmark uses it too."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from streetgrid.schemas.boxes import Detections
from streetgrid.schemas.classes import CLASSES, STREET_CLASSES
from streetgrid.schemas.observations import Frames, ObservationWriter, read_frames
from streetgrid.transforms.plumbing.records import to_json
from streetgrid.transforms.store.opening import for_deriving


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
            if (index := STREET_CLASSES.number_of(track.get("label"))) is not None and index >= 0
            for box in track
            if box.get("outside") == "0"
        ]
    clipped = (box._replace(corners=tuple(np.clip(box.corners, 0, size * 2).tolist())) for box in boxes)
    return sorted(box for box in clipped if box.corners[2] > box.corners[0] and box.corners[3] > box.corners[1])


def replace_detections(output, boxes, only=None):
    """Puts these boxes on the frames of an output's videos, or `only` of one. The next command publishes them."""
    by_frame, opened = defaultdict(list), for_deriving(output)
    for box in boxes:
        by_frame[box.frame].append((box.corners, box.score, CLASSES.index(box.label)))
    catalog = opened.read_catalog()[0]
    for key, segments in catalog.segments.items():
        if only and key != catalog.entries[only].latest.key:
            continue
        for segment in segments:
            old, writer = read_frames(opened.read_observation(key, segment)), ObservationWriter()
            found = [
                Detections.of(*zip(*by_frame[i], strict=True)) if by_frame[i] else Detections.empty()
                for i in old.indices
            ]
            new = Frames.of(old.indices, old.times_s, old.sizes, found)
            writer.add(replace(new, change=old.change, motion=old.motion))
            record = replace(segment, labelled=segment.labelled + 1)  # which makes it the better of the two
            opened.write_observation(key, record, writer.finish(to_json(record)))


def write_cameras(path, camera="default", **kinds):
    shapes = [f'{kind}."{name}" = {points}' for kind, named in kinds.items() for name, points in named.items()]
    path.write_text("\n".join([f'[camera."{camera}"]', *shapes]))
    return path

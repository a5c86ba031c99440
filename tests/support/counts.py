"""Scores counts against listed crossings, so that no error can cancel another. A benchmark uses it too."""

import json
from collections import Counter
from itertools import product
from typing import NamedTuple

from support.commands import rows, streetgrid
from support.tracks import write_cameras

# On clips of the sample archive, good to about one: the video, a line, a direction or None for both, and the range of
# each class's count.
ROUGH_COUNTS = [
    ("motorbikes/traffic2.mp4", [[0, 200], [960, 200]], None, {"motorcycle": (30, 30), "person": (0, 0)}),
    ("junction/ua_detrac.mp4", [[250, 165], [660, 165]], "left", {"car": (7, 7)}),
    ("junction/ua_detrac.mp4", [[830, 150], [830, 520]], None, {"car": (6, 7), "bus": (1, 1)}),
    ("corner/Testvideo_Cars-Cyclist_FR20_2020-01-01_00-00-00.mp4", [[300, 100], [300, 599]], None, {"bicycle": (1, 1)}),
]
CARRIAGEWAYS = "motorway/traffic_camera.mp4", {"a": [[100, 500], [590, 500]], "b": [[690, 500], [1200, 500]]}


class CountError(NamedTuple):
    sure: int  # labelled crossings that are not doubtful
    volume: int
    by_class: int


def count_clip(video, lines, folder, *options):
    """Runs and counts a video, into a folder of its name. Returns a Counter by line, direction and label."""
    out, cameras = folder / video.stem, write_cameras(folder / "cameras.toml", lines=lines)
    assert streetgrid("run", video, "--output", out, *options) == streetgrid("count", out, "--cameras", cameras) == 0
    return Counter(rows(out, "crossings", "line, direction, label"))


def clip_error(listed, folder, *options):
    """Of the video beside a JSON file that has its lines and crossings."""
    truth = json.loads(listed.read_text())
    return count_error(truth, count_clip(listed.with_suffix(".mp4"), truth["lines"], folder, *options))


def count_error(truth, counted):
    """`truth` is a clip's JSON, and `counted` a Counter by line, direction and label."""
    volume = by_class = 0
    for key in product(truth["lines"], ("left", "right")):
        listed = [each for each in truth["crossings"] if (each["line"], each["direction"]) == key]
        ours = Counter({label: counted[*key, label] for label in truth["classes"]})
        volume += max(0, sum(not each.get("doubtful") for each in listed) - ours.total(), ours.total() - len(listed))
        by_class += min((ours - allowed).total() + (allowed - ours).total() for allowed in _allowed(listed))
    return CountError(sum(not each.get("doubtful") for each in truth["crossings"]), volume, by_class)


def _allowed(crossings):
    """Every count by class that the labels allow."""
    ways = {()}
    for each in crossings:
        choices = [(each["label"],), *[(each.get("or"),)] * ("or" in each), *[()] * bool(each.get("doubtful"))]
        ways = {tuple(sorted(way + choice)) for way in ways for choice in choices}
    return map(Counter, ways)

"""The steps of `streetgrid count`, as plain functions."""

import difflib
import math
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from streetgrid.schemas.classes import CLASSES
from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.records import Problem, Video
from streetgrid.transforms.cameras.file import Camera
from streetgrid.transforms.counting.intervals import Totals, split
from streetgrid.transforms.counting.passages import passages
from streetgrid.transforms.monitor import monitor_of
from streetgrid.transforms.tracking.chains import Chain, link
from streetgrid.transforms.tracking.store import TrackStore

MAX_ROWS = 50_000_000
Size = tuple[int, int]


@dataclass(frozen=True)
class CountJob:
    output: str
    cameras: tuple[Camera, ...] = ()
    cameras_file: str | None = None
    interval_s: int = 900
    fps: float | None = None  # as the run was given
    on_cluster: bool = False
    started: float = field(default_factory=time.time)
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex)

    def camera(self, name: str) -> Camera:
        return next((camera for camera in self.cameras if camera.name == name), Camera(name))


@dataclass(frozen=True)
class CountTask:
    chain: Chain
    size: Size  # of the picture that the camera's lines and zones were drawn on


def plan_counts(job: CountJob) -> tuple[list[CountTask], list[Problem]]:
    """Changes nothing in the output unless the cameras file fits it."""
    store = TrackStore(job.output)
    if not (clips := store.clips()):
        raise UsageError(f"{job.output} holds no analysed frames; finish streetgrid run first")
    sizes = usual_sizes(clip.video for clip in clips)
    check_shapes(job.cameras, sizes, job.cameras_file)
    chains, problems = link(clips)
    rows = sum(_rows_at_most(chain, job) for chain in chains)
    if rows > MAX_ROWS:
        raise UsageError(f"that would be {rows:,.0f} rows, past the limit of {MAX_ROWS:,}; choose a longer --interval")
    fps = job.fps or math.inf
    monitor_of(job.run_id).add(frames_planned=int(sum(min(c.video.length, c.duration_s * fps) for c in clips)))
    for video in (clip.video for clip in clips):
        camera, (width, height) = job.camera(video.camera), sizes[video.camera]
        if (camera.lines or camera.zones) and (video.width, video.height) != (width, height):
            message = (
                f"it is {video.width}x{video.height}, so lines and zones are scaled from the usual {width}x{height}"
            )
            problems.append(Problem(video.name, "count", message))
    return [CountTask(chain, sizes[chain.camera]) for chain in store.admit(chains)], problems


def count_chain(job: CountJob, task: CountTask) -> Totals:
    chain, store = task.chain, TrackStore(job.output)
    tracked = store.track(chain, monitor_of(job.run_id))
    totals = Totals(chain.camera, tracked.frames)
    for start_s, stop_s in tracked.covered:
        for interval, seconds in split(chain, start_s, stop_s, job.interval_s):
            totals.coverage_s[interval] += seconds
    offsets_s = {clip.video.name: clip.offset_s for clip in chain.clips}
    for passage in passages(store.read(chain), offsets_s, job.camera(chain.camera), task.size):
        totals.add(passage, chain, job.interval_s)
    return totals


def usual_sizes(videos: Iterable[Video]) -> dict[str, Size]:
    """Each camera's picture size: that of most of its frames."""
    frames: dict[str, Counter[Size]] = defaultdict(Counter)
    for video in videos:
        if video.width and video.height:
            frames[video.camera][video.width, video.height] += video.length
    return {camera: max(sorted(counts, reverse=True), key=counts.__getitem__) for camera, counts in frames.items()}


def check_shapes(cameras: Sequence[Camera], sizes: Mapping[str, Size], origin: str | None) -> None:
    for camera in (camera for camera in cameras if camera.lines or camera.zones):
        if camera.name not in sizes:
            known = difflib.get_close_matches(camera.name, sizes, 8, 0)
            advice = "; `match` takes effect only in streetgrid run" if camera.match else ""
            raise UsageError(
                f"{origin}: the output has no footage of the camera '{camera.name}'; it has {', '.join(known)}{advice}"
            )
        width, height = sizes[camera.name]
        for kind, shapes in (("lines", camera.lines), ("zones", camera.zones)):
            for name, points in shapes.items():
                place = f"{origin}: camera.{camera.name}.{kind}.{name}"
                for x, y in points:
                    if x > width or y > height:
                        raise UsageError(f"{place}: the point [{x:g}, {y:g}] is outside the {width}x{height} picture")
                if kind == "lines" and (len(points) != 2 or points[0] == points[1]):
                    raise UsageError(f"{place}: a line is two different points")


def _rows_at_most(chain: Chain, job: CountJob) -> float:
    camera = job.camera(chain.camera)
    return (chain.duration_s / job.interval_s + 2) * len(CLASSES) * max(2 * len(camera.lines), len(camera.zones), 1)

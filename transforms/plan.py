"""From the files of an input to the segments that no commit record covers."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from streetgrid.schemas.labels import Labels
from streetgrid.schemas.records import Problem, Segment, Video, VideoFile
from streetgrid.schemas.video import Probe
from streetgrid.transforms import storage
from streetgrid.transforms.cameras.clock import find_start
from streetgrid.transforms.job import Job
from streetgrid.transforms.labels.frames import read_video_labels
from streetgrid.transforms.output.ledger import Ledger, SegmentId, partition, video_key
from streetgrid.transforms.video.errors import DecoderDied, Unreadable
from streetgrid.transforms.video.supervisor import supervised_probe

SHORTEST_S, LONGEST_S = 5, 300  # of a segment: a commit has a cost, and a kill loses the segments in progress
SEGMENTS_PER_WORKER = 4  # the local runner deals them out in advance, so several each even out their costs
MAX_NAME_BYTES = 255


@dataclass(frozen=True)
class Task:
    """An input file, and what the output holds of it."""

    file: VideoFile
    share: float = 1.0  # of the input's bytes
    committed: tuple[SegmentId, ...] | None = None  # None if the output has no record of the file
    broken: tuple[SegmentId, ...] = ()  # committed, but a table has gone missing


class Unfinished(Exception):
    """Part or all of a video could not be read this time. The next run tries again."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.message)
        self.problem = problem


def list_tasks(job: Job, broken: frozenset[SegmentId] = frozenset()) -> tuple[list[Task], int]:
    """A task for each video, and the number of other files and folders that were passed over."""
    listed = list(job.archive.files(job.output))
    files, index = [file for file in listed if file], Ledger(job.output).index()
    total = max(1, sum(file.size for file in files))
    tasks = []
    for file in files:
        committed = index.get(video_key(file.name))
        lost = tuple(broken.intersection(committed or ()))
        tasks.append(Task(file, file.size / total, None if committed is None else tuple(committed), lost))
    return tasks, len(listed) - len(files)


def plan_video(job: Job, task: Task) -> list[Segment]:
    """Records the video, drops its stale segments, and returns those still to do. Raises `Unfinished`."""
    ledger, file = Ledger(job.output), task.file
    recorded = None if task.committed is None else ledger.video(video_key(file.name))
    labels = read_video_labels(job.labels[file.name], job.label_options).labels if file.name in job.labels else None
    kept = _still_valid(ledger, task, labels)
    unchanged = recorded and recorded.fingerprint == file.fingerprint and len(kept) == len(task.committed or ())
    if recorded and unchanged and recorded.length and not uncovered(kept, recorded.length):
        return []

    video, probe = _describe(job, file, recorded)
    for segment in set(task.committed or ()).difference(kept):
        ledger.drop(segment, recorded.camera if recorded else video.camera)
    if video != recorded:
        ledger.record_video(video)
    if probe is None:
        raise Unfinished(video.problems[-1])
    pieces = math.ceil(task.share * job.workers * SEGMENTS_PER_WORKER) if job.workers > 1 else 1
    seconds = job.segment_seconds or min(max(probe.duration_s / max(1, pieces), SHORTEST_S), LONGEST_S)
    return [
        Segment(video, probe.span(file.url, start, stop, job.settings.fps), labelled_frames(labels, start, stop))
        for gap in uncovered(kept, video.length)
        for start, stop in cut(probe, *gap, seconds)
    ]


def cut(probe: Probe, start: int, stop: int, seconds: float) -> Iterator[tuple[int, int]]:
    """Splits a range of frames at the first keyframe of each stretch of `seconds`.

    Stretches count from the video's start, so a plan that a runner makes again, part way through, has the same cuts.
    """
    entries = np.union1d([start], probe.entries[(start < probe.entries) & (probe.entries < stop)])
    times = probe.timing.seconds(probe.ticks[entries])
    firsts = np.unique(np.floor((times + 1e-6) / seconds), return_index=True)[1]
    return pairwise([*entries[firsts].tolist(), stop])


def uncovered(segments: Sequence[SegmentId], length: int) -> list[tuple[int, int]]:
    """The ranges of frames between segments that are in order."""
    starts, stops = [0, *(segment.stop for segment in segments)], [*(segment.start for segment in segments), length]
    return [(start, stop) for start, stop in zip(starts, stops, strict=True) if start < stop]


def labelled_frames(labels: Labels | None, start: int, stop: int) -> tuple[int, ...]:
    frames = np.arange(start, stop)
    return () if labels is None else tuple(frames[labels.covers(frames)].tolist())


def _still_valid(ledger: Ledger, task: Task, labels: Labels | None) -> list[SegmentId]:
    kept: list[SegmentId] = []
    for segment in task.committed or ():
        overlaps = kept and segment.start < kept[-1].stop
        if segment.fingerprint != task.file.fingerprint or segment in task.broken or overlaps:
            continue
        # A segment holds low-scoring boxes only for the frames that had labels when it was made.
        wanted = labelled_frames(labels, segment.start, segment.stop)
        if not wanted or (ledger.is_committed(segment) and set(wanted) <= set(ledger.commit(segment).labelled)):
            kept.append(segment)
    return kept


def _describe(job: Job, file: VideoFile, recorded: Video | None) -> tuple[Video, Probe | None]:
    """The video's record, whose last problem says why there is no probe, if there is none."""
    camera, probe = job.camera_of(file.name), None
    try:
        if len(partition(camera.name).encode()) > MAX_NAME_BYTES:
            raise Unreadable("its camera's name is too long for a folder; give it a shorter one in a cameras file")
        probe = storage.retrying(lambda: supervised_probe(file.url))
        message = probe.damage
    except (Unreadable, DecoderDied, storage.StorageError) as error:
        message = str(error)
        if recorded and recorded.length and not isinstance(error, Unreadable):  # no reason to lose the rows it has
            raise Unfinished(Problem(file.name, "probe", message)) from error
    created = probe.created if probe and job.settings.container_time else None
    start, doubt = find_start(f"{job.archive.root}/{file.name}", camera.timezone, camera.time_pattern, created)
    problems = tuple(Problem(file.name, stage, text) for stage, text in (("time", doubt), ("probe", message)) if text)
    video = Video(file.name, camera.name, file.fingerprint, start, camera.masks, problems=problems)
    if probe:
        size = {"width": probe.width, "height": probe.height, "length": len(probe.ticks)}
        video = replace(video, codec=probe.codec, duration_s=probe.duration_s, **size)  # type: ignore[arg-type]
    return video, probe

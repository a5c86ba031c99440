"""From the files of an archive to the segments that are still to be observed."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from streetgrid.schemas.cameras import Trust
from streetgrid.schemas.labels import Labels
from streetgrid.schemas.records import PROBE_METHOD, Problem, Version, Video, VideoFile
from streetgrid.schemas.video import Probe, Segment
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.video.clocks import checked_clock
from streetgrid.transforms.video.errors import DecoderDied, Unreadable
from streetgrid.transforms.video.supervisor import supervised_probe

SHORTEST_S, LONGEST_S = 5, 300  # of a segment: a commit has a cost, and a kill loses the segments in progress
SEGMENTS_PER_WORKER = 4  # the local runner deals them out in advance, so several each even out their costs
JUMP_S, JUMP_PERIODS = 30, 10  # a step between two frames that is longer than both is worth a word


@dataclass(frozen=True)
class VideoTask:
    """A file to probe and to plan."""

    file: VideoFile
    root: str
    camera: str
    share: float = 1.0  # of the bytes that are to be analysed
    known: Version | None = None  # what an output holds of this very file


@dataclass(frozen=True)
class SegmentTask:
    """The unit of work. A video that can't be read has one task, with no segment, which carries its problems."""

    video: Video
    segment: Segment | None
    labelled: tuple[int, ...] = ()  # the frames whose lowest-scoring boxes are kept too, for AP
    planned_by: str | None = None  # the run of an output, if one planned it


@dataclass(frozen=True)
class Sharding:
    """How videos are cut into segments. Rows never depend on it."""

    workers: int = 1
    segment_seconds: float | None = None  # None to suit the archive and the workers

    def cut(self, probe: Probe, gaps: Iterable[tuple[int, int]], share: float) -> list[tuple[int, int]]:
        pieces = math.ceil(share * self.workers * SEGMENTS_PER_WORKER) if self.workers > 1 else 1
        seconds = self.segment_seconds or min(max(probe.duration_s / max(1, pieces), SHORTEST_S), LONGEST_S)
        return [ends for gap in gaps for ends in cut(probe, *gap, seconds)]


def cut(probe: Probe, start: int, stop: int, seconds: float) -> Iterator[tuple[int, int]]:
    """Splits a range of frames at the first anchor in every so many seconds.

    Those count from the video's start, so a plan that a runner makes again, part way through, has the same cuts.
    """
    anchors = np.union1d([start], probe.anchors[(start < probe.anchors) & (probe.anchors < stop)])
    times = probe.timing.seconds(probe.pts[anchors])
    firsts = np.unique(np.floor((times + 1e-6) / seconds), return_index=True)[1]
    return pairwise([*anchors[firsts].tolist(), stop])


def labelled_frames(labels: Labels | None, start: int, stop: int) -> tuple[int, ...]:
    frames = np.arange(start, stop)
    return () if labels is None else tuple(frames[labels.covers(frames)].tolist())


def once_each(tasks: Sequence[SegmentTask]) -> list[SegmentTask]:
    """Of the tasks of several copies of one video, those that observe each frame once, for all the copies' labels."""
    kept: list[SegmentTask] = []
    labelled = np.unique([frame for task in tasks for frame in task.labelled]).astype(int)
    ends: list[tuple[int, int]] = []
    for task in sorted(tasks, key=lambda task: task.video.name):
        if not (segment := task.segment):
            kept.append(task)
        elif all(segment.stop <= start or stop <= segment.start for start, stop in ends):
            ends.append((segment.start, segment.stop))
            kept.append(replace(task, labelled=tuple(labelled[slice(*labelled.searchsorted(ends[-1]))].tolist())))
    return kept


def probe_file(
    file: VideoFile, root: str, rate: float | None, fps: float | None, trust: Trust | None = None
) -> tuple[Version, Probe | None]:
    """Reads a file's packets. Where there is no probe, the version's problem says why.

    Args:
        rate, trust: the keys of its camera.
        fps: how many frames a second will be analysed, if not all.
    """
    version = Version(file.name, storage.as_text(root), file.fingerprint, file.size)
    try:
        stated = storage.retrying(lambda: supervised_probe(file.url))
    except (Unreadable, DecoderDied, storage.StorageError) as error:
        return replace(version, problems=(Problem(file.name, "probe", str(error)),)), None
    probe, doubt = checked_clock(stated, file.url, rate, trust)
    version = replace(
        version,
        key=probe.key,
        marks=probe.marks,
        codec=probe.codec,
        width=probe.width,
        height=probe.height,
        duration_s=probe.duration_s,
        length=len(probe.pts),
        step_s=max(probe.timing.period_s, 1 / (fps or math.inf)),
        created=probe.created,
        states_rate=stated.has_rate and not (probe.is_overruled or doubt or trust == "rate"),
        given_rate=rate,
        problems=tuple(Problem(file.name, stage, message) for stage, message in _problems_of(probe, doubt)),
        given_trust=trust,
        was_clock_doubted=bool(doubt),
        probe_method=PROBE_METHOD,
    )
    return version, probe


def _problems_of(probe: Probe, doubt: str | None) -> Iterator[tuple[str, str]]:
    """The stage and the words of any damage, and of each thing that may make the rows other than a user expects."""
    if probe.damage:
        yield "probe", probe.damage
    if probe.other_streams:
        analysed = f"only its {probe.width}x{probe.height} video stream is analysed"
        yield "stream", f"{analysed}, not {' or '.join(probe.other_streams)}; split them off to analyse them too"
    if doubt:
        yield "time", doubt
    times_s = probe.timing.seconds(probe.pts)
    if len(jumps := np.flatnonzero(np.diff(times_s) > max(JUMP_S, JUMP_PERIODS * probe.timing.period_s))):
        first, more = times_s[jumps[0] :][:2], f", and {len(jumps) - 1} times more" * (len(jumps) > 1)
        yield "time", f"its clock jumps from {first[0]:.1f} s to {first[1]:.1f} s{more}; later times follow the jump"

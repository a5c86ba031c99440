"""From a segment's task to its observation, through whatever faults a second try can get past."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np

from streetgrid.models.detector import Detector
from streetgrid.models.loading import predictor_of
from streetgrid.models.runtimes.replicas import Replicas
from streetgrid.schemas.observations import Observation, covered_by
from streetgrid.schemas.records import Problem, RunStatistics, SegmentRecord, Version, VideoFile
from streetgrid.schemas.settings import Settings
from streetgrid.transforms.observing.detecting import Attempt, attempt_segment
from streetgrid.transforms.observing.planning import SegmentTask, probe_file
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.plumbing.monitor import Monitor
from streetgrid.transforms.plumbing.records import to_json
from streetgrid.transforms.video.errors import DecoderDied


def observe_segment(
    task: SegmentTask,
    detector: Detector,
    settings: Settings,
    monitor: Monitor,
    nvdec: bool = False,
    read_ahead: bool = True,
) -> Observation | Problem:
    """The segment's observation, or why there is none this time. It writes nothing, so it is safe to repeat."""
    assert task.segment
    segment, start, labelled = task.segment, task.segment.start, set(task.labelled)
    start_s, last_s = segment.timing.seconds(segment.pts[[0, -1]]).tolist()
    stop_s = last_s + segment.timing.period_s
    once = partial(attempt_segment, segment, predictor_of(detector, settings), settings, labelled, read_ahead)

    def decode_on(gpu: int | None) -> Attempt:
        return once(gpu, lambda frames: monitor.add(frames=frames))

    gpu = detector.next_gpu() if nvdec and isinstance(detector, Replicas) else None
    attempt = _with_nvdec(decode_on, gpu, monitor) or _with_retries(partial(decode_on, None), monitor)
    # A decoder may die twice because of the file, so the frames that it gave are kept. It may also have lacked
    # memory, so the record stops short of the segment's end, and the next run tries again.
    is_cut_short = isinstance(attempt.fault, DecoderDied)
    stop = min(attempt.last_index + 1, segment.stop - 1) if is_cut_short else segment.stop
    if attempt.fault and (isinstance(attempt.fault, storage.StorageError) or not attempt.times_s or stop <= start):
        return Problem(task.video.name, "decode", str(attempt.fault), start_s, stop_s)
    if _was_replaced(task.video.version, segment.url):
        return Problem(task.video.name, "decode", "the file changed while it was analysed", start_s, stop_s)
    problems = [Problem(None, "decode", *attempt.damage)] if attempt.damage else []
    if attempt.fault:
        problems.append(Problem(None, "decode", str(attempt.fault), attempt.times_s[-1], stop_s))
    stop_s = max([stop_s, *(time_s + segment.timing.period_s for time_s in attempt.times_s[-1:])])
    covered, frames = covered_by(np.array(attempt.times_s), task.video.version.gap_s), len(attempt.times_s)
    record = SegmentRecord(start, stop, frames, attempt.labelled, covered, stop_s, tuple(problems), is_cut_short)
    started = time.thread_time()
    parquet = attempt.writer.finish(to_json(record))
    attempt.seconds["write"] += time.thread_time() - started
    statistics = RunStatistics(frames, stop_s - start_s, attempt.seconds, attempt.seen)
    return Observation(task.video, record, parquet, settings, statistics, task.planned_by)


def _was_replaced(version: Version, url: str) -> bool:
    """An observation is kept under its video's content for good, so it must be of that. The file may have grown."""
    entry = storage.info(url) or {}
    file = VideoFile(version.name, url, entry.get("size", 0), storage.stamp(entry))
    if file.fingerprint == version.fingerprint:
        return False
    now = probe_file(file, version.root, None, None)[0]
    is_longer = now.length > version.length and now.marks[: len(version.marks)] == version.marks
    return now.display != version.display or not (is_longer or now.content == version.content)


def _with_nvdec(decode_on: Callable[[int], Attempt], gpu: int | None, monitor: Monitor) -> Attempt | None:
    """Only a flawless attempt counts. NVDEC may be to blame for any other, so the CPU has the last word."""
    if gpu is None:
        return None
    if not ((attempt := decode_on(gpu)).fault or attempt.damage):
        return attempt
    monitor.add(frames_planned=len(attempt.times_s))
    return None


def _with_retries(decode: Callable[[], Attempt], monitor: Monitor) -> Attempt:
    """Tries again after a fault of the store that may pass, and after a decoder's first crash."""
    crashes = 0
    for wait_s in storage.RETRY_WAITS_S:
        fault = (attempt := decode()).fault
        crashes += isinstance(fault, DecoderDied)
        may_pass = isinstance(fault, storage.StorageError) and not fault.lasting
        if not (may_pass or (isinstance(fault, DecoderDied) and crashes == 1)):
            return attempt
        monitor.add(frames_planned=len(attempt.times_s))
        time.sleep(wait_s)
    return decode()

"""One segment, from its bytes to its commit record."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Container, Generator, Iterator

import numpy as np

from streetgrid.models.detector import AP_FLOOR, Detector
from streetgrid.models.runtimes.replicas import Replicas
from streetgrid.schemas.classes import CLASSES
from streetgrid.schemas.errors import StreetgridError
from streetgrid.schemas.records import STAGES, Commit, Problem, Segment, Video
from streetgrid.schemas.video import FrameBatch
from streetgrid.transforms import storage
from streetgrid.transforms.cameras.file import is_masked
from streetgrid.transforms.job import Job, Settings
from streetgrid.transforms.monitor import monitor_of
from streetgrid.transforms.output.ledger import Ledger, SegmentId
from streetgrid.transforms.output.tables import FrameResult, SegmentWriter
from streetgrid.transforms.plan import Unfinished
from streetgrid.transforms.video.errors import DecoderDied, Unreadable
from streetgrid.transforms.video.supervisor import borrow_decoder

Seconds = dict[str, float]


def analyse(
    batch: FrameBatch, detector: Detector, settings: Settings, video: Video, labelled: Container[int], seconds: Seconds
) -> Iterator[FrameResult]:
    """Detection and NMS. Labels lower the floor of a frame's `candidates`, and never change what is `found`."""
    floors = [min(AP_FLOOR, settings.min_score) if i in labelled else settings.min_score for i in batch.indices]
    started = time.perf_counter()
    proposals = detector.detect(batch.pixels, settings.nms.candidate_floor(min(floors)))
    seconds["detect"] += time.perf_counter() - started
    scaled = (batch.pixels.shape[2], batch.pixels.shape[1])
    for index, time_s, floor, proposed in zip(batch.indices, batch.times_s, floors, proposals, strict=True):
        started = time.thread_time()
        kept = settings.nms(proposed.resized(scaled, batch.size), floor)
        if video.masks:
            kept = kept[~is_masked(kept.boxes, video.masks)]
        found = kept[kept.scores >= settings.min_score]
        seconds["nms"] += time.thread_time() - started
        yield FrameResult(index, time_s, batch.size, found, kept if index in labelled else None)


def process_segment(job: Job, segment: Segment, detector: Detector) -> Commit:
    """Safe to repeat: a second call writes the same files. Raises `Unfinished` if the video could not be read."""
    video, span, ledger = segment.video, segment.span, Ledger(job.output)
    times = span.timing.seconds(span.ticks[[0, -1]]).tolist()
    start_s, stop_s = times[0], times[1] + span.timing.period_s
    waits_s, crashes = list(storage.RETRY_WAITS_S), 0
    gpu = detector.next_gpu() if job.nvdec and isinstance(detector, Replicas) else None
    while True:
        with SegmentWriter(video, bool(segment.labelled)) as writer:
            attempt = _Attempt(job, segment, writer, gpu)
            fault = attempt.run(detector)
            if gpu is not None and (fault or attempt.problems):  # NVDEC may be to blame, so the CPU has the last word
                monitor_of(job.run_id).add(frames_planned=attempt.frames)
                gpu = None
                continue
            crashes += isinstance(fault, DecoderDied)
            passing = isinstance(fault, storage.StorageError) and not fault.lasting
            if waits_s and (passing or (isinstance(fault, DecoderDied) and crashes == 1)):
                monitor_of(job.run_id).add(frames_planned=attempt.frames)
                time.sleep(waits_s.pop(0))
                continue
            # What a decoder gave before it crashed twice is all that the file will give. A store may yet recover.
            if isinstance(fault, storage.StorageError) or (fault and not attempt.frames):
                raise Unfinished(Problem(video.name, "decode", str(fault), start_s, stop_s))
            if fault:
                attempt.problems.append(Problem(video.name, "decode", str(fault), attempt.last_s, stop_s))
            name, started = SegmentId.of(video, span.start, span.stop), time.perf_counter()
            writer.publish(ledger, name)
            attempt.seconds["write"] += time.perf_counter() - started
        commit = attempt.commit(start_s, max(stop_s, attempt.last_s + span.timing.period_s))
        ledger.record_commit(name, commit)
        return commit


class _Attempt:
    """One pass over a segment's frames."""

    def __init__(self, job: Job, segment: Segment, writer: SegmentWriter, gpu: int | None) -> None:
        self._job, self._segment, self._writer, self._gpu = job, segment, writer, gpu
        self.frames, self.last_s = 0, 0.0
        self.seconds: Seconds = dict.fromkeys(STAGES, 0.0)
        self.problems: list[Problem] = []
        self._activity: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(1 + len(CLASSES), np.int64))

    def run(self, detector: Detector) -> StreetgridError | None:
        """Returns what stopped the decoder, if anything did. Every other error is the job's, and is raised."""
        job, video, labelled = self._job, self._segment.video, set(self._segment.labelled)
        with contextlib.closing(self._batches(detector)) as batches:
            while True:
                try:
                    batch = next(batches)
                except StopIteration:
                    return None
                except (DecoderDied, Unreadable, storage.StorageError) as fault:
                    return fault
                for result in analyse(batch, detector, job.settings, video, labelled, self.seconds):
                    self._take(result)
                monitor_of(job.run_id).add(frames=len(batch.indices))

    def commit(self, start_s: float, stop_s: float) -> Commit:
        video, span = self._segment.video, self._segment.span
        return Commit(
            video.name,
            video.fingerprint,
            self._job.settings.digest,
            span.start,
            span.stop,
            self.frames,
            start_s,
            stop_s,
            [[number, *counts.tolist()] for number, counts in self._activity.items()],
            self.seconds,
            self._segment.labelled,
            tuple(self.problems),
        )

    def _batches(self, detector: Detector) -> Generator[FrameBatch, None, None]:
        with borrow_decoder() as decoder:
            span, read_ahead = self._segment.span, self._job.read_ahead
            yield from decoder.batches(span, detector.fit, detector.batch_size, read_ahead, self._gpu)
            self.seconds["decode"] = decoder.cpu_s
            if decoder.damage:
                self.problems.append(Problem(self._segment.video.name, "decode", *decoder.damage))

    def _take(self, result: FrameResult) -> None:
        started = time.thread_time()
        self.frames, self.last_s = self.frames + 1, result.time_s
        counts = self._activity[int(result.time_s / self._segment.video.bin_s)]
        counts[0] += 1
        counts[1:] += np.bincount(result.found.classes, minlength=len(CLASSES))
        self._writer.add(result)
        self.seconds["write"] += time.thread_time() - started

"""A run's labels: pairing them with videos, and scoring committed segments against them."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from streetgrid.schemas.boxes import FrameDetections
from streetgrid.schemas.records import Problem, Video
from streetgrid.transforms.cameras.file import is_masked
from streetgrid.transforms.job import Job
from streetgrid.transforms.labels.frames import pair_with_videos, read_video_labels
from streetgrid.transforms.labels.sets import LabelError, LabelSet, left_out_note
from streetgrid.transforms.metrics.tally import Tally, tally
from streetgrid.transforms.output.ledger import Ledger, SegmentId
from streetgrid.transforms.output.tables import read_candidates
from streetgrid.transforms.pictures import beyond_the_end
from streetgrid.transforms.plan import labelled_frames


def with_labels(job: Job, location: str) -> tuple[Job, list[Problem]]:
    """The job with its labels. Reads them all, so that a broken file stops a run before its hours of work."""
    videos = {file.name for file in job.archive.videos(job.output)} | {v.name for v in Ledger(job.output).videos()}
    sources, unused = pair_with_videos(location, sorted(videos), job.label_options)
    notes = left_out_note(read_video_labels(source, job.label_options) for source in sources.values())
    return replace(job, labels=sources), [Problem(None, "labels", message) for message in (*unused, *notes)]


def label_problems(video: Video, found: LabelSet) -> list[Problem]:
    if not video.length:
        return [Problem(video.name, "labels", f"{found.origin} is not scored, since its video has no frames")]
    note = beyond_the_end(found, video.length)
    return [Problem(video.name, "labels", note)] if note else []


def score_segment(job: Job, video: Video, segment: SegmentId, found: LabelSet) -> Iterator[Tally | Problem]:
    if not (wanted := labelled_frames(found.labels, segment.start, segment.stop)):
        return
    ledger = Ledger(job.output)
    commit = ledger.commit(segment)
    if unscored := set(wanted).difference(commit.labelled):
        message = f"{len(unscored)} newly labelled frames are not scored, since the video can't be read again"
        yield Problem(video.name, "labels", message, commit.start_s, commit.stop_s)
    if not commit.labelled:
        return
    detections, sizes = read_candidates(ledger, video.camera, segment)
    # Labels are scaled to the picture, whose size may change.
    for first, last in pairwise([0, *(np.flatnonzero(np.diff(sizes, axis=0).any(axis=1)) + 1), len(sizes)]):
        frames = np.intersect1d(detections.analysed[first:last], commit.labelled)
        if not len(frames):
            continue
        try:
            labels = found.between(int(frames[0]), int(frames[-1]) + 1, tuple(sizes[first].tolist()))
        except LabelError as error:
            yield Problem(video.name, "labels", f"{error}, so they are not scored")
            continue
        labels = replace(labels, ignore=labels.ignore | is_masked(labels.boxes, video.masks))
        analysed = FrameDetections(frames, detections.frames, detections.found)
        yield tally(video.camera, video.name, analysed, labels, job.settings.min_score)

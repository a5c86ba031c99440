"""An output's records to summaries and tallies, which so cover earlier runs too."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, TypeAlias

import apache_beam as beam
from apache_beam.pvalue import TaggedOutput

from streetgrid.schemas.records import Problem, Video
from streetgrid.transforms.dofns.planning import PROBLEMS, AProblem
from streetgrid.transforms.job import Job
from streetgrid.transforms.labels.frames import read_video_labels
from streetgrid.transforms.labels.sets import LabelSet
from streetgrid.transforms.metrics.segments import label_problems, score_segment
from streetgrid.transforms.metrics.tally import Tally
from streetgrid.transforms.output.lease import working_on
from streetgrid.transforms.output.ledger import Ledger, SegmentId
from streetgrid.transforms.summary import VideoSummary, summarise

LABELLED = "labelled"
Labelled: TypeAlias = TaggedOutput[Literal["labelled"], tuple[Video, SegmentId | None]]


class ListRecords(beam.DoFn):
    """Any one element to each recorded video's key and committed segments."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def process(self, _: object) -> list[tuple[str, list[SegmentId]]]:
        with working_on(self._job):
            return list(Ledger(self._job.output).index().items())


class SummariseVideo(beam.DoFn):
    """A record's key and segments to a `VideoSummary`. A video with labels also leaves by `LABELLED`."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def process(self, record: tuple[str, list[SegmentId]]) -> Iterator[VideoSummary | Labelled]:
        (key, segments), ledger = record, Ledger(self._job.output)
        with working_on(self._job):
            summary = summarise(ledger, ledger.video(key), segments)
        yield summary
        if summary.video.name in self._job.labels:
            yield from (TaggedOutput(LABELLED, (summary.video, segment)) for segment in (None, *segments))


class MatchSegments(beam.DoFn):
    """A labelled video's segment to its `Tally`. With no segment, it checks that the labels fit the video."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def setup(self) -> None:
        self._labels = lru_cache(1)(self._read_labels)  # a video's segments arrive together

    def process(self, element: tuple[Video, SegmentId | None]) -> Iterator[Tally | AProblem]:
        video, segment = element
        with working_on(self._job):
            labels = self._labels(video.name)
            results = list(
                score_segment(self._job, video, segment, labels) if segment else label_problems(video, labels)
            )
        yield from (TaggedOutput(PROBLEMS, each) if isinstance(each, Problem) else each for each in results)

    def _read_labels(self, video: str) -> LabelSet:
        return read_video_labels(self._job.labels[video], self._job.label_options)

"""Input files to segments."""

from collections.abc import Iterator
from typing import Literal, TypeAlias

import apache_beam as beam
from apache_beam.pvalue import TaggedOutput

from streetgrid.schemas.records import Problem, Segment
from streetgrid.transforms.job import Job
from streetgrid.transforms.monitor import monitor_of
from streetgrid.transforms.output.lease import working_on
from streetgrid.transforms.output.ledger import SegmentId, video_key
from streetgrid.transforms.plan import Task, Unfinished, list_tasks, plan_video

PASSED_OVER, PROBLEMS, UNFINISHED = "passed_over", "problems", "unfinished"
PassedOver: TypeAlias = TaggedOutput[Literal["passed_over"], int]
AProblem: TypeAlias = TaggedOutput[Literal["problems"], Problem]
AnUnfinished: TypeAlias = TaggedOutput[Literal["unfinished"], Problem]


class ListVideos(beam.DoFn):
    """Any one element to a `Task` per video. A worker lists, so the submitter need not hold the archive."""

    def __init__(self, job: Job, broken: frozenset[SegmentId] = frozenset()) -> None:
        self._job, self._broken = job, broken

    def process(self, _: None) -> Iterator[Task | PassedOver | AProblem]:
        job, monitor = self._job, monitor_of(self._job.run_id)
        with working_on(self._job):
            tasks, passed_over = list_tasks(job, self._broken)
        monitor.add(videos=len(tasks))
        yield from tasks
        yield TaggedOutput(PASSED_OVER, passed_over)
        used = {job.camera_of(task.file.name).name for task in tasks} if job.cameras else set()
        for camera in job.cameras:
            if camera.name not in used:
                yield TaggedOutput(PROBLEMS, Problem(None, "cameras", f"the camera '{camera.name}' matches no video"))


class SpreadVideos(beam.PTransform):
    """Deals `Task`s out to the workers.

    Not by `Reshuffle`: Flink's optimiser would then drop the next one, and leave all of a video's segments to one slot.
    """

    def expand(self, tasks: beam.PCollection) -> beam.PCollection:
        return tasks | beam.GroupBy(_key_of) | beam.Values() | beam.FlatMap()


def _key_of(task: Task) -> str:
    return video_key(task.file.name)


class PlanSegments(beam.DoFn):
    """A `Task` to the `Segment`s that are still to do, or to an `UNFINISHED` problem."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def process(self, task: Task) -> Iterator[Segment | AnUnfinished]:
        monitor = monitor_of(self._job.run_id)
        with working_on(self._job):
            try:
                segments = plan_video(self._job, task)
            except Unfinished as unfinished:
                monitor.add(videos_planned=1)
                yield TaggedOutput(UNFINISHED, unfinished.problem)
                return
        monitor.add(videos_planned=1, frames_planned=sum(len(segment.span.wanted()) for segment in segments))
        yield from segments

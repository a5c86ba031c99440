"""From an archive to the segments of its videos."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import apache_beam as beam

from streetgrid.models.devices import count_cores
from streetgrid.schemas.settings import Settings
from streetgrid.schemas.values import number
from streetgrid.transforms.base import SpreadBy
from streetgrid.transforms.cameras.file import read_cameras
from streetgrid.transforms.cameras.naming import name_cameras
from streetgrid.transforms.cameras.placing import Cameras
from streetgrid.transforms.metrics.segments import VideoLabels
from streetgrid.transforms.observing.options import OF_READING, check, checked_options
from streetgrid.transforms.observing.planning import (
    SegmentTask,
    Sharding,
    VideoTask,
    labelled_frames,
    once_each,
    probe_file,
)
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.store.output import Output, working_on
from streetgrid.transforms.store.resuming import is_done, list_new_videos, missing_frames
from streetgrid.transforms.video.listing import Archive
from streetgrid.transforms.video.supervisor import header_if_there


class ReadVideos(beam.PTransform):
    """Lists and probes an archive, and gives a `SegmentTask` for each segment. It decodes nothing.

    Args:
        input: a video, a folder or a glob; local or an fsspec URL.
        cameras: a cameras file.
        workers: how many segments will be worked on at once. By default, one for each of this machine's cores.
        segment_seconds: how long a segment is. By default up to five minutes, and short enough for the workers.
        **settings: `fps`, `timezone`, `path_timezone`, `time_pattern`, `container_time` and `rate`, as for `run`.
    """

    def __init__(
        self,
        input: storage.Location,
        *,
        cameras: storage.Location | None = None,
        workers: int | None = None,
        segment_seconds: float | None = None,
        **settings: Any,
    ) -> None:
        super().__init__()
        listed = () if cameras is None else read_cameras(storage.canonical(cameras))
        self._cameras = Cameras(listed, Settings(**checked_options(settings, OF_READING)))
        self._archive = Archive.of(storage.canonical(input), self._cameras.time_patterns)
        next(self._archive.videos())
        self._sharding = _sharding(workers, segment_seconds)

    def expand(self, begin: Any) -> beam.PCollection:
        plan = PlanSegments(self._cameras, self._sharding)
        return _planned(begin, ListVideos(self._archive, self._cameras), plan) | "SpreadSegments" >> beam.Reshuffle()


class ReadNewVideos(beam.PTransform):
    """As `ReadVideos`, but for an open output: it gives only the segments that the output lacks.

    Args:
        output: from `open_output`, which knows the archive, the cameras and the settings.
        labels: those of the videos. A segment is observed again if it has newly labelled frames.
    """

    def __init__(
        self,
        output: Output,
        *,
        workers: int | None = None,
        segment_seconds: float | None = None,
        labels: VideoLabels | None = None,
    ) -> None:
        super().__init__()
        self._output, self._sharding, self._labels = output, _sharding(workers, segment_seconds), labels

    def expand(self, begin: Any) -> beam.PCollection:
        output, labels = self._output, self._labels
        assert output.archive
        listing = ListVideos(output.archive, output.cameras, output, set(labels.sources) if labels else ())
        return (
            _planned(begin, listing, PlanSegments(output.cameras, self._sharding, output, labels))
            | "ByContent" >> beam.Map(lambda task: (_content_of(task), task)).with_output_types(tuple[str, Any])
            | beam.GroupByKey()
            | beam.ParDo(DropCopies(output))
            | "SpreadSegments" >> beam.Reshuffle()
        )


class ListVideos(beam.DoFn):
    """Lists the archive and yields one `VideoTask` for each video, whatever element it is given.

    A worker does it, so the submitter need not hold the archive. With an output, finished videos are left out.
    """

    def __init__(
        self,
        archive: Archive | storage.Location,
        cameras: Cameras | None = None,
        output: Output | None = None,
        labelled: Collection[str] = (),
    ) -> None:
        self._archive = archive if isinstance(archive, Archive) else Archive.of(storage.canonical(archive))
        self._cameras, self._output, self._labelled = cameras or Cameras(), output, labelled

    def process(self, _: object) -> list[VideoTask]:
        root = self._archive.root
        with working_on(self._output) as monitor:
            if self._output:
                tasks = list_new_videos(self._output, self._labelled)
            else:
                files = list(self._archive.videos())
                names = name_cameras([file.name for file in files], root, self._cameras.index)
                tasks = [VideoTask(file, root, names[file.name]) for file in files]
            monitor.add(videos=len(tasks))
        total = max(1, sum(task.file.size for task in tasks))
        return [replace(task, share=task.file.size / total) for task in tasks]


class PlanSegments(beam.DoFn):
    """Probes a `VideoTask`'s file, and yields a `SegmentTask` for each segment that is to be observed."""

    def __init__(
        self,
        cameras: Cameras | None = None,
        sharding: Sharding | None = None,
        output: Output | None = None,
        labels: VideoLabels | None = None,
    ) -> None:
        self._cameras, self._sharding = cameras or Cameras(), sharding or Sharding()
        self._output, self._labels = output, labels

    def process(self, task: VideoTask) -> list[SegmentTask]:
        with working_on(self._output) as monitor:
            segments = list(self._plan(task))
            monitor.add(videos_planned=1)
        return segments

    def _plan(self, task: VideoTask) -> Iterator[SegmentTask]:
        output, file, fps = self._output, task.file, self._cameras.settings.fps
        labels = self._labels.read(file.name).labels if self._labels and file.name in self._labels.sources else None
        if output and is_done(output, task.known, labels):
            return
        camera = self._cameras.named(task.camera)
        version, probe = probe_file(file, task.root, camera.rate, fps, camera.trust)
        whole = [(0, version.length)]
        gaps, again = missing_frames(output, version, probe, task.known, labels) if output else (whole, {})
        video = self._cameras.place(version, task.camera, partial(header_if_there, task.root))
        if not probe:
            yield SegmentTask(video, None)
            return
        new = {ends: labelled_frames(labels, *ends) for ends in self._sharding.cut(probe, gaps, task.share)}
        for ends, labelled in (new | again).items():
            yield SegmentTask(video, probe.segment(file.url, *ends, fps), labelled, output.run_id if output else None)


class DropCopies(beam.DoFn):
    """Takes the tasks of all files with one content, and yields those that observe each frame once."""

    def __init__(self, output: Output | None = None) -> None:
        self._output = output

    def process(self, group: tuple[str, Iterable[SegmentTask]]) -> list[SegmentTask]:
        tasks = once_each(list(group[1]))
        with working_on(self._output) as monitor:
            monitor.add(frames_planned=sum(len(task.segment.wanted()) for task in tasks if task.segment))
        return tasks


def _planned(begin: Any, listing: ListVideos, planning: PlanSegments) -> beam.PCollection:
    listed = begin | "Start" >> beam.Impulse() | beam.ParDo(listing)
    return listed | "SpreadVideos" >> SpreadBy(_name_of) | beam.ParDo(planning)


def _sharding(workers: int | None, segment_seconds: float | None) -> Sharding:
    workers = check("workers", workers, number(int, least=1))
    return Sharding(workers or count_cores(), check("segment_seconds", segment_seconds, number(float, above=0)))


def _name_of(task: VideoTask) -> str:
    return task.file.name


def _content_of(task: SegmentTask) -> str:
    return task.video.version.key or task.video.name

"""A run's labels: pairing them with videos, and scoring a window's frames against them."""

from collections import UserDict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from streetgrid.models.evaluation.results import MatchResult, match_frames
from streetgrid.schemas.boxes import FrameDetections
from streetgrid.schemas.cameras import is_masked
from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.observations import Frames
from streetgrid.schemas.records import Problem, Video
from streetgrid.transforms.datasets.frames import pair_with_videos, read_video_labels
from streetgrid.transforms.datasets.numbering import (
    Numbering,
    find_numbering,
    is_settled,
    unapplied_options,
    unchecked_note,
)
from streetgrid.transforms.datasets.pictures import beyond_the_end, probe_video
from streetgrid.transforms.datasets.recognise import LabelSource
from streetgrid.transforms.datasets.sets import LabelError, LabelOptions, LabelSet, left_out_note
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.plumbing.processes import PerProcess
from streetgrid.transforms.windows.reading import PlacedFrames, rows_by_number

MOST_BOXES_KEPT = 20_000_000  # under a gigabyte


@dataclass(frozen=True)
class VideoLabels:
    """Where the labels of an archive's videos are."""

    sources: Mapping[str, LabelSource]  # by video
    options: LabelOptions
    problems: tuple[Problem, ...] = ()
    numberings: Mapping[str, Numbering] = field(default_factory=dict)  # by video, where its file was looked at
    # Beam refers to it weakly, which a plain dict doesn't allow.
    _parsed: PerProcess[UserDict[str, LabelSet]] = field(default_factory=lambda: PerProcess(UserDict), compare=False)

    @classmethod
    def find(
        cls, location: str, videos: Sequence[str], options: LabelOptions, root: str | None = None
    ) -> "VideoLabels":
        """Reads them all, so that a broken file stops a run before its hours of work.

        Args:
            root: the folder of the videos, whose pictures show if labels have a start frame or a frame step.
        """
        sources, unused = pair_with_videos(location, videos, options)
        found = cls(sources, options)
        notes = left_out_note(map(found._as_written, sources))
        problems, numberings = [Problem(None, "labels", message) for message in (*unused, *notes)], {}
        for video in sources:
            written = found._as_written(video)
            messages = unapplied_options(written, options, Numbering.given(written, options))
            if root and not is_settled(written, options) and storage.info(url := f"{root}/{video}"):
                with suppress(UsageError, storage.StorageError):  # the job reports a video that can't be read
                    numberings[video], doubts = find_numbering(written, url, probe_video(url), options)
                    messages += doubts
            problems += [Problem(video, "labels", message) for message in messages]
        return replace(found, problems=tuple(problems), numberings=numberings)

    def read(self, video: str) -> LabelSet:
        """Returns a video's labels, on its own frames."""
        written = self._as_written(video)
        if video in self.numberings:
            return self.numberings[video].apply(written)
        found = Numbering.given(written, self.options).apply(written)
        return replace(found, is_unchecked=not is_settled(written, self.options))

    def _as_written(self, video: str) -> LabelSet:
        """Several steps need them, so a process parses a file only once, as far as its memory allows."""
        parsed = self._parsed.get()
        if (found := parsed.get(video)) is None:
            found = read_video_labels(self.sources[video], self.options)
            if len(found.labels.frames) * len(self.sources) <= MOST_BOXES_KEPT:
                parsed[video] = found
        return found


def label_problems(video: Video, found: LabelSet) -> list[Problem]:
    if not video.frames:
        return [Problem(video.name, "labels", f"{found.origin} is not scored, since its video has no rows")]
    notes = [beyond_the_end(found, video.version.length), *unchecked_note(found, video.version.length)]
    return [Problem(video.name, "labels", note) for note in notes if note]


def frames_by_video(placed: PlacedFrames) -> Iterator[tuple[Video, Frames]]:
    return ((placed.videos[number], placed.frames[rows]) for number, rows in rows_by_number(placed.video_of_frame))


def match_video(video: Video, frames: Frames, found: LabelSet, min_score: float) -> Iterator[MatchResult | Problem]:
    """Compares some of a video's frames with its labels. Those in a mask are ignored."""
    is_wanted = found.labels.covers(frames.indices)
    if len(unscored := frames.times_s[is_wanted & ~frames.labelled]):
        message = f"{len(unscored)} newly labelled frames are not scored, since the video can't be read again"
        yield Problem(video.name, "labels", message, float(unscored[0]), float(unscored[-1]))
    frames = frames[np.flatnonzero(is_wanted & frames.labelled)]
    # Labels are scaled to the picture, whose size may change.
    changes = np.flatnonzero(np.diff(frames.sizes, axis=0).any(axis=1)) + 1
    for first, stop in pairwise([0, *changes, len(frames)] if len(frames) else []):
        part = frames[np.arange(first, stop)]
        try:
            labels = found.between(int(part.indices[0]), int(part.indices[-1]) + 1, tuple(part.sizes[0].tolist()))
        except LabelError as error:
            yield Problem(video.name, "labels", f"{error}, so they are not scored")
            continue
        labels = replace(labels, ignore=labels.ignore | is_masked(labels.boxes, video.camera, part.sizes[0]))
        detections = FrameDetections(part.indices, part.indices[part.frame_of_box], part.found)
        yield match_frames(video.camera.name, video.name, detections, labels, min_score)

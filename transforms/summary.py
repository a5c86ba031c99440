"""What an output holds of each video, from its records alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streetgrid.schemas.classes import CLASSES
from streetgrid.schemas.records import Problem, Video
from streetgrid.transforms.output.ledger import Ledger, SegmentId
from streetgrid.transforms.plan import uncovered


@dataclass(frozen=True, eq=False)
class VideoSummary:
    video: Video
    status: str
    end_s: float  # past the probed duration where frames had to be counted
    activity: np.ndarray  # a row per time bin: its number, frames, and boxes of each class
    problems: tuple[Problem, ...]

    @property
    def frames(self) -> int:
        return int(self.activity[:, 1].sum())

    def row(self) -> dict[str, Any]:
        video, start = self.video, self.video.start
        return {
            "video": video.name,
            "camera": video.camera,
            "status": self.status,
            "codec": video.codec,
            "width": video.width,
            "height": video.height,
            "duration_s": video.duration_s and max(video.duration_s, self.end_s),
            "frames": self.frames,
            "local_time": start.local_time,
            "recorded_at": start.recorded_at,
            "time_source": start.source,
            "timezone": start.zone,
        }


def summarise(ledger: Ledger, video: Video, segments: Sequence[SegmentId]) -> VideoSummary:
    commits = [ledger.commit(segment) for segment in segments]
    problems = (*video.problems, *(problem for commit in commits for problem in commit.problems))
    activity = np.array([row for commit in commits for row in commit.activity], np.int64).reshape(-1, 2 + len(CLASSES))
    missing = sum(stop - start for start, stop in uncovered(segments, video.length))
    if not len(activity):
        status = "unreadable"
    elif missing:
        status = "incomplete"
    else:
        status = "damaged" if any(problem.stage != "time" for problem in problems) else "ok"
    if missing:
        problems += (Problem(video.name, "decode", f"{missing} of its {video.length} frames are not analysed yet"),)
    return VideoSummary(video, status, max((commit.stop_s for commit in commits), default=0), activity, problems)

from .count import CountCrossings, FindCrossings, FindEvents, SumWindows
from .counting.crossings import find_events
from .counting.totals import sum_camera, sum_window
from .detect import DetectObjects, DetectSegments
from .evaluate import EvaluateModel, ScoreMatches
from .observing.observe import observe_segment
from .observing.planning import probe_file
from .output import PublishTables, ReadOutput, WriteOutput
from .read import ListVideos, PlanSegments, ReadNewVideos, ReadVideos
from .store.opening import open_output
from .track import GroupIntoWindows, TrackObjects, TrackWindows
from .windows.planning import plan_windows
from .windows.tracking import track_window

__all__ = [  # noqa: RUF022
    # Each line: transforms, their DoFns, and the plain functions that those call.
    "ReadVideos", "ReadNewVideos", "ListVideos", "PlanSegments", "probe_file",
    "DetectObjects", "DetectSegments", "observe_segment",
    "GroupIntoWindows", "plan_windows",
    "TrackObjects", "TrackWindows", "track_window",
    "FindCrossings", "FindEvents", "find_events",
    "CountCrossings", "SumWindows", "sum_window", "sum_camera",
    "EvaluateModel", "ScoreMatches",
    "ReadOutput", "WriteOutput", "PublishTables", "open_output",
]  # fmt: skip

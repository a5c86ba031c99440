"""The parts of report.json."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from streetgrid.models.evaluation.curves import mean
from streetgrid.models.evaluation.matching import COCO_OVERLAPS, OVERLAPS, SIZES
from streetgrid.models.evaluation.results import OVERALL, Errors
from streetgrid.models.evaluation.scores import ClassScore
from streetgrid.schemas.records import Problem, RunStatistics
from streetgrid.schemas.settings import Settings
from streetgrid.transforms.store.publishing import Contents, status_of

SWEEP = tuple(overlap for overlap in OVERLAPS if overlap <= 0.7)
PROBLEMS_LISTED = 100  # the `errors` table has them all
Json = dict[str, Any]


@dataclass(frozen=True, eq=False)
class ModelResult:
    settings: Settings
    statistics: RunStatistics
    wall_s: float | None  # None where nothing ran
    workers: int
    scores: Sequence[ClassScore] = ()
    errors: Errors | None = None  # None without labels
    detector_scores: Sequence[ClassScore] = ()  # where the rows are not the detector's own

    @property
    def names(self) -> tuple[str, ...]:
        return self.settings.classes

    @property
    def confusion(self) -> np.ndarray:
        """[true class, detected class]. The last row and column are for nothing."""
        return np.zeros((len(self.names) + 1,) * 2, np.int64) + (self.errors.confusion if self.errors else 0)

    @property
    def overall(self) -> list[ClassScore]:
        """The classes that have labelled objects, over all cameras."""
        found = [score for score in self.scores if score.camera == OVERALL and score.precisions is not None]
        return sorted(found, key=lambda score: self.names.index(score.label))

    def to_json(self) -> Json:
        return {"throughput": _throughput(self), "accuracy": _accuracy(self), "settings": asdict(self.settings)}


def _throughput(result: ModelResult) -> Json:
    statistics, wall_s = result.statistics, result.wall_s
    handled = dict.fromkeys(("detect", "nms"), statistics.detector_frames)
    return {
        "frames": statistics.frames,
        "detector_frames": statistics.detector_frames,
        "wall_s": wall_s,
        "fps": wall_s and statistics.frames / wall_s,
        "detector_fps": wall_s and statistics.detector_frames / wall_s,
        "footage_s": statistics.footage_s,
        "real_time_factor": wall_s and statistics.footage_s / wall_s,
        "workers": result.workers,
        "stages": {
            stage: {"worker_s": seconds, "fps": handled.get(stage, statistics.frames) / seconds}
            for stage, seconds in statistics.seconds.items()
            if seconds
        },
    }


def _accuracy(result: ModelResult) -> Json | None:
    if result.errors is None:
        return None
    by_camera: dict[str, dict[str, ClassScore]] = defaultdict(dict)
    for score in result.scores:
        by_camera[score.camera][score.label] = score
    overall = by_camera.pop(OVERALL, {})
    sweep = [
        {
            "iou": overlap,
            "map": mean(score.rows[overlap, "all"]["ap"] for score in overall.values()),
            "log_average_miss_rate": mean(s.rows[overlap, "all"]["log_average_miss_rate"] for s in overall.values()),
        }
        for overlap in SWEEP
    ]
    alone = (
        overall if result.settings.per_frame else {s.label: s for s in result.detector_scores if s.camera == OVERALL}
    )
    frames = max((score.rows[0.5, "all"]["frames"] for score in alone.values()), default=0)
    return _scores(result.names, overall) | {
        "detector": _scores(result.names, alone) | {"frames": frames},
        "sizes": {size: _scores(result.names, overall, size) for size in SIZES if size != "all"},
        "cameras": {camera: _scores(result.names, by_camera[camera]) for camera in sorted(by_camera)},
        "overlap_sweep": sweep,
        "confusion": {"labels": [*result.names, "nothing"], "true_by_detected": result.confusion.tolist()},
    }


def _scores(names: Sequence[str], scores: dict[str, ClassScore], size: str = "all") -> Json:
    classes = {}
    for name in names:
        rows = [scores[name].rows[overlap, size] for overlap in COCO_OVERLAPS] if name in scores else [{}]
        classes[name] = {
            "ap50": rows[0].get("ap"),
            "ap50_95": mean(row.get("ap") for row in rows),
            "labels": rows[0].get("labels", 0),
            **{key: rows[0].get(key) for key in ("precision", "recall", "log_average_miss_rate")},
        }
    return {
        "map50": mean(each["ap50"] for each in classes.values()),
        "map50_95": mean(each["ap50_95"] for each in classes.values()),
        "classes": classes,
    }


def holdings(contents: Contents) -> Json:
    """What the whole output holds, earlier runs included."""
    videos, names = contents.videos, contents.manifest.settings.classes
    boxes = sum((np.sum(each.bins, axis=0)[2:] for each in contents.activity), np.zeros(len(names), int))
    return {
        "videos": {
            "total": len(videos),
            "by_status": dict(Counter(map(status_of, videos)).most_common()),
            "absent": sum(not video.present for video in videos),
            "cameras": len({video.camera.name for video in videos}),
            "frames": sum(video.frames for video in videos),
            "footage_s": sum(video.segments[-1].stop_s for video in videos if video.segments),
            "unfinished": contents.unfinished,
            "passed_over": contents.passed_over,
            "large_passed_over": contents.large_passed_over,
        },
        "detections": dict(zip(names, boxes.tolist(), strict=True)),
    }


def problem_list(problems: Sequence[Problem]) -> Json:
    return {"problems": {"total": len(problems), "first": [asdict(each) for each in problems[:PROBLEMS_LISTED]]}}


def class_names(models: Json) -> list[str]:
    """The classes of all the models in a report, each once."""
    return list(dict.fromkeys(name for each in models.values() for name in each["settings"]["classes"]))

"""The parts of report.json."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from streetgrid.models.curves import mean
from streetgrid.models.matching import COCO_OVERLAPS, OVERLAPS, SIZES
from streetgrid.schemas.classes import CLASSES
from streetgrid.schemas.records import Problem, Work
from streetgrid.transforms.job import Settings
from streetgrid.transforms.metrics.scores import ClassScore
from streetgrid.transforms.metrics.tally import OVERALL, Errors
from streetgrid.transforms.summary import VideoSummary

SWEEP = tuple(overlap for overlap in OVERLAPS if overlap <= 0.7)
PROBLEMS_LISTED = 100  # the `errors` table has them all
Json = dict[str, Any]


@dataclass(frozen=True, eq=False)
class ModelResult:
    settings: Settings
    work: Work
    wall_s: float
    workers: int
    scores: Sequence[ClassScore] = ()
    errors: Errors | None = None  # None without labels

    @property
    def overall(self) -> list[ClassScore]:
        """The classes that have labelled objects, over all cameras."""
        found = [score for score in self.scores if score.camera == OVERALL and score.precisions is not None]
        return sorted(found, key=lambda score: CLASSES.index(score.label))

    def to_json(self) -> Json:
        return {"throughput": _throughput(self), "accuracy": _accuracy(self), "settings": self.settings.to_json()}


def _throughput(result: ModelResult) -> Json:
    work = result.work
    return {
        "frames": work.frames,
        "wall_s": result.wall_s,
        "fps": work.frames / result.wall_s,
        "footage_s": work.footage_s,
        "real_time_factor": work.footage_s / result.wall_s,
        "workers": result.workers,
        "stages": {
            stage: {"worker_s": seconds, "fps": work.frames / seconds}
            for stage, seconds in work.seconds.items()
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
    return _scores(overall) | {
        "sizes": {size: _scores(overall, size) for size in SIZES if size != "all"},
        "cameras": {camera: _scores(by_camera[camera]) for camera in sorted(by_camera)},
        "overlap_sweep": sweep,
        "confusion": {"labels": [*CLASSES, "nothing"], "true_by_detected": result.errors.confusion.tolist()},
    }


def _scores(scores: dict[str, ClassScore], size: str = "all") -> Json:
    classes = {}
    for name in CLASSES:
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


def holdings(summaries: Sequence[VideoSummary], passed_over: int, unfinished: Sequence[Problem]) -> Json:
    """What the whole output holds, earlier runs included."""
    counts = [sum(int(each.activity[:, 2 + index].sum()) for each in summaries) for index in range(len(CLASSES))]
    return {
        "videos": {
            "total": len(summaries),
            "by_status": dict(Counter(each.status for each in summaries).most_common()),
            "cameras": len({each.video.camera for each in summaries}),
            "frames": sum(each.frames for each in summaries),
            "footage_s": sum(each.end_s for each in summaries),
            "unfinished": len({problem.video for problem in unfinished}),
            "passed_over": passed_over,
        },
        "detections": dict(zip(CLASSES, counts, strict=True)),
    }


def problem_list(problems: Sequence[Problem]) -> Json:
    return {"problems": {"total": len(problems), "first": [asdict(each) for each in problems[:PROBLEMS_LISTED]]}}

"""The settings of a run, named like the options that give them."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from streetgrid.schemas.classes import CLASSES, ClassList
from streetgrid.schemas.values import InputSize
from streetgrid.schemas.video import Pace

NmsMethod = Literal["scale", "greedy", "cluster"]
OF_THE_DETECTOR = (
    "model_digest",
    "size",
    "nms",
    "nms_iou",
    "nms_vehicle_iou",
    "nms_lambda",
    "min_score",
    "per_frame",
    "detect_fps",
)
FIXED = (*OF_THE_DETECTOR, "fps")
"""These decide the observations, so they are the same for all runs into one output."""


@dataclass(frozen=True)
class Settings:
    """All but those in `FIXED` only place videos in time, and may change from run to run."""

    model: str = ""
    model_digest: str = ""
    nms: NmsMethod = "scale"
    nms_iou: float = 0.5
    nms_vehicle_iou: float = 0.5
    nms_lambda: float = 0.15
    min_score: float = 0.25
    fps: float | None = None
    per_frame: bool = True
    """Whether the detector sees every frame, and rows are its own boxes. A new output's default is False."""
    detect_fps: float | None = None
    size: InputSize = "auto"
    classes: tuple[str, ...] = CLASSES
    nearest_classes: tuple[str | None, ...] = CLASSES
    timezone: str | None = None
    path_timezone: str | None = None
    time_pattern: str | None = None
    container_time: bool = False
    rate: float | None = None

    @cached_property
    def class_list(self) -> ClassList:
        return ClassList.of(self.classes, self.nearest_classes)

    @property
    def pace(self) -> Pace:
        return Pace(math.inf if self.per_frame else self.detect_fps)

    def differences(self, other: "Settings", keys: tuple[str, ...] = FIXED) -> list[str]:
        return [key for key in keys if getattr(self, key) != getattr(other, key)]

"""Everything that a worker needs to know about a run. It travels inside the DoFns."""

import hashlib
import json
import time
import uuid
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from streetgrid.models.nms import Nms
from streetgrid.transforms.cameras.file import Camera, camera_of
from streetgrid.transforms.labels.recognise import LabelSource
from streetgrid.transforms.labels.sets import LabelOptions
from streetgrid.transforms.video.listing import Archive


@dataclass(frozen=True)
class Settings:
    """What decides the rows, and so must be the same for all runs into one output."""

    model: str
    model_digest: str
    nms: Nms = field(default_factory=Nms)
    min_score: float = 0.25
    fps: float | None = None
    timezone: str | None = None
    time_pattern: str | None = None
    container_time: bool = False

    def to_json(self) -> dict[str, Any]:
        """Keyed like the options that set them."""
        nms = {"nms": self.nms.method, "nms_iou": self.nms.iou, "nms_lambda": self.nms.tolerance}
        return asdict(self) | nms

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.to_json() | {"model": None}).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Job:
    archive: Archive
    output: str
    settings: Settings
    cameras: tuple[Camera, ...] = ()
    labels: Mapping[str, LabelSource] = field(default_factory=dict)  # by video
    label_options: LabelOptions = field(default_factory=LabelOptions)
    workers: int = 1
    segment_seconds: float | None = None  # None to suit the archive and the workers
    read_ahead: bool = True  # whether a decoder works while its worker detects
    gallery: bool = False
    on_cluster: bool = False
    nvdec: bool = True  # whether a worker that detects on a GPU may decode there too
    started: float = field(default_factory=time.time)
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex)

    def camera_of(self, video: str) -> Camera:
        """The video's camera, with the options filling in what the cameras file leaves out."""
        camera, settings = camera_of(video, self.archive.root, self.cameras), self.settings
        return replace(
            camera,
            timezone=camera.timezone or settings.timezone,
            time_pattern=camera.time_pattern or settings.time_pattern,
        )

"""A model with its settings, in a form that can travel to a worker and be loaded there."""

import logging
from dataclasses import dataclass, replace
from typing import Any

from streetgrid.models.catalog import Model, open_model
from streetgrid.models.detector import Detector
from streetgrid.models.devices import choose_device, count_cores, count_gpus
from streetgrid.models.nms import Nms
from streetgrid.models.predictor import Predictor
from streetgrid.models.runtimes.replicas import Replicas
from streetgrid.schemas.errors import StreetgridError, UsageError
from streetgrid.schemas.settings import Settings

log = logging.getLogger(__name__)


def choose_settings(name: str, model: Model, given: dict[str, Any], stored: Settings | None = None) -> Settings:
    """The `given` settings, and for the rest those `stored` by an earlier run, or else the model's own."""
    if model.fixed_size and isinstance(given.get("size"), int):
        width, height = model.fixed_size
        raise UsageError(f"{name} takes only {width}x{height} pixels; leave --size out")
    nms, classes = model.nms, model.classes
    settings = replace(
        stored or Settings(name, model.digest, nms.method, nms.iou, nms.vehicle_iou, nms.tolerance),
        model=stored.model if stored and stored.model_digest == model.digest else name,
        model_digest=model.digest,
        classes=classes.names,
        nearest_classes=classes.nearest,
    )
    given = {"per_frame": False} | given if "detect_fps" in given else given
    return replace(settings, **{"nms_vehicle_iou": given.get("nms_iou", settings.nms_vehicle_iou)} | given)


def predictor_of(detector: Detector, settings: Settings) -> Predictor:
    nms = Nms(settings.nms, settings.nms_iou, settings.nms_lambda, settings.nms_vehicle_iou)
    return Predictor(detector, nms, settings.size, settings.class_list)


@dataclass(frozen=True)
class ModelLoader:
    """Calling it loads the detector."""

    place: str  # the model's name, or where an output keeps its copy
    settings: Settings
    device: str = "auto"
    threads: int | None = None  # None for all of the worker's cores

    def __call__(self) -> Detector:
        model, name = open_model(self.place, check=False), self.settings.model
        if model.digest != self.settings.model_digest:
            raise StreetgridError(f"a worker has other weights for the model {name} than the job was started with")
        device, threads = choose_device(self.device, model.supports_cuda), self.threads or count_cores()
        if not self.threads:  # on a cluster, where only the worker knows what `auto` chooses
            log.info("Running %s on %s", name, device)
        if device == "cpu":
            return model.load(device, threads)
        return Replicas([open_model(self.place).load(f"cuda:{gpu}", threads) for gpu in range(count_gpus())])

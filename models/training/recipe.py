"""The settings of a training run, and where its weights start."""

import math
from dataclasses import dataclass, replace

from streetgrid.models.catalog import GRID_FITS, SHIPPED, is_trained, open_trained
from streetgrid.models.nms import Nms
from streetgrid.models.record import ModelRecord
from streetgrid.models.training.augment import ZOOM
from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.fit import Fit

STREET_FIT = Fit("wide", 584, 328)
STREET_NMS = Nms(iou=0.6)  # it learns from crowds, whose boxes overlap
WARM_UP, WARM_UP_STEPS = 0.03, 200  # a share of the run, or steps, whichever ends first
STEADY = 0.4  # the share of a run before its rate falls
FEW_PICTURES = 2500
CHECKPOINT_FILE = "checkpoint.safetensors"


@dataclass(frozen=True)
class Recipe:
    model: str
    backbone: str | None  # start anew on this hub backbone, or on a trained model's, not from the model's weights
    seed: int
    batch_size: int  # of the smallest crops; there are fewer of larger ones
    crop_sides: tuple[int, ...]
    first_rate: float
    last_rate: float
    backbone_rate: float  # relative to the other layers'
    weight_decay: float
    muon: bool = False  # for the kernels that suit it; all else takes AdamW
    zoom: tuple[float, float] = ZOOM
    mosaic: float = 0.7  # the share of images that are made of four
    crowds: float = 0.35  # the share of images that get cut-out objects pasted in
    night: float = 0.17  # the share of images of traffic that are darkened, with lamps painted on their vehicles
    glare: float = 0  # the share of images of traffic whose lamps dazzle the camera; `night` is of the rest
    degrade: float = 0.85  # the share of images whose colour and quality change
    echoes: int = 0  # how many more times each batch serves, a little changed
    frozen_stem: bool = False
    frozen_pyramid: bool = False
    frozen_norms: bool = False  # batch norms keep their statistics
    start_share: float = 0.0  # of the starting weights, blended into the result
    class_drift: float = 0.0  # the weight of a loss that holds each object's class to the starting weights' opinion
    prune: float = 0.0  # the share of the arithmetic to drop; the rest then imitates the whole model, not the labels

    def starting_at(self, rate: float) -> "Recipe":
        return replace(self, first_rate=rate, last_rate=rate * self.last_rate / self.first_rate)

    def rate(self, step: int, progress: float) -> float:
        """A short warm-up, a while at `first_rate`, then a straight line down to `last_rate`.

        So a long run's budget can change until the rate falls, as if it had been the same from the start.
        """
        decayed = self.last_rate + (self.first_rate - self.last_rate) * min(1, (1 - progress) / (1 - STEADY))
        return decayed * min(1, 0.01 + max(progress / WARM_UP, step / WARM_UP_STEPS))


@dataclass(frozen=True)
class Budget:
    """A run ends at whichever limit comes first. Only a run without `minutes` is exactly repeatable."""

    minutes: float | None
    steps: int | None

    def progress(self, step: int, elapsed_s: float) -> float:
        return max(step / (self.steps or math.inf), elapsed_s / 60 / (self.minutes or math.inf))


def starting_record(model: str, backbone: str | None) -> ModelRecord:
    if backbone is None:
        return open_trained(model).record
    if model not in SHIPPED:
        raise UsageError(f"--backbone starts a new model, so --model must be street or grid-N, not '{model}'")
    architecture = "street" if model == "street" else "grid"
    record = ModelRecord(
        architecture, backbone, GRID_FITS.get(model, STREET_FIT), STREET_NMS if model == "street" else Nms()
    )
    if is_trained(backbone):  # whose history becomes this model's
        donor = open_trained(backbone).record
        inherits = architecture == "grid" and (donor.architecture == "street" or donor.inherits_pyramid)
        return replace(record, backbone=donor.backbone, training=donor.training, inherits_pyramid=inherits)
    return record


def default_recipe(
    model: str,
    backbone: str | None,
    device: str,
    seed: int = 0,
    batch_size: int | None = None,
    pictures: float = math.inf,
) -> Recipe:
    """`pictures` is the size of the training set."""
    is_own_cameras = backbone is None and pictures <= FEW_PICTURES
    batch_size = batch_size or (96 if device == "cuda" else 16) // (2 if is_own_cameras else 1)
    record = starting_record(model, backbone)
    if record.architecture == "grid":
        # The paper's Adam and rates. The backbone takes a tenth, or its pretraining would be lost.
        sides = tuple(fit.width for fit in GRID_FITS.values())
        recipe = Recipe(model, backbone, seed, batch_size, sides, 0.01, 0.001, backbone_rate=0.1, weight_decay=0)
    else:
        rate, sides = (
            0.003 * math.sqrt(batch_size / 96),
            (384, 384, 384, 512) if device == "cuda" else (320, 320, 320, 448),
        )
        recipe = Recipe(model, backbone, seed, batch_size, sides, rate, rate / 50, 0.5, weight_decay=0.05, muon=True)
    recipe = replace(recipe, frozen_stem=device == "cpu")  # a quarter more steps in the same time
    if backbone and is_trained(backbone):  # it already knows these classes, so only the new layers learn
        return replace(recipe, backbone_rate=0, frozen_pyramid=record.inherits_pyramid)
    if is_own_cameras:  # the model is for views like these, so it learns them closely, and little else
        recipe = replace(recipe, zoom=(0.75, 1.5), mosaic=0.3, crowds=0, night=0, degrade=0.3)
        return recipe if record.architecture == "street" else recipe.starting_at(recipe.first_rate / 5)
    if backbone is None:  # trained weights need a nudge, not a fresh start
        return recipe.starting_at(recipe.first_rate / 5)
    return recipe


def pruning_recipe(recipe: Recipe, share: float) -> Recipe:
    """Every layer has a known output to return to, so all of them learn, and nothing needs to restrain them."""
    return replace(recipe, prune=share, backbone_rate=1, weight_decay=0, frozen_stem=False, frozen_norms=True)

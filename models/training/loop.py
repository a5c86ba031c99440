"""The training loop that `street` and the grids share."""

import logging
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import torch

from streetgrid.models.catalog import is_trained, open_trained
from streetgrid.models.evaluation.curves import mean
from streetgrid.models.predictor import Predictor
from streetgrid.models.record import ModelRecord
from streetgrid.models.runtimes.cuda import TorchDetector
from streetgrid.models.training.batches import Batches
from streetgrid.models.training.export import save_model
from streetgrid.models.training.feeding import Batch, feed
from streetgrid.models.training.plot import plot_history
from streetgrid.models.training.recipe import CHECKPOINT_FILE, Budget, Recipe, starting_record
from streetgrid.models.training.start import starting_state
from streetgrid.models.training.state import Checkpoint, TrainingState
from streetgrid.models.training.validate import ap50_by_class
from streetgrid.schemas.errors import StreetgridError, UsageError
from streetgrid.schemas.examples import Example, digest_of

PLOT_FILE = "training.png"
CHECKPOINT_EVERY_S = 20.0
VALIDATIONS = 5

log = logging.getLogger(__name__)


def train(
    examples: Sequence[Example],
    validation: Sequence[Example],
    recipe: Recipe,
    budget: Budget,
    device: str,
    output: Path,
    compiled: bool = False,
) -> ModelRecord:
    """Trains, or carries on from the checkpoint in `output`, and leaves a model there."""
    if not any((~example.labels.ignore).any() for example in examples):
        raise UsageError("the training set holds no box of any of the model's classes")
    torch.manual_seed(recipe.seed)
    record = replace(starting_record(recipe.model, recipe.backbone), classes=examples[0].labels.class_list)
    checkpoint = output / CHECKPOINT_FILE
    identity = asdict(recipe) | {"classes": record.classes.names, "data": digest_of(examples)}
    saved = Checkpoint.read(checkpoint, identity) if checkpoint.exists() else None
    pictures = Batches(examples, recipe, record.fit)
    state = starting_state(recipe, record, pictures, device, saved)
    if compiled:
        state.compile()
    output.mkdir(parents=True, exist_ok=True)

    log.info("Training on %d images, validating on %d, on %s", len(examples), len(validation), device)
    batches = feed(pictures, state.step, device, recipe.echoes)
    while (before := budget.progress(state.step, state.elapsed_s)) < 1:
        state.history.append(_train_a_while(state, batches, budget, recipe.batch_size))
        after = min(1, budget.progress(state.step, state.elapsed_s))
        if validation and int(after * VALIDATIONS) > int(before * VALIDATIONS):
            detector = TorchDetector(state.average, record.fit, device, batch_size=1)
            state.history[-1]["ap50"] = ap50_by_class(
                Predictor(detector, record.nms, classes=record.classes), validation
            )
        state.save(checkpoint, identity)
        _log_progress(state, after)

    if recipe.start_share:
        state.blend(open_trained(recipe.model).network(), recipe.start_share)
    run = {
        "recipe": asdict(recipe) | {"model": _pathless(recipe.model), "backbone": _pathless(recipe.backbone)},
        "steps": state.step,
        "minutes": round(state.elapsed_s / 60, 1),
        "device": torch.cuda.get_device_name() if device == "cuda" else device,
        "images": dict(Counter(example.source for example in examples)),
        "validation_images": dict(Counter(example.source for example in validation)),
        "validation_ap50": state.history[-1].get("ap50"),
    }
    record = replace(record, training=[*record.training, run])
    plot_history(state.history, output / PLOT_FILE)
    save_model(state.average, record, output, examples)
    checkpoint.unlink()
    return record


def _train_a_while(state: TrainingState, batches: Iterator[Batch], budget: Budget, batch_size: int) -> dict[str, float]:
    started, elapsed_before = time.monotonic(), state.elapsed_s
    losses: list[torch.Tensor] = []
    while (progress := budget.progress(state.step, state.elapsed_s)) < 1:
        losses.append(state.learn(*next(batches), progress))
        state.elapsed_s = elapsed_before + time.monotonic() - started
        if state.elapsed_s - elapsed_before >= CHECKPOINT_EVERY_S:
            break
    loss = torch.stack(losses).mean()
    if not loss.isfinite():
        raise StreetgridError(
            f"training diverged before step {state.step}; try another --seed or a larger --batch-size"
        )
    images_per_s = len(losses) * batch_size / (state.elapsed_s - elapsed_before)
    return {"step": state.step, "loss": loss.item(), "images_per_s": images_per_s}


def _log_progress(state: TrainingState, progress: float) -> None:
    entry = state.history[-1]
    minutes_left = state.elapsed_s / 60 * (1 / progress - 1)
    map50 = mean(entry.get("ap50", {}).values())
    log.info(
        f"{progress:4.0%}  step {state.step}  loss {entry['loss']:.3f}  {entry['images_per_s']:.0f} images/s  "
        f"{minutes_left:.1f} min left" + ("" if map50 is None else f"  mAP50 {100 * map50:.1f}")
    )


def _pathless(name: str | None) -> str | None:
    """A model's record is shared with it, so it names no folder of this machine."""
    return Path(name).name if name and is_trained(name) else name

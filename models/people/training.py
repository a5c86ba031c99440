"""The rounds that all three train in, with a checkpoint after each."""

import itertools
import json
import logging
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
import safetensors.numpy

from streetgrid.models.devices import count_cores
from streetgrid.models.people.acf.training import AcfTrainer
from streetgrid.models.people.calibration import calibrate
from streetgrid.models.people.detector import DEFAULT_NMS, FIT, PeopleDetector, make_scanner
from streetgrid.models.people.dpm.training import DpmTrainer
from streetgrid.models.people.sampling import Samples
from streetgrid.models.people.windows import Weights
from streetgrid.models.predictor import Predictor
from streetgrid.models.record import GRAPH_FILE, RECORD_FILE, WEIGHTS_FILE, ModelRecord
from streetgrid.models.training.recipe import CHECKPOINT_FILE, Budget
from streetgrid.models.training.validate import ap50_by_class
from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.examples import Example, digest_of

CALIBRATION_SHARE, MOST_CALIBRATED = 0.1, 150
MARGINS = {"acf": (-1, 100), "dpm": (-1, 2), "window-cnn": (-2, 8)}  # the least worth a look, and their usual spread

log = logging.getLogger(__name__)


class Trainer(Protocol):
    rounds: int

    def run_round(self, number: int, state: Weights, rng: np.random.Generator) -> None:
        """Changes `state`, which holds all that the next round needs."""

    def weights(self, state: Weights) -> tuple[Weights, bytes | None]:
        """What the model keeps, and its ONNX graph if it has one."""


def train_people(
    name: str,
    examples: Sequence[Example],
    backgrounds: Sequence[Example],
    validation: Sequence[Example],
    budget: Budget,
    seed: int,
    output: Path,
) -> None:
    """A step of the budget is a round. The round in progress is always finished."""
    learned, spared = _spare(examples)
    trainer, checkpoint = _trainer(name, Samples(learned, backgrounds)), output / CHECKPOINT_FILE
    identity = {"model": name, "seed": seed, "data": digest_of([*examples, *backgrounds])}
    state, done, elapsed_s = _restore(checkpoint, identity)
    while done < trainer.rounds and budget.progress(done, elapsed_s) < 1:
        started = time.monotonic()
        trainer.run_round(done, state, np.random.default_rng([seed, done]))
        done, elapsed_s = done + 1, elapsed_s + time.monotonic() - started
        facts = json.dumps({"identity": identity, "rounds": done, "elapsed_s": elapsed_s})
        arrays = {key: np.ascontiguousarray(value) for key, value in state.items()}
        safetensors.numpy.save_file(arrays, checkpoint.with_suffix(".partial"), {"facts": facts})
        checkpoint.with_suffix(".partial").replace(checkpoint)
        log.info(
            "Round %d of %d: %d negatives, %.1f min", done, trainer.rounds, len(state["negatives"]), elapsed_s / 60
        )

    weights, graph = trainer.weights(state)
    scanner, nms = make_scanner(name, weights, lambda: graph or b"", str(output)), DEFAULT_NMS[name]
    weights |= calibrate(scanner, nms, spared, *MARGINS[name])
    ap50 = ap50_by_class(Predictor(PeopleDetector(scanner, weights, FIT, count_cores()), nms), validation).get("person")
    if ap50 is not None:
        log.info("AP50 for people is %.1f on the validation set", 100 * ap50)
    sources = {"images": examples, "background_images": backgrounds, "validation_images": validation}
    run = {"seed": seed, "rounds": done, "minutes": round(elapsed_s / 60, 1), "validation_ap50": {"person": ap50}}
    run |= {key: dict(Counter(each.source for each in chosen)) for key, chosen in sources.items()}
    (output / WEIGHTS_FILE).write_bytes(
        safetensors.numpy.save({k: np.ascontiguousarray(v) for k, v in weights.items()})
    )
    if graph:
        (output / GRAPH_FILE).write_bytes(graph)
    record = ModelRecord(name, "", FIT, nms, [run], "As the terms of the training sources allow.")
    (output / RECORD_FILE).write_text(record.to_json())
    checkpoint.unlink()


def _trainer(name: str, samples: Samples) -> Trainer:
    if name != "window-cnn":
        return AcfTrainer(samples) if name == "acf" else DpmTrainer(samples)
    from streetgrid.models.people.cnn.training import CnnTrainer

    return CnnTrainer(samples)


def _spare(examples: Sequence[Example]) -> tuple[list[Example], list[Example]]:
    """The end of each source is kept for calibration: a detector is far surer of the pictures that it learned from."""
    learned, spared = list[Example](), list[Example]()
    for source in (list(each) for _, each in itertools.groupby(examples, lambda example: example.source)):
        cut = len(source) - int(CALIBRATION_SHARE * len(source))
        learned, spared = learned + source[:cut], spared + source[cut:]
    spared = spared or learned
    return learned, spared[:: -(-len(spared) // MOST_CALIBRATED) or 1]


def _restore(checkpoint: Path, identity: dict[str, object]) -> tuple[Weights, int, float]:
    if not checkpoint.exists():
        return {}, 0, 0.0
    with safetensors.safe_open(checkpoint, "np") as file:
        facts = json.loads(file.metadata()["facts"])
    if facts["identity"] != identity:
        raise UsageError(f"{checkpoint.parent} holds another unfinished run; repeat its command, or change --output")
    log.info("Resuming after round %d", facts["rounds"])
    return safetensors.numpy.load_file(checkpoint), facts["rounds"], facts["elapsed_s"]

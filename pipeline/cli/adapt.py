"""`streetgrid adapt`."""

import argparse
import logging
import shutil
import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from streetgrid.models.catalog import TrainedModel, load_predictor, open_model, open_trained
from streetgrid.models.devices import choose_device
from streetgrid.models.extras import require_torch
from streetgrid.models.record import GRAPH_FILE, RECORD_FILE
from streetgrid.models.training.adaptation import LEAST_BOXES, adaptation_recipe, label_frame, only_present_classes
from streetgrid.models.training.arguments import number
from streetgrid.models.training.command import check_output, local_folder
from streetgrid.models.training.ensemble import Ensemble
from streetgrid.models.training.gain import measure_gain
from streetgrid.models.training.recipe import Budget
from streetgrid.pipeline.cli.train import read_examples
from streetgrid.pipeline.report.wording import percent
from streetgrid.schemas.errors import StreetgridError, UsageError
from streetgrid.schemas.examples import Example, digest_of
from streetgrid.transforms.datasets.sampling import HELD_OUT, sample_frames
from streetgrid.transforms.datasets.sets import LabelOptions
from streetgrid.transforms.datasets.teaching import (
    ANNOTATIONS,
    Labelled,
    label_samples,
    save_labelled,
    without_fixtures,
)
from streetgrid.transforms.observing.options import model_name
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.video.listing import Archive

LABELLING, TRAINING = 0.45, 0.5  # the largest shares of the time budget
FRAMES_PER_MINUTE = {"cpu": 20, "cuda": 100}  # of the whole budget; the labelling's deadline may cut them short
FEWEST_SAMPLED, MOST_SAMPLED = 150, 2000
LEAST_TRAINED, LEAST_HELD = 64, 12  # frames; with fewer to train on, the model would get no 8-bit graph either
MOST_EPOCHS = 20
FRAMES, CANDIDATE = "frames", ".candidate"
TEACHER_HELP = "a larger model that adds the objects which --model misses, such as hf:facebook/detr-resnet-50"

log = logging.getLogger(__name__)


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", type=storage.canonical, metavar="INPUT", help="a video, a folder or a glob")
    add("--output", type=local_folder, required=True, metavar="MODEL", help="the folder for the model")
    add("--model", default="street", metavar="NAME", help="where to start (default street)")
    add("--teacher", type=model_name, metavar="NAME", help=TEACHER_HELP)
    add("--minutes", type=number(float, above=0), default=20, help="the time budget (default 20)")
    add("--seed", type=number(int, least=0), default=0)
    add("--device", choices=["auto", "cpu", "cuda"], default="auto")


def main(options: argparse.Namespace) -> int:
    require_torch("streetgrid adapt")
    from streetgrid.models.training.loop import train

    check_output(options.output, own=(FRAMES, CANDIDATE))
    start, device, output = open_trained(options.model), choose_device(options.device), options.output.absolute()
    examples, held = _labelled_frames(start, options, device, output / FRAMES)
    examples = only_present_classes(examples)
    if not examples[0].labels.declared:
        raise UsageError(
            f"no model was written: no class has {LEAST_BOXES} sure boxes on objects that move; "
            "give busier footage, and a new folder for --output"
        )
    recipe = adaptation_recipe(options.model, device, options.seed)
    budget = Budget(TRAINING * options.minutes, -(-MOST_EPOCHS * len(examples) // recipe.batch_size))
    folder = output / CANDIDATE / f"{digest_of(examples)}-{options.seed}"  # so that corrected labels start it anew
    if not (folder / RECORD_FILE).exists():
        train(examples, [], recipe, budget, device, folder)

    if (candidate := open_trained(str(folder))).graph_file == GRAPH_FILE:
        start = start.in_floats()  # floats beat 8 bits with no training, and that must not pass for a gain
    gain = measure_gain(load_predictor(start, device), load_predictor(candidate, device), held, options.seed)
    table = gain.ap | ({"mean": np.mean(list(gain.ap.values()), axis=0).tolist()} if gain.ap else {})
    _print_agreement(table, len(held))
    print(f"Labels: {options.output / FRAMES} is model-labelled COCO JSON, to correct and give to streetgrid train")
    if objection := gain.objection():
        shutil.rmtree(output / CANDIDATE)
        raise StreetgridError(
            f"no model was written: {objection}; keep {options.model}, "
            "or try more footage or --minutes, with a new folder for --output"
        )
    facts = {name: {"before": pair[0], "after": pair[1]} for name, pair in table.items()}
    storage.write_json(f"{folder}/agreement.json", {"teacher": _labellers(options), "ap": facts}, 2)
    for file in sorted(folder.iterdir(), key=lambda file: file.name == RECORD_FILE):
        file.replace(output / file.name)  # the record goes last, since it marks the folder as a model
    shutil.rmtree(output / CANDIDATE)
    print(f"Model:  streetgrid run VIDEOS --output out --model {options.output}")
    return 0


def _labellers(options: argparse.Namespace) -> str:
    return options.model + (f" and {options.teacher}" if options.teacher else "")


def _labelled_frames(
    start: TrainedModel, options: argparse.Namespace, device: str, folder: Path
) -> tuple[list[Example], list[Example]]:
    """Returns the frames to train on, and those held out. They are labelled first, unless the folder holds them."""
    origin_file, origin = f"{folder}/.origin", f"{options.input} by {_labellers(options)}"
    if not (folder / "train" / ANNOTATIONS).exists():
        training, held = _label(start, options, device)
        storage.write_json(origin_file, origin)
        save_labelled(held, _labellers(options), folder / "held-out")
        save_labelled(training, _labellers(options), folder / "train")
    elif Path(origin_file).exists() and (before := storage.read_json(origin_file)) != origin:
        raise UsageError(f"{options.output} holds frames labelled from {before}; choose a new folder for --output")
    else:
        log.info("Using the frames that are already in %s; to sample anew, choose a new folder for --output", folder)
    reading = LabelOptions(classes=start.classes)
    return read_examples([str(folder / "train")], reading), read_examples([str(folder / "held-out")], reading)


def _label(start: TrainedModel, options: argparse.Namespace, device: str) -> tuple[Labelled, Labelled]:
    archive = Archive.of(options.input)
    teacher = load_predictor(open_model(options.teacher), device) if options.teacher else None
    ensemble = Ensemble(load_predictor(start.in_floats(), device))  # 8 bits would cost accuracy
    count = min(MOST_SAMPLED, max(FEWEST_SAMPLED, round(FRAMES_PER_MINUTE[device] * options.minutes)))
    early, late = sample_frames(archive, count, options.seed)
    _require_frames(early, late, "the footage gives", "give longer footage, in which things move")
    log.info("Sampled %d frames to train on and %d to hold out", len(early), len(late))

    label = partial(label_frame, ensemble=ensemble, teacher=teacher)
    started, seconds = time.monotonic(), 60 * LABELLING * options.minutes
    held = label_samples(late, label, started + HELD_OUT * seconds)
    training = label_samples(early, label, started + seconds)
    _require_frames(training, held, "there was time to label", "raise --minutes")
    labelled = without_fixtures(training + held)
    return labelled[: len(training)], labelled[len(training) :]


def _require_frames(training: Sequence[object], held: Sequence[object], cause: str, remedy: str) -> None:
    if len(training) < LEAST_TRAINED or len(held) < LEAST_HELD:
        raise UsageError(
            f"no model was written: it takes {LEAST_TRAINED} different frames to train on "
            f"and {LEAST_HELD} to hold out, but {cause} only {len(training)} and {len(held)}; {remedy}"
        )


def _print_agreement(table: Mapping[str, Sequence[float]], frames: int) -> None:
    if table:
        print(f"Agreement with the model-made labels (AP, not accuracy) on {frames} frames that were held out:\n")
        print(f"  {'':10}  before   after")
        for name, (before, after) in table.items():
            print(f"  {name:10}  {percent(before):>6}  {percent(after):>6}")
        print(f"\nClasses with under {LEAST_BOXES} sure boxes in those frames are not checked.")

"""`streetgrid adapt`."""

import argparse
import logging
import time
from pathlib import Path

from streetgrid.models.catalog import load_predictor, open_model, open_trained
from streetgrid.models.devices import choose_device
from streetgrid.models.evaluation.curves import mean
from streetgrid.models.extras import require_torch
from streetgrid.models.training.adaptation import LEAST_OBJECTS, adaptation_recipe, agreement, only_present_classes
from streetgrid.models.training.arguments import number
from streetgrid.models.training.command import check_output, local_folder
from streetgrid.models.training.recipe import Budget
from streetgrid.models.training.teacher import DEFAULT_TEACHER
from streetgrid.pipeline.cli.train import read_examples
from streetgrid.pipeline.report.wording import percent
from streetgrid.schemas.errors import UsageError
from streetgrid.transforms.datasets.sampling import HELD_OUT, sample_frames
from streetgrid.transforms.datasets.sets import LabelOptions
from streetgrid.transforms.datasets.teaching import ANNOTATIONS, label_samples, save_labelled
from streetgrid.transforms.observing.options import model_name
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.video.listing import Archive

TEACHING, TRAINING = 0.45, 0.5  # shares of the time budget
FRAMES_PER_MINUTE = {"cpu": 15, "cuda": 100}  # of the whole budget; the teacher's deadline may cut them short
MAX_FRAMES = 2000
FRAMES = "frames"

log = logging.getLogger(__name__)


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", type=storage.canonical, metavar="INPUT", help="a video, a folder or a glob")
    add("--output", type=local_folder, required=True, metavar="MODEL", help="the folder for the model")
    add("--model", default="street", metavar="NAME", help="where to start (default street)")
    add("--teacher", type=model_name, default=DEFAULT_TEACHER, metavar="NAME", help=f"default {DEFAULT_TEACHER}")
    add("--minutes", type=number(float, above=0), default=20, help="the time budget (default 20)")
    add("--seed", type=number(int, least=0), default=0)
    add("--device", choices=["auto", "cpu", "cuda"], default="auto")


def main(options: argparse.Namespace) -> int:
    require_torch("streetgrid adapt")
    from streetgrid.models.training.loop import train

    check_output(options.output, own=FRAMES)
    reading = LabelOptions(classes=open_trained(options.model).classes)
    device, archive = choose_device(options.device), Archive.of(options.input)
    training_folder, held_folder = (options.output.absolute() / FRAMES / name for name in ("train", "held-out"))
    origin_file, origin = f"{training_folder.parent}/.origin", f"{options.input} by {options.teacher}"
    if not (training_folder / ANNOTATIONS).exists():
        storage.write_json(origin_file, origin)
        _label(archive, options, device, training_folder, held_folder)
    elif (before := storage.read_json(origin_file)) != origin:
        raise UsageError(f"{options.output} holds frames labelled from {before}; choose a new folder for --output")

    examples = only_present_classes(read_examples([str(training_folder)], reading))
    if not examples[0].labels.declared:
        raise UsageError(
            f"the teacher found under {LEAST_OBJECTS} objects of any class; give more footage or --minutes"
        )
    held = read_examples([str(held_folder)], reading)
    scores = [agreement(options.model, held, device)]
    recipe = adaptation_recipe(options.model, device, options.seed)
    train(examples, [], recipe, Budget(TRAINING * options.minutes, None), device, options.output)
    scores.append(agreement(str(options.output), held, device))

    table = {name: [each[name] for each in scores] for name, ap in scores[0].items() if ap is not None}
    table["mean"] = [mean(each.values()) for each in scores]
    facts = {name: dict(zip(("before", "after"), pair, strict=True)) for name, pair in table.items()}
    storage.write_json(f"{options.output.absolute()}/agreement.json", {"teacher": options.teacher, "ap50": facts}, 2)
    print(f"Agreement with the teacher (AP50, not accuracy) on {len(held)} frames from times not trained on:\n")
    print(f"  {'':10}  before   after")
    for name, (first, second) in table.items():
        print(f"  {name:10}  {percent(first):>6}  {percent(second):>6}")
    print(f"\nModel:  streetgrid run VIDEOS --output out --model {options.output}")
    print(f"Labels: {options.output / FRAMES} is model-labelled COCO JSON, to correct and give to streetgrid train")
    return 0


def _label(
    archive: Archive, options: argparse.Namespace, device: str, training_folder: Path, held_folder: Path
) -> None:
    teacher = load_predictor(open_model(options.teacher), device)
    count = min(MAX_FRAMES, max(10, round(FRAMES_PER_MINUTE[device] * options.minutes)))
    training, held = sample_frames(archive, count, options.seed)
    log.info("Sampled %d frames to train on and %d to hold out", len(training), len(held))
    started, seconds = time.monotonic(), 60 * TEACHING * options.minutes
    parts = {
        held_folder: label_samples(held, teacher, started + HELD_OUT * seconds),
        training_folder: label_samples(training, teacher, started + seconds),
    }
    for folder, labelled in parts.items():
        save_labelled(labelled, options.teacher, folder)

"""The part of `streetgrid train` that follows reading the labels.

`python -m streetgrid.models.training SHARDS` runs it alone, on a machine with no Beam or PyAV.
"""

import argparse
import logging
import math
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from streetgrid.models.catalog import PEOPLE, open_trained
from streetgrid.models.devices import choose_device
from streetgrid.models.extras import require_torch
from streetgrid.models.record import RECORD_FILE
from streetgrid.models.training.arguments import number
from streetgrid.models.training.recipe import CHECKPOINT_FILE, Budget, default_recipe, pruning_recipe, starting_record
from streetgrid.models.training.split import hold_out
from streetgrid.models.training.teacher import label_with_teacher
from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.examples import Example

DEFAULT_MINUTES = 30
OF_NETWORKS = ("backbone", "teacher", "batch_size", "rate", "prune", "crowds", "glare", "echoes", "compile")
PRUNE_HELP = "make a street model faster: drop this share of its arithmetic, and teach the rest to imitate the whole"

log = logging.getLogger(__name__)


def add_training_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--output", required=True, type=local_folder, metavar="MODEL", help="the folder for the model")
    add("--model", default="street", help="street (default), grid-N, a trained folder, acf, dpm, window-cnn")
    add("--backbone", metavar="NAME", help="start anew on this timm backbone, or on a trained model's")
    add("--teacher", metavar="NAME", help="a model that labels the classes which a label set lacks")
    add("--prune", type=number(float, above=0, most=0.8), metavar="SHARE", help=PRUNE_HELP)
    add("--minutes", type=number(float, above=0), help=f"the time budget (default {DEFAULT_MINUTES}, unless --steps)")
    add("--steps", type=number(int, above=0), help="a budget in steps, which makes a run repeatable")
    add("--holdout", type=number(float, least=0, most=0.5), default=0.1, help="the share to validate on (default 0.1)")
    add("--batch-size", type=number(int, above=1), help="default 16 on a CPU and 96 on a GPU, or half for a small set")
    add("--rate", type=number(float, above=0), help="the highest learning rate; the default suits a short run")
    add("--compile", action="store_true", help="half as many steps again, after minutes of compiling; needs C++")
    add("--crowds", type=number(float, least=0, most=1), metavar="SHARE", help="of crops that get objects pasted in")
    add("--glare", type=number(float, least=0, most=1), metavar="SHARE", help="of crops that get dazzling headlights")
    add(
        "--echoes",
        type=number(int, least=0, most=8),
        metavar="N",
        help="reuse each batch N times, if a GPU waits for them",
    )
    add("--seed", type=number(int, least=0), default=0)
    add("--device", choices=["auto", "cpu", "cuda"], default="auto")


def local_folder(text: str) -> Path:
    if "://" in text or not text:
        raise argparse.ArgumentTypeError(f"'{text}' is not a local folder; train into one, and copy it afterwards")
    return Path(text).expanduser()


def check_output(folder: Path, own: Sequence[str] = ()) -> None:
    """Training may take hours, so it never replaces a model, or anything but its checkpoint and its `own` entries."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise UsageError(f"cannot write to the folder {folder}: {error.strerror}") from error
    held = {entry.name for entry in folder.iterdir()} - {*own, Path(CHECKPOINT_FILE).with_suffix(".partial").name}
    if held and CHECKPOINT_FILE not in held:
        state = "already holds a model" if RECORD_FILE in held else "is not empty"
        raise UsageError(f"{folder} {state}; choose a new folder for --output")


def check_options(options: argparse.Namespace) -> None:
    """Quick, so that it can go before the minutes that reading the labels may take."""
    if options.model not in ("acf", "dpm"):
        require_torch("streetgrid train")
    is_people = options.model in PEOPLE
    for name in OF_NETWORKS if is_people else ("negatives",):
        if getattr(options, name):
            raise UsageError(f"--{name.replace('_', '-')} does not apply to the model {options.model}")
    if not is_people:
        architecture = starting_record(options.model, options.backbone).architecture
        if options.prune and (architecture != "street" or options.backbone or options.teacher):
            raise UsageError("--prune is for a street model that is already trained, with no --backbone or --teacher")
    choose_device(options.device, supports_cuda=not is_people)


def train_from_options(
    examples: Sequence[Example],
    validation: Sequence[Example],
    negatives: Sequence[Example],
    options: argparse.Namespace,
) -> None:
    if not validation:
        examples, validation = hold_out(examples, options.holdout, options.seed)
        if validation:
            log.info("Held out for validation: %s", ", ".join(sorted({example.source for example in validation})))
        elif options.holdout:
            log.info("One video or image set can't be split, so there is no validation; add another, or --validate")
    if options.model in PEOPLE:
        from streetgrid.models.people.training import train_people

        budget = Budget(options.minutes, options.steps)
        train_people(options.model, examples, negatives, validation, budget, options.seed, options.output)
    else:
        _train_network(examples, validation, options)
    log.info("The model is ready: streetgrid run VIDEOS --output out --model %s", options.output)


def _train_network(examples: Sequence[Example], validation: Sequence[Example], options: argparse.Namespace) -> None:
    from streetgrid.models.training.loop import train
    from streetgrid.models.training.new_classes import with_nearest_classes

    device = choose_device(options.device)
    pictures = math.inf if options.prune else len(examples)  # a pruned model must keep all that it knew
    recipe = default_recipe(options.model, options.backbone, device, options.seed, options.batch_size, pictures)
    recipe = pruning_recipe(recipe, options.prune) if options.prune else recipe
    recipe = recipe.starting_at(options.rate) if options.rate else recipe
    recipe = recipe if options.crowds is None else replace(recipe, crowds=options.crowds)
    recipe = recipe if options.glare is None else replace(recipe, glare=options.glare)
    recipe = replace(recipe, echoes=options.echoes or 0)
    budget = Budget(options.minutes or (None if options.steps else DEFAULT_MINUTES), options.steps)
    known = starting_record(options.model, options.backbone).classes.names
    if examples and examples[0].labels.class_list.names != known:
        _check_new_classes(examples, known)
        examples = with_nearest_classes(examples, open_trained(options.model))
    if options.teacher:
        examples = label_with_teacher(examples, options.teacher, device)
    train(examples, validation, recipe, budget, device, options.output, options.compile)


def _check_new_classes(examples: Sequence[Example], known: Sequence[str]) -> None:
    """A new class with nothing to learn from would stay a copy of the one that it starts from."""
    labelled = {index for each in examples for index in each.labels.classes[~each.labels.ignore].tolist()}
    for index, name in enumerate(examples[0].labels.class_list.names):
        if name not in known and index not in labelled:
            raise UsageError(f"the training set holds no box of the new class '{name}'; check it, or --map-class")

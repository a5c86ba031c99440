"""`streetgrid train`."""

import argparse
import logging
from collections.abc import Sequence

from streetgrid.models.catalog import PEOPLE, open_trained
from streetgrid.models.training.arguments import checked
from streetgrid.models.training.command import add_training_options, check_options, check_output, train_from_options
from streetgrid.pipeline.cli import options as shared
from streetgrid.schemas.classes import STREET_CLASSES, ClassList
from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.examples import Example, write_shards
from streetgrid.transforms.datasets.pictures import find_datasets, notes_on, training_examples
from streetgrid.transforms.datasets.sets import LabelOptions
from streetgrid.transforms.plumbing import storage

NEGATIVES_HELP = "for acf, dpm and window-cnn: take the background from these sets, and only people from LABELS"

log = logging.getLogger(__name__)


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("labels", type=storage.canonical, nargs="+", metavar="LABELS", help="label files, or folders that hold some")
    add(
        "--validate", type=storage.canonical, action="append", default=[], metavar="LABELS", help="and hold nothing out"
    )
    add("--negatives", type=storage.canonical, nargs="+", default=[], metavar="LABELS", help=NEGATIVES_HELP)
    add("--classes", type=_class_list, metavar="A,B,C", help="the new model's classes (default: those of --model)")
    add("--pack", action="store_true", help="only write the examples as shards, to train on another machine")
    add_training_options(parser)
    shared.add_label_options(parser, images=True)


@checked
def _class_list(text: str) -> ClassList:
    return ClassList.of(name.strip() for name in text.split(",") if name.strip())


def main(options: argparse.Namespace) -> int:
    check_output(options.output)
    if not options.pack:
        check_options(options)
    if options.classes and (options.model in PEOPLE or options.prune):
        raise UsageError(f"--classes does not apply to {'--prune' if options.prune else f'the model {options.model}'}")
    reading = shared.reading_labels(options, options.classes or _classes_of(options.model))
    examples = read_examples(options.labels, reading)
    if options.pack:
        write_shards(examples, options.output)
        log.info(
            "Train on these %d images with: python -m streetgrid.models.training %s", len(examples), options.output
        )
    else:
        validation = read_examples(options.validate, reading)
        negatives = read_examples(options.negatives, reading)
        train_from_options(examples, validation, negatives, options)
    return 0


def _classes_of(model: str) -> ClassList:
    return STREET_CLASSES if model in PEOPLE else open_trained(model).classes


def read_examples(locations: Sequence[str], options: LabelOptions) -> list[Example]:
    datasets, examples = find_datasets(locations, options), list[Example]()
    for each in datasets:
        log.info("Reading %s: %d labelled pictures", each.name, len(each.frames))
        examples += training_examples(each)
    for note in notes_on(datasets):
        log.warning("Note: %s", note)
    return examples

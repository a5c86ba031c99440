"""Train or fine-tune a detector on labelled images or video."""

import argparse
import logging
from collections.abc import Sequence

from streetgrid.models.training.command import add_training_options, check_options, check_output, train_from_options
from streetgrid.pipeline import options as shared
from streetgrid.schemas.examples import Example, write_shards
from streetgrid.transforms.labels.sets import LabelOptions
from streetgrid.transforms.pictures import find_footage, notes_on, training_examples

NEGATIVES_HELP = "for acf, dpm and window-cnn: take the background from these sets, and only people from LABELS"

log = logging.getLogger(__name__)


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("labels", type=shared.location, nargs="+", metavar="LABELS", help="label files, or folders that hold some")
    add("--validate", type=shared.location, action="append", default=[], metavar="LABELS", help="and hold nothing out")
    add("--negatives", type=shared.location, nargs="+", default=[], metavar="LABELS", help=NEGATIVES_HELP)
    add("--pack", action="store_true", help="only write the examples as shards, to train on another machine")
    add_training_options(parser)
    shared.add_label_options(parser, images=True)


def main(options: argparse.Namespace) -> int:
    check_output(options.output)
    if not options.pack:
        check_options(options)
    examples = read_examples(options.labels, shared.label_options(options))
    if options.pack:
        write_shards(examples, options.output)
        log.info(
            "Train on these %d images with: python -m streetgrid.models.training %s", len(examples), options.output
        )
    else:
        validation = read_examples(options.validate, shared.label_options(options))
        negatives = read_examples(options.negatives, shared.label_options(options))
        train_from_options(examples, validation, negatives, options)
    return 0


def read_examples(locations: Sequence[str], options: LabelOptions) -> list[Example]:
    footage, examples = find_footage(locations, options), list[Example]()
    for each in footage:
        log.info("Reading %s: %d labelled pictures", each.name, len(each.frames))
        examples += training_examples(each)
    for note in notes_on(footage):
        log.warning("Note: %s", note)
    return examples

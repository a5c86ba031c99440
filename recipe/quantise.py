"""Gives a trained `street` its 8-bit graph anew, from some labelled pictures. It needs no GPU."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from streetgrid.models.catalog import open_trained
from streetgrid.models.record import GRAPH_FILE, QUANTISED_FILE
from streetgrid.models.training.quantising.quantise import quantise
from streetgrid.transforms.datasets.pictures import find_datasets, training_examples
from streetgrid.transforms.datasets.sets import LabelOptions

PICTURES_A_SET = 26


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("labels", nargs="+")
    options = parser.parse_args()
    model, examples = open_trained(str(options.model)), []
    for each in find_datasets(options.labels, LabelOptions()):
        examples += training_examples(replace(each, frames=each.frames[:: len(each.frames) // PICTURES_A_SET]))
    graph = quantise((options.model / GRAPH_FILE).read_bytes(), model.network().backbone, model.record.fit, examples)
    (options.model / QUANTISED_FILE).write_bytes(
        graph or sys.exit(f"{options.model} does not keep its scores in 8 bits")
    )


if __name__ == "__main__":
    main()

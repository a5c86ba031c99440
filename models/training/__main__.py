"""Trains on shards that `streetgrid train --pack` wrote. Needs only `models` and `schemas`."""

import logging
import sys
from pathlib import Path

from streetgrid.models.training.arguments import Parser
from streetgrid.models.training.command import add_training_options, check_options, check_output, train_from_options
from streetgrid.schemas.errors import StreetgridError, UsageError
from streetgrid.schemas.examples import Example, read_shards


def read(folder: Path) -> list[Example]:
    if examples := list(read_shards(folder)):
        return examples
    raise UsageError(f"{folder} holds no shards; write them with streetgrid train LABELS --pack --output {folder}")


def main() -> None:
    logging.basicConfig(format="%(message)s", level=logging.ERROR)
    logging.getLogger("streetgrid").setLevel(logging.INFO)
    parser = Parser(prog="python -m streetgrid.models.training", description=__doc__)
    parser.add_argument("shards", type=Path, metavar="SHARDS")
    parser.add_argument("--validate", type=Path, metavar="SHARDS", help="validate on these, and hold nothing out")
    parser.add_argument("--negatives", type=Path, metavar="SHARDS", help="background for acf, dpm and window-cnn")
    add_training_options(parser)
    options = parser.parse_args()
    check_output(options.output)
    check_options(options)
    validation, negatives = (read(folder) if folder else [] for folder in (options.validate, options.negatives))
    train_from_options(read(options.shards), validation, negatives, options)


if __name__ == "__main__":
    try:
        main()
    except StreetgridError as error:
        print(f"streetgrid: {error}", file=sys.stderr)
        sys.exit(error.exit_status)

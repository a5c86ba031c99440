"""`streetgrid query`."""

import argparse
import shutil
import sys

import duckdb

from streetgrid.pipeline.database import connect
from streetgrid.schemas.errors import UsageError
from streetgrid.transforms.plumbing.spreadsheet import write_csv
from streetgrid.transforms.store.layout import TABLES

MAX_ROWS_SHOWN = 200


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("output", metavar="OUT")
    parser.add_argument("sql", metavar="SQL", help="over a view for each table: detections, frames, counts and so on")
    parser.add_argument("--csv", action="store_true", help="print all rows as CSV")


def main(options: argparse.Namespace) -> int:
    try:
        with connect(options.output) as database:
            result = database.sql(options.sql)
            if result is not None and options.csv:
                write_csv(result, sys.stdout)
            elif result is not None:
                width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 10_000
                result.show(max_rows=MAX_ROWS_SHOWN, max_width=width)
    except duckdb.Error as error:
        message = " ".join(str(error).split("\n\nLINE")[0].split())
        if any(f"Table with name {table} does not" in message for table in TABLES):
            message = f"{options.output} has no such table yet; for tracks and counts, streetgrid count makes them"
        raise UsageError(message) from error
    return 0

"""Run SQL over an output, in DuckDB, with a view for each table."""

import argparse
import csv
import shutil
import sys
from typing import TYPE_CHECKING

from streetgrid.pipeline import options as shared
from streetgrid.schemas.errors import UsageError

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation

MAX_ROWS_SHOWN = 200


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("output", type=shared.location, metavar="OUT")
    parser.add_argument("sql", metavar="SQL", help="over the views detections, frames, videos, errors and metrics")
    parser.add_argument("--csv", action="store_true", help="print all rows as CSV")


def main(options: argparse.Namespace) -> int:
    import duckdb

    from streetgrid.pipeline.database import connect

    try:
        with connect(options.output, options.sql) as database:
            result = database.sql(options.sql)
            if result is not None and options.csv:
                _print_csv(result)
            elif result is not None:
                width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 10_000
                result.show(max_rows=MAX_ROWS_SHOWN, max_width=width)
    except duckdb.Error as error:
        raise UsageError(" ".join(str(error).split("\n\nLINE")[0].split())) from error
    return 0


def _print_csv(result: "DuckDBPyRelation") -> None:
    """DuckDB spells the values, so that they read as in a table, and text can't turn into a spreadsheet's formula."""
    is_text = [str(kind).startswith(("VARCHAR", "ENUM")) for kind in result.types]
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(result.columns)
    spelled = result.project(", ".join(f"#{position}::VARCHAR" for position in range(1, len(is_text) + 1)))
    for batch in spelled.to_arrow_reader(10_000):
        rows = zip(*(column.to_pylist() for column in batch.columns), strict=True)
        writer.writerows(
            [_inert(value) if text and value else value for value, text in zip(row, is_text, strict=True)]
            for row in rows
        )


def _inert(text: str) -> str:
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text

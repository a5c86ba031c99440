"""CSV that is safe to open in a spreadsheet."""

import csv
from typing import IO, TYPE_CHECKING

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation


def write_csv(result: "DuckDBPyRelation", file: IO[str]) -> None:
    """DuckDB spells the values, so that they read as in a table, and text can't turn into a formula."""
    is_text = [str(kind).startswith(("VARCHAR", "ENUM")) for kind in result.types]
    writer = csv.writer(file, lineterminator="\n")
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

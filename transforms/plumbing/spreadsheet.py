"""CSV that is safe to open in a spreadsheet."""

import csv
import io
from typing import IO, TYPE_CHECKING

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation


def write_csv(result: "DuckDBPyRelation", file: IO[str]) -> None:
    """DuckDB spells the values, so that they read as in a table, and text can't turn into a formula."""
    csv.writer(file, lineterminator="\n").writerow(result.columns)
    cells = ", ".join(_cell(position, str(kind)) for position, kind in enumerate(result.types, 1))
    for batch in result.project(f"concat_ws(',', {cells})").to_arrow_reader(100_000):
        file.writelines(f"{line}\n" if line else '""\n' for line in batch.column(0).to_pylist())


def parquet_to_csv(parquet: bytes) -> bytes:
    """With a byte order mark, without which Excel garbles names that are not ASCII."""
    import duckdb  # which a run has no need of
    import pyarrow as pa
    import pyarrow.parquet as pq

    with duckdb.connect() as database:
        write_csv(database.from_arrow(pq.ParquetFile(pa.BufferReader(parquet)).read()), text := io.StringIO())
    return text.getvalue().encode("utf-8-sig")


def _cell(position: int, kind: str) -> str:
    """SQL for one column's cells. A month of counts has too many for Python."""
    cell = f"coalesce(#{position}::VARCHAR, '')"
    if kind in ("BIGINT", "DOUBLE", "TIMESTAMP"):  # which never need quotes
        return cell
    if kind.startswith(("VARCHAR", "ENUM")):
        cell = f"if(regexp_matches({cell}, '^[-=+@\\t\\r]'), chr(39) || {cell}, {cell})"
    return f"""if(regexp_matches({cell}, '[,"\\r\\n]'), '"' || replace({cell}, '"', '""') || '"', {cell})"""

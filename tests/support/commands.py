"""Running streetgrid, and reading its output as a user would: in plain DuckDB."""

import json
import subprocess
import sys
import time
from pathlib import Path

import duckdb

from streetgrid.pipeline import connect
from streetgrid.pipeline.cli import execute

PROGRAM = str(Path(sys.executable).with_name("streetgrid"))


def streetgrid(*arguments):
    return execute([str(argument) for argument in arguments])


def spawn(*arguments, **settings):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([PROGRAM, *map(str, arguments)], **pipes, **settings)


def rows(output, table, columns="*", rest="ORDER BY ALL"):
    with duckdb.connect() as database:
        found = database.sql(f"SELECT {columns} FROM '{output}/{table}/**/*.parquet' {rest}").to_arrow_table()
    return list(zip(*(column.to_pylist() for column in found.columns), strict=True))


def all_rows(output):
    return {table: rows(output, table) for table in ("detections", "frames", "videos", "metrics")}


def observed(output):
    """How many segments are committed."""
    return len(list(output.glob("_streetgrid/*/observations/*/*.parquet")))


def analysed(output):
    return report(output)["throughput"]["frames"]


def report(output):
    return json.loads((output / "report.json").read_text())


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.005)


def viewed(output, tables=("detections", "frames"), columns="*"):
    """The rows that `query` shows, which are whole even while a kill has left the files half moved."""
    with connect(output) as database:
        return {
            table: database.sql(f"SELECT {columns} FROM {table} ORDER BY ALL").to_arrow_table().to_pylist()
            for table in tables
        }

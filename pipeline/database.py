"""An output as a DuckDB database."""

import glob

import duckdb

from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.tables import COUNTED, PARTITIONED, TRACKS, WHOLE
from streetgrid.transforms import storage
from streetgrid.transforms.output.manifest import MANIFEST, read_manifest


def connect(output: str, sql: str | None = None) -> duckdb.DuckDBPyConnection:
    """A connection with a view for each table, or only for those that `sql` mentions: a view lists its files."""
    if read_manifest(output) is None:
        raise UsageError(f"{output} is not an output of streetgrid: it has no {MANIFEST}")
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.execute("SET TimeZone = 'UTC'")
    if storage.is_remote(output):
        database.register_filesystem(storage.resolve(output)[0])
    partitioned = PARTITIONED | {"tracks": TRACKS}
    tables = [*partitioned, *WHOLE, *COUNTED]
    for table in [table for table in tables if table in (sql or "").lower()] or tables:
        if not storage.is_folder(f"{output}/{table}"):
            continue
        files = "'{}'".format(f"{glob.escape(output)}/{table}/**/*.parquet".replace("'", "''"))
        if table in partitioned:
            # Naming the columns keeps out any that a folder such as `year=2024` above the output would add.
            columns = ", ".join(["video", "camera", *partitioned[table].names[1:]])
            source = (
                f"{columns} FROM read_parquet({files}, hive_partitioning = true, hive_types = {{'camera': VARCHAR}})"
            )
        else:
            source = f"* FROM read_parquet({files}, hive_partitioning = false)"
        database.execute(f"CREATE VIEW {table} AS SELECT {source}")
    return database

"""An output as a DuckDB database."""

from collections.abc import Collection

import duckdb

from streetgrid.schemas.errors import UsageError
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.store.layout import BY_CAMERA, MANIFEST, TABLES, read_header, table_globs

# From the file's own folder. DuckDB's Hive partitioning would take any `camera=` above the output instead.
_CAMERA = "url_decode(regexp_extract(filename, 'camera=([^/]*)/[^/]*$', 1)) AS camera"


def connect(output: storage.Location, tables: Collection[str] = TABLES) -> duckdb.DuckDBPyConnection:
    """A DuckDB connection with a view for each of the `tables` of an output, local or remote. Times are in UTC."""
    url = storage.canonical(output)
    if (header := read_header(url)) is None:
        raise UsageError(f"{url} is not an output of streetgrid: it has no {MANIFEST}")
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.execute("SET TimeZone = 'UTC'")
    if storage.is_remote(url):
        database.register_filesystem(storage.resolve(url)[0])
    for table, globs in table_globs(url, tables).items():
        files = ", ".join("'{}'".format(each.replace("'", "''")) for each in globs)
        source = f"read_parquet([{files}], hive_partitioning = false, filename = {table in BY_CAMERA})"
        columns = f"video, {_CAMERA}, * EXCLUDE (video, filename)" if table in BY_CAMERA else "*"
        if (table, header["format_version"]) == ("videos", 1):
            columns += ", NULL::BOOLEAN AS present"
        database.execute(f"CREATE VIEW {table} AS SELECT {columns} FROM {source}")
    return database

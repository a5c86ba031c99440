"""An output as a DuckDB database."""

from collections.abc import Collection
from typing import Any

import duckdb
import fsspec

from streetgrid.schemas.errors import UsageError
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.store.layout import BY_CAMERA, MANIFEST, TABLES, read_header, table_files

# From the file's own folder. DuckDB's Hive partitioning would take any `camera=` above the output instead.
_CAMERA = "url_decode(regexp_extract(filename, 'camera=([^/]*)/[^/]*$', 1))"


class _TableFiles(fsspec.AbstractFileSystem):
    """Answers the glob `streetgrid://TABLE` with the table's files, so that each query reads them as they are then."""

    protocol, cachable = "streetgrid", False

    def __init__(self, output: str) -> None:
        super().__init__()
        self._output, self.store = output, storage.resolve(output)[0]

    def glob(self, path: str, **_: Any) -> list[str]:
        self.store.invalidate_cache()  # it remembers each file's size, which a run changes
        if not (files := table_files(self._output, table := self._strip_protocol(path).removesuffix("/*"))):
            raise FileNotFoundError(f"{self._output} no longer has the table {table}")
        return files

    def unstrip_protocol(self, name: str) -> str:
        """Leaves a file's URL as it is, so that DuckDB reads the file directly."""
        return name


def connect(output: storage.Location, tables: Collection[str] = TABLES) -> duckdb.DuckDBPyConnection:
    """Returns a DuckDB connection with a view for each of the `tables` that an output has, local or remote.

    The views follow later commands on the output. Times are in UTC.
    """
    url = storage.canonical(output)
    if (header := read_header(url)) is None:
        raise UsageError(f"{url} is not an output of streetgrid: it has no {MANIFEST}")
    # DuckDB's cache knows a file by its time of change, which on some stores is too coarse to tell two runs apart.
    database = duckdb.connect(config={"autoinstall_known_extensions": False, "enable_external_file_cache": False})
    database.execute("SET TimeZone = 'UTC'")
    database.register_filesystem(files := _TableFiles(url))
    if storage.is_remote(url):
        database.register_filesystem(files.store)
    for table in (table for table in tables if table_files(url, table)):
        source = f"read_parquet('streetgrid://{table}/*', hive_partitioning = false, filename = {table in BY_CAMERA})"
        # A disk, or an older output, may hold a camera's name in another Unicode form.
        if table in BY_CAMERA:
            columns = f"video, nfc_normalize({_CAMERA}) AS camera, * EXCLUDE (video, filename)"
        else:
            columns = "*" if table == "errors" else "* REPLACE (nfc_normalize(camera) AS camera)"
        if (table, header["format_version"]) == ("videos", 1):
            source += " UNION ALL BY NAME SELECT NULL::BOOLEAN AS present WHERE false"
        database.execute(f"CREATE VIEW {table} AS SELECT {columns} FROM {source}")
    return database

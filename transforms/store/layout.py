"""Where an output keeps what. A reader needs no more of the store than this."""

import glob
from collections.abc import Collection
from typing import Any
from urllib.parse import quote

from streetgrid.schemas.errors import UsageError
from streetgrid.transforms.plumbing import storage

FORMAT_VERSION = 2
BY_CAMERA = ("detections", "frames", "tracks", "crossings")
TABLES = (*BY_CAMERA, "videos", "errors", "metrics", "counts", "flows", "movements", "zones")
MANIFEST, REPORT_JSON, REPORT_HTML = "run.json", "report.json", "report.html"
WORKBOOK = "survey.xlsx"
CHECKS, CAMERAS = (
    "checks.json",
    "cameras.toml",
)  # which `review` writes. They are the user's, so no command removes them
PRIVATE = "_streetgrid"
PUBLISHED, JOURNAL, STAGED = f"{PRIVATE}/published.json", f"{PRIVATE}/journal.json", f"{PRIVATE}/staged"
MAX_NAME_BYTES = 255


def partition(camera: str) -> str:
    """The folder from which DuckDB and Arrow read this camera's name back. Letters of any script stay as they are."""
    encoded = "".join(character if character.isalnum() else quote(character, safe="") for character in camera)
    if camera.upper() in ("NULL", "__HIVE_DEFAULT_PARTITION__"):
        encoded = f"%{ord(camera[0]):X}{camera[1:]}"
    return f"camera={encoded}"


def staged_path(path: str, digest: str) -> str:
    """Where a public file waits until it is published."""
    return f"{STAGED}/{path}.{digest}"


def read_header(output: str) -> dict[str, Any] | None:
    """The content of run.json, of any command's output, or None if there is none."""
    url = f"{output}/{MANIFEST}"
    if not storage.info(url):
        return None
    header = storage.read_json(url)
    if not isinstance(header, dict) or "streetgrid" not in header:
        raise UsageError(f"{url} was not written by streetgrid; choose another --output")
    if header["format_version"] > FORMAT_VERSION:
        raise UsageError(f"{output} was written by streetgrid {header['streetgrid']}; upgrade to open it")
    return header


def published_url(output: str, path: str) -> str:
    """Where a published file is: a command that was killed may have committed it, and not yet moved it."""
    if storage.info(journal := f"{output}/{JOURNAL}"):
        waiting = staged_path(path, storage.read_json(journal)["after"]["files"].get(path))
        path = waiting if storage.info(f"{output}/{waiting}") else path
    return f"{output}/{path}"


def table_globs(output: str, tables: Collection[str] = TABLES) -> dict[str, list[str]]:
    """What to read for each of the tables that the output has.

    If a command was killed while it published, these are the files that it was about to leave, wherever they now are.
    """
    if not storage.info(f"{output}/{JOURNAL}"):
        held = (table for table in tables if storage.holds_any(f"{output}/{table}", ".parquet"))
        return {table: [f"{glob.escape(output)}/{table}/**/*.parquet"] for table in held}
    staged, globs = {f"{STAGED}/{name}" for name in storage.names(f"{output}/{STAGED}")}, dict[str, list[str]]()
    for path, digest in storage.read_json(f"{output}/{JOURNAL}")["after"]["files"].items():
        if (table := path.partition("/")[0]) in tables:
            place = waiting if (waiting := staged_path(path, digest)) in staged else path
            globs.setdefault(table, []).append(glob.escape(f"{output}/{place}"))
    return globs

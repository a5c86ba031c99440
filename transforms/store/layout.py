"""Where an output keeps what. A reader needs no more of the store than this."""

from typing import Any
from urllib.parse import quote

from streetgrid.schemas.errors import UsageError
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.plumbing.names import folded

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


def partition(camera: str, hides_case: bool = False) -> str:
    """Returns the folder from which DuckDB and Arrow read this camera's name back.

    Letters of any script stay as they are, unless it `hides_case`. Capitals are then percent-encoded too, so that a
    disk that ignores letter case keeps `Gate` apart from `gate`.
    """

    def encode(character: str) -> str:
        if hides_case and character != folded(character):
            return "".join(f"%{byte:02X}" for byte in character.encode())
        return character if character.isalnum() else quote(character, safe="")

    encoded = "".join(map(encode, camera))
    if encoded.upper() in ("NULL", "__HIVE_DEFAULT_PARTITION__"):
        encoded = f"%{ord(camera[0]):X}{camera[1:]}"
    return f"camera={encoded}"


def staged_path(path: str, digest: str) -> str:
    """Where a public file waits until it is published."""
    return f"{STAGED}/{path}.{digest}"


class Staged:
    """Tells which files are waiting to be published, however the disk spells their folders."""

    def __init__(self, output: str) -> None:
        self._paths = {folded(f"{STAGED}/{name}") for name in storage.names(f"{output}/{STAGED}")}

    def __contains__(self, path: str) -> bool:
        return folded(path) in self._paths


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


def table_files(output: str, table: str) -> list[str]:
    """Returns the URLs of the files that hold a table's rows now, which are none if the output lacks the table.

    If a command was killed while it published, these are the files that it was about to leave, wherever they now are.
    """
    if not storage.info(f"{output}/{JOURNAL}"):
        return [f"{output}/{table}/{name}" for name in storage.names(f"{output}/{table}") if name.endswith(".parquet")]
    staged, files = Staged(output), storage.read_json(f"{output}/{JOURNAL}")["after"]["files"]
    places = {path: staged_path(path, digest) for path, digest in files.items() if path.startswith(f"{table}/")}
    return [f"{output}/{waiting if waiting in staged else path}" for path, waiting in places.items()]

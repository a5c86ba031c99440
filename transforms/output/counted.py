"""What `count` keeps in an output, beside its tables."""

from typing import Any

from streetgrid.schemas.tables import COUNTED
from streetgrid.transforms import storage
from streetgrid.transforms.output.ledger import STATE
from streetgrid.transforms.tracking.store import TrackStore

_SUMMARY, _CAMERAS_FILE = f"{STATE}/counts.json", f"{STATE}/cameras-file.json"


def _read(url: str) -> Any:
    return storage.read_json(url) if storage.info(url) else None


def read_count_summary(output: str) -> dict[str, Any] | None:
    """The figures and charts of the last count, which each later report repeats."""
    return _read(f"{output}/{_SUMMARY}")


def write_count_summary(output: str, summary: dict[str, Any]) -> None:
    storage.write_json(f"{output}/{_SUMMARY}", summary)


def last_cameras_file(output: str) -> str | None:
    return _read(f"{output}/{_CAMERAS_FILE}")


def remember_cameras_file(output: str, url: str) -> None:
    """By its place, not its content, so that editing a line and counting again is enough."""
    storage.write_json(f"{output}/{_CAMERAS_FILE}", url)


def clear_counts(output: str) -> None:
    if not storage.is_folder(f"{output}/tracks"):  # never counted, so a counts.csv there is the user's
        return
    tables = (name for table in COUNTED for name in (f"{table}/{table}.parquet", f"{table}.csv"))
    for name in (_SUMMARY, *tables):
        storage.remove(f"{output}/{name}")
    for table in COUNTED:
        storage.remove_if_empty(f"{output}/{table}")
    TrackStore(output).clear(keep=set())

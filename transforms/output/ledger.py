"""The records of an output: one per video, and one per finished segment.

A segment is done when its commit record exists. The record is written after the segment's tables and removed before
them, so a kill at any moment leaves at worst some tables with no record, which the next run sweeps away.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar
from urllib.parse import quote

from streetgrid.schemas.records import Commit, Video
from streetgrid.schemas.tables import PARTITIONED
from streetgrid.transforms import storage

STATE = "_streetgrid"
_SEGMENT_FILE = re.compile(r"([0-9a-f]{20})-([0-9a-f]{8})-(\d{9,})-(\d{9,})\.(?:parquet|json)")
_PARTIAL_FILE = re.compile(rf"\.(?:parquet|json|html)\.[0-9a-f]{{8}}{re.escape(storage.PARTIAL)}$")
T = TypeVar("T")


class SegmentId(NamedTuple):
    """Names a segment's files, so that listing them tells which frames are done."""

    key: str
    fingerprint: str
    start: int
    stop: int

    @classmethod
    def of(cls, video: Video, start: int, stop: int) -> "SegmentId":
        return cls(video_key(video.name), video.fingerprint, start, stop)

    @classmethod
    def parse(cls, path: str) -> "SegmentId | None":
        found = _SEGMENT_FILE.fullmatch(path.rpartition("/")[2])
        return cls(found[1], found[2], int(found[3]), int(found[4])) if found else None

    def __str__(self) -> str:
        return f"{self.key}-{self.fingerprint}-{self.start:09}-{self.stop:09}"


def video_key(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:20]


def partition(camera: str) -> str:
    """The folder from which DuckDB and Arrow read this camera's name back. Letters of any script stay as they are."""
    encoded = "".join(character if character.isalnum() else quote(character, safe="") for character in camera)
    if camera.upper() in ("NULL", "__HIVE_DEFAULT_PARTITION__"):
        encoded = f"%{ord(camera[0]):X}{camera[1:]}"
    return f"camera={encoded}"


class Ledger:
    def __init__(self, output: str) -> None:
        self.output, self._state = output, f"{output}/{STATE}"

    def table_url(self, table: str, camera: str, segment: SegmentId) -> str:
        folder = f"{self.output}/{table}/{partition(camera)}" if table in PARTITIONED else f"{self._state}/{table}"
        return f"{folder}/{segment}.parquet"

    def index(self) -> dict[str, list[SegmentId]]:
        """The key of every recorded video, with its committed segments in order. Reads no record."""
        segments = defaultdict(list)
        for segment in self._committed():
            segments[segment.key].append(segment)
        names = storage.entries(f"{self._state}/videos")
        return {key: segments[key] for key in (name[:-5] for name in names if name.endswith(".json"))}

    def video(self, key: str) -> Video:
        return Video.from_json(storage.read_json(f"{self._state}/videos/{key}.json"))

    def videos(self) -> list[Video]:
        return self.read_each(self.video, self.index())

    def read_each(self, read: Callable[[str], T], keys: Iterable[str]) -> list[T]:
        with ThreadPoolExecutor(16 if storage.is_remote(self.output) else 1) as pool:
            return list(pool.map(read, keys))

    def record_video(self, video: Video) -> None:
        storage.write_json(f"{self._state}/videos/{video_key(video.name)}.json", video.to_json())

    def commit(self, segment: SegmentId) -> Commit:
        return Commit.from_json(storage.read_json(self._commit_url(segment)))

    def is_committed(self, segment: SegmentId) -> bool:
        return bool(storage.info(self._commit_url(segment)))

    def record_commit(self, segment: SegmentId, commit: Commit) -> None:
        storage.write_json(self._commit_url(segment), commit.to_json())

    def drop(self, segment: SegmentId, camera: str) -> None:
        storage.remove(self._commit_url(segment))
        for table in (*PARTITIONED, "candidates"):
            storage.remove(self.table_url(table, camera, segment))

    def holds_tables(self) -> bool:
        return any(SegmentId.parse(url) for table in PARTITIONED for url in self.files(table))

    def sweep(self) -> frozenset[SegmentId]:
        """Removes what killed runs left, and returns the committed segments of which a table has gone missing."""
        committed = set(self._committed())
        missing: set[SegmentId] = set()
        for table in (*PARTITIONED, STATE):
            held = set()
            for url in self.files(table):
                segment = SegmentId.parse(url)
                held.add(segment)
                if _PARTIAL_FILE.search(url) or (segment and segment not in committed):
                    storage.remove(url)
            missing |= committed - held
        return frozenset(missing)

    def clear(self) -> None:
        """Removes every record and segment, and nothing that streetgrid did not write."""
        for url in (*self.files(f"{STATE}/commits"), *self.files(f"{STATE}/videos")):
            storage.remove(url)
        self.sweep()
        for table in PARTITIONED:
            for name in storage.entries(f"{self.output}/{table}"):
                storage.remove_if_empty(f"{self.output}/{table}/{name}")

    def files(self, folder: str) -> Iterator[str]:
        return (f"{self.output}/{folder}/{name}" for name, _ in storage.walk(f"{self.output}/{folder}"))

    def _committed(self) -> Iterator[SegmentId]:
        return filter(None, map(SegmentId.parse, storage.entries(f"{self._state}/commits")))

    def _commit_url(self, segment: SegmentId) -> str:
        return f"{self._state}/commits/{segment}.json"

"""An output's videos, for a reader that wants a few of very many."""

from collections import defaultdict
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from streetgrid.schemas.cameras import Camera
from streetgrid.schemas.records import SegmentRecord, Start, Version, Video
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.plumbing.records import from_fields
from streetgrid.transforms.store.layout import published_url
from streetgrid.transforms.store.manifest import Manifest


class PublishedVideos:
    """Those with rows, as the public tables show them.

    Checking and placing a whole catalog takes ten seconds for a month of short files, so this checks only the videos
    that are asked for.
    """

    def __init__(self, output: str, manifest: Manifest) -> None:
        self._output, self._catalog_url = output, published_url(output, manifest.catalog_path)
        self.table = self._read("videos").filter(pc.field("frames") > 0)

    def of_camera(self, name: str) -> pa.Table:
        """Its rows of `videos`, in order of time."""
        order = [(column, "ascending") for column in ("local_time", "recorded_at", "video")]
        return self.table.filter(pc.field("camera") == name).sort_by(order)

    def video(self, name: str, camera: Camera) -> Video:
        (row,) = self.table.filter(pc.field("video") == name).to_pylist()
        version = from_fields(Version, self._shown(name), self._catalog_url)
        segments = from_fields(tuple[SegmentRecord, ...], self._catalog["segments"][version.key], self._catalog_url)
        start = Start(row["local_time"], row["recorded_at"], row["timezone"], row["time_source"])
        return Video(version, camera, start, segments, present=row["present"])

    def content(self, name: str) -> str:
        """As `Version.content`."""
        return self._shown(name)["key"].partition("-")[0]

    def overlaps_s(self) -> dict[str, float]:
        """For each video, how much of its start the last count took from an earlier one."""
        rows = self._read("errors").filter((pc.field("stage") == "count") & (pc.field("stop_s") > 0)).to_pylist()
        return defaultdict(float, {row["video"]: row["stop_s"] for row in rows})

    def _shown(self, name: str) -> dict[str, Any]:
        entry = self._catalog["entries"][name]
        return entry["earlier"] or entry["latest"]

    @cached_property
    def _catalog(self) -> dict[str, Any]:
        return storage.read_json(self._catalog_url)

    def _read(self, table: str) -> pa.Table:
        parquet = storage.read(published_url(self._output, f"{table}/{table}.parquet"))
        return pq.ParquetFile(pa.BufferReader(parquet)).read(use_threads=False)

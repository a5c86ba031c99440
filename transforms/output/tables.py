"""Rows to Parquet, and back."""

import contextlib
import io
import tempfile
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streetgrid.schemas.boxes import Detections, FrameDetections
from streetgrid.schemas.classes import CLASSES
from streetgrid.schemas.records import Video
from streetgrid.schemas.tables import CANDIDATES, CORNERS, DETECTIONS, FRAMES, WHOLE
from streetgrid.transforms import storage
from streetgrid.transforms.cameras.clock import clocks_at
from streetgrid.transforms.output.ledger import Ledger, SegmentId

COMPRESSION = "zstd"
ROW_GROUP = 120_000  # near DuckDB's own


class FrameResult(NamedTuple):
    frame_index: int
    time_s: float
    size: tuple[int, int]
    found: Detections
    candidates: Detections | None  # down to the scores that AP needs, on a labelled frame


def to_parquet(rows: pa.Table | Sequence[dict[str, Any]], schema: pa.Schema) -> bytes:
    buffer = io.BytesIO()
    table = rows if isinstance(rows, pa.Table) else pa.Table.from_pylist(rows, schema)
    pq.write_table(table, buffer, compression=COMPRESSION)
    return buffer.getvalue()


def write_whole(output: str, table: str, rows: Sequence[dict[str, Any]]) -> None:
    storage.write(f"{output}/{table}/{table}.parquet", to_parquet(rows, WHOLE[table]))


def to_tables(video: Video, results: Sequence[FrameResult]) -> dict[str, pa.Table]:
    clocks = [clocks_at(video.start, result.time_s) for result in results]
    counts = [len(result.found) for result in results]
    columns = {
        "video": [video.name] * len(results),
        "frame_index": [result.frame_index for result in results],
        "time_s": [result.time_s for result in results],
        "local_time": [local for local, _ in clocks],
        "recorded_at": [instant for _, instant in clocks],
        "width": [result.size[0] for result in results],
        "height": [result.size[1] for result in results],
        "detections": counts,
    }
    frames = pa.table(columns, FRAMES)
    found = Detections.join([result.found for result in results])
    moments = frames.take(np.repeat(np.arange(len(results)), counts))
    boxes = {"label": pa.array(CLASSES).take(found.classes), **_box_columns(found)}
    labelled = {result.frame_index: result.candidates for result in results if result.candidates is not None}
    low = FrameDetections.stack(list(labelled), list(labelled.values()))
    return {
        "frames": frames,
        "detections": pa.table({name: moments[name] for name in moments.column_names} | boxes, DETECTIONS),
        "candidates": pa.table(
            {"frame_index": low.frames, "class_index": low.found.classes, **_box_columns(low.found)}, CANDIDATES
        ),
    }


def _box_columns(found: Detections) -> dict[str, np.ndarray]:
    return {"score": found.scores, **dict(zip(CORNERS, found.boxes.T, strict=True))}


class SegmentWriter(contextlib.ExitStack):
    """Spools a segment's tables to temporary files, so that memory does not grow with its length."""

    def __init__(self, video: Video, labelled: bool) -> None:
        super().__init__()
        self._video = video
        self._pending: list[FrameResult] = []
        self._pending_rows = 0
        schemas = {"detections": DETECTIONS, "frames": FRAMES} | ({"candidates": CANDIDATES} if labelled else {})
        self._files = {name: self.enter_context(tempfile.SpooledTemporaryFile(16 << 20)) for name in schemas}  # noqa: SIM115
        self._writers = {
            name: self.enter_context(pq.ParquetWriter(self._files[name], schema, compression=COMPRESSION))
            for name, schema in schemas.items()
        }

    def add(self, result: FrameResult) -> None:
        self._pending.append(result)
        self._pending_rows += 10 + len(result.candidates or result.found)  # a frame weighs as much as ten boxes
        if self._pending_rows >= 2 * ROW_GROUP:
            self._flush()

    def publish(self, ledger: Ledger, segment: SegmentId) -> None:
        self._flush()
        for name, writer in self._writers.items():
            writer.close()
            storage.write(ledger.table_url(name, self._video.camera, segment), self._files[name])

    def _flush(self) -> None:
        tables = to_tables(self._video, self._pending)
        with storage.blamed_on_storage("write to", tempfile.gettempdir()):
            for name, writer in self._writers.items():
                if len(tables[name]):
                    writer.write_table(tables[name])
        self._pending, self._pending_rows = [], 0


def read_candidates(ledger: Ledger, camera: str, segment: SegmentId) -> tuple[FrameDetections, np.ndarray]:
    """A labelled segment's boxes down to the lowest score, and the (width, height) of each analysed frame."""
    frames, boxes = (
        pq.ParquetFile(pa.BufferReader(storage.read(ledger.table_url(table, camera, segment)))).read(use_threads=False)
        for table in ("frames", "candidates")
    )
    found = Detections.of(np.column_stack([boxes[name] for name in CORNERS]), boxes["score"], boxes["class_index"])
    sizes = np.column_stack([frames["width"], frames["height"]])
    return FrameDetections(frames["frame_index"].to_numpy(), boxes["frame_index"].to_numpy(), found), sizes

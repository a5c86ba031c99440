"""An observation: what the detector saw in one segment, as one Parquet file with a row for each frame."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streetgrid.schemas.boxes import Detections
from streetgrid.schemas.records import RunStatistics, SegmentRecord, Video
from streetgrid.schemas.settings import Settings
from streetgrid.schemas.spans import spans
from streetgrid.schemas.tables import COMPRESSION, CORNERS, ROW_GROUP

WEAK_SCORE = 0.15
"""Boxes are kept down to this score, for tracks to follow, though `detections` shows only those of `min_score`."""
RECORD_KEY = "streetgrid"
_BOX = pa.struct({"class_index": pa.int8(), **dict.fromkeys(("score", *CORNERS), pa.float32()), "colour": pa.int32()})
_SCHEMA = pa.schema(
    {
        "frame_index": pa.int64(),
        "time_s": pa.float64(),
        "width": pa.int32(),
        "height": pa.int32(),
        "labelled": pa.bool_(),
        "seen": pa.bool_(),
        "shift_x": pa.float32(),
        "shift_y": pa.float32(),
        "ends_shot": pa.bool_(),
        "change": pa.uint8(),
        "motion": pa.binary(),
        "boxes": pa.list_(_BOX),
    }
)


@dataclass(frozen=True, eq=False)
class Frames:
    """Some analysed frames, and the boxes in them."""

    indices: np.ndarray  # (frames,) int64
    times_s: np.ndarray  # (frames,) seconds into their video
    sizes: np.ndarray  # (frames, 2) int32: width and height
    labelled: np.ndarray  # (frames,) bool: whether its boxes go down to the lowest score
    seen: np.ndarray  # (frames,) bool: whether the detector saw it
    shifts: np.ndarray  # (frames, 2) float32: how far the view moves before the next frame, in shares of its sides
    ends_shot: np.ndarray  # (frames,) bool: whether the next frame shows another scene
    change: np.ndarray  # (frames,) uint8: the most that a thumbnail's pixel changes about then; 0 if it is blank
    motion: np.ndarray  # (frames,) None, or about twice a second bytes: a bit for each cell of `MOTION_GRID` that moves
    counts: np.ndarray  # (frames,) how many of `found` are its own
    found: Detections  # frame by frame, best first
    colours: np.ndarray  # (boxes,) int32: a signature of each one's pixels, or 0

    @classmethod
    def of(
        cls,
        indices: Sequence[int],
        times_s: Sequence[float],
        sizes: Sequence[tuple[int, int]],
        found: Sequence[Detections],
        labelled: Sequence[bool] | None = None,
    ) -> Self:
        """Frames of a still view, all of which the detector saw."""
        return cls(
            np.array(indices, np.int64),
            np.array(times_s, float),
            np.array(sizes, np.int32).reshape(-1, 2),
            np.array(labelled or [False] * len(indices), bool),
            np.ones(len(indices), bool),
            np.zeros((len(indices), 2), np.float32),
            np.zeros(len(indices), bool),
            np.full(len(indices), 255, np.uint8),
            np.full(len(indices), None),
            np.array([len(each) for each in found], np.int64),
            Detections.join(found),
            np.zeros(sum(map(len, found)), np.int32),
        )

    @classmethod
    def join(cls, parts: Sequence["Frames"]) -> Self:
        parts = parts or [cls.of([], [], [], [])]
        columns = {name: np.concatenate([getattr(part, name) for part in parts]) for name in (*_COLUMNS, "colours")}
        return cls(**columns, found=Detections.join([part.found for part in parts]))

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def frame_of_box(self) -> np.ndarray:
        """(boxes,) the row of each box's frame."""
        return np.repeat(np.arange(len(self)), self.counts)

    def boxes_of(self, rows: np.ndarray) -> np.ndarray:
        """The rows in `found` of the boxes of some frames."""
        stops = self.counts.cumsum()[rows]
        return spans(stops - self.counts[rows], stops)[1]

    def __getitem__(self, rows: np.ndarray) -> "Frames":
        columns, boxes = {name: getattr(self, name)[rows] for name in _COLUMNS}, self.boxes_of(rows)
        return Frames(**columns, found=self.found[boxes], colours=self.colours[boxes])

    def with_boxes(self, kept: np.ndarray) -> "Frames":
        """The same frames, with only the boxes that a mask picks."""
        return replace(self.holding(self.found[kept], self.frame_of_box[kept]), colours=self.colours[kept])

    def holding(self, found: Detections, frame_of_box: np.ndarray) -> "Frames":
        """The same frames with other boxes, which are in the order of their frames."""
        counts = np.bincount(frame_of_box, minlength=len(self))
        return replace(self, counts=counts, found=found, colours=np.zeros(len(found), np.int32))


_COLUMNS = [field.name for field in fields(Frames) if field.name not in ("found", "colours")]


class Observation(NamedTuple):
    """An observed segment, as it crosses a Beam edge."""

    video: Video
    record: SegmentRecord
    parquet: bytes
    settings: Settings
    statistics: RunStatistics
    planned_by: str | None = None  # the run of an output, if one planned it


class ObservationWriter:
    """Compresses frames as they come, so that an hour that can't be cut into segments takes little memory."""

    def __init__(self) -> None:
        self._buffer = io.BytesIO()
        self._writer = pq.ParquetWriter(self._buffer, _SCHEMA, compression=COMPRESSION, use_dictionary=False)
        self._pending: list[Frames] = []
        self._rows = 0

    def add(self, frames: Frames) -> None:
        self._pending.append(frames)
        self._rows += len(frames) + len(frames.found)
        if self._rows >= ROW_GROUP:
            self._flush()

    def finish(self, record_json: bytes) -> bytes:
        """The file, with the record in its footer: one atomic write then commits both."""
        self._flush()
        self._writer.add_key_value_metadata({RECORD_KEY: record_json})
        self._writer.close()
        return self._buffer.getvalue()

    def _flush(self) -> None:
        frames, self._pending, self._rows = Frames.join(self._pending), [], 0
        found = frames.found
        boxes = pa.StructArray.from_arrays([found.classes, found.scores, *found.boxes.T, frames.colours], type=_BOX)
        lists = pa.ListArray.from_arrays(np.append(0, frames.counts.cumsum()).astype(np.int32), boxes)
        columns = [frames.indices, frames.times_s, *frames.sizes.T, frames.labelled, frames.seen]
        columns += [*frames.shifts.T, frames.ends_shot, frames.change, frames.motion.tolist(), lists]
        self._writer.write_table(pa.table(columns, schema=_SCHEMA))


def read_frames(parquet: bytes, first_s: float = -np.inf, last_s: float = np.inf) -> Frames:
    """An observation's frames: at least those between two times."""
    file, column = pq.ParquetFile(pa.BufferReader(parquet)), _SCHEMA.get_field_index("time_s")
    ranges = [file.metadata.row_group(group).column(column).statistics for group in range(file.num_row_groups)]
    groups = [group for group, times in enumerate(ranges) if times and times.max >= first_s and times.min <= last_s]
    table = file.read_row_groups(groups, use_threads=False)
    lists = table["boxes"].combine_chunks()
    classes, scores, *corners, colours = (each.to_numpy() for each in lists.flatten().flatten())
    return Frames(
        table["frame_index"].to_numpy(),
        table["time_s"].to_numpy(),
        np.column_stack([table["width"], table["height"]]),
        table["labelled"].to_numpy(),
        table["seen"].to_numpy(),
        np.column_stack([table["shift_x"], table["shift_y"]]),
        table["ends_shot"].to_numpy(),
        table["change"].to_numpy(),
        table["motion"].to_numpy(),
        lists.value_lengths().to_numpy().astype(np.int64),
        Detections.of(np.column_stack(corners), scores, classes),
        colours,
    )


def covered_by(times_s: np.ndarray, gap_s: float) -> tuple[tuple[float, float], ...]:
    """The first and the last of each run of times, which are in order, that no longer gap parts."""
    runs = np.split(times_s, np.flatnonzero(np.diff(times_s) > gap_s) + 1)
    return tuple((float(run[0]), float(run[-1])) for run in runs if len(run))

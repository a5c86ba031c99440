"""The tables of an output. docs/output.md describes each column."""

import pyarrow as pa

COMPRESSION = "zstd"
ROW_GROUP = 120_000  # near DuckDB's own
DEFAULT_CAMERA = "default"

_CLOCKS = {"local_time": pa.timestamp("us"), "recorded_at": pa.timestamp("us", "UTC")}
_MOMENT = {"video": pa.string(), "frame_index": pa.int64(), "time_s": pa.float64(), **_CLOCKS}
_SIZE = {"width": pa.int32(), "height": pa.int32()}
CORNERS = ("x1", "y1", "x2", "y2")
MOTION = ("ground_x_m", "ground_y_m", "speed_kmh")
_SCORED_BOX = dict.fromkeys(("score", *CORNERS), pa.float32())

# In these four, `camera` is the partition's name, so the files don't repeat it.
_TRACKED_BOX = {**_MOMENT, "label": pa.string(), **_SCORED_BOX, "track_id": pa.int64()}
DETECTIONS = pa.schema({**_TRACKED_BOX, "interpolated": pa.bool_()})
FRAMES = pa.schema({**_MOMENT, **_SIZE, "detections": pa.int32(), "interpolated": pa.bool_()})
TRACKS = pa.schema(
    {**_TRACKED_BOX, "rider": pa.bool_(), **_SIZE, "interpolated": pa.bool_(), **dict.fromkeys(MOTION, pa.float32())}
)
_CROSSED = dict.fromkeys(("line", "direction", "heading", "label"), pa.string())
CROSSINGS = pa.schema({**_MOMENT, **_CROSSED, "track_id": pa.int64(), "speed_kmh": pa.float64()})

VIDEOS = pa.schema(
    {
        **dict.fromkeys(("video", "camera", "status", "codec"), pa.string()),
        **_SIZE,
        "duration_s": pa.float64(),
        "frames": pa.int64(),
        **_CLOCKS,
        "time_source": pa.string(),
        "timezone": pa.string(),
        "present": pa.bool_(),
    }
)
ERRORS = pa.schema(
    {**dict.fromkeys(("video", "stage", "message"), pa.string()), "start_s": pa.float64(), "stop_s": pa.float64()}
)
METRICS = pa.schema(
    {
        **dict.fromkeys(("model", "camera", "label", "size"), pa.string()),
        **dict.fromkeys(("iou", "ap", "log_average_miss_rate", "precision", "recall"), pa.float64()),
        "labels": pa.int64(),
        "frames": pa.int64(),
    }
)


def _per_interval(*keys: str, more: dict[str, pa.DataType] | None = None, **values: pa.DataType) -> pa.Schema:
    names = dict.fromkeys(("camera", *keys, "label"), pa.string())
    place = {"coverage_s": pa.float64(), "video": pa.string(), "offset_s": pa.float64()}
    return pa.schema(
        {**names, "interval_start": pa.timestamp("us"), **values, **place, "warning": pa.string(), **(more or {})}
    )


_OF_A_LINE = {
    "heading": pa.string(),
    "unfinished": pa.int64(),
    "mean_speed_kmh": pa.float64(),
    "p85_speed_kmh": pa.float64(),
}
# What `count` adds to an output, beside the tracks and the crossings.
COUNTED = {
    "counts": _per_interval("line", "direction", count=pa.int64(), more=_OF_A_LINE),
    "flows": _per_interval("flow", count=pa.int64(), more={"inferred": pa.int64()}),
    "movements": _per_interval("from_line", "to_line", count=pa.int64()),
    "zones": _per_interval("zone", occupancy=pa.float64(), visits=pa.int64(), dwell_s=pa.float64()),
}
PARTITIONED = {"detections": DETECTIONS, "frames": FRAMES, "tracks": TRACKS, "crossings": CROSSINGS}
WHOLE = {"videos": VIDEOS, "errors": ERRORS, "metrics": METRICS}

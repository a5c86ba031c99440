"""The tables of an output. docs/output.md describes each column."""

import pyarrow as pa

FORMAT_VERSION = 1
DEFAULT_CAMERA = "default"

_CLOCKS = {"local_time": pa.timestamp("us"), "recorded_at": pa.timestamp("us", "UTC")}
_MOMENT = {"video": pa.string(), "frame_index": pa.int64(), "time_s": pa.float64(), **_CLOCKS}
_SIZE = {"width": pa.int32(), "height": pa.int32()}
CORNERS = ("x1", "y1", "x2", "y2")
_SCORED_BOX = dict.fromkeys(("score", *CORNERS), pa.float32())

# In these two, `camera` is the partition's name, so the files don't repeat it.
DETECTIONS = pa.schema({**_MOMENT, "label": pa.string(), **_SCORED_BOX})
FRAMES = pa.schema({**_MOMENT, **_SIZE, "detections": pa.int32()})

CANDIDATES = pa.schema({"frame_index": pa.int64(), "class_index": pa.int8(), **_SCORED_BOX})
VIDEOS = pa.schema(
    {
        **dict.fromkeys(("video", "camera", "status", "codec"), pa.string()),
        **_SIZE,
        "duration_s": pa.float64(),
        "frames": pa.int64(),
        **_CLOCKS,
        "time_source": pa.string(),
        "timezone": pa.string(),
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
TRACKS = pa.schema([*DETECTIONS, *pa.schema({"track_id": pa.int64(), "rider": pa.bool_(), **_SIZE})])


def _per_interval(*keys: str, **values: pa.DataType) -> pa.Schema:
    names = dict.fromkeys(("camera", *keys, "label"), pa.string())
    place = {"coverage_s": pa.float64(), "video": pa.string(), "offset_s": pa.float64()}
    return pa.schema({**names, "interval_start": pa.timestamp("us"), **values, **place})


# What `count` adds to an output, beside the tracks.
COUNTED = {
    "counts": _per_interval("line", "direction", count=pa.int64()),
    "movements": _per_interval("from_line", "to_line", count=pa.int64()),
    "zones": _per_interval("zone", occupancy=pa.float64(), visits=pa.int64(), dwell_s=pa.float64()),
}
PARTITIONED = {"detections": DETECTIONS, "frames": FRAMES}
WHOLE = {"videos": VIDEOS, "errors": ERRORS, "metrics": METRICS}

"""Training examples, and the Parquet shards that carry them to a machine with no video libraries."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streetgrid.schemas.classes import CLASSES, ClassList
from streetgrid.schemas.labels import Labels

SHARD_BYTES = 32 << 20
SHARD = pa.schema(
    {
        "source": pa.string(),
        "image": pa.binary(),
        "boxes": pa.list_(pa.float32()),
        "classes": pa.list_(pa.int8()),
        "ignore": pa.list_(pa.bool_()),
        "declared": pa.list_(pa.int8()),
        "weight": pa.float64(),
        "class_names": pa.list_(pa.string()),
    }
)
_class_list = cache(ClassList.of)


@dataclass(frozen=True, eq=False)
class Example:
    source: str  # the video or image set, which is never split between training and validation
    image: bytes  # an image file
    labels: Labels  # in that image's pixels, all on frame 0
    weight: float | None = None  # where given, the weights of a source's examples add up to its share of all draws


def digest_of(examples: Sequence[Example]) -> str:
    digest = hashlib.sha256()
    for example in examples:
        labels = example.labels
        digest.update(
            b"".join([example.image, labels.boxes.tobytes(), labels.classes.tobytes(), labels.ignore.tobytes()])
        )
    return digest.hexdigest()[:12]


def write_shards(examples: Sequence[Example], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    shard_of = np.cumsum([len(example.image) for example in examples]) // SHARD_BYTES
    for shard in np.unique(shard_of):
        rows = [_row(examples[position]) for position in np.flatnonzero(shard_of == shard).tolist()]
        pq.write_table(pa.Table.from_pylist(rows, SHARD), folder / f"shard-{shard:05}.parquet")


def read_shards(folder: Path) -> Iterator[Example]:
    for path in sorted(folder.rglob("shard-*.parquet")):
        for row in pq.read_table(path).to_pylist():
            columns = (np.zeros(len(row["classes"])), row["boxes"], row["classes"], row["ignore"])
            class_list = _class_list(tuple(row.get("class_names", CLASSES)))
            labels = Labels.of(*columns, frozenset(row["declared"]), class_list=class_list)
            yield Example(row["source"], row["image"], labels, row.get("weight"))


def _row(example: Example) -> dict[str, object]:
    labels = example.labels
    columns = (labels.boxes.ravel(), labels.classes, labels.ignore, sorted(labels.declared))
    values = (example.source, example.image, *columns, example.weight, labels.class_list.names)
    return dict(zip(SHARD.names, values, strict=True))

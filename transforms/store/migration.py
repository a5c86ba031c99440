"""From format 1, whose public files were all that it had of a segment, to format 2.

Nothing of format 1 is changed here. Writing run.json afterwards is the commit, and the first publishing then replaces
the old tables. So a kill at any point leaves every row where it was.
"""

import re
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from streetgrid.schemas.boxes import Detections
from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.observations import Frames, ObservationWriter, covered_by
from streetgrid.schemas.records import Problem, SegmentRecord, Start, Version, digest_of
from streetgrid.schemas.tables import CORNERS, COUNTED, PARTITIONED, WHOLE
from streetgrid.transforms.cameras.naming import CameraIndex
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.plumbing.names import folded
from streetgrid.transforms.plumbing.records import read_record, to_json
from streetgrid.transforms.plumbing.spreadsheet import parquet_to_csv
from streetgrid.transforms.store.catalog import Catalog, Entry
from streetgrid.transforms.store.journal import Published, content_digest
from streetgrid.transforms.store.layout import PRIVATE, PUBLISHED, REPORT_HTML, REPORT_JSON, partition
from streetgrid.transforms.store.manifest import FORMAT_1, Manifest
from streetgrid.transforms.store.output import Output

# A segment's table, a part of some tracks, or the placeholder; or what a kill left of one.
_OLD_TABLE = re.compile(r"camera=[^/]+/([0-9a-f]{20}-[0-9a-f]+(-\d+){1,2}|empty)\.parquet(\.[0-9a-f]{8}\.partial)?")


@dataclass(frozen=True)
class _OldVideo:
    name: str
    camera: str
    fingerprint: str
    start: Start
    codec: str | None
    width: int | None
    height: int | None
    duration_s: float | None
    length: int
    problems: tuple[Problem, ...]


@dataclass(frozen=True)
class _OldCommit:
    video: str
    fingerprint: str
    start: int
    stop: int
    stop_s: float
    labelled: tuple[int, ...]
    problems: tuple[Problem, ...]


def is_from_format_1(version: Version) -> bool:
    """Such a version has rows, but its content is unknown until its file is probed again."""
    return bool(version.key) and not version.marks


def read_old_catalog(output: str, manifest: Manifest) -> Catalog:
    """The videos, without their segments."""
    return _catalog_of(_read_all(_OldVideo, f"{output}/{PRIVATE}/videos"), manifest)


def migrate(output: Output, old: Manifest) -> None:
    """Safe to repeat. If the output is being overwritten, its rows are not converted."""
    url, files = output.url, _old_files(output.url)
    if output.manifest.generation == FORMAT_1:
        videos = _read_all(_OldVideo, f"{url}/{PRIVATE}/videos")
        if not videos and any(path.startswith("frames/") and "/empty." not in path for path in files):
            raise UsageError(f"{url} has lost its records in {PRIVATE}; restore them, or choose another --output")
        catalog, cameras = _catalog_of(videos, old), {video.name: video.camera for video in videos.values()}
        commits = _read_all(_OldCommit, f"{url}/{PRIVATE}/commits")
        converted = {(key, s.start, s.stop) for key, segments in output.read_segments().items() for s in segments}
        held = set(map(folded, files))  # a disk may list a camera's folder in another case or Unicode form

        def convert(commit_url: str) -> None:
            commit, stem = commits[commit_url], commit_url.rpartition("/")[2].removesuffix(".json")
            if (entry := catalog.entries.get(commit.video)) and entry.latest.fingerprint == commit.fingerprint:
                paths = [
                    f"{table}/{partition(cameras[commit.video])}/{stem}.parquet" for table in ("frames", "detections")
                ]
                # Where a user has deleted a segment's tables, format 1 too took it as not done.
                if held >= set(map(folded, paths)) and (entry.latest.key, commit.start, commit.stop) not in converted:
                    _convert(output, entry.latest, commit, *paths, f"{PRIVATE}/candidates/{stem}.parquet")

        storage.each_of(convert, list(commits))
        files[output.catalog_path] = content_digest(content := to_json(catalog))
        storage.write(f"{url}/{output.catalog_path}", content)
    counted = storage.read_json(summary) if storage.info(summary := f"{url}/{PRIVATE}/counts.json") else None
    problems = _read_table(f"{url}/errors/errors.parquet").to_pylist() if "errors/errors.parquet" in files else []
    published = Published(
        files,
        FORMAT_1,
        run_problems=tuple(Problem(**row) for row in problems if row["stage"] == "labels"),
        interval_s=counted and counted["figures"]["interval_s"],
    )
    storage.write(f"{url}/{PUBLISHED}", to_json(published))


def _read_all(kind: type, folder: str) -> dict:
    urls = [f"{folder}/{name}" for name in storage.names(folder) if name.endswith(".json")]
    return dict(zip(urls, storage.each_of(partial(read_record, kind), urls), strict=True))


def _catalog_of(videos: dict[str, _OldVideo], manifest: Manifest) -> Catalog:
    entries, index = {}, CameraIndex(manifest.run_cameras.cameras if manifest.run_cameras else ())
    for old in videos.values():
        created: datetime | None = old.start.recorded_at or old.start.local_time
        version = Version(
            old.name,
            storage.as_text(manifest.root),
            old.fingerprint,
            key=f"{digest_of(old.name, old.fingerprint)}-{FORMAT_1}" if old.length else "",
            codec=old.codec,
            width=old.width,
            height=old.height,
            duration_s=old.duration_s,
            length=old.length,
            step_s=max((old.duration_s or 0) / max(1, old.length), 1 / (manifest.settings.fps or np.inf)),
            created=created.isoformat() if created and old.start.source == "container" else None,
            problems=tuple(problem for problem in old.problems if problem.stage != "time"),
        )
        entries[old.name] = Entry(version, folder_camera=None if index.claimant(old.name) else old.camera)
    return Catalog(entries)


def _old_files(output: str) -> dict[str, str]:
    """The public files that format 1 wrote."""
    tables = (f"{table}/{name}" for table in PARTITIONED for name in storage.names(f"{output}/{table}"))
    paths = [path for path in tables if _OLD_TABLE.fullmatch(path.partition("/")[2])]
    was_counted = any(path.startswith("tracks/") for path in paths)
    whole = [
        REPORT_JSON,
        REPORT_HTML,
        *(f"{name}/{name}.parquet" for name in (*WHOLE, *(COUNTED if was_counted else ()))),
    ]
    files = dict.fromkeys([*paths, *(path for path in whole if storage.info(f"{output}/{path}"))], FORMAT_1)
    for name in (name for name in COUNTED if f"{name}/{name}.parquet" in files):  # a CSV is ours if it is the table's
        files[f"{name}.csv"] = content_digest(parquet_to_csv(storage.read(f"{output}/{name}/{name}.parquet")))
    return files


def _read_table(url: str) -> pa.Table:
    try:
        return pq.ParquetFile(pa.BufferReader(storage.read(url))).read(use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise UsageError(f"{url} is damaged: {error}; restore it or delete it") from error


def _convert(output: Output, version: Version, commit: _OldCommit, *paths: str) -> None:
    """`paths` are of its frames, its detections, and the boxes down to the lowest score of its labelled frames."""
    frames, boxes = (_read_table(f"{output.url}/{path}") for path in paths[:2])
    columns = ["frame_index", "score", *CORNERS]
    numbers = pc.index_in(boxes["label"], pa.array(output.settings.classes)).cast(pa.int8())
    boxes, labelled = boxes.select(columns).append_column("class_index", numbers), commit.labelled
    if labelled and storage.info(url := f"{output.url}/{paths[2]}"):
        weak = _read_table(url).select([*columns, "class_index"])
        is_weak = weak["score"].to_numpy() < output.settings.min_score
        boxes = pa.concat_tables([boxes, weak.filter(is_weak)])
    else:
        labelled = ()
    boxes = boxes.sort_by("frame_index")
    indices, times_s = frames["frame_index"].to_numpy(), frames["time_s"].to_numpy()
    found = Detections.of(np.column_stack([boxes[name] for name in CORNERS]), boxes["score"], boxes["class_index"])
    sizes = np.column_stack([frames["width"], frames["height"]])
    writer = ObservationWriter()
    is_labelled = np.isin(indices, labelled)
    empty = Frames.of(indices.tolist(), times_s.tolist(), sizes.tolist(), [], is_labelled.tolist())
    writer.add(empty.holding(found, np.searchsorted(indices, boxes["frame_index"])))
    problems = tuple(Problem(None, each.stage, each.message, each.start_s, each.stop_s) for each in commit.problems)
    covered = covered_by(times_s, version.gap_s)
    record = SegmentRecord(
        commit.start, commit.stop, len(indices), int(is_labelled.sum()), covered, commit.stop_s, problems
    )
    output.write_observation(version.key, record, writer.finish(to_json(record)))

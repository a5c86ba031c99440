"""The last step of `streetgrid count`: its tables, and its part of the report."""

import itertools
import math
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streetgrid.pipeline.report.charts import flow_chart
from streetgrid.pipeline.report.figures import PROBLEMS_LISTED, Json
from streetgrid.pipeline.report.page import with_counts
from streetgrid.pipeline.report.timeline import MAX_STEPS, Flow
from streetgrid.pipeline.spreadsheet import write_csv
from streetgrid.schemas.classes import CLASSES
from streetgrid.schemas.records import Problem
from streetgrid.schemas.tables import COUNTED
from streetgrid.transforms import storage
from streetgrid.transforms.counting.intervals import Totals
from streetgrid.transforms.counting.job import CountJob
from streetgrid.transforms.counting.lines import DIRECTIONS
from streetgrid.transforms.counting.tables import ROWS, Row, in_order
from streetgrid.transforms.output.counted import write_count_summary
from streetgrid.transforms.output.manifest import REPORT_HTML, REPORT_JSON
from streetgrid.transforms.output.tables import COMPRESSION, ROW_GROUP

MAX_CHARTS = 24


def write_count_report(job: CountJob, parts: Sequence[Totals], problems: Sequence[Problem]) -> None:
    cameras = Totals.merge(parts)
    for table, rows_of in ROWS.items():
        _write_table(job.output, table, (row for each in cameras for row in rows_of(each, job.camera(each.camera))))
    lines = [(totals, line) for totals in cameras for line in job.camera(totals.camera).lines]
    figures = _figures(job, cameras) | {"problems": _listed(problems)}
    charts = {f"{t.camera}: {line}": flow_chart(_flow(t, line, job.interval_s)) for t, line in lines[:MAX_CHARTS]}
    summary = {"figures": figures, "charts": charts}
    write_count_summary(job.output, summary)
    if storage.info(url := f"{job.output}/{REPORT_JSON}"):  # a run that was cut short has no report yet
        page = with_counts(storage.read(f"{job.output}/{REPORT_HTML}").decode(), summary)
        storage.write(f"{job.output}/{REPORT_HTML}", page.encode(errors="replace"))
        storage.write_json(url, storage.read_json(url) | {"counts": figures}, indent=2)


def _write_table(output: str, table: str, rows: Iterator[Row]) -> None:
    with tempfile.NamedTemporaryFile() as parquet, tempfile.NamedTemporaryFile() as text:
        with pq.ParquetWriter(parquet.name, COUNTED[table], compression=COMPRESSION) as writer:
            while batch := list(itertools.islice(rows, ROW_GROUP)):
                writer.write_table(pa.Table.from_pylist(batch, COUNTED[table]))
        # Without the byte order mark, Excel garbles names that are not ASCII.
        with duckdb.connect() as database, open(text.name, "w", encoding="utf-8-sig", newline="") as file:
            write_csv(database.read_parquet(parquet.name), file)
        storage.write(f"{output}/{table}/{table}.parquet", parquet)
        storage.write(f"{output}/{table}.csv", text)


def _listed(problems: Sequence[Problem]) -> Json:
    in_turn = sorted(problems, key=lambda problem: (problem.video or "", problem.message))
    return {"total": len(problems), "first": [asdict(problem) for problem in in_turn[:PROBLEMS_LISTED]]}


def _over_all_time(values: Mapping[tuple, float]) -> Counter[tuple]:
    sums: Counter[tuple] = Counter()
    for key, value in values.items():
        sums[key[:-1]] += value  # type: ignore[assignment]
    return sums


def _figures(job: CountJob, cameras: Sequence[Totals]) -> Json:
    lines, movements, zones = [], [], []
    for totals in cameras:
        camera, covered_s = job.camera(totals.camera), sum(totals.coverage_s.values())
        crossed, moved = _over_all_time(totals.crossings), _over_all_time(totals.movements)
        visits, dwell_s = _over_all_time(totals.visits), _over_all_time(totals.dwell_s)
        for line, direction in itertools.product(camera.lines, DIRECTIONS):
            counts = {label: crossed[line, direction, label] for label in CLASSES}
            lines.append({"camera": camera.name, "line": line, "direction": direction, "counts": counts})
        for first, second in sorted({key[:2] for key in moved}):
            counts = {label: moved[first, second, label] for label in CLASSES}
            movements.append({"camera": camera.name, "from_line": first, "to_line": second, "counts": counts})
        for (zone, label), number in sorted(visits.items()):
            means = {"dwell_s": dwell_s[zone, label] / number, "occupancy": dwell_s[zone, label] / covered_s}
            zones.append({"camera": camera.name, "zone": zone, "label": label, "visits": number, **means})
    return {
        "is_stale": False,  # until a run adds frames
        "interval_s": job.interval_s,
        "frames": sum(totals.frames for totals in cameras),
        "coverage_s": sum(sum(totals.coverage_s.values()) for totals in cameras),
        "tracks": {label: sum(totals.tracks[label] for totals in cameras) for label in CLASSES},
        "lines": lines,
        "movements": movements,
        "zones": zones,
    }


def _flow(totals: Totals, line: str, interval_s: int) -> Flow:
    """On the camera's clock if it is always known, else with the intervals laid end to end."""
    intervals = in_order(totals)
    starts = np.array([each.interval_start for each in intervals], "datetime64[s]")
    origin = None if np.isnat(starts).any() else starts.min()
    places = np.arange(len(intervals)) if origin is None else (starts - origin).astype(int) // interval_s
    per_step = math.ceil((places.max() + 1) / MAX_STEPS)
    steps = int(places.max()) // per_step + 1
    counts, covered_s = np.zeros((len(DIRECTIONS), steps, len(CLASSES))), np.zeros(steps)
    for interval, step in zip(intervals, places // per_step, strict=True):
        covered_s[step] += totals.coverage_s[interval]
        counts[:, step] += [[totals.crossings[line, side, label, interval] for label in CLASSES] for side in DIRECTIONS]
    return Flow(origin, per_step * interval_s, counts, covered_s / (per_step * interval_s))

"""Totals to tables, with a row of 0 wherever there was footage and no traffic."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streetgrid.schemas.cameras import Camera
from streetgrid.schemas.tables import COUNTED, CROSSINGS, ROW_GROUP
from streetgrid.transforms.cameras.clock import clocks_at
from streetgrid.transforms.counting.crossings import WindowEvents
from streetgrid.transforms.counting.intervals import Interval
from streetgrid.transforms.counting.lines import DIRECTIONS
from streetgrid.transforms.counting.totals import Totals
from streetgrid.transforms.counting.trust import line_shape, zone_shape


class Figures(NamedTuple):
    """What one table holds of a camera, as arrays."""

    keys: list[dict[str, str | None]]  # the columns that name each line and direction, flow, movement or zone
    shapes: list[list[str]]  # for each of those, where a warning bears on it
    values: dict[str, np.ndarray]  # (intervals, keys, labels), and NaN for null


def heading_of(camera: Camera, line: str, direction: str) -> str | None:
    return camera.headings.get(line, {}).get(direction)


def mean_and_85th(speeds: Sequence[float]) -> tuple[float, float]:
    """The percentile lies between the two nearest speeds, as in a spreadsheet. numpy's is slow on so few."""
    ranked, (below, share) = sorted(speeds), divmod(0.85 * (len(speeds) - 1), 1)
    low, high = ranked[int(below)], ranked[min(int(below) + 1, len(ranked) - 1)]
    return round(sum(ranked) / len(ranked), 1), round(low + share * (high - low), 1)


def _counts(totals: Totals) -> Figures:
    camera, keys = totals.camera, list(product(totals.camera.lines, DIRECTIONS))
    values = {"count": totals.grid("crossings", keys), "unfinished": totals.grid("unfinished", keys)}
    values["unfinished"][:, [all(line != first for first, _ in camera.flows.values()) for line, _ in keys]] = np.nan
    speeds, rows = (
        np.full((2, *values["count"].shape), np.nan),
        {each: row for row, each in enumerate(totals.intervals)},
    )
    for (line, direction, label, interval), each in totals.speeds.items():
        speeds[:, rows[interval], keys.index((line, direction)), totals.labels.index(label)] = mean_and_85th(each)
    named = [{"line": line, "direction": side, "heading": heading_of(camera, line, side)} for line, side in keys]
    values |= {"mean_speed_kmh": speeds[0], "p85_speed_kmh": speeds[1]}
    return Figures(named, [[line_shape(line)] for line, _ in keys], values)


def _flows(totals: Totals) -> Figures:
    flows = totals.camera.flows
    values = {
        name: totals.grid(sums, [(each,) for each in flows]) for name, sums in (("count", "flows"), ("inferred",) * 2)
    }
    return Figures([{"flow": flow} for flow in flows], [list(map(line_shape, ends)) for ends in flows.values()], values)


def _movements(totals: Totals) -> Figures:
    """Only the pairs of lines between which something ever moved."""
    pairs = sorted({key[:2] for key in totals.movements})
    named = [{"from_line": first, "to_line": second} for first, second in pairs]
    return Figures(named, [list(map(line_shape, pair)) for pair in pairs], {"count": totals.grid("movements", pairs)})


def _zones(totals: Totals) -> Figures:
    zones, coverage_s = (
        totals.camera.zones,
        np.reshape([totals.coverage_s[each] for each in totals.intervals], (-1, 1, 1)),
    )
    visits, dwell_s, presence_s = (
        totals.grid(name, [(zone,) for zone in zones]) for name in ("visits", "dwell_s", "presence_s")
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        values = {
            "occupancy": (presence_s / coverage_s).round(4),
            "visits": visits,
            "dwell_s": (dwell_s / visits).round(3),
        }
    return Figures([{"zone": zone} for zone in zones], [[zone_shape(zone)] for zone in zones], values)


FIGURES: dict[str, Callable[[Totals], Figures]] = {
    "counts": _counts,
    "flows": _flows,
    "movements": _movements,
    "zones": _zones,
}


def table_of(name: str, totals: Totals) -> Iterator[pa.Table]:
    """One camera's `counts`, `flows`, `movements` or `zones`, a row group at a time."""
    (keys, shapes, values), schema = FIGURES[name](totals), COUNTED[name]
    if not keys or not totals.intervals:
        return
    coverage_s = np.round([totals.coverage_s[each] for each in totals.intervals], 3)
    of_interval = {"coverage_s": coverage_s} | dict(
        zip(Interval._fields, zip(*totals.intervals, strict=True), strict=True)
    )
    interval, key, label = np.indices((len(coverage_s), len(keys), len(totals.labels))).reshape(3, -1)
    warnings = pa.array([warning for each in shapes for warning in totals.warnings(each)], pa.string())
    columns = {name: pa.array(each, schema.field(name).type).take(interval) for name, each in of_interval.items()}
    columns |= {name: pa.array([each[name] for each in keys], pa.string()).take(key) for name in keys[0]}
    columns |= {"label": pa.array(totals.labels).take(label), "camera": pa.repeat(totals.camera.name, len(key))}
    columns["warning"] = warnings.take(key * len(coverage_s) + interval)
    for column, each in values.items():  # where the picture was dead throughout, not even 0 is known
        columns[column] = pa.array(each.ravel(), mask=~np.isfinite(each.ravel()) | (coverage_s == 0)[interval])
    table = pa.table(columns).select(schema.names).cast(schema)
    yield from (table.slice(start, ROW_GROUP) for start in range(0, len(table), ROW_GROUP))


def crossings_table(found: WindowEvents) -> pa.Table:
    """A row for each of a window's crossings, with its time in the video that shows it."""
    rows = []
    for events in found.recordings:
        for each in sorted(events.crossings, key=lambda each: each[:5]):
            local_time, recorded_at = clocks_at(each.video.start, each.video_s)
            moment = {
                "video": each.video.name,
                "time_s": each.video_s,
                "local_time": local_time,
                "recorded_at": recorded_at,
            }
            rows.append(
                each._asdict() | moment | {"heading": heading_of(found.window.camera, each.line, each.direction)}
            )
    return pa.Table.from_pylist(rows, CROSSINGS)

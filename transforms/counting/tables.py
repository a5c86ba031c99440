"""Totals to tables, with a row of 0 wherever there was footage and no traffic."""

from collections.abc import Iterator
from datetime import datetime
from itertools import product
from typing import Any

from streetgrid.schemas.classes import CLASSES
from streetgrid.transforms.cameras.file import Camera
from streetgrid.transforms.counting.intervals import Interval, Totals
from streetgrid.transforms.counting.lines import DIRECTIONS

Row = dict[str, Any]


def in_order(totals: Totals) -> list[Interval]:
    return sorted(
        totals.coverage_s, key=lambda each: (each.video or "", each.offset_s, each.interval_start or datetime.min)
    )


def _cells(totals: Totals) -> Iterator[tuple[Interval, Row]]:
    for interval in in_order(totals):
        yield (
            interval,
            {"camera": totals.camera, **interval._asdict(), "coverage_s": round(totals.coverage_s[interval], 3)},
        )


def count_rows(totals: Totals, camera: Camera) -> Iterator[Row]:
    for (interval, cell), line, direction, label in product(_cells(totals), camera.lines, DIRECTIONS, CLASSES):
        count = totals.crossings[line, direction, label, interval]
        yield cell | {"line": line, "direction": direction, "label": label, "count": count}


def movement_rows(totals: Totals, camera: Camera) -> Iterator[Row]:
    """Only for the pairs of lines between which something ever moved."""
    pairs = sorted({key[:2] for key in totals.movements})
    for (interval, cell), (first, second), label in product(_cells(totals), pairs, CLASSES):
        count = totals.movements[first, second, label, interval]
        yield cell | {"from_line": first, "to_line": second, "label": label, "count": count}


def zone_rows(totals: Totals, camera: Camera) -> Iterator[Row]:
    for (interval, cell), zone, label in product(_cells(totals), camera.zones, CLASSES):
        key = (zone, label, interval)
        visits, occupancy = totals.visits[key], totals.presence_s.get(key, 0) / totals.coverage_s[interval]
        dwell_s = round(totals.dwell_s[key] / visits, 3) if visits else None
        yield cell | {
            "zone": zone,
            "label": label,
            "occupancy": round(occupancy, 4),
            "visits": visits,
            "dwell_s": dwell_s,
        }


ROWS = {"counts": count_rows, "movements": movement_rows, "zones": zone_rows}

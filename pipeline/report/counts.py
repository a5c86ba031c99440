"""A count's part of the report."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from streetgrid.pipeline.report.charts import crossings_chart
from streetgrid.pipeline.report.figures import Json
from streetgrid.pipeline.report.site import site_plan, turning_diagram
from streetgrid.pipeline.report.timeline import MAX_STEPS, Crossed
from streetgrid.transforms.counting.comparing import Compared
from streetgrid.transforms.counting.lines import DIRECTIONS
from streetgrid.transforms.counting.survey import Survey
from streetgrid.transforms.counting.tables import heading_of
from streetgrid.transforms.counting.totals import Totals, over_all_time
from streetgrid.transforms.counting.trust import line_shape
from streetgrid.transforms.store.counted import Counts

MAX_SITES, MAX_CHARTS = 24, 8  # the last is for each


def count_pictures(counts: Counts, figures: Json) -> Json:
    """For each camera with lines or zones: its plan, its turning diagram, and each line's crossings over time."""
    pictures, sites = {}, zip(counts.totals, figures["cameras"], strict=True)
    for totals, summary in itertools.islice(
        (each for each in sites if each[0].camera.lines or each[0].camera.zones), MAX_SITES
    ):
        camera = totals.camera
        crossed = totals.grid("crossings", list(itertools.product(camera.lines, DIRECTIONS)))
        lines = zip(
            list(camera.lines)[:MAX_CHARTS] if totals.intervals else (), range(0, 2 * MAX_CHARTS, 2), strict=False
        )
        pictures[camera.name] = {
            "plan": site_plan(camera, *counts.sample(camera.name)),
            "diagram": summary["turns"] and turning_diagram(camera, summary["turns"]),
            "charts": {
                line: crossings_chart(
                    _crossed(totals, line, crossed[:, first : first + 2], counts.interval_s), totals.labels
                )
                for line, first in lines
            },
        }
    return pictures


def count_figures(counts: Counts, surveys: Sequence[Survey], labels: Sequence[str]) -> Json:
    """The totals over all time."""
    lines, flows, movements, zones, cameras = [], [], [], [], counts.totals
    for totals in cameras:
        camera, covered_s, of_camera = totals.camera, sum(totals.coverage_s.values()), {"camera": totals.camera.name}
        crossed, moved, turned = (over_all_time(each) for each in (totals.crossings, totals.movements, totals.flows))
        visits, dwell_s = over_all_time(totals.visits), over_all_time(totals.dwell_s)
        for line, side in itertools.product(camera.lines, DIRECTIONS):
            named = {"line": line, "direction": side, "heading": heading_of(camera, line, side)}
            lines.append(of_camera | named | {"counts": {label: crossed[line, side, label] for label in labels}})
        for flow in camera.flows:
            flows.append(of_camera | {"flow": flow, "counts": {label: turned[flow, label] for label in labels}})
        for first, second in sorted({key[:2] for key in moved}):
            by_class = {label: moved[first, second, label] for label in labels}
            movements.append(of_camera | {"from_line": first, "to_line": second, "counts": by_class})
        for (zone, label), number in sorted(visits.items()):
            means = {"dwell_s": dwell_s[zone, label] / number, "occupancy": dwell_s[zone, label] / max(covered_s, 1e-3)}
            zones.append(of_camera | {"zone": zone, "label": label, "visits": number, **means})
    return {
        "interval_s": counts.interval_s,
        "frames": sum(totals.frames for totals in cameras),
        "coverage_s": sum(sum(totals.coverage_s.values()) for totals in cameras),
        "tracks": {label: sum(totals.tracks[label] for totals in cameras) for label in labels},
        "road_users": {label: sum(totals.road_users[label] for totals in cameras) for label in labels},
        "lines": lines,
        "flows": flows,
        "movements": movements,
        "zones": zones,
        "cameras": [survey.summary() for survey in surveys],
        "accuracy": None if counts.compared is None else _accuracy(counts.compared),
        "checks": counts.checked.summary(),
    }


def _accuracy(compared: Sequence[Compared]) -> Json:
    """An error is the sum, over periods, of how far the count is from the truth."""
    rows, volumes = defaultdict[tuple, np.ndarray](lambda: np.zeros(3, int)), Counter[tuple]()
    for camera, line, direction, label, period, true, counted in compared:
        rows[camera, line, direction, label] += [true, counted, abs(counted - true)]
        volumes[camera, line, direction, period] += counted - true
    true, counted, by_class = sum(rows.values(), np.zeros(3, int)).tolist()
    names = ("camera", "line", "direction", "label", "true", "counted", "error")
    return {
        "true": true,
        "counted": counted,
        "volume_error": sum(map(abs, volumes.values())) / true if true else None,
        "class_error": by_class / true if true else None,
        "lines": [dict(zip(names, (*key, *sums.tolist()), strict=True)) for key, sums in rows.items() if sums.any()],
    }


def _crossed(totals: Totals, line: str, counts: np.ndarray, interval_s: int) -> Crossed:
    """On the camera's clock if it is always known, else with the intervals laid end to end."""
    starts = np.array([each.interval_start for each in totals.intervals], "datetime64[s]")
    origin = None if np.isnat(starts).any() else starts.min()
    places = np.arange(len(starts)) if origin is None else (starts - origin).astype(int) // interval_s
    per_step = math.ceil((places.max() + 1) / MAX_STEPS)
    if per_step > 1:  # a step that divides a day, or is whole days, shows no false rhythm
        per_step = next(
            n for n in itertools.count(per_step) if not 86_400 % (n * interval_s) or not n * interval_s % 86_400
        )
    np.add.at(sums := np.zeros((places.max() // per_step + 1, *counts.shape[1:])), steps := places // per_step, counts)
    covered_s = np.bincount(steps, [totals.coverage_s[each] for each in totals.intervals])
    warned = np.bincount(steps, [bool(each) for each in totals.warnings([line_shape(line)])]) > 0
    return Crossed(origin, per_step * interval_s, sums.swapaxes(0, 1), covered_s / (per_step * interval_s), warned)

"""One camera's figures as a traffic engineer reads them. The workbook and the report both show these."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from streetgrid.schemas.classes import ClassList, Kind
from streetgrid.transforms.cameras.ground import Ground
from streetgrid.transforms.counting.lines import DIRECTIONS
from streetgrid.transforms.counting.peaks import peak_hours
from streetgrid.transforms.counting.tables import heading_of, mean_and_85th
from streetgrid.transforms.counting.totals import Totals
from streetgrid.transforms.counting.trust import line_shape, zone_shape

Row = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Survey:
    totals: Totals  # in quarter hours
    classes: ClassList

    @cached_property
    def movements(self) -> tuple[list[str], np.ndarray]:
        """The flows or, with none, each line's two directions: their names, and counts of (quarters, those, labels)."""
        camera = self.totals.camera
        if camera.flows:
            return list(camera.flows), self.totals.grid("flows", [(flow,) for flow in camera.flows])
        keys = list(product(camera.lines, DIRECTIONS))
        return [f"{line}, {heading_of(camera, line, side) or side}" for line, side in keys], self.totals.grid(
            "crossings", keys
        )

    @cached_property
    def warnings(self) -> list[str | None]:
        """For each quarter, of any line or zone."""
        return self.totals.warnings(
            [*map(line_shape, self.totals.camera.lines), *map(zone_shape, self.totals.camera.zones)]
        )

    def peaks(self) -> Iterator[Row]:
        """Of vehicles in all movements together, or of people where there are no vehicles."""
        by_label, is_person = self.movements[1].sum(axis=1), self.classes.kinds == Kind.PERSON
        volumes = (
            by_label[:, ~is_person if by_label[:, ~is_person].any() else is_person].sum(axis=1).astype(int).tolist()
        )
        rows = {each.interval_start: row for row, each in enumerate(self.totals.intervals) if each.interval_start}
        coverage_s = {start: self.totals.coverage_s[self.totals.intervals[row]] for start, row in rows.items()}
        for period, start, volume, factor in peak_hours(
            {start: volumes[row] for start, row in rows.items()}, coverage_s
        ):
            reasons = dict.fromkeys(
                part for each in self.warnings[rows[start] :][:4] if each for part in each.split("; ")
            )
            figures = {"volume": volume, "factor": round(factor, 3), "warning": "; ".join(reasons) or None}
            yield {"period": period, "start": start.isoformat(" ", "minutes"), **figures}

    def turns(self) -> Row | None:
        """The turning matrix over all time: of the flows or, with none, of the movements from one line to the next."""
        totals, counts = self.totals, defaultdict[tuple, int](int)
        ends = totals.camera.flows
        for key, count in (totals.flows if ends else totals.movements).items():
            if not ends or key[0] == next(flow for flow, pair in ends.items() if pair == ends[key[0]]):
                counts[ends[key[0]] if ends else key[:2]] += count
        if not (pairs := set(ends.values()) or set(counts)):
            return None
        firsts, lasts = (
            [line for line in totals.camera.lines if any(pair[end] == line for pair in pairs)] for end in (0, 1)
        )
        unfinished = defaultdict[str, int](int)
        for (line, *_), count in totals.unfinished.items():
            unfinished[line] += count
        inferred = defaultdict[str, int](int)
        for (flow, *_), count in totals.inferred.items():
            inferred[ends[flow][0]] += count
        rows = [
            {
                "from_line": first,
                "counts": [counts[first, last] if (first, last) in pairs else None for last in lasts],
                **{
                    name: sums[first] if ends else None
                    for name, sums in (("unfinished", unfinished), ("inferred", inferred))
                },
            }
            for first in firsts
        ]
        return {"to_lines": lasts, "rows": rows}

    def speeds(self) -> Iterator[Row]:
        """Over all time."""
        camera, speeds = self.totals.camera, defaultdict[tuple, list[float]](list)
        for key, each in self.totals.speeds.items():
            speeds[key[:-1]] += each
        for line, side, label in (
            key for key in product(camera.lines, DIRECTIONS, self.totals.labels) if key in speeds
        ):
            mean, high = mean_and_85th(own := speeds[line, side, label])
            named = {"line": line, "direction": heading_of(camera, line, side) or side, "label": label}
            yield named | {"measured": len(own), "mean_kmh": mean, "p85_kmh": high}

    def summary(self) -> Row:
        totals, reasons = self.totals, defaultdict(list)
        for interval, warning in zip(totals.intervals, self.warnings, strict=True):
            for reason in warning.split("; ") if warning else ():
                reasons[reason].append(interval)
        return {
            "camera": totals.camera.name,
            "coverage_s": sum(totals.coverage_s.values()),
            "road_users": {label: totals.road_users[label] for label in totals.labels},
            "peak_hours": list(self.peaks()),
            "turns": self.turns(),
            "speeds": list(self.speeds()),
            "ground": {"error_m": Ground.fit(totals.camera.ground).error_m} if totals.camera.ground else None,
            "warnings": [
                {
                    "warning": reason,
                    "quarter_hours": len(each),
                    "first": each[0].video or f"{each[0].interval_start:%Y-%m-%d %H:%M}",
                }
                for reason, each in reasons.items()
            ],
        }

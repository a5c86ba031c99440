"""The busiest hour of each morning and evening, from quarter hours."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from itertools import groupby
from typing import NamedTuple

QUARTER_S = 900
QUARTER = timedelta(seconds=QUARTER_S)
WHOLE = 0.05  # by how much a quarter's footage may differ from 15 minutes. It has twice that when the clocks go back


class Peak(NamedTuple):
    period: str  # `morning` or `evening`, by whether the hour's middle is before noon
    start: datetime
    volume: int
    factor: float  # the volume over four times that of its busiest quarter


def peak_hours(volumes: Mapping[datetime, int], coverage_s: Mapping[datetime, float]) -> Iterator[Peak]:
    """Both are by each quarter's start. Only an hour of four whole quarters can be a peak; of equals, the first."""
    whole = {start for start, seconds in coverage_s.items() if abs(seconds / QUARTER_S - 1) <= WHOLE}
    hours = {start: [start + step * QUARTER for step in range(4)] for start in sorted(whole)}
    full = (start for start, quarters in hours.items() if whole.issuperset(quarters))
    for (_, is_morning), starts in groupby(full, lambda start: (hours[start][2].date(), hours[start][2].hour < 12)):
        start = max(starts, key=lambda start: sum(volumes.get(each, 0) for each in hours[start]))
        if any(counts := [volumes.get(each, 0) for each in hours[start]]):
            yield Peak("morning" if is_morning else "evening", start, sum(counts), sum(counts) / (4 * max(counts)))

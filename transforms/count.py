"""From tracks to crossings, and from those to counts."""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Any, NamedTuple

import apache_beam as beam
import pyarrow as pa
from apache_beam.metrics import Metrics

from streetgrid.schemas.tables import COUNTED
from streetgrid.transforms.base import WithNamedOutputs
from streetgrid.transforms.counting.crossings import WindowEvents, find_events
from streetgrid.transforms.counting.intervals import parse_interval
from streetgrid.transforms.counting.tables import crossings_table, table_of
from streetgrid.transforms.counting.totals import Totals, WindowTotals, sum_camera, sum_window
from streetgrid.transforms.observing.options import check
from streetgrid.transforms.store.deriving import stage_counts
from streetgrid.transforms.store.output import Output, working_on
from streetgrid.transforms.windows.planning import Window
from streetgrid.transforms.windows.tables import with_camera
from streetgrid.transforms.windows.tracking import TrackedWindow


class Crossed(NamedTuple):
    crossings: beam.PCollection  # pyarrow Tables, with a row for each time that an object crossed a line
    events: beam.PCollection  # `WindowEvents` for each window, which has its visits to zones too


class Counted(NamedTuple):
    """pyarrow Tables, with the columns of an output's tables of these names."""

    counts: beam.PCollection
    flows: beam.PCollection
    movements: beam.PCollection
    zones: beam.PCollection


class FindCrossings(WithNamedOutputs):
    """Finds where the tracks of each `TrackedWindow` cross its camera's lines, and when they are in its zones.

    Returns:
        `Crossed`.
    """

    def expand(self, tracked: beam.PCollection) -> Crossed:
        events = tracked | beam.ParDo(FindEvents())
        return Crossed(events | beam.Map(_crossings_of), events)


class CountCrossings(WithNamedOutputs):
    """Sums the events of `FindCrossings` for each camera.

    Args:
        interval: such as `5min` or `1h`, or a `timedelta`. It must divide a day.

    Returns:
        `Counted`.
    """

    def __init__(self, interval: str | timedelta = "15min") -> None:
        super().__init__()
        self._interval_s = check("interval", interval, parse_interval)

    def expand(self, events: beam.PCollection) -> Counted:
        totals = (
            events
            | beam.ParDo(SumWindows(self._interval_s))
            | beam.GroupByKey()
            | beam.Values()
            | beam.Map(_sum_camera, self._interval_s)
        )
        return Counted(*(totals | name.title() >> beam.FlatMap(_table_of, name) for name in COUNTED))


class FindEvents(beam.DoFn):
    """Yields the `WindowEvents` of a `TrackedWindow`."""

    def process(self, tracked: TrackedWindow) -> Iterator[WindowEvents]:
        yield find_events(tracked)


class SumWindows(beam.DoFn):
    """Sums a window's events by interval, and yields them under the camera's name.

    With an output, it stores them, and stages the window's file of `crossings`.
    """

    def __init__(self, interval_s: int, output: Output | None = None) -> None:
        self._interval_s, self._output = interval_s, output

    def process(self, events: WindowEvents) -> Iterator[tuple[str, Any]]:
        window = events.window
        with working_on(self._output):
            totals = sum_window(events, self._interval_s)
            if self._output:
                stage_counts(self._output, events, self._interval_s, totals)
        Metrics.counter("streetgrid", "frames_counted").inc(totals.frames)
        yield window.camera.name, (window.bare(), totals)


def _crossings_of(events: WindowEvents) -> pa.Table:
    return with_camera(crossings_table(events), events.window.camera.name)


def _sum_camera(parts: Iterable[tuple[Window, WindowTotals]], interval_s: int) -> Totals:
    windows, totals = zip(*sorted(parts, key=lambda part: part[0].name), strict=True)
    return sum_camera(windows[0].camera, windows[0].settings.classes, totals).per(interval_s)


def _table_of(totals: Totals, name: str) -> Iterator[pa.Table]:
    return table_of(name, totals)

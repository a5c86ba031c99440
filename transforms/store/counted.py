"""What a count has worked out for all windows, gathered for its last step."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import groupby

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from streetgrid.schemas.tables import COUNTED
from streetgrid.transforms.counting.comparing import Compared
from streetgrid.transforms.counting.peaks import QUARTER_S
from streetgrid.transforms.counting.survey import Survey
from streetgrid.transforms.counting.tables import table_of
from streetgrid.transforms.counting.totals import Totals, WindowTotals, sum_camera
from streetgrid.transforms.metrics.checks import Check, read_checks
from streetgrid.transforms.metrics.counts import CountLabels
from streetgrid.transforms.metrics.judging import Checked, Footage, judge_checks
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.plumbing.records import read_record
from streetgrid.transforms.plumbing.spreadsheet import parquet_to_csv
from streetgrid.transforms.store.deriving import Plan, count_files, totals_name
from streetgrid.transforms.store.layout import CHECKS
from streetgrid.transforms.store.output import Output
from streetgrid.transforms.windows.planning import Size, Window
from streetgrid.transforms.windows.tables import to_parquet


class Counts:
    """Every window of the plan must have been counted.

    Attributes:
        totals: by camera, in the intervals that were asked for.
        compared: None without labels.
        checked: what the checks say: those of the labels, or else the output's own.
    """

    def __init__(self, output: Output, plan: Plan, interval_s: int, labels: CountLabels | None = None) -> None:
        self._output, self.interval_s, self._busiest = output, interval_s, dict[str, Window]()
        self._finest = list(self._by_camera(plan))
        self.totals = [each.per(interval_s) for each in self._finest]
        self.compared: list[Compared] | None = None
        given = labels.checks if labels else None
        self.checked = self._judge(plan, read_checks(f"{output.url}/{CHECKS}") if given is None else given)
        if given is not None:
            self.compared = list(self.checked.compared())
        elif labels:
            crossings = partial(self._read, "crossings")
            self.compared = labels.compare(self._finest, math.gcd(interval_s, QUARTER_S), plan.windows, crossings)

    @cached_property
    def surveys(self) -> list[Survey]:
        return [Survey(each.per(QUARTER_S), self._output.settings.class_list) for each in self._finest]

    def files(self) -> dict[str, bytes]:
        files = dict[str, bytes]()
        for name, schema in COUNTED.items():
            parquet = to_parquet((table for camera in self.totals for table in table_of(name, camera)), schema)
            files |= {f"{name}/{name}.parquet": parquet, f"{name}.csv": parquet_to_csv(parquet)}
        return files

    def sample(self, camera: str) -> tuple[Size, pa.Table]:
        """The size of a camera's picture, and the tracks of its busiest window."""
        return self._busiest[camera].size, self._read("tracks", self._busiest[camera])

    def _by_camera(self, plan: Plan) -> Iterator[Totals]:
        for name, group in groupby(plan.windows, key=lambda window: window.camera.name):
            windows = list(group)
            urls = [self._output.derived_url(totals_name(window, self.interval_s)) for window in windows]
            parts = storage.each_of(partial(read_record, WindowTotals), urls)
            self._busiest[name] = windows[max(range(len(parts)), key=lambda row: sum(parts[row].tracks.values()))]
            yield sum_camera(self._output.cameras.named(name), self._output.settings.classes, parts)

    def _judge(self, plan: Plan, checks: Sequence[Check] | None) -> Checked:
        windows, sizes = defaultdict[str, list[Window]](list), {}
        for window in plan.windows if checks else ():
            sizes[window.camera.name] = window.size
            for name in {each.video.name for _, linked in window.recordings for each in linked}:
                windows[name].append(window)
        read = cache(partial(self._read, "crossings"))

        def crossings(video: str) -> list[dict]:
            return [
                row for window in windows[video] for row in read(window).filter(pc.field("video") == video).to_pylist()
            ]

        videos = (each for each in plan.videos if each.name in windows)
        footage = [Footage(v.name, v.version.content, v.end_s, v.camera, sizes[v.camera.name]) for v in videos]
        return judge_checks(checks or (), footage, crossings)

    def _read(self, table: str, window: Window) -> pa.Table:
        (file,) = (each for each in count_files(window).items() if each[0].startswith(table))
        return pq.ParquetFile(pa.BufferReader(self._output.publisher.read_file(*file))).read()

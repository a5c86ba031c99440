"""The overlap study's table, chart and figures."""

import io
from collections.abc import Sequence
from typing import NamedTuple

from matplotlib import rc_context
from matplotlib.figure import Figure

from streetgrid.models.catalog import is_path
from streetgrid.models.evaluation.curves import Curve
from streetgrid.models.evaluation.matching import Matches
from streetgrid.models.evaluation.scores import FALSE_POSITIVE_RATES
from streetgrid.models.nms import Nms
from streetgrid.pipeline.report.charts import STYLE
from streetgrid.pipeline.report.closing import table
from streetgrid.pipeline.report.wording import percent
from streetgrid.schemas.classes import CLASSES, colours_of
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.plumbing.text import printable
from streetgrid.transforms.store.layout import REPORT_JSON
from streetgrid.transforms.store.manifest import write_header

OVERLAPS = (0.5, 0.3, 0.1)
CHART = "miss-rates.png"


class Entry(NamedTuple):
    model: str
    nms: Nms
    is_default: bool
    matches: Matches

    @property
    def title(self) -> str:
        return (
            f"{self.model.rpartition('/')[2] if is_path(self.model) else self.model}, {self.nms.method} {self.nms.iou}"
        )

    def miss_rate(self, overlap: float) -> float:
        return Curve.of(self.matches, overlap).log_average_miss_rate() or 0

    def ap(self, overlap: float) -> float | None:
        return Curve.of(self.matches, overlap).average_precision()


def write_study(output: str, entries: Sequence[Entry]) -> str:
    """Returns the summary. The ranking is of the models with their default NMS."""
    defaults = [entry for entry in entries if entry.is_default]
    rankings = {o: [each.model for each in sorted(defaults, key=lambda each: each.miss_rate(o))] for o in OVERLAPS}
    depends = len(set(map(tuple, rankings.values()))) > 1
    results = [
        {
            "model": entry.model,
            "nms": entry.nms.method,
            "nms_iou": entry.nms.iou,
            "overlap": overlap,
            "log_average_miss_rate": entry.miss_rate(overlap),
            "ap": entry.ap(overlap),
            "miss_rates": Curve.of(entry.matches, overlap).miss_rates(FALSE_POSITIVE_RATES).tolist(),
        }
        for entry in entries
        for overlap in OVERLAPS
    ]
    write_header(output, "study")
    figures = {"rankings": rankings, "ranking_depends_on_overlap": depends, "results": results}
    storage.write_json(
        f"{output}/{REPORT_JSON}", figures | {"false_positives_per_image": FALSE_POSITIVE_RATES.tolist()}
    )
    storage.write(f"{output}/{CHART}", _chart(entries))

    rows = [[each.title, *(percent(each.miss_rate(o)) for o in OVERLAPS), percent(each.ap(0.5))] for each in entries]
    lines = [
        f"Log-average miss rate for people, in percent, on {entries[0].matches.frames:,} pictures",
        *table([["model and NMS", *(f"overlap {overlap}" for overlap in OVERLAPS), "AP50"], *rows]),
        "",
        *(f"Best first, at {overlap}: {', '.join(ranking)}" for overlap, ranking in rankings.items()),
        f"The ranking {'depends' if depends else 'does not depend'} on the overlap",
        "",
        f"Chart: {output}/{CHART}",
    ]
    return "\n".join(map(printable, lines))


def _chart(entries: Sequence[Entry]) -> bytes:
    models, palette = list(dict.fromkeys(entry.model for entry in entries)), list(colours_of(CLASSES).values())
    with rc_context(STYLE | {"text.parse_math": False}):  # type: ignore[arg-type]
        figure = Figure((13, 4.4), dpi=110, layout="constrained")
        for axes, overlap in zip(figure.subplots(1, len(OVERLAPS), sharey=True), OVERLAPS, strict=True):
            for entry in sorted(entries, key=lambda entry: -entry.miss_rate(overlap)):
                rates = 100 * Curve.of(entry.matches, overlap).miss_rates(FALSE_POSITIVE_RATES)
                colour, label = palette[models.index(entry.model) % len(palette)], printable(entry.title)
                style = "-" if entry.is_default else ":"
                axes.plot(
                    FALSE_POSITIVE_RATES, rates, style, color=colour, label=f"{entry.miss_rate(overlap):.0%} {label}"
                )
            axes.set(xscale="log", ylim=(0, 100), title=f"overlap {overlap}", xlabel="false positives per image")
            axes.xaxis.set_major_formatter("{x:g}")
            axes.legend(frameon=False, loc="upper right")
        figure.axes[0].set_ylabel("miss rate, %")
        figure.savefig(buffer := io.BytesIO(), format="png")
    return buffer.getvalue()

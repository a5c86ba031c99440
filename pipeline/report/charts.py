"""The report's charts, as SVG. Users' text stays out of them: the page sets it, in whatever script it is."""

import base64
import io
from collections.abc import Callable, Sequence

import numpy as np
from matplotlib import dates, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from streetgrid.models.curves import RECALLS
from streetgrid.pipeline.report.figures import SWEEP, ModelResult
from streetgrid.pipeline.report.timeline import Timeline
from streetgrid.schemas.classes import CLASSES
from streetgrid.transforms.metrics.scores import FALSE_POSITIVE_RATES, ClassScore

COLOURS = dict(zip(CLASSES, ("#D55E00", "#009E73", "#CC79A7", "#0072B2", "#E69F00", "#56B4E9"), strict=True))
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "streetgrid",
    "font.family": "sans-serif",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#888888",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#ececec",
}
_SQUARE, _WIDE = (4.6, 3.3), (4.6, 2.0)


def _chart(size: tuple[float, float], draw: Callable[[Axes], object], left: float = 0.6, bottom: float = 0.5) -> str:
    """A data URL. Margins are in inches: working them out would draw each chart twice."""
    with rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure(size)
        draw(
            figure.add_axes(
                (left / size[0], bottom / size[1], 1 - (left + 0.2) / size[0], 1 - (bottom + 0.1) / size[1])
            )
        )
        buffer = io.BytesIO()
        figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def accuracy_charts(result: ModelResult) -> dict[str, str]:
    """By title."""

    def by_class(x: Sequence[float] | np.ndarray, y: Callable[[ClassScore], object], **labels: object) -> str:
        def draw(axes: Axes) -> None:
            for score in result.overall:
                axes.plot(x, 100 * np.asarray(y(score)), color=COLOURS[score.label], label=score.label)
            axes.set(ylim=(0, 102), xlim=(x[0], x[-1]), **labels)
            axes.legend(frameon=False, loc="best")

        return _chart(_SQUARE, draw)

    def sweep(key: str) -> Callable[[ClassScore], object]:
        return lambda score: [score.rows[overlap, "all"][key] for overlap in SWEEP]

    if not result.overall or result.errors is None:
        return {}
    confusion = result.errors.confusion
    return {
        "Precision against recall, at IoU 0.5": by_class(
            100 * RECALLS, lambda score: score.precisions, xlabel="recall, %", ylabel="precision, %"
        ),
        "Miss rate against false positives, at IoU 0.5": by_class(
            FALSE_POSITIVE_RATES,
            lambda score: score.miss_rates,
            xscale="log",
            xlabel="false positives per image",
            ylabel="miss rate, %",
        ),
        "AP by overlap threshold": by_class(SWEEP, sweep("ap"), xlabel="IoU", ylabel="AP, %"),
        "Log-average miss rate by overlap threshold": by_class(
            SWEEP, sweep("log_average_miss_rate"), xlabel="IoU", ylabel="miss rate, %"
        ),
        "Confusion, at the stored threshold": _chart(_SQUARE, lambda axes: _draw_confusion(axes, confusion), 1.0, 0.75),
    }


def _draw_confusion(axes: Axes, counts: np.ndarray) -> None:
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    cells = np.arange(len(counts))
    axes.pcolormesh(cells, cells, shares, cmap="Blues", vmin=0, vmax=1.15)
    for (row, column), count in np.ndenumerate(counts):
        if count:
            colour = "white" if shares[row, column] > 0.6 else "black"
            axes.text(column, row, f"{count:,}", ha="center", va="center", color=colour, size=8)
    axes.set_xticks(cells, [*CLASSES, "missed"], rotation=30, ha="right")
    axes.set_yticks(cells, [*CLASSES, "nothing"])
    axes.set(xlabel="detected as", ylabel="labelled as", ylim=(len(counts) - 0.5, -0.5))
    axes.grid(False)


def timeline_chart(timeline: Timeline) -> str:
    def draw(axes: Axes) -> None:
        if timeline.origin is None:
            unit, unit_s = next(
                each
                for each in (("hours", 3600), ("minutes", 60), ("seconds", 1))
                if timeline.edges_s[-1] >= 3 * each[1] or each[1] == 1
            )
            edges = timeline.edges_s / unit_s
            axes.set_xlabel(f"{unit} of footage")
        else:
            edges = dates.date2num(timeline.origin) + timeline.edges_s / 86_400
            locator = dates.AutoDateLocator(minticks=3, maxticks=7)
            axes.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
            axes.set_xlabel("local time")
        tops = timeline.per_frame.cumsum(axis=1).repeat(2, axis=0)
        for index in reversed(np.flatnonzero(np.nansum(timeline.per_frame, axis=0))):
            axes.fill_between(edges.repeat(2)[1:-1], tops[:, index], color=COLOURS[CLASSES[index]], linewidth=0)
        axes.set(xlim=(edges[0], edges[-1]), ylim=(0, max(1, 1.05 * np.nanmax(tops))), ylabel="objects per frame")

    return _chart(_WIDE, draw)

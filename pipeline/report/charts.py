"""The report's charts, as SVG. Of users' text they hold only class names, which the browser draws in any script."""

import base64
import io
import warnings
from collections.abc import Callable, Sequence

import numpy as np
from matplotlib import dates, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from streetgrid.models.evaluation.curves import RECALLS
from streetgrid.models.evaluation.scores import FALSE_POSITIVE_RATES, ClassScore
from streetgrid.pipeline.report.figures import SWEEP, ModelResult
from streetgrid.pipeline.report.timeline import Crossed, Timeline
from streetgrid.pipeline.report.wording import length
from streetgrid.schemas.classes import colours_of

STYLE = {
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
LEAST_STEPS = 8
_SQUARE, _WIDE = (4.6, 3.3), (4.6, 2.0)


def _chart(size: tuple[float, float], draw: Callable[[Axes], object], left: float = 0.6, bottom: float = 0.5) -> str:
    """A data URL. Margins are in inches: working them out would draw each chart twice."""
    with rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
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
                axes.plot(x, 100 * np.asarray(y(score)), color=colours[score.label], label=score.label)
            axes.set(ylim=(0, 102), xlim=(x[0], x[-1]), **labels)
            axes.legend(frameon=False, loc="best")

        return _chart(_SQUARE, draw)

    def sweep(key: str) -> Callable[[ClassScore], object]:
        return lambda score: [score.rows[overlap, "all"][key] for overlap in SWEEP]

    if not result.overall or result.errors is None:
        return {}
    colours = colours_of(result.names)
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
        "Confusion, at the stored threshold": _chart(_SQUARE, lambda axes: _draw_confusion(axes, result), 1.0, 0.75),
    }


def _draw_confusion(axes: Axes, result: ModelResult) -> None:
    counts = result.confusion
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    cells = np.arange(len(counts))
    axes.pcolormesh(cells, cells, shares, cmap="Blues", vmin=0, vmax=1.15)
    for (row, column), count in np.ndenumerate(counts):
        if count:
            colour = "white" if shares[row, column] > 0.6 else "black"
            axes.text(column, row, f"{count:,}", ha="center", va="center", color=colour, size=8)
    axes.set_xticks(cells, [*result.names, "missed"], rotation=30, ha="right")
    axes.set_yticks(cells, [*result.names, "nothing"])
    axes.set(xlabel="detected as", ylabel="labelled as", ylim=(len(counts) - 0.5, -0.5))
    axes.grid(False)


def _time_axis(axes: Axes, origin: np.datetime64 | None, edges_s: np.ndarray) -> np.ndarray:
    """Returns the edges in the axis's own unit."""
    if origin is None:
        units = (("hours", 3600), ("minutes", 60), ("seconds", 1))
        unit, unit_s = next(each for each in units if edges_s[-1] >= 3 * each[1] or each[1] == 1)
        edges = edges_s / unit_s
        axes.set_xlabel(f"{unit} of footage")
    else:
        edges = dates.date2num(origin) + edges_s / 86_400
        locator = dates.AutoDateLocator(minticks=3, maxticks=7)
        axes.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
        axes.set_xlabel("local time")
    axes.set_xlim(edges[0], edges[-1])
    return edges


def crossings_chart(crossed: Crossed, names: Sequence[str]) -> str:
    """A bar for each step. Few steps get empty ones beside them, so that one is still a bar."""
    colours, steps = list(colours_of(names).values()), len(crossed.covered)
    spare = max(0, (LEAST_STEPS - steps + 1) // 2)

    def draw(axes: Axes) -> None:
        before = 0 if crossed.origin is None else spare
        edges = _time_axis(axes, crossed.origin, crossed.step_s * np.arange(-before, steps + 1 + 2 * spare - before))
        edges, top = edges[before:][: steps + 1], 1.1 * max(1, crossed.counts.sum(axis=2).max())
        gaps = np.diff(edges) * 0.1
        bars = np.column_stack([edges[:-1] + gaps, edges[1:] - gaps]).ravel()
        for sign, counts in zip((1, -1), crossed.counts, strict=True):
            axes.stairs(sign * top * crossed.warned, edges, fill=True, color="#FFF0C8")
            axes.stairs(
                sign * top * crossed.covered.clip(max=1), edges, baseline=sign * top, fill=True, color="#e4e6e8"
            )
            for index in reversed(np.flatnonzero(counts.sum(axis=0))):
                heights = np.column_stack([sign * counts[:, : index + 1].sum(axis=1), np.zeros(steps)]).ravel()[:-1]
                axes.stairs(heights, bars, fill=True, color=colours[index])
        axes.axhline(0, color="#888888", linewidth=0.8)
        axes.yaxis.set(major_locator=MaxNLocator(6, integer=True), major_formatter=lambda y, _: f"{abs(y):,.0f}")
        axes.set(ylim=(-top, top), ylabel=f"per {length(crossed.step_s)}")

    return _chart(_WIDE, draw, left=0.75)


def timeline_chart(timeline: Timeline, names: Sequence[str]) -> str:
    colours = list(colours_of(names).values())

    def draw(axes: Axes) -> None:
        edges = _time_axis(axes, timeline.origin, timeline.edges_s)
        tops = timeline.per_frame.cumsum(axis=1).repeat(2, axis=0)
        for index in reversed(np.flatnonzero(np.nansum(timeline.per_frame, axis=0))):
            axes.fill_between(edges.repeat(2)[1:-1], tops[:, index], color=colours[index], linewidth=0)
        axes.set(ylim=(0, max(1, 1.05 * np.nanmax(tops))), ylabel="objects per frame")

    return _chart(_WIDE, draw)

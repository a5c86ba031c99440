"""report.html: one file, with no script and no request to anywhere."""

from collections.abc import Sequence
from typing import NamedTuple

import jinja2

from streetgrid.pipeline.report import charts, wording
from streetgrid.pipeline.report.figures import Json, ModelResult
from streetgrid.pipeline.report.gallery import Exhibit
from streetgrid.pipeline.report.timeline import timelines
from streetgrid.transforms.summary import VideoSummary

CAMERAS_LISTED = 50


class Charts(NamedTuple):
    accuracy: dict[str, dict[str, str]]  # by model, then by title
    timelines: dict[str, str]  # by camera


def draw_charts(results: Sequence[ModelResult], summaries: Sequence[VideoSummary]) -> Charts:
    return Charts(
        {result.settings.model: charts.accuracy_charts(result) for result in results},
        {timeline.camera: charts.timeline_chart(timeline) for timeline in timelines(summaries)},
    )


def render_page(report: Json, drawn: Charts, gallery: Sequence[Exhibit]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("streetgrid.pipeline.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"duration": wording.duration, "percent": wording.percent, "plural": wording.plural}
    environment.filters["count"] = "{:,.0f}".format
    return environment.get_template("report.html.jinja").render(
        report=report,
        models=report.get("models") or {report["settings"]["model"]: report},
        charts=drawn,
        gallery=gallery,
        colours=charts.COLOURS,
        cameras_listed=CAMERAS_LISTED,
    )

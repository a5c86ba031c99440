"""report.html: one file, with no script and no request to anywhere."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import jinja2

from streetgrid.pipeline.report import charts, wording
from streetgrid.pipeline.report.figures import Json, ModelResult
from streetgrid.pipeline.report.gallery import Exhibit
from streetgrid.pipeline.report.timeline import timelines
from streetgrid.schemas.classes import COLOURS
from streetgrid.transforms.summary import VideoSummary

CAMERAS_LISTED, ROWS_LISTED = 50, 200


class Charts(NamedTuple):
    accuracy: dict[str, dict[str, str]]  # by model, then by title
    timelines: dict[str, str]  # by camera


def draw_charts(results: Sequence[ModelResult], summaries: Sequence[VideoSummary]) -> Charts:
    return Charts(
        {result.settings.model: charts.accuracy_charts(result) for result in results},
        {timeline.camera: charts.timeline_chart(timeline) for timeline in timelines(summaries)},
    )


def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("streetgrid.pipeline.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"duration": wording.duration, "percent": wording.percent, "plural": wording.plural}
    environment.filters["count"] = "{:,.0f}".format
    return environment.get_template(name)


def with_counts(page: str, summary: Json) -> str:
    """Puts the counts first among a report's sections, in place of any that it had. Users' text holds no `<`."""
    section = _template("counts.html.jinja").render(**summary, colours=COLOURS, listed=ROWS_LISTED)
    page = re.sub(r'<section id="counts">.*</section>\n', "", page, flags=re.DOTALL)
    return page.replace("<h2>", f'<section id="counts">\n{section}</section>\n<h2>', 1)


def render_page(report: Json, drawn: Charts, gallery: Sequence[Exhibit]) -> str:
    return _template("report.html.jinja").render(
        report=report,
        models=report.get("models") or {report["settings"]["model"]: report},
        charts=drawn,
        gallery=gallery,
        colours=COLOURS,
        cameras_listed=CAMERAS_LISTED,
    )

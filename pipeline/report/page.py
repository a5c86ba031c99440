"""report.html: one file, with no script and no request to anywhere."""

import jinja2

from streetgrid.pipeline.report import wording
from streetgrid.pipeline.report.figures import Json, class_names
from streetgrid.schemas.classes import colours_of
from streetgrid.transforms.video.listing import describe_large

CAMERAS_LISTED, ROWS_LISTED = 50, 200


def render_page(report: Json, pictures: Json) -> str:
    """`pictures` has the charts of `accuracy` by model, of `timelines` and of `counts`, and the `gallery`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("streetgrid.pipeline.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"duration": wording.duration, "percent": wording.percent, "plural": wording.plural}
    environment.filters |= {"count": "{:,.0f}".format, "estimate": wording.estimate, "describe_large": describe_large}
    models = report.get("models") or {report["settings"]["model"]: report}
    return environment.get_template("report.html.jinja").render(
        report=report,
        models=models,
        pictures=pictures,
        colours=colours_of(class_names(models)),
        cameras_listed=CAMERAS_LISTED,
        listed=ROWS_LISTED,
    )

"""What the page may ask for. A request about a camera names it in the query, as `camera`."""

import base64
import json
import threading
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import flask
from flask import request
from pydantic import BaseModel, FiniteFloat

from streetgrid.pipeline.review import checking, counted, footage
from streetgrid.pipeline.review.recount import Recount
from streetgrid.pipeline.review.sample import Sample
from streetgrid.pipeline.review.workspace import Site, Workspace
from streetgrid.schemas.classes import colours_of
from streetgrid.schemas.errors import StreetgridError
from streetgrid.transforms.cameras.clock import clocks_at
from streetgrid.transforms.cameras.drawing import Drawing
from streetgrid.transforms.cameras.ground import Ground
from streetgrid.transforms.counting.suggesting import suggest_lines
from streetgrid.transforms.metrics.checks import Check, save_check
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.plumbing.records import from_fields
from streetgrid.transforms.plumbing.text import printable
from streetgrid.transforms.store.layout import CHECKS, REPORT_HTML, WORKBOOK

LONGEST_CLIP_S, SAMPLES_KEPT = 60, 4
_REPORT_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'"
Json = dict[str, Any]


class _Save(BaseModel):
    drawing: Drawing
    base: Drawing  # what the file held when the page read it


class _Clip(BaseModel):
    video: str
    start_s: FiniteFloat
    stop_s: FiniteFloat = 0


def routes(workspace: Workspace) -> flask.Blueprint:
    page = flask.Blueprint("review", __name__, static_folder="page")
    for add in (_page_routes, _drawing_routes, _footage_routes, _count_routes, _check_routes):
        add(page, workspace)
    return page


def _site(workspace: Workspace, drawing: Drawing | None = None) -> Site:
    return workspace.site(request.args["camera"], drawing)


def _page_routes(page: flask.Blueprint, workspace: Workspace) -> None:
    @page.get("/")
    def index() -> flask.Response:
        return page.send_static_file("index.html")

    @page.get("/output")
    def output() -> Json:
        snapshot = workspace.snapshot()
        return {
            "cameras_url": printable(workspace.cameras_url),
            "cameras": list(snapshot.sizes),
            "colours": colours_of(snapshot.manifest.settings.classes),
            "classes": snapshot.manifest.settings.classes,
        }

    def published(name: str) -> bytes:
        if not storage.info(url := f"{workspace.url}/{name}"):
            flask.abort(404, f"There is no {name} yet: count first")
        return storage.read(url)

    @page.get(f"/{REPORT_HTML}")
    def report() -> flask.Response:
        return flask.Response(published(REPORT_HTML), headers={"Content-Security-Policy": _REPORT_POLICY})

    @page.get(f"/{WORKBOOK}")
    def workbook() -> flask.Response:
        return flask.Response(
            published(WORKBOOK), mimetype="application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
        )


def _drawing_routes(page: flask.Blueprint, workspace: Workspace) -> None:
    samples, lock = dict[tuple, Sample](), threading.Lock()

    def sample_of(site: Site) -> Sample:
        key = (site.snapshot, site.camera.name, site.camera.masks, site.size)
        with lock:
            samples[key] = samples.pop(key) if key in samples else Sample(site)
            if len(samples) > SAMPLES_KEPT:
                del samples[next(iter(samples))]
            return samples[key]

    def drawn_site() -> Site:
        """Without the ground points, which may be half typed in, and change no count."""
        return _site(workspace, Drawing.model_validate(request.json).model_copy(update={"ground": []}))

    @page.get("/drawing")
    def drawing() -> Json:
        site = _site(workspace)
        return {"size": site.size, "drawing": workspace.cameras_text().drawing(site.camera.name).model_dump()}

    @page.post("/drawing")
    def save() -> Json:
        given = _Save.model_validate(request.json)
        return workspace.save(request.args["camera"], given.drawing, given.base).model_dump()

    @page.post("/sample")
    def sample() -> Json:
        found = sample_of(drawn_site())
        return {"paths": found.shown_paths(), "moments": found.moments()}

    @page.post("/preview")
    def preview() -> Json:
        return sample_of(site := drawn_site()).count(site.camera)

    @page.post("/suggestions")
    def suggestions() -> list:
        site = drawn_site()
        return list(suggest_lines([path for _, path in sample_of(site).paths], site.size))

    @page.post("/ground")
    def ground() -> Json:
        given = Drawing(ground=Drawing.model_validate(request.json).ground)
        points = _site(workspace, given).camera.ground
        fitted = Ground.fit(points)
        return {"error_m": fitted.error_m, **fitted.grid([point.pixel for point in points])._asdict()}


def _footage_routes(page: flask.Blueprint, workspace: Workspace) -> None:
    @page.get("/still")
    def still() -> flask.Response:
        site, asked = _site(workspace), _Clip.model_validate(request.args.to_dict())
        picture = footage.still(site.snapshot.manifest.root, site.video(asked.video).version, asked.start_s)
        return flask.Response(picture, mimetype="image/jpeg")

    @page.get("/clip")
    def clip() -> flask.Response:
        """A line of JSON for the tracks, and then one for each picture as it is decoded, or for why it can't be."""
        site, asked = _site(workspace), _Clip.model_validate(request.args.to_dict())
        video, start_s = site.video(asked.video), max(0, asked.start_s)
        stop_s = min(asked.stop_s, start_s + LONGEST_CLIP_S, video.end_s)
        clock = next(filter(None, clocks_at(video.start, start_s)), None)
        head: Json = {"start_s": start_s, "stop_s": stop_s, "clock": clock and f"{clock:%a %Y-%m-%d %H:%M:%S}"}
        head["tracks"] = counted.tracks_between(site, video.name, start_s, stop_s)

        def parts() -> Iterator[Json]:
            yield head
            try:
                for time_s, jpeg in footage.pictures(site.snapshot.manifest.root, video.version, start_s, stop_s):
                    yield {"time_s": time_s, "jpeg": base64.b64encode(jpeg).decode()}
            except StreetgridError as error:
                yield {"problem": printable(str(error))}

        return flask.Response((f"{json.dumps(part)}\n" for part in parts()), mimetype="application/x-ndjson")


def _count_routes(page: flask.Blueprint, workspace: Workspace) -> None:
    recount = Recount(workspace)

    @page.route("/count", methods=["GET", "POST"])
    def count() -> Json:
        if request.method == "POST":
            recount.start()
        return recount.status

    @page.get("/results")
    def results() -> Json:
        site = _site(workspace)
        if not site.is_counted or not (counts := site.snapshot.counts):
            return {"is_counted": False}

        def own(rows: list[Json]) -> list[Json]:
            return [row for row in rows if row["camera"] == site.camera.name]

        checks, reported = checking.line_errors(site), own((counts.get("checks") or {}).get("lines", []))
        return {
            "is_counted": True,
            **{key: own(counts[key]) for key in ("lines", "flows")},
            **{key: own(counts["cameras"])[0][key] for key in ("coverage_s", "warnings")},
            "checks": checks,
            "is_reported": reported == (checks["lines"] if checks else []),
        }

    @page.post("/intervals")
    def intervals() -> list:
        return counted.intervals(_site(workspace), counted.Selection.model_validate(request.json))

    @page.post("/crossings")
    def crossings() -> list:
        selection = counted.Selection.model_validate(request.json)
        return counted.crossings_in(_site(workspace), selection, request.args["period"])


def _check_routes(page: flask.Blueprint, workspace: Workspace) -> None:
    @page.get("/check")
    def next_check() -> Json:
        site, line = _site(workspace), request.args["line"]
        if not (check := checking.next_check(site, line, request.args.get("skipped", 0, int))):
            return {"check": None}
        rows = (row for row in counted.crossings_of(site, [check.video]) if row["line"] == line)
        return {"check": asdict(check), "crossings": [r for r in rows if check.start_s <= r["time_s"] < check.stop_s]}

    @page.post("/check")
    def keep_check() -> Json:
        check = from_fields(Check, request.json, "the check")
        with workspace.saving:
            save_check(f"{workspace.url}/{CHECKS}", check)
        return {}

"""Puts a report together, as the content of its files. It writes nothing."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from streetgrid.pipeline.report import charts
from streetgrid.pipeline.report.counts import count_figures, count_pictures
from streetgrid.pipeline.report.figures import Json, ModelResult, holdings, problem_list
from streetgrid.pipeline.report.gallery import exhibits_of_datasets, exhibits_of_run
from streetgrid.pipeline.report.page import render_page
from streetgrid.pipeline.report.timeline import timelines
from streetgrid.schemas.records import Problem, RunStatistics
from streetgrid.transforms.datasets.pictures import Dataset
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.plumbing.text import printable
from streetgrid.transforms.store.layout import PRIVATE, REPORT_HTML, REPORT_JSON, WORKBOOK
from streetgrid.transforms.store.publishing import Contents

PICTURES = f"{PRIVATE}/pictures.json"  # a run's and a count's, since the other can't draw them again


@dataclass(frozen=True)
class OutputReport:
    """The report of a run's output. What a command has not worked out itself, it takes from the last report."""

    started: float = 0.0  # as are the next two, of a run
    workers: int = 0
    gallery: bool = False

    def __call__(self, contents: Contents) -> dict[str, bytes]:
        settings, names = contents.manifest.settings, contents.manifest.settings.classes
        earlier, kept = (_read(f"{contents.url}/{name}") for name in (REPORT_JSON, PICTURES))
        pictures: Json = {"accuracy": {}, "gallery": [], "counts": {}}
        shown = {each.camera: charts.timeline_chart(each, names) for each in timelines(contents.activity)}
        if run := contents.run:
            drawn = ModelResult(settings, run.statistics, None, self.workers, run.scores, run.errors)
            pictures["accuracy"] = {settings.model: charts.accuracy_charts(drawn)}
            if self.gallery and run.errors:
                pictures["gallery"] = exhibits_of_run(contents.manifest.root, run.errors.worst)
            wall_s = max(time.time() - self.started, 1e-3)
            report = replace(drawn, wall_s=wall_s, detector_scores=run.detector_scores).to_json()
        else:
            report = ModelResult(settings, RunStatistics(), None, 0).to_json()
            report["throughput"] = earlier.get("throughput", report["throughput"])
            if contents.keeps_accuracy:
                report["accuracy"] = earlier.get("accuracy")
                pictures |= {key: kept[key] for key in kept.keys() & {"accuracy", "gallery"}}
        report |= holdings(contents) | {"input": printable(contents.manifest.root)} | problem_list(contents.problems)

        of_count = [problem for problem in contents.problems if problem.stage == "count"]
        files = {}
        if counts := contents.counts:
            from streetgrid.pipeline.report.workbook import survey_workbook  # which a run has no need of

            report["counts"] = count_figures(counts, counts.surveys, names)
            pictures["counts"] = count_pictures(counts, report["counts"])
            files[WORKBOOK] = survey_workbook(counts.surveys, report["counts"])
        elif contents.interval_s and "counts" in earlier:
            report["counts"], pictures["counts"] = earlier["counts"], kept.get("counts", {})
        if "counts" in report:
            report["counts"] |= {"is_stale": contents.counts_are_stale} | problem_list(of_count)
            report["problems"]["of_count"] = len(of_count)
        return files | _files(report, pictures | {"timelines": shown}) | {PICTURES: json.dumps(pictures).encode()}


def evaluation_report(
    results: Sequence[ModelResult], datasets: Sequence[Dataset], problems: Sequence[Problem], gallery: bool, draws: bool
) -> tuple[Json, dict[str, bytes]]:
    """The figures, whose top level is the first model's, and, if it `draws`, the files."""
    first, models = results[0], {result.settings.model: result.to_json() for result in results}
    report = first.to_json() | {"models": models, "input": printable(", ".join(each.name for each in datasets[:10]))}
    report = json.loads(json.dumps(report | problem_list(problems)))
    if not draws:
        return report, {}
    pictures = {
        "accuracy": {result.settings.model: charts.accuracy_charts(result) for result in results},
        "gallery": exhibits_of_datasets(datasets, first.errors.worst) if gallery and first.errors else [],
    }
    return report, _files(report, pictures)


def _files(report: Json, pictures: Json) -> dict[str, bytes]:
    return {
        REPORT_HTML: render_page(report, pictures).encode(errors="replace"),
        REPORT_JSON: json.dumps(report, indent=2, allow_nan=False).encode() + b"\n",
    }


def _read(url: str) -> Json:
    return storage.read_json(url) if storage.info(url) else {}

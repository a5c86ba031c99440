"""The last step of a job: the tables that cover the whole output, and the report."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace

from streetgrid.pipeline.report.figures import Json, ModelResult, holdings, problem_list
from streetgrid.pipeline.report.gallery import Exhibit, exhibits_of_footage, exhibits_of_run
from streetgrid.pipeline.report.page import Charts, draw_charts, render_page, with_counts
from streetgrid.pipeline.report.wording import printable
from streetgrid.schemas.records import Problem, Work
from streetgrid.transforms import storage
from streetgrid.transforms.job import Job
from streetgrid.transforms.metrics.scores import ClassScore
from streetgrid.transforms.metrics.tally import Errors
from streetgrid.transforms.output.counted import read_count_summary, write_count_summary
from streetgrid.transforms.output.manifest import REPORT_HTML, REPORT_JSON, write_manifest
from streetgrid.transforms.output.tables import write_whole
from streetgrid.transforms.pictures import Footage
from streetgrid.transforms.summary import VideoSummary

_STAGE_ORDER = ("labels", "cameras", "probe", "decode", "time")


def write_run_report(
    job: Job,
    work: Work,
    summaries: Sequence[VideoSummary],
    passed_over: int = 0,
    unfinished: Sequence[Problem] = (),
    notes: Sequence[Problem] = (),
    camera_problems: Sequence[Problem] = (),
    label_problems: Sequence[Problem] = (),
    scores: Sequence[ClassScore] = (),
    errors: Errors | None = None,
) -> None:
    summaries = sorted(summaries, key=lambda each: each.video.name)
    recorded = (problem for each in summaries for problem in each.problems)
    problems = _in_order([*recorded, *unfinished, *notes, *camera_problems, *label_problems])
    write_whole(job.output, "videos", [each.row() for each in summaries])
    result = ModelResult(job.settings, work, 0, job.workers, scores, errors)
    gallery = exhibits_of_run(job.archive.root, errors.worst) if job.gallery and errors else []
    charts = draw_charts([result], summaries)
    result = replace(result, wall_s=max(time.time() - job.started, 1e-3))
    report = result.to_json() | holdings(summaries, passed_over, unfinished) | {"input": printable(job.archive.root)}
    _write(job.output, report, [result], problems, charts, gallery)


def write_evaluation_report(
    output: str, results: Sequence[ModelResult], footage: Sequence[Footage], notes: Sequence[str], gallery: bool
) -> Json:
    """The top-level figures are the first model's."""
    models = {result.settings.model: result.to_json() for result in results}
    write_manifest(output, "evaluate", settings=[each["settings"] for each in models.values()])
    first = results[0]
    report = first.to_json() | {"models": models, "input": printable(", ".join(each.name for each in footage[:10]))}
    exhibits = exhibits_of_footage(footage, first.errors.worst) if gallery and first.errors else []
    problems = _in_order(Problem(None, "labels", note) for note in notes)
    return _write(output, report, results, problems, draw_charts(results, []), exhibits)


def _write(
    output: str,
    report: Json,
    results: Sequence[ModelResult],
    problems: Sequence[Problem],
    charts: Charts,
    gallery: Sequence[Exhibit],
) -> Json:
    report |= problem_list(problems)
    write_whole(output, "errors", [asdict(problem) for problem in problems])
    rows = [
        {"model": result.settings.model, **row}
        for result in results
        for score in sorted(result.scores, key=lambda score: (score.camera, score.label))
        for row in score.rows.values()
    ]
    write_whole(output, "metrics", rows)
    page = render_page(report, charts, gallery)
    if counted := read_count_summary(output):
        counted["figures"]["is_stale"] |= report["throughput"]["frames"] > 0
        write_count_summary(output, counted)
        report["counts"], page = counted["figures"], with_counts(page, counted)
    storage.write(f"{output}/{REPORT_HTML}", page.encode(errors="replace"))
    storage.write_json(f"{output}/{REPORT_JSON}", report, indent=2)
    return report


def _in_order(problems: Iterable[Problem]) -> list[Problem]:
    """Without repeats, and those first that bear on all the figures."""
    distinct = {replace(problem, message=printable(problem.message)) for problem in problems}
    return sorted(distinct, key=lambda p: (_STAGE_ORDER.index(p.stage), p.video or "", p.start_s or 0, p.message))

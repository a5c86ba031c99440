"""The last step of a command: the tables that cover the whole output, and the commit of all that was staged."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from streetgrid.models.evaluation.results import Errors
from streetgrid.models.evaluation.scores import ClassScore, metrics_rows
from streetgrid.schemas.records import NOTES, Problem, RunStatistics, Video, digest_of, is_damaged, uncovered
from streetgrid.schemas.tables import COUNTED, WHOLE
from streetgrid.transforms.metrics.counts import CountLabels
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.plumbing.records import read_record, to_json
from streetgrid.transforms.plumbing.text import printable
from streetgrid.transforms.store import deriving
from streetgrid.transforms.store.counted import Counts
from streetgrid.transforms.store.deriving import Plan
from streetgrid.transforms.store.journal import Published, content_digest
from streetgrid.transforms.store.layout import WORKBOOK
from streetgrid.transforms.store.manifest import Manifest, write_manifest
from streetgrid.transforms.store.opening import placeholders
from streetgrid.transforms.store.output import Output
from streetgrid.transforms.video.clocks import unapplied_rates
from streetgrid.transforms.windows.tables import Activity, to_parquet

_STAGE_ORDER = ("labels", "cameras", "probe", "stream", "decode", "copy", "time", "count")
_METRICS = "metrics/metrics.parquet"
_OF_A_COUNT = ("tracks/", "crossings/", WORKBOOK, *(f"{name}{end}" for name in COUNTED for end in ("/", ".csv")))


class RunOutcome(NamedTuple):
    """What only the run itself knows."""

    statistics: RunStatistics
    problems: Sequence[Problem] = ()
    labelled: Sequence[str] = ()  # the names of the videos that have labels
    scores: Sequence[ClassScore] = ()
    errors: Errors | None = None  # None without labels
    detector_scores: Sequence[ClassScore] = ()  # of the detector's own boxes, in the frames that it saw


@dataclass(frozen=True)
class Contents:
    """All that a report is made from."""

    url: str
    manifest: Manifest
    videos: list[Video]
    activity: list[Activity]
    passed_over: int
    unfinished: int  # how many videos the last run could not read, or not all of
    problems: list[Problem]
    run: RunOutcome | None  # None for a command that analyses nothing
    keeps_accuracy: bool  # whether the last report's still holds
    counts: Counts | None  # if this command counts
    interval_s: int | None  # None if the output has no counts
    counts_are_stale: bool
    large_passed_over: dict[str, int] = field(default_factory=dict)  # by extension


Reporter = Callable[[Contents], dict[str, bytes]]
"""Gives the files of a report, by path."""


def publish(
    output: Output,
    plan: Plan,
    run: RunOutcome | None,
    interval_s: int | None,
    report: Reporter | None,
    labels: CountLabels | None = None,
) -> None:
    """Every window of the plan must be staged or published.

    Args:
        interval_s: None unless the windows have been counted too.
        report: without one, an earlier report is removed, as it would be out of date.
        labels: what to measure the counts against.
    """
    output.publisher.check_ownership(counting=bool(interval_s))
    before = output.publisher.read()
    is_afresh = before.generation not in (None, output.manifest.generation)
    state, new = Published() if is_afresh else before, placeholders(["detections", "frames"])
    files = {path: digest for window in plan.windows for path, digest in deriving.rows_files(window).items()}

    counts = None
    if interval_s:
        counts = Counts(output, plan, interval_s, labels)
        state = replace(state, interval_s=interval_s, counts_digest=_counts_digest(plan, interval_s))
        lines = {each.camera.name: digest_of(each.camera.lines) for each in counts.totals}
        state = replace(state, count_problems=tuple(plan.count_problems), lines_digests=lines)
        files |= {path: digest for window in plan.windows for path, digest in deriving.count_files(window).items()}
        new |= placeholders(["tracks", "crossings"]) | counts.files()
    else:
        files |= {path: digest for path, digest in state.files.items() if path.startswith(_OF_A_COUNT)}

    keeps_accuracy = not run and state.labelled_digest in (None, _labelled_digest(plan, state.labelled))
    state = _after_run(state, output, plan, run) if run else state if keeps_accuracy else _without_accuracy(state)
    if keeps_accuracy and _METRICS in state.files:
        files[_METRICS] = state.files[_METRICS]
    else:
        new |= whole_file("metrics", metrics_rows(output.settings.model, run.scores) if run else [])
    problems = in_order(_all_problems(output, plan, state))
    new |= whole_file("videos", map(_row_of, plan.videos)) | whole_file("errors", map(asdict, problems))
    new[output.catalog_path] = to_json(plan.catalog)

    if report:
        urls = [output.derived_url(deriving.activity_name(window)) for window in plan.windows]
        activity = [each for each in storage.each_of(partial(read_record, Activity), urls) if each.bins]
        is_stale = bool(state.interval_s and state.counts_digest != _counts_digest(plan, state.interval_s))
        unfinished = len({problem.video for problem in state.run_problems if problem.stage != "labels"})
        held = (plan.videos, activity, plan.catalog.passed_over, unfinished, problems)
        results = (run, keeps_accuracy, counts, state.interval_s, is_stale)
        new |= report(Contents(output.url, output.manifest, *held, *results, plan.catalog.large_passed_over))
    for path, content in new.items():
        is_there = before.files.get(path) == (digest := content_digest(content)) and storage.info(
            f"{output.url}/{path}"
        )
        files |= {path: digest} if is_there else output.publisher.stage(path, content)
    if (
        not output.archive
    ):  # a run has done so already. A count's cameras file is kept only now that it has proved to fit
        write_manifest(output.url, output.manifest)
    output.publisher.commit(replace(state, files=files), plan.pending)
    output.sweep(plan.catalog, _derived_names(plan, state.interval_s), files)


def whole_file(table: str, rows: Iterable[dict[str, Any]]) -> dict[str, bytes]:
    """The one file of `videos`, `errors` or `metrics`, by its path."""
    return {f"{table}/{table}.parquet": to_parquet([pa.Table.from_pylist(list(rows), WHOLE[table])], WHOLE[table])}


def in_order(problems: Iterable[Problem]) -> list[Problem]:
    """Without repeats, and those first that bear on all the figures."""
    distinct = {replace(problem, message=printable(problem.message)) for problem in problems}
    return sorted(distinct, key=lambda p: (_STAGE_ORDER.index(p.stage), p.video or "", p.start_s or 0, p.message))


def status_of(video: Video) -> str:
    if video.is_copy or not video.frames:
        return "copy" if video.is_copy else "unreadable"
    if uncovered(video.segments, video.version.length):
        return "incomplete"
    return "damaged" if is_damaged(video.version, video.segments) else "ok"


def _row_of(video: Video) -> dict[str, Any]:
    version, start = video.version, video.start
    return {
        "video": video.name,
        "camera": video.camera.name,
        "status": status_of(video),
        "codec": version.codec,
        "width": version.width,
        "height": version.height,
        "duration_s": version.duration_s and video.end_s,
        "frames": video.frames,
        "local_time": start.local_time,
        "recorded_at": start.recorded_at,
        "time_source": start.source,
        "timezone": start.zone,
        "present": video.present,
    }


def _all_problems(output: Output, plan: Plan, state: Published) -> Iterator[Problem]:
    for video in plan.videos:
        yield from video.notes
        if video.is_copy:
            continue
        yield from video.version.problems
        yield from (problem for segment in video.segments for problem in segment.problems_of(video.name))
        if missing := sum(stop - start for start, stop in uncovered(video.segments, video.version.length)):
            yield Problem(video.name, "decode", f"{missing} of its {video.version.length} frames are not analysed yet")
    used = {video.camera.name for video in plan.videos}
    for name in (camera.name for camera in output.cameras.listed if camera.name not in used):
        yield Problem(None, "cameras", f"the camera '{name}' matches no video")
    yield from unapplied_rates(plan.videos, output.settings.rate)
    earlier = (*state.run_problems, *state.count_problems)
    yield from (each for each in earlier if each.video is None or each.video in plan.catalog.entries)


def _after_run(state: Published, output: Output, plan: Plan, run: RunOutcome) -> Published:
    """Of the run's problems, those of labels and of unfinished videos are kept. The catalog tells the rest."""
    unfinished = {name for name, entry in plan.catalog.entries.items() if not plan.catalog.is_complete(entry.latest)}
    kept = (p for p in run.problems if p.stage == "labels" or (p.video in unfinished and p.stage not in NOTES))
    return replace(
        state,
        generation=output.manifest.generation,
        run_problems=tuple(in_order(kept)),
        labelled=tuple(run.labelled),
        labelled_digest=_labelled_digest(plan, run.labelled),
    )


def _without_accuracy(state: Published) -> Published:
    message = "the labelled videos or their cameras have changed; for their accuracy, repeat streetgrid run --labels"
    problems = (*(each for each in state.run_problems if each.stage != "labels"), Problem(None, "labels", message))
    return replace(state, run_problems=problems, labelled=(), labelled_digest=None)


def _labelled_digest(plan: Plan, names: Sequence[str]) -> str:
    wanted = set(names)
    return digest_of(
        [(v.name, v.version.key, v.camera.name, v.camera.masks, v.camera.size) for v in plan.videos if v.name in wanted]
    )


def _counts_digest(plan: Plan, interval_s: int) -> str:
    return digest_of([window.counts_digest(interval_s) for window in plan.windows])


def _derived_names(plan: Plan, interval_s: int | None) -> Iterator[str]:
    for window in plan.windows:
        yield from (deriving.activity_name(window), deriving.tracks_name(window))
        if interval_s:
            yield deriving.totals_name(window, interval_s)

"""The jobs that write to an output."""

import logging
import time
from collections.abc import Mapping, Sequence
from datetime import timedelta
from functools import partial
from typing import Any

from streetgrid.models.catalog import is_path
from streetgrid.pipeline import graph
from streetgrid.pipeline.geojson import check_geojson, write_geojson
from streetgrid.pipeline.progress import Progress, showing_progress
from streetgrid.pipeline.report.compose import OutputReport
from streetgrid.pipeline.runners.base import Build, LocalRunner, Runner
from streetgrid.pipeline.runners.choice import choose_runner
from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.values import number
from streetgrid.transforms.counting.intervals import parse_interval
from streetgrid.transforms.counting.refusals import ADVISED_FPS, LEAST_FPS
from streetgrid.transforms.datasets.options import label_options
from streetgrid.transforms.metrics.counts import CountLabels
from streetgrid.transforms.metrics.segments import VideoLabels
from streetgrid.transforms.observing.options import check, checked_device, model_name
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.plumbing.names import is_system_path
from streetgrid.transforms.plumbing.storage import Location
from streetgrid.transforms.store.deriving import matching_videos
from streetgrid.transforms.store.layout import REPORT_JSON
from streetgrid.transforms.store.opening import for_deriving, for_run, stored_catalog, writing
from streetgrid.transforms.store.output import Output

Report = dict[str, Any]

log = logging.getLogger(__name__)


def run(
    input: Location,
    output: Location,
    *,
    model: Location | None = None,
    cameras: Location | None = None,
    overwrite: bool = False,
    moved: bool = False,
    labels: Location | None = None,
    label_format: str | None = None,
    map_class: Mapping[str, str] | Sequence[str] = (),
    first_frame: int | None = None,
    start_frame: int | None = None,
    frame_step: int | None = None,
    gallery: bool = False,
    device: str = "auto",
    nvdec: bool = False,
    workers: int | None = None,
    segment_seconds: float | None = None,
    beam_options: Sequence[str] = (),
    progress: Progress = False,
    started: float | None = None,
    **settings: Any,
) -> Report:
    """Detects the objects in an archive's new videos, and brings the output's tables and report up to date.

    Each keyword is the option of `streetgrid run` of that name. One that is left out takes the output's stored value.

    Args:
        input: a video, a folder or a glob; local or an fsspec URL.
        output: a new folder, or an output to add to.
        map_class: such as `{"tram": "bus"}`.
        beam_options: such as `["--runner=FlinkRunner"]`.
        progress: whether to draw a bar on standard error, or a function to call with each `Phase` instead.
        started: the `time.time()` from which the report's wall time counts, if not now.
        **settings: `fps`, `detect_fps`, `per_frame`, `min_score`, `size`, `nms`, `nms_iou`, `nms_vehicle_iou`,
            `nms_lambda`, `timezone`, `path_timezone`, `time_pattern`, `container_time` and `rate`.

    Returns:
        The content of report.json. It is empty if Beam was told not to wait for the job.

    Raises:
        UsageError: for a mistake in the arguments or in a file that they name, before anything is written.
        StreetgridError: if the job fails. What it has committed stays, and the same call carries on.
    """
    started, device = started or time.time(), checked_device(device)
    segment_seconds = check("segment_seconds", segment_seconds, number(float, above=0))
    if gallery and labels is None:
        raise UsageError("--gallery shows mistakes against labels, so it needs --labels")
    runner = choose_runner(beam_options, workers, device)
    named = None if model is None else model_name(model)
    places = {
        "INPUT": input,
        "--output": output,
        "--labels": labels,
        "--model": named if is_path(named or "street") else None,
    }
    runner.check_places({key: storage.canonical(place) for key, place in places.items() if place is not None})
    opened = for_run(
        output,
        input,
        model=named,
        cameras=cameras,
        overwrite=overwrite,
        moved=moved,
        device=device,
        threads=runner.workers if runner.is_local else None,
        is_here=runner.is_on_this_machine,
        on_cluster=not runner.is_local,
        **settings,
    )
    assert opened.archive
    assert opened.model
    classes, found = opened.settings.class_list, None
    reading = label_options(classes, label_format, map_class, first_frame, None, start_frame, frame_step)
    if labels is not None:
        names = {file.name for file in opened.archive.videos(opened.url)} | stored_catalog(opened).entries.keys()
        found = VideoLabels.find(storage.canonical(labels), sorted(names), reading, opened.archive.root)
    report = OutputReport(started, runner.workers, gallery)
    with writing(opened, outlives_command=not runner.waits):
        if runner.is_on_this_machine:
            name, count = opened.settings.model, runner.workers
            log.info("Running %s on %s with %d worker%s", name, opened.model.device, count, "s" * (count > 1))
        options = {
            "workers": runner.workers,
            "segment_seconds": segment_seconds,
            "labels": found,
            "nvdec": nvdec,
        }
        return _execute(runner, opened, partial(graph.build_run, output=opened, report=report, **options), progress)


def count(
    output: Location,
    *,
    cameras: Location | None = None,
    interval: str | timedelta = "15min",
    labels: Location | None = None,
    label_format: str | None = None,
    map_class: Mapping[str, str] | Sequence[str] = (),
    first_frame: int | None = None,
    start_frame: int | None = None,
    frame_step: int | None = None,
    geojson: Location | None = None,
    workers: int | None = None,
    beam_options: Sequence[str] = (),
    progress: Progress = False,
) -> Report:
    """Tracks an output's detections, and counts them at lines and in zones. It runs no detector.

    Args:
        output: the folder of a run.
        cameras: a cameras file. By default, the one that the output was last given.
        interval: such as `5min` or `1h`, or a `timedelta`. It must divide a day.
        labels: a tally, labelled tracks or checks, against which `counts.accuracy` then gives the error.
        geojson: a file for the tracks of the cameras whose ground points have degrees.

    Returns:
        The content of report.json, with the totals under `counts`. The other arguments and the errors are as for `run`.
    """
    interval_s, runner = check("interval", interval, parse_interval), choose_runner(beam_options, workers)
    places = {
        key: storage.canonical(place) for key, place in (("OUT", output), ("--labels", labels)) if place is not None
    }
    runner.check_places(places)
    opened = for_deriving(output, cameras, on_cluster=not runner.is_local)
    if (fps := opened.settings.fps) and fps < LEAST_FPS:
        raise UsageError(f"{opened.url} was made with --fps {fps:g}, too few to track; run with --fps 5 or more")
    if fps and fps < ADVISED_FPS:
        log.info("With --fps %g, fast vehicles and crowds will be miscounted; 5 or more is advised", fps)
    classes, found = opened.settings.class_list, None
    reading = label_options(classes, label_format, map_class, first_frame, None, start_frame, frame_step)
    if labels is not None:
        names = sorted(stored_catalog(opened).entries)
        found = CountLabels.find(places["--labels"], names, classes, reading, opened.manifest.root)
        for problem in found.tracks.problems if found.tracks else ():
            log.warning("Note: %s", problem.message)
    if geojson is not None:
        if not runner.waits:
            raise UsageError("--geojson is written when the job ends, so it needs a job that is waited for")
        check_geojson(storage.canonical(geojson), opened)
    build = partial(graph.build_derive, output=opened, report=OutputReport(), interval_s=interval_s, labels=found)
    with writing(opened, counting=True, outlives_command=not runner.waits):
        report = _execute(runner, opened, build, progress)
        if geojson is not None:
            write_geojson(storage.canonical(geojson), opened)
        return report


def forget(output: Location, video: str | Sequence[str], *, progress: Progress = False) -> dict[str, bool]:
    """Removes all that an output holds of some videos: their rows in every table, and their observations.

    Args:
        output: the folder of a run.
        video: names as in the `videos` table, or globs of them. A folder means all that is in it.

    Returns:
        For each forgotten video, whether it is still in the archive, where the next run will find it again.
    """
    with writing(opened := for_deriving(output)):
        names = matching_videos(opened, [video] if isinstance(video, str) else video)
        _publish_again(opened, set(names), progress)
    return {name: not is_system_path(name) and bool(storage.info(f"{opened.manifest.root}/{name}")) for name in names}


def upgrade(output: Location) -> None:
    """Brings an output to the present format, as any job on it would first."""
    with writing(opened := for_deriving(output)):
        _publish_again(opened, set(), progress=True)


def _publish_again(output: Output, forget: set[str], progress: Progress) -> None:
    """With counts, if it has any."""
    interval_s = output.publisher.read().interval_s
    output.publisher.check_ownership(counting=bool(interval_s))
    build = partial(graph.build_derive, output=output, report=OutputReport(), interval_s=interval_s, forget=forget)
    _execute(LocalRunner(), output, build, progress)


def _execute(runner: Runner, output: Output, build: Build, progress: Progress) -> Report:
    with showing_progress(output.monitor, runner.is_local and progress):
        runner.run(build, output.monitor)
    return storage.read_json(f"{output.url}/{REPORT_JSON}") if runner.waits else {}

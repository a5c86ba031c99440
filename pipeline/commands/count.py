"""Track the stored detections, and count them at lines and in zones. Decodes nothing."""

import argparse
import contextlib
import logging

from streetgrid.models.arguments import number
from streetgrid.pipeline import options as shared
from streetgrid.pipeline.progress import showing_progress
from streetgrid.pipeline.report.closing import closing_counts
from streetgrid.schemas.errors import UsageError
from streetgrid.transforms.cameras.file import Camera, read_cameras
from streetgrid.transforms.counting.intervals import parse_interval
from streetgrid.transforms.counting.job import CountJob
from streetgrid.transforms.monitor import monitor_of
from streetgrid.transforms.output.counted import last_cameras_file, read_count_summary, remember_cameras_file
from streetgrid.transforms.output.lease import lease
from streetgrid.transforms.output.manifest import require_run

LEAST_FPS, ADVISED_FPS = 2, 5

log = logging.getLogger(__name__)


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Beam's own options, such as --runner=FlinkRunner, may follow."
    add = parser.add_argument
    add("output", type=shared.location, metavar="OUT", help="an output of streetgrid run")
    add("--cameras", type=shared.location, metavar="FILE.toml", help="lines and zones (default: the file last given)")
    add("--interval", type=shared.checked(parse_interval), default="15min", help="such as 5min or 1h (default 15min)")
    add("--workers", type=number(int, least=1, most=1024), metavar="N", help="default: one per core")


def main(options: argparse.Namespace) -> int:
    manifest = require_run(options.output)
    fps, cameras_file = manifest["settings"]["fps"], options.cameras or last_cameras_file(options.output)
    if fps and fps < LEAST_FPS:
        raise UsageError(f"{options.output} was made with --fps {fps:g}, too few to track; run with --fps 5 or more")
    cameras = read_cameras(cameras_file) if cameras_file else ()
    from streetgrid.pipeline import graph
    from streetgrid.pipeline.runners.choice import choose_runner

    runner = choose_runner(options)
    runner.check_places({"OUT": options.output})
    if fps and fps < ADVISED_FPS:
        log.info("With --fps %g, fast vehicles and crowds will be miscounted; 5 or more is advised", fps)
    _note_unused_masks(cameras, manifest)
    job = CountJob(options.output, cameras, cameras_file, options.interval, fps, on_cluster=not runner.is_local)
    monitor = monitor_of(job.run_id)
    with lease(job, outlives_command=not runner.waits):
        with showing_progress(monitor) if runner.is_local else contextlib.nullcontext():
            runner.run(lambda root: graph.build_count(root, job), monitor)
        if cameras_file:
            remember_cameras_file(job.output, cameras_file)
        summary = read_count_summary(job.output) if runner.waits else None
    print(closing_counts(summary["figures"], job.output) if summary else f"Submitted. See {job.output} when it ends")
    return 0


def _note_unused_masks(cameras: tuple[Camera, ...], manifest: dict) -> None:
    applied = {each["name"]: [tuple(map(tuple, mask)) for mask in each["masks"]] for each in manifest["cameras"]}
    for camera in cameras:
        if not set(camera.masks) <= set(applied.get(camera.name, ())):
            log.info("The new masks of '%s' are not applied: masks take effect in streetgrid run", camera.name)

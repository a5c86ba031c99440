"""Detect objects in video, and write Parquet tables and a report."""

import argparse
import contextlib
import logging

from streetgrid.models.arguments import number
from streetgrid.models.catalog import is_path, open_model
from streetgrid.models.devices import choose_device, count_cores
from streetgrid.pipeline import options as shared
from streetgrid.pipeline.progress import showing_progress
from streetgrid.pipeline.report.closing import closing_summary
from streetgrid.schemas.errors import UsageError
from streetgrid.transforms import storage
from streetgrid.transforms.cameras.clock import zone_name
from streetgrid.transforms.cameras.file import read_cameras
from streetgrid.transforms.cameras.spellings import compile_pattern
from streetgrid.transforms.job import Job, Settings
from streetgrid.transforms.loading import ModelLoader
from streetgrid.transforms.metrics.segments import with_labels
from streetgrid.transforms.monitor import monitor_of
from streetgrid.transforms.output.counted import remember_cameras_file
from streetgrid.transforms.output.lease import lease
from streetgrid.transforms.output.ledger import Ledger
from streetgrid.transforms.output.manifest import REPORT_HTML, REPORT_JSON, claim, prepare_output
from streetgrid.transforms.video.listing import Archive
from streetgrid.transforms.video.supervisor import start_decoders

SOME_VIDEO_UNREAD = 3

log = logging.getLogger(__name__)


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Beam's own options, such as --runner=FlinkRunner, may follow."
    add = parser.add_argument
    add("input", type=shared.location, metavar="INPUT", help="a video, a folder or a glob; local or an fsspec URL")
    add("--output", type=shared.location, required=True, metavar="OUT", help="a new folder, or an output to add to")
    add("--labels", type=shared.location, metavar="PATH", help="a folder that mirrors INPUT, or one video's label file")
    add("--model", type=shared.model_name, default="street", metavar="NAME", help=shared.MODEL_HELP)
    add("--fps", type=number(float, above=0), metavar="N", help="analyse N frames a second, not all")
    add("--segment-seconds", type=number(float, above=0), metavar="S", help="the unit of work (default: up to 300)")
    add("--overwrite", action="store_true", help="first remove what streetgrid wrote in OUT")
    add("--moved", action="store_true", help="INPUT is the archive that OUT was made from, in a new place")
    add("--gallery", action="store_true", help="show the worst mistakes in the report, as pictures")
    add("--no-nvdec", action="store_true", help="decode on the CPU, even where a GPU detects")
    add = parser.add_argument_group("when and where").add_argument
    add("--cameras", type=shared.location, metavar="FILE.toml", help="cameras' videos, time zones and masks")
    add("--timezone", type=shared.checked(zone_name), metavar="ZONE", help="of the times in file names: Europe/London")
    add("--time-pattern", type=_time_pattern, metavar="PATTERN", help="how paths spell the time: %%d-%%m-%%Y_%%H%%M%%S")
    add("--container-time", action="store_true", help="use the container's creation time where the path has none")
    shared.add_detection_options(parser)
    shared.add_label_options(parser, images=False)


@shared.checked
def _time_pattern(text: str) -> str:
    compile_pattern(text)
    return text


def main(options: argparse.Namespace) -> int:
    if options.gallery and not options.labels:
        raise UsageError("--gallery shows mistakes against labels, so it needs --labels")
    if not options.extra:  # a local run, whose decoders can load while Beam does
        start_decoders(min(options.workers or count_cores(), count_cores()))
    from streetgrid.pipeline import graph
    from streetgrid.pipeline.runners.choice import choose_runner

    runner = choose_runner(options, options.device)
    local, workers, model_place = runner.is_local, runner.workers, options.model if is_path(options.model) else None
    runner.check_places(
        {"INPUT": options.input, "--output": options.output, "--labels": options.labels, "--model": model_place}
    )
    archive = Archive.of(options.input)
    next(archive.videos(options.output))
    model = open_model(options.model)
    device = choose_device(options.device, model.supports_cuda) if runner.is_on_this_machine else options.device
    settings = Settings(
        options.model,
        model.digest,
        shared.chosen_nms(model.nms, options),
        options.min_score,
        options.fps,
        options.timezone,
        options.time_pattern,
        options.container_time,
    )
    job = Job(
        archive,
        options.output,
        settings,
        read_cameras(options.cameras) if options.cameras else (),
        label_options=shared.label_options(options),
        workers=workers,
        segment_seconds=options.segment_seconds,
        read_ahead=workers > 1 or device != "cpu" or not local,  # one worker keeps to one core
        gallery=options.gallery,
        on_cluster=not local,
        nvdec=not options.no_nvdec,
        started=options.started,
    )
    claim(job.output, "run")
    job, notes = with_labels(job, options.labels) if options.labels else (job, [])
    load = ModelLoader(options.model, settings.model_digest, device, workers if local else None)

    monitor = monitor_of(job.run_id)
    with lease(job, outlives_command=not runner.waits):
        prepare_output(job, options.overwrite, options.moved)
        if options.cameras:
            remember_cameras_file(job.output, options.cameras)
        broken = Ledger(job.output).sweep()
        if runner.is_on_this_machine:
            log.info("Running %s on %s with %d worker%s", options.model, device, workers, "s" * (workers > 1))
        with showing_progress(monitor) if local else contextlib.nullcontext():
            runner.run(lambda root: graph.build(root, job, load, broken, notes), monitor)
        if not runner.waits:
            print(f"Submitted. The job ends by writing {job.output}/{REPORT_HTML}")
            return 0
        report = storage.read_json(f"{job.output}/{REPORT_JSON}")
    print(closing_summary(report, job.output))
    return SOME_VIDEO_UNREAD if report["videos"]["unfinished"] else 0

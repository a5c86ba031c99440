"""Score one or more models on labelled images or video."""

import argparse
import logging
import uuid

from streetgrid.models.catalog import open_model
from streetgrid.models.devices import choose_device, count_cores
from streetgrid.pipeline import options as shared
from streetgrid.pipeline.progress import showing_progress
from streetgrid.pipeline.report.closing import closing_summary
from streetgrid.schemas.errors import UsageError
from streetgrid.transforms.job import Settings
from streetgrid.transforms.monitor import monitor_of
from streetgrid.transforms.output.manifest import claim
from streetgrid.transforms.pictures import find_footage, notes_on

log = logging.getLogger(__name__)


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("labels", type=shared.location, nargs="+", metavar="LABELS", help="label files, or folders that hold some")
    add("--output", type=shared.location, required=True, metavar="OUT", help="a folder for the report")
    add("--model", type=shared.model_name, action="extend", nargs="+", metavar="NAME", help=shared.MODEL_HELP)
    add("--gallery", action="store_true", help="show the worst mistakes in the report, as pictures")
    shared.add_detection_options(parser)
    shared.add_label_options(parser, images=True)


def main(options: argparse.Namespace) -> int:
    from streetgrid.pipeline.comparison import evaluate_model
    from streetgrid.pipeline.report.write import write_evaluation_report

    claim(options.output, "evaluate")
    models = {name: open_model(name) for name in options.model or ["street"]}
    devices = {name: choose_device(options.device, model.supports_cuda) for name, model in models.items()}
    footage = find_footage(options.labels, shared.label_options(options))
    if not any(len(each.frames) for each in footage):
        raise UsageError(f"the labels {footage[0].found.origin} cover no frame that their video has")

    results, workers = [], options.workers or count_cores()
    for name, model in models.items():  # one at a time, so that each has the machine to itself when it is timed
        log.info("Evaluating %s on %s", name, devices[name])
        settings = Settings(name, model.digest, shared.chosen_nms(model.nms, options), options.min_score)
        detector, run_id = model.load(devices[name], workers), uuid.uuid4().hex
        with showing_progress(monitor_of(run_id)):
            results.append(evaluate_model(footage, settings, detector, workers, run_id))
    report = write_evaluation_report(options.output, results, footage, notes_on(footage), options.gallery)
    print(closing_summary(report, options.output))
    return 0

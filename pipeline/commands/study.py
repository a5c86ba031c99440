"""Compare person detectors at overlaps 0.5, 0.3 and 0.1, as Tabor et al. (2015) did."""

import argparse
import logging
from dataclasses import replace

from streetgrid.models.arguments import number
from streetgrid.models.catalog import PEOPLE, open_model
from streetgrid.models.devices import choose_device, count_cores
from streetgrid.models.nms import Nms
from streetgrid.pipeline import options as shared
from streetgrid.pipeline.progress import showing_progress
from streetgrid.schemas.classes import PERSON
from streetgrid.schemas.errors import UsageError
from streetgrid.transforms.monitor import Monitor
from streetgrid.transforms.output.manifest import claim
from streetgrid.transforms.pictures import find_footage, notes_on
from streetgrid.transforms.study import match_under_rules

PAPERS_OVERLAP = 0.2
USUAL_OVERLAPS = {"acf": 0.65, "dpm": 0.5}  # the NMS that their authors' code ships with

log = logging.getLogger(__name__)


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("labels", type=shared.location, nargs="+", metavar="LABELS", help="label files, or folders that hold some")
    add("--output", type=shared.location, required=True, metavar="OUT", help="a folder for the chart and the figures")
    add(
        "--model",
        type=shared.model_name,
        action="extend",
        nargs="+",
        metavar="NAME",
        help="default: all three, and street",
    )
    add("--step", type=number(int, least=1), default=1, metavar="N", help="take every Nth picture")
    add("--device", choices=["auto", "cpu"], default="auto")
    shared.add_label_options(parser, images=True)


def main(options: argparse.Namespace) -> int:
    from streetgrid.pipeline.report.study import Entry, write_study

    claim(options.output, "study")
    models = {name: open_model(name) for name in options.model or [*PEOPLE, "street"]}
    footage = find_footage(options.labels, shared.label_options(options))
    for note in notes_on(footage):
        log.warning("Note: %s", note)
    peopled = [each for each in footage if PERSON in each.found.labels.declared]
    chosen, entries = [(each, each.frames[:: options.step].tolist()) for each in peopled], []
    for name, model in models.items():
        log.info("Running %s", name)
        rules, monitor = _rules(model.nms, getattr(getattr(model, "record", None), "architecture", "")), Monitor()
        detector = model.load(choose_device(options.device, model.supports_cuda), count_cores())
        monitor.add(frames_planned=sum(len(frames) for _, frames in chosen))
        with showing_progress(monitor):
            results = match_under_rules(detector, rules, chosen, monitor)
        if "person" not in results[model.nms] or not results[model.nms]["person"].objects.any():
            raise UsageError(f"the labels {footage[0].found.origin} hold no person")
        entries += [Entry(name, rule, rule == model.nms, results[rule]["person"]) for rule in rules]
    print(write_study(options.output, entries))
    return 0


def _rules(own: Nms, architecture: str) -> list[Nms]:
    others = [PAPERS_OVERLAP, USUAL_OVERLAPS[architecture]] if architecture in USUAL_OVERLAPS else []
    return list(dict.fromkeys([own, *(replace(own, iou=overlap) for overlap in others)]))

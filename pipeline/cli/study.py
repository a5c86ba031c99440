"""`streetgrid study`."""

import argparse
import logging
from dataclasses import replace

from streetgrid.models.catalog import PEOPLE, load_predictor, open_model
from streetgrid.models.devices import choose_device
from streetgrid.models.nms import Nms
from streetgrid.models.training.arguments import number
from streetgrid.pipeline.cli import options as shared
from streetgrid.pipeline.progress import showing_progress
from streetgrid.schemas.errors import UsageError
from streetgrid.transforms.datasets.pictures import find_datasets, notes_on
from streetgrid.transforms.metrics.study import match_under_rules
from streetgrid.transforms.observing.options import model_name
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.plumbing.monitor import Monitor
from streetgrid.transforms.store.manifest import claim

PAPERS_OVERLAP = 0.2
USUAL_OVERLAPS = {"acf": 0.65, "dpm": 0.5}  # the NMS that their authors' code ships with

log = logging.getLogger(__name__)


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("labels", type=storage.canonical, nargs="+", metavar="LABELS", help="label files, or folders that hold some")
    add("--output", type=storage.canonical, required=True, metavar="OUT", help="a folder for the chart and the figures")
    add(
        "--model",
        type=model_name,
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
    class_lists = dict.fromkeys(model.classes for model in models.values())
    labelled = {each: find_datasets(options.labels, shared.reading_labels(options, each)) for each in class_lists}
    for note in notes_on(next(iter(labelled.values()))):
        log.warning("Note: %s", note)
    entries = []
    for name, model in models.items():
        datasets, person = labelled[model.classes], model.classes.number_of("person")
        if person is None:
            raise UsageError(f"the model {name} has no class for people")
        peopled = [each for each in datasets if person in each.found.labels.declared]
        chosen, label = [(each, each.frames[:: options.step].tolist()) for each in peopled], model.classes.names[person]
        log.info("Running %s", name)
        rules, monitor = _rules(model.nms, getattr(getattr(model, "record", None), "architecture", "")), Monitor()
        predictor = load_predictor(model, choose_device(options.device, model.supports_cuda))
        monitor.add(frames_planned=sum(len(frames) for _, frames in chosen))
        with showing_progress(monitor):
            results = match_under_rules(predictor, rules, chosen, monitor)
        if label not in results[model.nms] or not results[model.nms][label].objects.any():
            raise UsageError(f"the labels {datasets[0].found.origin} hold no person")
        entries += [Entry(name, rule, rule == model.nms, results[rule][label]) for rule in rules]
    print(write_study(options.output, entries))
    return 0


def _rules(own: Nms, architecture: str) -> list[Nms]:
    others = [PAPERS_OVERLAP, USUAL_OVERLAPS[architecture]] if architecture in USUAL_OVERLAPS else []
    return list(dict.fromkeys([own, *(replace(own, iou=overlap) for overlap in others)]))

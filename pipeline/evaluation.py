"""Scoring models, or their predictions, on labelled pictures. It runs in this process, one model at a time."""

import logging
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsList, AsSingleton

from streetgrid.models.catalog import open_model
from streetgrid.models.devices import choose_device
from streetgrid.models.evaluation.scores import metrics_rows, score
from streetgrid.models.loading import ModelLoader, choose_settings
from streetgrid.pipeline.progress import showing_progress
from streetgrid.pipeline.report.compose import evaluation_report
from streetgrid.pipeline.report.figures import Json, ModelResult
from streetgrid.pipeline.runners.base import LocalRunner
from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.records import Problem, RunStatistics
from streetgrid.schemas.settings import Settings
from streetgrid.transforms.datasets.options import label_options
from streetgrid.transforms.datasets.pictures import Dataset, find_datasets, notes_on
from streetgrid.transforms.evaluate import EvaluateChunks, EvaluateModel
from streetgrid.transforms.metrics.predictions import is_predictions, match_predictions
from streetgrid.transforms.observing.options import OF_DETECTION, checked_device, checked_options, model_name
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.plumbing.monitor import Monitor
from streetgrid.transforms.plumbing.processes import PerProcess
from streetgrid.transforms.plumbing.storage import Location
from streetgrid.transforms.store.manifest import claim, write_header
from streetgrid.transforms.store.publishing import in_order, whole_file

log = logging.getLogger(__name__)


def evaluate(
    labels: Location | Sequence[Location],
    output: Location | None = None,
    *,
    model: Location | Sequence[Location] = "street",
    label_format: str | None = None,
    map_class: Mapping[str, str] | Sequence[str] = (),
    first_frame: int | None = None,
    start_frame: int | None = None,
    frame_step: int | None = None,
    images: Location | None = None,
    gallery: bool = False,
    device: str = "auto",
    workers: int | None = None,
    progress: bool = False,
    **settings: Any,
) -> Json:
    """Scores one or more models on labelled images or video.

    Each keyword is the option of `streetgrid evaluate` of that name.

    Args:
        labels: label files, or folders that hold some.
        output: a folder for the report and the `metrics` table. Without one, nothing is written.
        model: as for `run`, or a JSON file of COCO results that were made elsewhere; or several of those.
        **settings: `fps`, `min_score`, `size`, `nms`, `nms_iou`, `nms_vehicle_iou` and `nms_lambda`.

    Returns:
        The content of report.json. `models` has each model's figures, and the top level repeats the first one's.
    """
    url, given = (
        None if output is None else storage.canonical(output),
        checked_options(settings, (*OF_DETECTION, "fps")),
    )
    device, runner = checked_device(device), LocalRunner(workers)
    if url:
        claim(url, "evaluate")
    chosen, loaders = {}, {}
    for name in map(model_name, _listed(model)):
        if is_predictions(name):
            chosen[name] = Settings(name, **{key: given[key] for key in given.keys() & {"min_score", "fps"}})
        else:
            chosen[name] = choose_settings(name, opened := open_model(name), given)
            loaders[name] = ModelLoader(name, chosen[name], choose_device(device, opened.supports_cuda), runner.workers)
    reading = {
        classes: label_options(classes, label_format, map_class, first_frame, images, start_frame, frame_step)
        for classes in (each.class_list for each in chosen.values())
    }
    places = list(map(storage.canonical, _listed(labels)))
    labelled = {key: [d.sampled(given.get("fps")) for d in find_datasets(places, how)] for key, how in reading.items()}
    datasets = next(iter(labelled.values()))
    if not any(len(each.frames) for each in datasets):
        raise UsageError(f"the labels {datasets[0].found.origin} cover no frame that their video has")

    results, notes = {}, [note for each in labelled.values() for note in notes_on(each)]
    for name in sorted(chosen, key=loaders.__contains__):  # predictions first, as a mistake in them stops all
        classes = chosen[name].class_list
        if name in loaders:
            results[name] = _run_model(loaders[name], labelled[classes], runner, progress)
        else:
            matched, left_out = match_predictions(name, labelled[classes], reading[classes], chosen[name].min_score)
            frames, scores = len(labelled[classes][0].frames), score([matched], chosen[name].min_score)
            results[name] = ModelResult(chosen[name], RunStatistics(frames), None, 0, scores, matched.errors)
            notes += left_out
    problems = in_order(Problem(None, "labels", note) for note in notes)
    report, files = evaluation_report([results[name] for name in chosen], datasets, problems, gallery, draws=bool(url))
    if url:
        write_header(url, "evaluate", settings=[asdict(each) for each in chosen.values()])
        rows = (row for name in chosen for row in metrics_rows(name, results[name].scores))
        for path, content in (
            whole_file("errors", map(asdict, problems)) | whole_file("metrics", rows) | files
        ).items():
            storage.write(f"{url}/{path}", content)
    return report


def _listed(given: Location | Sequence[Location]) -> Sequence[Location]:
    return [given] if isinstance(given, str | os.PathLike) else given


class _Results(dict[str, Any]):
    """A plain dict can't be shared by Beam, whose references are weak."""


def _run_model(load: ModelLoader, datasets: Sequence[Dataset], runner: LocalRunner, progress: bool) -> ModelResult:
    log.info("Evaluating %s on %s", load.settings.model, load.device)
    monitor, kept = Monitor(), PerProcess(_Results)
    evaluator, results = EvaluateChunks(load, load.settings, monitor), kept.get()
    evaluator.detector.get()  # before the clock starts

    def build(root: beam.Pipeline) -> None:
        scores, mistakes, statistics = root | EvaluateModel(list(datasets), evaluator)
        statistics | beam.Map(_keep, kept, scores=AsList(scores), errors=AsSingleton(mistakes))

    started = time.monotonic()
    monitor.add(frames_planned=sum(len(each.frames) for each in datasets))
    with showing_progress(monitor, progress):
        runner.run(build, monitor)
    return ModelResult(load.settings, wall_s=time.monotonic() - started, workers=runner.workers, **results)


def _keep(statistics: RunStatistics, kept: PerProcess, **results: Any) -> None:
    kept.get().update(statistics=statistics, **results)

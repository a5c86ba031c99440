"""The graph of `streetgrid evaluate`, which runs locally, once per model."""

import time
from collections.abc import Sequence
from functools import partial
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsList, AsSingleton

from streetgrid.models.detector import Detector
from streetgrid.pipeline.report.figures import ModelResult
from streetgrid.pipeline.runners.base import LocalRunner
from streetgrid.schemas.records import Work
from streetgrid.transforms.dofns.evaluating import WORK, EvaluateChunks
from streetgrid.transforms.dofns.scoring import Score
from streetgrid.transforms.evaluation import chunks
from streetgrid.transforms.job import Settings
from streetgrid.transforms.monitor import monitor_of
from streetgrid.transforms.pictures import Footage

# Beam copies its functions, so the loaded model and the results pass through here, by run.
_detectors: dict[str, Detector] = {}
_results: dict[str, dict[str, Any]] = {}


def evaluate_model(
    footage: Sequence[Footage], settings: Settings, detector: Detector, workers: int, run_id: str
) -> ModelResult:
    def build(root: beam.Pipeline) -> None:
        evaluate = EvaluateChunks(run_id, partial(_detector_of, run_id), settings.nms, settings.min_score)
        parts = [chunk for each in footage for chunk in chunks(each)]
        done = root | beam.Create(parts) | beam.ParDo(evaluate).with_outputs(WORK, main="tallies")
        scores, errors = done.tallies | Score(settings.min_score)
        work = done[WORK] | "TotalWork" >> beam.CombineGlobally(Work.total)
        work | beam.Map(_keep, run_id, scores=AsList(scores), errors=AsSingleton(errors))

    monitor, started = monitor_of(run_id), time.monotonic()
    monitor.add(frames_planned=sum(len(each.frames) for each in footage))
    _detectors[run_id] = detector
    try:
        LocalRunner(workers).run(build, monitor)
    finally:
        del _detectors[run_id]
    return ModelResult(settings, wall_s=time.monotonic() - started, workers=workers, **_results.pop(run_id))


def _detector_of(run_id: str) -> Detector:
    return _detectors[run_id]


def _keep(work: Work, run_id: str, **results: Any) -> None:
    _results[run_id] = {"work": work, **results}

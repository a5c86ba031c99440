"""The Beam graphs of `run`, `count` and `forget`, which are the same on every runner."""

from collections.abc import Collection

import apache_beam as beam

from streetgrid.transforms.detect import DetectObjects
from streetgrid.transforms.metrics.counts import CountLabels
from streetgrid.transforms.metrics.segments import VideoLabels
from streetgrid.transforms.output import PublishTables, WriteOutput
from streetgrid.transforms.read import ReadNewVideos
from streetgrid.transforms.store.output import Output
from streetgrid.transforms.store.publishing import Reporter


def build_run(
    root: beam.Pipeline,
    output: Output,
    report: Reporter,
    workers: int,
    segment_seconds: float | None,
    labels: VideoLabels | None,
    nvdec: bool,
) -> None:
    segments = root | ReadNewVideos(output, workers=workers, segment_seconds=segment_seconds, labels=labels)
    segments | DetectObjects(output, nvdec=nvdec, tabulate=False) | WriteOutput(output, labels, report)


def build_derive(
    root: beam.Pipeline,
    output: Output,
    report: Reporter,
    interval_s: int | None,
    forget: Collection[str] = (),
    labels: CountLabels | None = None,
) -> None:
    root | "Start" >> beam.Impulse() | PublishTables(output, interval_s, forget, report=report, count_labels=labels)

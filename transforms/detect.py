"""From segments to what a detector sees in them."""

from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

import apache_beam as beam
import pyarrow as pa
from apache_beam.metrics import Metrics
from apache_beam.pvalue import TaggedOutput

from streetgrid.models.catalog import open_model
from streetgrid.models.detector import Detector
from streetgrid.models.loading import ModelLoader, choose_settings
from streetgrid.schemas.observations import Observation
from streetgrid.schemas.records import Problem
from streetgrid.schemas.settings import Settings
from streetgrid.transforms.base import WithNamedOutputs
from streetgrid.transforms.observing.observe import observe_segment
from streetgrid.transforms.observing.options import OF_DETECTION, OF_PACE, checked_device, checked_options, model_name
from streetgrid.transforms.observing.planning import SegmentTask
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.plumbing.processes import PerProcess
from streetgrid.transforms.store.output import Output, working_on
from streetgrid.transforms.windows.tables import boxes_table, frames_table, observed_frames, with_camera


class Found(NamedTuple):
    """The outputs of `DetectObjects`. The tables are pyarrow's, one for each segment, with an output's columns."""

    detections: beam.PCollection  # a row for each box
    frames: beam.PCollection  # a row for each analysed frame, also where nothing was found
    errors: beam.PCollection  # a `Problem` for each thing that went wrong, or that can't be known
    observations: beam.PCollection  # an `Observation` for each segment, to track or to store


class Observed(NamedTuple):
    """`Found`, less its tables."""

    errors: beam.PCollection
    observations: beam.PCollection


class DetectObjects(WithNamedOutputs):
    """Decodes the segments of `ReadVideos` or `ReadNewVideos`, and finds the objects in their frames.

    Args:
        model: as for `--model`. Or an open output, whose model and settings then hold.
        device: `cpu`, `cuda`, or `auto` for a GPU wherever a worker has one.
        nvdec: whether a worker that detects on a GPU decodes there too. NVDEC conceals damage without a word.
        tabulate: false to return only `Observed`. Beam makes the tables even if nothing reads them.
        **settings: `min_score`, `size`, `nms`, `nms_iou`, `nms_vehicle_iou` and `nms_lambda`, as for `run`.
            With `per_frame=False` or `detect_fps`, as for an output by default, the detector sees only some frames.
            `detections` then has boxes in those alone, and `TrackObjects` gives the rest.

    Returns:
        `Found`.
    """

    def __init__(
        self,
        model: storage.Location | Output = "street",
        *,
        device: str = "auto",
        nvdec: bool = False,
        tabulate: bool = True,
        **settings: Any,
    ) -> None:
        super().__init__()
        if isinstance(model, Output):
            if settings or device != "auto":
                raise TypeError("an output has its own settings and device; give them to open_output")
            assert model.model
            load, output = model.model, model
        else:
            load, output = loader_of(model, device, settings), None
        read_ahead = (load.threads, load.device) != (1, "cpu")  # one worker keeps to one core
        self._detect = DetectSegments(load, load.settings, output, nvdec, read_ahead)
        self._tabulate = tabulate

    def expand(self, segments: beam.PCollection) -> Found | Observed:
        observed = segments | beam.ParDo(self._detect).with_outputs("errors", main="observations")
        if not self._tabulate:
            return Observed(observed.errors, observed.observations)
        tables = observed.observations | beam.ParDo(TabulateObservations()).with_outputs("frames", main="detections")
        return Found(tables.detections, tables.frames, observed.errors, observed.observations)


def loader_of(model: storage.Location, device: str, settings: dict[str, Any]) -> ModelLoader:
    """Checks a model and its settings here, and leaves the loading to the workers."""
    name, given = model_name(model), checked_options(settings, (*OF_DETECTION, *OF_PACE))
    device = checked_device(device)
    return ModelLoader(name, choose_settings(name, open_model(name), given), device)


class DetectSegments(beam.DoFn):
    """Decodes and detects a `SegmentTask` in one step, so that pixels never cross a Beam edge.

    Yields its `Observation`, unless the video can't be read, and any `Problem` by the output `errors`.

    Args:
        load: gives the detector. It is called once in each process, and only if there is work.
        read_ahead: whether a decoder works while its worker detects.
    """

    def __init__(
        self,
        load: Callable[[], Detector],
        settings: Settings | None = None,
        output: Output | None = None,
        nvdec: bool = False,
        read_ahead: bool = True,
    ) -> None:
        self._detector, self._settings, self._output = PerProcess(load), settings or Settings(), output
        self._nvdec, self._read_ahead = nvdec, read_ahead

    def process(self, task: SegmentTask) -> Iterator[Observation | TaggedOutput[Literal["errors"], Problem]]:
        video = task.video
        problems = [] if task.segment and task.segment.start else [*video.version.problems, *video.notes]
        if task.segment:
            with working_on(self._output) as monitor:
                detector = self._detector.get()
                result = observe_segment(task, detector, self._settings, monitor, self._nvdec, self._read_ahead)
            if isinstance(result, Problem):
                problems.append(result)
            else:
                Metrics.counter("streetgrid", "frames_analysed").inc(result.record.frames)
                problems += result.record.problems_of(video.name)
                yield result
        yield from (TaggedOutput("errors", problem) for problem in problems)


class TabulateObservations(beam.DoFn):
    """Yields an `Observation`'s detections as a table, and its frames by the output `frames`."""

    def process(self, observation: Observation) -> Iterator[pa.Table | TaggedOutput[Literal["frames"], pa.Table]]:
        placed, camera = observed_frames(observation), observation.video.camera.name
        yield with_camera(boxes_table(placed, observation.settings.classes), camera)
        yield TaggedOutput("frames", with_camera(frames_table(placed), camera))

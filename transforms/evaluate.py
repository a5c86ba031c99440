"""From labelled pictures, or labelled observations, to scores."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, Literal, NamedTuple

import apache_beam as beam
import numpy as np
from apache_beam.pvalue import TaggedOutput

from streetgrid.models.detector import Detector
from streetgrid.models.evaluation.results import Errors, MatchResult, keyed_matches
from streetgrid.models.evaluation.scores import ClassScore, OrderedMatches, score_class
from streetgrid.models.loading import ModelLoader, predictor_of
from streetgrid.schemas.records import Problem, RunStatistics, Video
from streetgrid.schemas.settings import Settings
from streetgrid.transforms.base import WithNamedOutputs
from streetgrid.transforms.datasets.pictures import Dataset, find_datasets
from streetgrid.transforms.datasets.sets import LabelOptions
from streetgrid.transforms.detect import loader_of
from streetgrid.transforms.metrics.datasets import chunks, evaluate_chunk
from streetgrid.transforms.metrics.segments import VideoLabels, frames_by_video, label_problems, match_video
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.plumbing.monitor import Monitor
from streetgrid.transforms.plumbing.processes import PerProcess
from streetgrid.transforms.store.output import Output
from streetgrid.transforms.windows.planning import Window
from streetgrid.transforms.windows.reading import PlacedFrames
from streetgrid.transforms.windows.tables import window_frames
from streetgrid.transforms.windows.tracking import track_window

Keyed = tuple[tuple[str, str], OrderedMatches]


class Scored(NamedTuple):
    scores: beam.PCollection  # a `ClassScore` for each class, of each camera or label set and of all together
    mistakes: beam.PCollection  # one `Errors`: the confusion matrix, and the worst mistakes
    statistics: beam.PCollection | None = None  # one `RunStatistics`, where a model ran


class EvaluateModel(WithNamedOutputs):
    """Runs a model on labelled images or video, and scores it.

    Args:
        labels: a label file or a folder that holds some, or data sets that are already read.
        model: as for `--model`.
        device: `cpu`, `cuda` or `auto`.
        **settings: as for `DetectObjects`.

    Returns:
        `Scored`.
    """

    def __init__(
        self,
        labels: storage.Location | Sequence[Dataset],
        model: "storage.Location | EvaluateChunks" = "street",
        *,
        device: str = "auto",
        **settings: Any,
    ) -> None:
        super().__init__()
        if not isinstance(model, EvaluateChunks):
            load: ModelLoader = loader_of(model, device, settings)
            model = EvaluateChunks(load, load.settings)
        if not isinstance(labels, list | tuple):
            labels = find_datasets([str(labels)], LabelOptions(classes=model.settings.class_list))
        self._evaluate, self._datasets = model, labels

    def expand(self, begin: Any) -> Scored:
        parts = begin | beam.Create([chunk for dataset in self._datasets for chunk in chunks(dataset)])
        done = parts | beam.ParDo(self._evaluate).with_outputs("statistics", main="results")
        scored = done.results | ScoreMatches(self._evaluate.settings.min_score)
        return scored._replace(statistics=done.statistics | "Statistics" >> beam.CombineGlobally(RunStatistics.total))


class ScoreMatches(WithNamedOutputs):
    """Merges `MatchResult`s into scores, which are the same at any sharding.

    Args:
        min_score: at which precision and recall are read. AP counts every score.

    Returns:
        `Scored`.
    """

    def __init__(self, min_score: float = 0.25) -> None:
        super().__init__()
        self._min_score = min_score

    def expand(self, results: beam.PCollection) -> Scored:
        keyed = beam.FlatMap(lambda result: [(each[0], each) for each in keyed_matches(result)])
        scores = (
            results
            | "ByCameraAndClass" >> keyed.with_output_types(tuple[tuple[str, str], object])
            | beam.CombinePerKey(CombineMatches(self._min_score))
            | beam.Values()
        )
        errors = results | "TakeErrors" >> beam.Map(lambda result: result.errors)
        return Scored(scores, errors | beam.CombineGlobally(Errors.merge))


class EvaluateChunks(beam.DoFn):
    """Detects in a chunk of a `Dataset`, and yields its `MatchResult`, and by `statistics` the time that it took."""

    def __init__(self, load: Callable[[], Detector], settings: Settings, monitor: Monitor | None = None) -> None:
        self.detector, self.settings, self._monitor = PerProcess(load), settings, monitor or Monitor()

    def process(self, chunk: Dataset) -> Iterator[MatchResult | TaggedOutput[Literal["statistics"], RunStatistics]]:
        with self._monitor.guard():
            predictor = predictor_of(self.detector.get(), self.settings)
            result, statistics = evaluate_chunk(chunk, predictor, self.settings.min_score)
        self._monitor.add(frames=statistics.frames)
        yield result
        yield TaggedOutput("statistics", statistics)


class MatchWindows(beam.DoFn):
    """Compares the rows of a `Window`'s labelled videos with their labels, and yields each `MatchResult`.

    Where tracks make the rows, those of the detector alone leave by the output `detector`. Given a `Video`, it checks
    that the labels fit that. Any `Problem` leaves by the output `errors`.
    """

    def __init__(self, output: Output, labels: VideoLabels) -> None:
        self._output, self._labels = output, labels

    def setup(self) -> None:
        self._read_labels = lru_cache(4)(self._labels.read)

    def process(
        self, element: Window | Video
    ) -> Iterator[
        MatchResult | TaggedOutput[Literal["errors"], Problem] | TaggedOutput[Literal["detector"], MatchResult]
    ]:
        with self._output.working():
            if isinstance(element, Video):
                results, alone = [*label_problems(element, self._read_labels(element.name))], list[Any]()
            elif element.settings.per_frame:
                results, alone = self._match(window_frames(element, floor=0)), []
            else:
                results = self._match(window_frames(element, track_window(element, floor=0), floor=0))
                observed = window_frames(element, floor=0)
                alone = self._match(observed[np.flatnonzero(observed.frames.seen)])
        yield from (TaggedOutput("errors", each) if isinstance(each, Problem) else each for each in results)
        yield from (TaggedOutput("detector", each) for each in alone if isinstance(each, MatchResult))

    def _match(self, placed: PlacedFrames) -> list[Any]:
        return [
            result
            for video, frames in frames_by_video(placed)
            if video.name in self._labels.sources
            for result in match_video(video, frames, self._read_labels(video.name), self._output.settings.min_score)
        ]


class CombineMatches(beam.CombineFn):
    """Merges one camera's and class's verdicts. AP needs them all in one ranking, so merging only gathers them."""

    def __init__(self, min_score: float) -> None:
        self._min_score = min_score

    def create_accumulator(self) -> list[Keyed]:
        return []

    def add_input(self, accumulator: list[Keyed], element: Keyed) -> list[Keyed]:
        accumulator.append(element)
        return accumulator

    def merge_accumulators(self, accumulators: Iterable[list[Keyed]]) -> list[Keyed]:
        return list(chain.from_iterable(accumulators))

    def extract_output(self, accumulator: list[Keyed]) -> ClassScore:
        return score_class(*accumulator[0][0], (matches for _, matches in accumulator), self._min_score)

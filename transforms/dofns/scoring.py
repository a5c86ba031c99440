"""Tallies to scores."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

import apache_beam as beam

from streetgrid.transforms.metrics.scores import ClassScore, OrderedMatches, score_class
from streetgrid.transforms.metrics.tally import Errors, keyed_matches

Keyed = tuple[tuple[str, str], OrderedMatches]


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


class Score(beam.PTransform):
    """`Tally`s to a `ClassScore` per camera and class, and to their one `Errors`."""

    def __init__(self, min_score: float) -> None:
        super().__init__()
        self._min_score = min_score

    def expand(self, tallies: beam.PCollection) -> Any:
        scores = (
            tallies
            | "ByCameraAndClass"
            >> beam.FlatMap(lambda part: [(each[0], each) for each in keyed_matches(part)]).with_output_types(
                tuple[tuple[str, str], object]
            )
            | beam.CombinePerKey(CombineMatches(self._min_score))
            | beam.Values()
        )
        errors = tallies | "TakeErrors" >> beam.Map(lambda part: part.errors) | beam.CombineGlobally(Errors.merge)
        return scores, errors

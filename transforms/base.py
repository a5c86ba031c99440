"""What the other transforms are built on."""

from collections.abc import Callable
from typing import Any

import apache_beam as beam
from apache_beam.typehints.decorators import IOTypeHints


class WithNamedOutputs(beam.PTransform):
    """A transform that returns a named tuple of PCollections. Beam would warn that it can't check such a type."""

    def default_type_hints(self) -> IOTypeHints:
        return IOTypeHints.empty()


class SpreadBy(beam.PTransform):
    """Deals elements out to the workers, those of one key together.

    `Reshuffle` takes far longer to set up. And Flink's optimiser drops one that follows another, which would leave all
    of a video's segments to one slot.
    """

    def __init__(self, key: Callable[[Any], str]) -> None:
        super().__init__()
        self._key = key

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        key = self._key
        keyed = elements | "Key" >> beam.Map(lambda each: (key(each), each)).with_output_types(tuple[str, Any])
        return keyed | beam.GroupByKey() | "Values" >> beam.FlatMap(lambda group: group[1])

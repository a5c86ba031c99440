"""Holding examples out for validation."""

import random
from collections import Counter
from collections.abc import Sequence

from streetgrid.schemas.examples import Example


def hold_out(examples: Sequence[Example], share: float, seed: int) -> tuple[list[Example], list[Example]]:
    """(training, validation), split by whole sources, because neighbouring frames are near copies.

    Random sources are held out up to `share` of the examples or, if none is that small, the smallest.
    A lone source can't be split, so it all goes to training.
    """
    sizes = Counter(example.source for example in examples)
    sources = sorted(sizes)
    random.Random(seed).shuffle(sources)
    held, room = set(), share * len(examples)
    for source in sources:
        if sizes[source] <= room:
            held.add(source)
            room -= sizes[source]
    if share and not held and len(sources) > 1:
        held.add(min(sources, key=sizes.__getitem__))
    return [e for e in examples if e.source not in held], [e for e in examples if e.source in held]

"""The six classes, and the other names that label sets and models give them."""

import re
from collections.abc import Mapping

CLASSES = ("person", "bicycle", "motorcycle", "car", "truck", "bus")
PERSON, CAR = CLASSES.index("person"), CLASSES.index("car")
ALL_CLASSES = frozenset(range(len(CLASSES)))
COLOURS = dict(zip(CLASSES, ("#D55E00", "#009E73", "#CC79A7", "#0072B2", "#E69F00", "#56B4E9"), strict=True))
IGNORE = "ignore"
ANY_CLASS = -1
"""The class of a region that is ignored for all classes."""

_SYNONYMS = {
    "person": "people persons pedestrian pedestrians personsitting rider human",
    "bicycle": "bicycles bike cycle",
    "motorcycle": "motorcycles motorbike motorbikes motor moped scooter",
    "car": "cars van minivan suv sedan hatchback taxi",
    "truck": "trucks lorry",
    "bus": "buses coach minibus",
    # A cyclist's box holds rider and bicycle together, so it is a true box of neither.
    IGNORE: "ignored ignoredregion dontcare personpart cyclist biker",
}
_CLASS_OF_NAME = {name: ours for ours, others in _SYNONYMS.items() for name in (ours, *others.split())}


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def class_index(name: str, synonyms: Mapping[str, str] | None = None) -> int | None:
    """The index in `CLASSES` that a name stands for, `ANY_CLASS` for a don't-care name, or None if it is not ours.

    Letter case, spaces and punctuation don't matter. `synonyms` go before the built-in ones.
    """
    known = _CLASS_OF_NAME | {_plain(theirs): ours for theirs, ours in (synonyms or {}).items()}
    ours = known.get(_plain(name))
    if ours is None:
        return None
    return ANY_CLASS if ours == IGNORE else CLASSES.index(ours)

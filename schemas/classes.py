"""A model's classes, the six that streetgrid knows, and the other names that label sets and models give them."""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Self

import numpy as np

CLASSES = ("person", "bicycle", "motorcycle", "car", "truck", "bus")
PERSON = CLASSES.index("person")
IGNORE = "ignore"
ANY_CLASS = -1
"""The class of a region that is ignored for all classes."""
MAX_CLASSES = 100

_COLOURS = dict(zip(CLASSES, ("#D55E00", "#009E73", "#CC79A7", "#0072B2", "#E69F00", "#56B4E9"), strict=True))
_MORE_COLOURS = ("#6A3D9A", "#8C564B", "#999933", "#882255", "#44AA99", "#555555", "#332288", "#EE3377")


def _by_word(groups: Mapping[str, str]) -> dict[str, str]:
    return {word: name for name, words in groups.items() for word in words.split()}


_SPELLINGS = _by_word(
    {
        "person": "people persons pedestrian pedestrians human",
        "bicycle": "bicycles bike cycle",
        "motorcycle": "motorcycles motorbike motorbikes motor",
        "car": "cars",
        "truck": "trucks lorry",
        "bus": "buses",
        IGNORE: "ignored ignoredregion dontcare",
    }
)
# What a label counts as, unless the model has a class of that very name.
_COUNTS_AS = _by_word(
    {
        "person": "personsitting rider",
        "motorcycle": "moped scooter",
        "car": "van minivan suv sedan hatchback taxi",
        "bus": "coach minibus",
        # A cyclist's box holds rider and bicycle together, so it is a true box of neither.
        IGNORE: "personpart cyclist biker",
    }
)
# Too different to count as the class, but a good start for learning one.
_LOOKS_LIKE = _by_word(
    {
        "person": "child adult jogger",
        "bicycle": "cyclist ebike cargobike escooter",
        "motorcycle": "biker motorcyclist",
        "car": "pickup lgv vehicle rickshaw tuktuk",
        "truck": "hgv tractor trailer",
        "bus": "tram",
    }
)


class Kind(IntEnum):
    """A detector mixes up the classes of one kind, but seldom those of two."""

    PERSON = 0
    TWO_WHEELER = 1
    VEHICLE = 2  # on four wheels or more
    OTHER = 3


_KINDS = dict(zip(CLASSES, (Kind.PERSON, *[Kind.TWO_WHEELER] * 2, *[Kind.VEHICLE] * 3), strict=True))


def plain(name: str) -> str:
    """Without letter case, spaces or marks, so that spellings compare equal."""
    return re.sub(r"[\W_]", "", name.casefold())


def _word(name: str) -> str:
    """The same for all spellings of a class."""
    return _SPELLINGS.get(plain(name), plain(name))


def _nearest_by_name(name: str) -> str | None:
    words = (_word(name), _word(name).removesuffix("s"))
    guesses = (guess for word in words for guess in (word, _LOOKS_LIKE.get(word), _COUNTS_AS.get(word)))
    return next((guess for guess in guesses if guess in CLASSES), None)


@dataclass(frozen=True)
class ClassList:
    """The classes that a model tells apart. A class's number is its place in the list."""

    names: tuple[str, ...]
    nearest: tuple[str | None, ...]
    """For each class, the one of the six that it is most like, if any. NMS and tracking treat it as they do that."""

    @classmethod
    def of(cls, names: Iterable[str], nearest: Sequence[str | None] | None = None) -> Self:
        """Raises ValueError for a list that can't be used. Without `nearest`, the names decide it."""
        names = tuple(names)
        if not 1 <= len(names) <= MAX_CLASSES:
            raise ValueError(f"a model has from 1 to {MAX_CLASSES} classes, not {len(names)}")
        for position, name in enumerate(names):
            if not re.fullmatch(r"[^\W_][\w .+-]{0,39}", name) or _word(name) == IGNORE:
                raise ValueError(
                    f"'{name}' is no class name: use up to 40 letters, digits, spaces or hyphens, and not '{IGNORE}'"
                )
            if twins := [other for other in names[:position] if _word(other) == _word(name)]:
                raise ValueError(f"'{twins[0]}' and '{name}' name the same class")
        nearest = tuple(map(_nearest_by_name, names) if nearest is None else nearest)
        if len(nearest) != len(names) or not set(nearest) <= {*CLASSES, None}:
            raise ValueError(f"the nearest class of each class must be null or one of {', '.join(CLASSES)}")
        return cls(names, nearest)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def numbers(self) -> frozenset[int]:
        return frozenset(range(len(self)))

    @cached_property
    def kinds(self) -> np.ndarray:
        """Each class's `Kind`. One that is like none of the six gets a number of its own, from `Kind.OTHER` up."""
        return np.array([_KINDS.get(known or "", Kind.OTHER + number) for number, known in enumerate(self.nearest)])

    def like(self, *known: str) -> list[int]:
        """The numbers of the classes that are nearest to any of these."""
        return [number for number, nearest in enumerate(self.nearest) if nearest in known]

    def number_of(self, name: str, synonyms: Mapping[str, str] | None = None) -> int | None:
        """The class that a label's name stands for, `ANY_CLASS` for a don't-care name, or None if there is none.

        Letter case, spaces and punctuation don't matter. `synonyms` go before the built-in ones.
        """
        word = _word({plain(theirs): ours for theirs, ours in (synonyms or {}).items()}.get(plain(name), name))
        numbers = {_word(own): number for number, own in enumerate(self.names)} | {IGNORE: ANY_CLASS}
        guesses = (word, word.removesuffix("s"), f"{word}s", _COUNTS_AS.get(word))
        return next((numbers[guess] for guess in guesses if guess in numbers), None)

    def numbers_of(self, names: Iterable[str]) -> np.ndarray:
        """A look-up table from another list's class numbers to this one's. Negative where it has no such class."""
        return np.array([-1 if (number := self.number_of(name)) is None else number for name in names], np.int8)


STREET_CLASSES = ClassList.of(CLASSES)
ALL_CLASSES = STREET_CLASSES.numbers


def colours_of(names: Iterable[str]) -> dict[str, str]:
    """A colour for each class. The six keep theirs in every list."""
    spare = itertools.cycle(_MORE_COLOURS)
    return {name: _COLOURS.get(_word(name)) or next(spare) for name in names}

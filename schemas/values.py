"""Checks on the values of options. Each takes text or the value itself, and raises ValueError with the reason."""

import math
from collections.abc import Callable
from typing import Any, Literal

InputSize = int | Literal["auto", "model"]
LEAST_SIZE, MOST_SIZE = 64, 4096


def number(
    kind: type[int] | type[float], *, above: float = -math.inf, least: float = -math.inf, most: float = math.inf
) -> Callable[[Any], Any]:
    """A check for a finite number in a range."""
    limits = {"above": above, "at least": least, "at most": most}
    wanted = " and ".join(f"{words} {limit}" for words, limit in limits.items() if math.isfinite(limit))

    def check(given: Any) -> float:
        try:
            value = kind(str(given))
        except ValueError:
            value = math.nan
        if not (math.isfinite(value) and value > above and least <= value <= most):
            raise ValueError(f"'{given}' is not a {'whole ' if kind is int else ''}number {wanted}")
        return value

    return check


def one_of(*words: str) -> Callable[[Any], str]:
    def check(given: Any) -> str:
        if (word := str(given).lower()) not in words:
            raise ValueError(f"'{given}' is none of {', '.join(words)}")
        return word

    return check


def input_size(given: Any) -> InputSize:
    if (text := str(given).lower()) == "auto" or text == "model":
        return text  # type: ignore[return-value]
    if not (text.isdecimal() and LEAST_SIZE <= int(text) <= MOST_SIZE):
        raise ValueError(f"'{given}' is not auto, model, or a number of pixels from {LEAST_SIZE} to {MOST_SIZE}")
    return int(text)

"""Command-line parsing whose mistakes are `UsageError`s."""

import argparse
import math
from collections.abc import Callable
from typing import Any, NoReturn

from streetgrid.schemas.errors import UsageError


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


def number(
    kind: type[int] | type[float], *, above: float = -math.inf, least: float = -math.inf, most: float = math.inf
) -> Callable[[str], float]:
    """An argument type for a finite number in a range."""
    limits = {"above": above, "at least": least, "at most": most}
    wanted = " and ".join(f"{words} {limit}" for words, limit in limits.items() if math.isfinite(limit))

    def parse(text: str) -> float:
        try:
            value = kind(text)
        except ValueError:
            value = math.nan
        if not (math.isfinite(value) and value > above and least <= value <= most):
            raise argparse.ArgumentTypeError(f"'{text}' is not a {'whole ' if kind is int else ''}number {wanted}")
        return value

    return parse

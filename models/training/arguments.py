"""Command-line parsing whose mistakes are `UsageError`s, for packed training and for `streetgrid` alike."""

import argparse
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from streetgrid.schemas import values
from streetgrid.schemas.errors import UsageError

T = TypeVar("T")


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


def checked(parse: Callable[[str], T]) -> Callable[[str], T]:
    """An argument type whose ValueError's words reach the user."""

    def convert(text: str) -> T:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from error

    return convert


def number(kind: type[int] | type[float], **limits: float) -> Callable[[str], float]:
    """An argument type for a finite number that is `above`, at `least` or at `most` some value."""
    return checked(values.number(kind, **limits))

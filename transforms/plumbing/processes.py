"""Sharing an object within a process."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class PerProcess(Generic[T]):
    """One object for each process, however often Beam copies the DoFn that holds this. It is made at first use."""

    def __init__(self, make: Callable[[], T]) -> None:
        from apache_beam.utils.shared import Shared

        self._shared, self._make = Shared(), make
        self._value: T | None = None  # Beam's own reference is weak

    def get(self) -> T:
        if self._value is None:
            self._value = self._shared.acquire(self._make)
        return self._value

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_value": None}

"""What the workers of a local run share with the command that started it: progress, and the first failure.

Beam's local runner offers neither while it runs. On a cluster each process has its own, which nobody reads.
"""

import contextlib
import threading
from collections import Counter
from collections.abc import Iterator

_monitors: dict[str, "Monitor"] = {}


class Monitor:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.failure: Exception | None = None
        self.is_watched = False
        self._lock = threading.Lock()

    def add(self, **counts: int) -> None:
        """Also the point at which a worker stops, once another has failed."""
        if self.failure and self.is_watched:
            raise self.failure
        with self._lock:
            self.counts.update(counts)

    def stop(self, reason: Exception) -> None:
        """Ends this process's work on the run, on any runner."""
        self.failure, self.is_watched = reason, True

    @contextlib.contextmanager
    def guard(self) -> Iterator[None]:
        """Keeps the error as it was raised, since Beam rewrites it."""
        try:
            self.add()
            yield
        except Exception as error:
            self.failure = self.failure or error
            raise


def monitor_of(run_id: str) -> Monitor:
    return _monitors.setdefault(run_id, Monitor())

"""What the workers of a local run share with the call that started it: progress, and the first failure.

Beam's local runner offers neither while it runs. On a cluster each process has its own, which nobody reads.
"""

import contextlib
import threading
from collections import Counter
from collections.abc import Iterator

from streetgrid.transforms.plumbing.processes import PerProcess


class _State:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.failure: Exception | None = None
        self.stops_workers = False
        self.lock = threading.Lock()


class Monitor:
    def __init__(self) -> None:
        self._state = PerProcess(_State)
        self._state.get()

    @property
    def counts(self) -> dict[str, int]:
        return dict(self._state.get().counts)

    @property
    def failure(self) -> Exception | None:
        return self._state.get().failure

    def add(self, **counts: int) -> None:
        """Also the point at which a worker stops, once another has failed."""
        state = self._state.get()
        if state.failure and state.stops_workers:
            raise state.failure
        with state.lock:
            state.counts.update(counts)

    def stop_at_first_failure(self) -> None:
        """For a runner that retries nothing."""
        self._state.get().stops_workers = True

    def stop(self, reason: Exception) -> None:
        """Ends this process's work on the run, on any runner."""
        self._state.get().failure = reason
        self.stop_at_first_failure()

    @contextlib.contextmanager
    def guard(self) -> Iterator[None]:
        """Keeps an error as it was raised, since Beam rewrites it."""
        try:
            self.add()
            yield
        except Exception as error:
            self._state.get().failure = self.failure or error
            raise

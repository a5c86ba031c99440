"""Progress on standard error: a bar that updates in a terminal, and now and then in a log."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from tqdm import tqdm

from streetgrid.transforms.plumbing.monitor import Monitor

TERMINAL_EVERY_S, LOG_EVERY_S = 0.5, 15.0
# Last first: what the workers are doing, and the monitor's counts of what is done and of all that there is to do.
_PHASES = (
    ("Making tables", " windows", "windows", "windows_planned"),
    ("Detecting", " frames", "frames", "frames_planned"),
    ("Indexing", " videos", "videos_planned", "videos"),
)


class Phase(NamedTuple):
    title: str
    unit: str
    done: int
    total: int


Progress = bool | Callable[[Phase], object]
"""Whether to draw a bar, or a function to call twice a second instead."""


def phase_of(counts: Mapping[str, int]) -> Phase | None:
    """The latest that has begun."""
    for title, unit, done, total in _PHASES:
        if counts.get(total):
            return Phase(title, unit, counts.get(done, 0), max(counts[total], counts.get(done, 0)))
    return None


@contextlib.contextmanager
def showing_progress(monitor: Monitor, wanted: Progress = True) -> Iterator[None]:
    finished, every_s = threading.Event(), TERMINAL_EVERY_S if callable(wanted) or sys.stderr.isatty() else LOG_EVERY_S

    def show() -> None:
        with contextlib.ExitStack() as stack:
            bar, shown = None, None
            while not finished.wait(every_s):
                if not (phase := phase_of(monitor.counts)):
                    continue
                if callable(wanted):
                    wanted(phase)
                    continue
                title, unit, done, total = phase
                if bar is None or title != shown:
                    stack.close()
                    look = {"unit": unit, "leave": False, "mininterval": 0, "smoothing": 0}
                    bar, shown = stack.enter_context(tqdm(desc=title, total=total, initial=done, **look)), title  # type: ignore[call-overload]
                bar.total = total
                bar.update(done - bar.n)

    thread = threading.Thread(target=show if wanted else None, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()

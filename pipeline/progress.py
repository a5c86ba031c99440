"""Progress on standard error: a bar that updates in a terminal, and now and then in a log."""

import contextlib
import sys
import threading
from collections.abc import Iterator, Mapping

from tqdm import tqdm

from streetgrid.transforms.plumbing.monitor import Monitor

TERMINAL_EVERY_S, LOG_EVERY_S = 0.5, 15.0
# Last first: what the workers are doing, and the monitor's counts of what is done and of all that there is to do.
_PHASES = (
    ("Making tables", " windows", "windows", "windows_planned"),
    ("Detecting", " frames", "frames", "frames_planned"),
    ("Indexing", " videos", "videos_planned", "videos"),
)


def phase_of(counts: Mapping[str, int]) -> tuple[str, str, int, int] | None:
    """The title and the unit of the latest phase that has begun, how much of it is done, and its total."""
    for title, unit, done, total in _PHASES:
        if counts.get(total):
            return title, unit, counts.get(done, 0), max(counts[total], counts.get(done, 0))
    return None


@contextlib.contextmanager
def showing_progress(monitor: Monitor, wanted: bool = True) -> Iterator[None]:
    finished, every_s = threading.Event(), TERMINAL_EVERY_S if sys.stderr.isatty() else LOG_EVERY_S

    def show() -> None:
        with contextlib.ExitStack() as stack:
            bar, shown = None, None
            while not finished.wait(every_s):
                if not (phase := phase_of(monitor.counts)):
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

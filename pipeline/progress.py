"""Progress on standard error: one line that updates in a terminal, and a line now and then in a log."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator, Mapping

from streetgrid.pipeline.report.wording import duration
from streetgrid.transforms.monitor import Monitor

TERMINAL_EVERY_S, LOG_EVERY_S = 0.5, 15.0


def describe(counts: Mapping[str, int], detecting_s: float) -> str:
    frames, planned = counts.get("frames", 0), counts.get("frames_planned", 0)
    if not frames:
        videos = counts.get("videos")
        return f"Indexing videos: {counts.get('videos_planned', 0):,} of {videos:,}" if videos else "Starting"
    planned, fps = max(planned, frames), frames / max(detecting_s, 1e-9)
    left = duration((planned - frames) / fps)
    return f"{frames / planned:4.0%}  {frames:,} of {planned:,} frames  {fps:.1f} FPS  {left} left"


@contextlib.contextmanager
def showing_progress(monitor: Monitor) -> Iterator[None]:
    done, in_terminal = threading.Event(), sys.stderr.isatty()

    def show() -> None:
        idle_until = printed = time.monotonic()
        while not done.wait(TERMINAL_EVERY_S):
            now, counts = time.monotonic(), dict(monitor.counts)
            if not counts.get("frames"):
                idle_until = now
            if in_terminal:
                print(f"\r\033[K{describe(counts, now - idle_until)}", end="", file=sys.stderr, flush=True)
            elif now - printed >= LOG_EVERY_S:
                print(describe(counts, now - idle_until), file=sys.stderr, flush=True)
                printed = now

    thread = threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        if in_terminal:
            print("\r\033[K", end="", file=sys.stderr, flush=True)

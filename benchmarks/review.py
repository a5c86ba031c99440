"""How long a user of `streetgrid review` waits, in Chromium, on a counted output.

python benchmarks/review.py OUT
"""

import shutil
import subprocess
import sys
import time
from pathlib import Path

from common import PROGRAM
from playwright.sync_api import sync_playwright

STEPS = ("review opens", "A new line's counts", "A stretch plays")


def time_review(out: Path) -> list[float]:
    """The seconds of each of `STEPS`. The first is from the command's start to its frame, tracks and counts."""
    with sync_playwright() as playwright:
        page, seconds = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []

        def wait(started: float, *selectors: str) -> None:
            page.wait_for_function("all => all.every(each => document.querySelector(each))", arg=list(selectors))
            seconds.append(time.perf_counter() - started)

        started = time.perf_counter()
        with subprocess.Popen([PROGRAM, "review", out, "--no-browser"], stdout=subprocess.PIPE, text=True) as process:
            try:
                page.goto(process.stdout.readline())
                wait(started, ".picture image", ".paths polyline", ".card .figure b")
                page.keyboard.press("l")
                started = time.perf_counter()
                page.keyboard.press("Enter")
                wait(started, ".card.selected .figure b")
                page.keyboard.press("Control+z")
                started = time.perf_counter()
                page.click("[data-view=check]")
                wait(started, ".stage img[src*=jpeg]")
            finally:
                process.terminate()
    return seconds


if __name__ == "__main__":
    for step, each in zip(STEPS, time_review(Path(sys.argv[1])), strict=True):
        print(f"{step}: {each:.2f} s")

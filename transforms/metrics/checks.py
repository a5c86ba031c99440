"""checks.json: what a person saw at a line, in stretches of footage. docs/review.md describes the file."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from streetgrid.schemas.cameras import Camera
from streetgrid.schemas.errors import UsageError
from streetgrid.transforms.datasets.syntax import read_json, read_text
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.plumbing.records import from_fields

FORMAT_KEY, FORMAT_VERSION = "streetgrid_checks", 1
Finite = Annotated[float, Field(allow_inf_nan=False)]
Side = Annotated[int, Field(gt=0)]


@dataclass(frozen=True)
class Mark:
    """A verdict on one of the count's crossings, or a crossing that the count missed."""

    time_s: Finite
    direction: Literal["left", "right"]
    label: str  # the true class
    verdict: Literal["confirmed", "rejected", "missed"]


@dataclass(frozen=True)
class Check:
    """One stretch of one video, watched at one line. Points and content identify those; names are for readers."""

    camera: str
    line: str
    points: tuple[tuple[Finite, Finite], tuple[Finite, Finite]]
    size: tuple[Side, Side]  # of the picture that the points are in
    video: str
    content: str
    start_s: Finite
    stop_s: Finite
    marks: tuple[Mark, ...] = ()
    is_done: bool = False  # watched to its end, with a verdict on each crossing

    @property
    def identity(self) -> tuple:
        """Equal for two checks of the same stretch at the same line."""
        return self.content, self.start_s, _place(self.points, self.size)

    def line_in(self, camera: Camera, size: tuple[int, int]) -> str | None:
        """The camera's line that lies where this one did, whatever it is now called."""
        same = [name for name, points in camera.lines.items() if _place(points, size) == self.identity[2]]
        return self.line if self.line in same else next(iter(same), None)


def _place(points: Sequence[Sequence[float]], size: tuple[int, int]) -> tuple[float, ...]:
    return tuple(np.divide(points, size).round(5).ravel().tolist())


def read_checks(url: str) -> list[Check] | None:
    """None if there is no such file, or it holds something else."""
    is_json = url.lower().endswith(".json") and (storage.info(url) or {}).get("type") == "file"
    if not is_json or FORMAT_KEY not in read_text(url):
        return None
    content = read_json(url)
    if not isinstance(content, dict) or content.get(FORMAT_KEY) != FORMAT_VERSION:
        raise UsageError(f"{url} is not in format {FORMAT_VERSION} of checks; upgrade streetgrid to open it")
    return from_fields(list[Check], content.get("checks"), url)


def save_check(url: str, check: Check) -> None:
    """Adds a check to the file, in the place of an earlier one of its stretch and line."""
    if (checks := read_checks(url)) is None and storage.info(url):
        raise UsageError(f"{url} does not hold checks, and would be lost; move it")
    kept = [*(each for each in checks or () if each.identity != check.identity), check]
    rows = ",\n".join(json.dumps(asdict(each)) for each in kept)
    storage.write(url, f'{{"{FORMAT_KEY}": {FORMAT_VERSION}, "checks": [\n{rows}\n]}}\n'.encode())

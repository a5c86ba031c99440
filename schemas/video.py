"""What a probe learns about a video, and what a decoder takes and gives."""

import zlib
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, NamedTuple

import numpy as np


@dataclass(frozen=True)
class Timing:
    """How a stream's frames get their index and their time.

    - `indexed`: each packet has a timestamp of its own, so a frame's rank is known without decoding.
    - `pts`, `dts`: timestamps repeat, restart or are missing. Frames are counted as they leave the decoder, and
      time adds up the steps of that clock, or `period_s` where it gives none.
    """

    mode: Literal["indexed", "pts", "dts"]
    time_base: Fraction
    period_s: float
    first_tick: int
    keyframes_stand_alone: bool  # false where a "keyframe" only starts a gradual refresh

    def seconds(self, ticks: np.ndarray) -> np.ndarray:
        return (ticks - self.first_tick) * self.time_base.numerator / self.time_base.denominator


@dataclass(frozen=True, eq=False)
class Probe:
    codec: str
    width: int  # upright
    height: int
    timing: Timing
    ticks: np.ndarray  # each frame's timestamp, sorted; made from the rate unless the mode is `indexed`
    entries: np.ndarray  # the frames at which decoding can start
    entry_bytes: dict[int, int]  # the size of each keyframe's packet, by timestamp
    created: str | None  # the container's creation time
    damage: str | None

    @property
    def duration_s(self) -> float:
        return float(self.timing.seconds(self.ticks[-1:])[0]) + self.timing.period_s

    def span(
        self, url: str, start: int, stop: int, fps: float | None = None, only: tuple[int, ...] | None = None
    ) -> "Span":
        previous_s = float(self.timing.seconds(self.ticks[start - 1 : start])[0]) if start else None
        steps = zlib.compress(np.diff(self.ticks[start:stop], prepend=0).tobytes())
        first_bytes = self.entry_bytes.get(int(self.ticks[start]))
        return Span(url, start, stop, self.timing, steps, first_bytes, previous_s, fps, only)


@dataclass(frozen=True)
class Span:
    """Some frames of one video: all that a decoder needs to produce them."""

    url: str
    start: int
    stop: int
    timing: Timing
    packed_ticks: bytes  # an archive has a billion of them, and their steps compress to almost nothing
    first_bytes: int | None  # of the first packet, which tells whether a seek has found it
    previous_s: float | None  # the time of the frame before `start`
    fps: float | None
    only: tuple[int, ...] | None  # these frames and no others

    @property
    def ticks(self) -> np.ndarray:
        return np.frombuffer(zlib.decompress(self.packed_ticks), np.int64).cumsum()

    def wanted(self) -> np.ndarray:
        """The frames to produce. Exact in `indexed` mode, else an estimate."""
        frames, times = np.arange(self.start, self.stop), self.timing.seconds(self.ticks)
        if self.only is not None:
            return frames[np.isin(frames, self.only)]
        if self.fps is None:
            return frames
        before = -1 if self.previous_s is None else sample_slot(self.previous_s, self.fps)
        return frames[np.diff(sample_slot(times, self.fps), prepend=before) > 0]


def sample_slot(time_s: float | np.ndarray, fps: float) -> np.ndarray:
    """`--fps` takes the first frame of each slot. The millisecond absorbs the rounding of Matroska's clock."""
    return np.floor((time_s + 0.001) * fps)


class FrameBatch(NamedTuple):
    indices: list[int]
    times_s: list[float]
    size: tuple[int, int]  # of the upright frames, before they were scaled
    pixels: np.ndarray  # (n, height, width, 3) uint8 RGB


class Damage(NamedTuple):
    message: str
    start_s: float | None
    stop_s: float | None

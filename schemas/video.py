"""What a probe learns about a video, and what a decoder takes and gives."""

import zlib
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from streetgrid.schemas.records import LEAST_GAP_S

MAX_PIXELS = 8192 * 8192
MOTION_GRID = (64, 36)  # columns and rows, whatever the picture's shape
NOISE = 14  # grey levels by which a thumbnail's pixel may change while nothing happens
ANCHORS_A_SECOND = 2  # at most
LONGEST_UNFILTERED, LEAST_UNFILTERED = 64, 1280 * 960  # frames between keyframes, and pixels
SAME_RATE = 0.002  # the share by which two frame rates may differ and be one, as 29.97 and 30 are
PAST_THE_LIMIT = f"past the limit of {MAX_PIXELS >> 20} megapixels"


@dataclass(frozen=True)
class Timing:
    """How a stream's frames get their index and their time.

    - `indexed`: each packet has a timestamp of its own, so a frame's rank is known without decoding.
    - `pts`, `dts`: timestamps repeat, restart or are missing. Frames are counted as they leave the decoder, and
      time adds up the steps of that clock, or `period_s` where it gives none.
    - `rate`: the stream has no clock of its own, or a steady one that marks few frames, so frames
      are `period_s` apart.
    """

    mode: Literal["indexed", "pts", "dts", "rate"]
    time_base: Fraction
    period_s: float
    first_pts: int
    keyframes_stand_alone: bool  # false where a "keyframe" only starts a gradual refresh

    def seconds(self, pts: np.ndarray) -> np.ndarray:
        return (pts - self.first_pts) * float(self.time_base.numerator) / self.time_base.denominator


class Display(NamedTuple):
    """How a video's tags say that its pictures are to be shown."""

    quarter_turns: int = 0  # anticlockwise
    is_mirrored: bool = False
    pixel_aspect: Fraction = Fraction(1)

    @property
    def name(self) -> str:
        """Spells it for a file's name. It is empty if the pictures are shown as they are stored."""
        turns, is_mirrored, aspect = self
        return "" if self == Display() else f"{turns}{'m' * is_mirrored}-{aspect.numerator}x{aspect.denominator}"


@dataclass(frozen=True, eq=False)
class Probe:
    codec: str
    width: int  # upright
    height: int
    timing: Timing
    pts: np.ndarray  # each frame's timestamp, sorted; made from the rate unless the mode is `indexed`
    keyframes: np.ndarray  # the frames at which decoding can start
    keyframe_bytes: dict[int, int]  # the size of each keyframe's packet, by timestamp
    created: str | None  # the container's creation time
    damage: str | None
    content: str  # a digest of its pictures, whatever the container
    marks: tuple[str, ...]  # likewise of its first 1, 2, 4, 8... packets
    has_rate: bool = True  # false while the frame rate is a guess
    other_streams: tuple[str, ...] = ()  # of video, which are not analysed
    display: Display = Display()  # noqa: RUF009
    stamped_s: float | None = None  # the length by its timestamps, where `pts` is made from the rate instead
    sound_s: float | None = None  # the length by its sound, if it has any that tells
    share_left: float = 1.0  # of the length that its header states, if it is damaged
    is_overruled: bool = False  # whether a given rate has replaced the stream's own clock

    def at_rate(self, rate: float | None) -> "Probe":
        """With the given frames a second, unless the stream states its own."""
        return self if self.has_rate or not rate else self.retimed(rate)

    def retimed(self, rate: float) -> "Probe":
        """Returns it with the given frames a second, whatever the stream states. Gaps stretch with the rest."""
        if self.has_rate and abs(self.rate / rate - 1) < SAME_RATE:
            return self
        if self.has_rate and self.timing.mode == "indexed":
            stretch = Fraction(self.rate / rate).limit_denominator(1_000_000)
            time_base, period_s = self.timing.time_base * stretch, self.timing.period_s * stretch
            return replace(self, timing=replace(self.timing, time_base=time_base, period_s=period_s), is_overruled=True)
        timing = Timing("rate", Fraction(1, 1_000_000), 1 / rate, 0, False)
        pts = np.round(np.arange(len(self.pts)) * 1e6 / rate).astype(np.int64)
        steady = replace(self, timing=timing, pts=pts, keyframes=np.zeros(1, np.int64), stamped_s=None)
        return replace(steady, has_rate=True, is_overruled=self.has_rate)

    @property
    def rate(self) -> float:
        """The mean number of frames a second, with gaps left out."""
        if self.timing.mode != "indexed" or len(self.pts) == 1:
            return len(self.pts) / self.clock_s
        steps_s = np.diff(self.timing.seconds(self.pts))
        return 1 / float(steps_s[steps_s <= max(LEAST_GAP_S, 2.5 * self.timing.period_s)].mean())

    @property
    def clock_s(self) -> float:
        """How long the pictures last by their own clock. `duration_s` may only be an estimate of that."""
        return self.stamped_s or self.duration_s

    @property
    def key(self) -> str:
        """The name of its observations, as `Version.key`."""
        length = f"{round(10 * self.duration_s)}{'r' * self.is_overruled}"  # an estimate may equal the mended length
        return f"{self.content}-{length}-{self.display.name}".rstrip("-")

    @property
    def duration_s(self) -> float:
        return float(self.timing.seconds(self.pts[-1:])[0]) + self.timing.period_s

    @cached_property
    def anchors(self) -> np.ndarray:
        """The keyframes at which a segment may begin, and where the choice of frames to detect in starts afresh."""
        slots = sample_slot(self.timing.seconds(self.pts[self.keyframes]), ANCHORS_A_SECOND)
        return self.keyframes[np.diff(slots, prepend=-np.inf) > 0]

    @cached_property
    def may_skip_deblocking(self) -> bool:
        """Whether the detector can do without the loop filter, which is a fifth of decoding.

        Shrinking hides the blocks. But the errors add up from one keyframe to the next, so those must be near.
        """
        is_often_keyed = np.diff(self.keyframes, append=len(self.pts)).max() <= LONGEST_UNFILTERED
        return bool(self.codec in ("h264", "hevc") and self.width * self.height >= LEAST_UNFILTERED and is_often_keyed)

    def segment(
        self, url: str, start: int, stop: int, fps: float | None = None, only: tuple[int, ...] | None = None
    ) -> "Segment":
        previous_s = float(self.timing.seconds(self.pts[start - 1 : start])[0]) if start else None
        steps = zlib.compress(np.diff(self.pts[start:stop], prepend=0).tobytes())
        first_bytes = self.keyframe_bytes.get(int(self.pts[start]))
        anchors = zlib.compress(np.isin(np.arange(start, stop), self.anchors).tobytes())
        following = self._following(stop, fps) if only is None else None
        facts = (steps, first_bytes, previous_s, fps, only, anchors, following, self.may_skip_deblocking)
        return Segment(url, start, stop, self.timing, *facts, self.display.is_mirrored)

    def _following(self, stop: int, fps: float | None) -> tuple[int, int] | None:
        times_s = self.timing.seconds(self.pts[stop - 1 : stop + 1000])
        later = np.flatnonzero(np.diff(sample_slot(times_s, fps) if fps else times_s) > 0)
        return (stop + int(later[0]), int(self.pts[stop + later[0]])) if len(later) else None


@dataclass(frozen=True)
class Segment:
    """Some frames of one video: all that a decoder needs to produce them."""

    url: str
    start: int
    stop: int
    timing: Timing
    packed_pts: bytes  # an archive has a billion of them, and their steps compress to almost nothing
    first_bytes: int | None  # of the first packet, which tells whether a seek has found it
    previous_s: float | None  # the time of the frame before `start`
    fps: float | None
    only: tuple[int, ...] | None  # these frames and no others
    packed_anchors: bytes
    following: tuple[int, int] | None  # the index and the pts of the next segment's first analysed frame
    may_skip_deblocking: bool = False
    is_mirrored: bool = False

    @property
    def anchors(self) -> np.ndarray:
        return self.start + np.flatnonzero(np.frombuffer(zlib.decompress(self.packed_anchors), bool))

    @property
    def pts(self) -> np.ndarray:
        return np.frombuffer(zlib.decompress(self.packed_pts), np.int64).cumsum()

    def wanted(self) -> np.ndarray:
        """The frames to produce. Exact in `indexed` mode, else an estimate."""
        frames, times = np.arange(self.start, self.stop), self.timing.seconds(self.pts)
        if self.only is not None:
            return frames[np.isin(frames, self.only)]
        if self.fps is None:
            return frames
        before = -1 if self.previous_s is None else sample_slot(self.previous_s, self.fps)
        return frames[np.diff(sample_slot(times, self.fps), prepend=before) > 0]


def sample_slot(time_s: float | np.ndarray, fps: float) -> np.ndarray:
    """`--fps` takes the first frame of each slot. The millisecond absorbs the rounding of Matroska's clock."""
    return np.floor((time_s + 0.001) * fps)


class Pace(NamedTuple):
    """How often the detector runs."""

    detect_fps: float | None  # None for as often as the scene needs, and infinite for every frame


class ViewChange(NamedTuple):
    """What happens to the picture at a frame. `Frames` explains each."""

    shift: tuple[float, float] = (0.0, 0.0)
    ends_shot: bool = False
    change: int = 255
    motion: bytes | None = None


class FrameBatch(NamedTuple):
    indices: list[int]
    times_s: list[float]
    size: tuple[int, int]  # of the upright frames, before they were scaled
    pixels: np.ndarray  # (seen, height, width, 3) uint8 RGB, of the frames that the detector is to see
    seen: list[bool]
    views: list[ViewChange]


class Damage(NamedTuple):
    message: str
    start_s: float | None
    stop_s: float | None

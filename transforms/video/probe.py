"""Indexes a video by reading all its packets, since headers lie about frame counts. Decodes only a few."""

import math
import re
from array import array
from collections.abc import Callable, Iterator
from dataclasses import replace
from fractions import Fraction

import av
import av.logging
import numpy as np
from av.container import InputContainer
from av.video.frame import PictureType, VideoFrame
from av.video.stream import VideoStream

from streetgrid.schemas.video import PAST_THE_LIMIT, Display, Probe, Timing
from streetgrid.transforms.video.container import decode_or_skip, fraction_of, open_video, read_packets, video_streams
from streetgrid.transforms.video.content import ContentDigest
from streetgrid.transforms.video.errors import Unreadable
from streetgrid.transforms.video.fields import whole_frames
from streetgrid.transforms.video.scale import plausible_aspect, quarter_turns, shows_mirrored, upright_size
from streetgrid.transforms.video.sound import Sound

MISSING = np.iinfo(np.int64).min
MAX_REORDER_S = 30  # a timestamp further back than this is a restarted clock, not a B-frame
MAX_STAMP_SLIP = 2.5  # frames
MAX_AVI_PADDING = 8  # empty frames at the end
DEFAULT_RATE = 25  # FFmpeg's own, for a stream that states none


def probe(url: str, heartbeat: Callable[[], None] = lambda: None) -> Probe:
    av.logging.set_level(av.logging.ERROR)
    av.logging.set_skip_repeated(False)
    with av.logging.Capture() as log:
        try:
            return _probe(url, heartbeat, log)
        except Unreadable as error:  # a decoder that turns a picture down for its size says so only in the log
            messages = " ".join(message for *_, message in log)
            if found := re.search(r"size ([1-9]\d*x[1-9]\d*) (?:exceeds|is invalid)", messages):
                raise Unreadable(f"{found[1]} is {PAST_THE_LIMIT}") from error
            raise
        finally:
            av.logging.set_level(None)  # or decoding would print a line for each damaged block


def header(url: str, heartbeat: Callable[[], None]) -> tuple[str | None, float]:
    """The container's creation time and the video's length in seconds, without reading it all."""
    with open_video(url, heartbeat) as (container, stream):
        if length_s := _length_in_header(container, stream):
            return container.metadata.get("creation_time"), length_s
    raise Unreadable("the file does not state its length")


def _length_in_header(container: InputContainer, stream: VideoStream) -> float:
    """Returns the seconds that a file's header states, or 0."""
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    return (container.duration or 0) / av.time_base


def _probe(url: str, heartbeat: Callable[[], None], log: list[tuple[int, str, str]]) -> Probe:
    with open_video(url, heartbeat) as (container, stream):
        scan = _Scan(container, stream)
        if scan.first_frame is None:
            raise Unreadable("no frame of the video stream can be decoded")
        damage = scan.damage or _shortfall(container, stream, scan, [message for _, _, message in log])

        pts, dts = np.asarray(scan.pts), np.asarray(scan.dts)
        time_base = fraction_of(stream.time_base) or Fraction(1, 1_000_000)
        # AVI stores no display times, and FFmpeg's guesses are wrong once frames are reordered.
        guessed = container.format.name == "avi" and stream.codec_context.has_b_frames
        raw = bool(av.format.Flags(container.format.flags) & av.format.Flags.no_timestamps)
        rate = (raw and stream.codec_context.framerate) or stream.guessed_rate or stream.average_rate or DEFAULT_RATE
        period_s = float(1 / rate)
        is_pictures = container.format.name.endswith(("_pipe", "jpeg"))  # one after another, with no clock at all
        has_rate = len(pts) == 1 or not (is_pictures or (raw and not stream.codec_context.framerate))
        stamped_s = None
        others = [(each, each.codec_context) for each in video_streams(container)[1:]]
        if not guessed and not raw and _is_one_clock(pts, dts, time_base):
            frame_pts = np.sort(pts)
            period_s = float(np.median(np.diff(frame_pts)) * time_base) if len(frame_pts) > 1 else period_s
            timing = Timing("indexed", time_base, period_s, int(frame_pts[0]), scan.keyframes_stand_alone)
            # A program stream stamps only some frames, and after a seek FFmpeg infers the rest differently.
            seekable = scan.keyframes_stand_alone and container.format.name != "mpeg"
            keyframes = np.searchsorted(frame_pts, list(scan.keyframes) if seekable else [])
        else:
            step, is_steady = _step_between_stamps(dts) if container.format.name == "mpeg" else (None, False)
            period_s = float(step * time_base) if step else period_s
            frame_pts = np.round(np.arange(len(pts)) * period_s / float(time_base)).astype(np.int64)
            timing = Timing("rate" if is_steady else "dts" if guessed else "pts", time_base, period_s, 0, False)
            keyframes = np.zeros(1, np.int64)
            stamped_s = None if raw or is_steady else _length_by_stamps(dts, time_base)
        keyframes = np.union1d([0], keyframes[keyframes < len(frame_pts)])
        created = container.metadata.get("creation_time")
        aspect = plausible_aspect(fraction_of(stream.sample_aspect_ratio))
        found = Probe(
            stream.codec_context.codec.canonical_name,
            *upright_size(scan.first_frame),
            timing,
            frame_pts,
            keyframes,
            scan.keyframes,
            created,
            damage,
            scan.digest.whole(len(pts), upright_size(scan.first_frame)),
            tuple(scan.digest.marks),
            has_rate,
            tuple(f"stream {each.index}" + (f" ({c.width}x{c.height})" if c else "") for each, c in others),
            Display(quarter_turns(scan.first_frame), shows_mirrored(scan.first_frame), aspect),
            stamped_s,
        )
        start_s = float(int(pts[pts != MISSING][0]) * time_base) if (pts != MISSING).any() else None
        # Of an AVI that was cut short, FFmpeg gives the length of what is left.
        whole_s = stream.frames * time_base if container.format.name == "avi" else _length_in_header(container, stream)
        share_left = float(found.clock_s / whole_s) if damage and whole_s > found.clock_s else 1.0
        return replace(found, sound_s=scan.sound.length_s(start_s, found.clock_s), share_left=share_left)


class _Scan:
    """One pass over the packets."""

    def __init__(self, container: InputContainer, stream: VideoStream) -> None:
        self.pts, self.dts = array("q"), array("q")
        self.keyframes: dict[int, int] = {}  # bytes by timestamp
        self.packets = 0
        self.digest = ContentDigest(stream.codec_context.codec.canonical_name, stream.codec_context.extradata)
        self.interrupted = False
        self.first_frame: VideoFrame | None = None
        self.keyframes_stand_alone = True
        self.damage: str | None = None
        self.sound = Sound()
        self._stream = stream
        self._position = 0
        # This camera format ends with its index, which FFmpeg reads first, and then takes for a broken packet.
        index = stream.index_entries if container.format.name == "hxvs" else ()
        self._last_indexed = index[len(index) - 1].pos if len(index) else math.inf
        for packet in whole_frames(self._video_packets(container), stream):
            self._take(packet)
        if self.first_frame is None:
            self.first_frame = next(iter(decode_or_skip(self._stream, None)), None)

    def _video_packets(self, container: InputContainer) -> Iterator[av.Packet]:
        """Yields them as the container holds them, and takes note of the sound's on the way."""
        for packet in read_packets(container, self._stream, *container.streams.audio[:1], on_error=self._note):
            if packet.stream_index != self._stream.index:
                self.sound.add(packet)
                continue
            self.packets, self._position = self.packets + 1, packet.pos or 0
            self.interrupted |= packet.is_corrupt
            yield packet

    def _note(self, error: av.FFmpegError) -> None:
        if not self.damage and self._position < self._last_indexed:
            self.damage = f"the file is damaged after frame {len(self.pts)}: {error.strerror}"

    def _take(self, packet: av.Packet) -> None:
        self.digest.add(bytes(packet))
        if not packet.is_discard:  # an edit list hides these
            self.pts.append(MISSING if packet.pts is None else packet.pts)
            self.dts.append(MISSING if packet.dts is None else packet.dts)
            if packet.is_keyframe and packet.pts is not None:
                self.keyframes[packet.pts] = packet.size
        if self.first_frame is None:
            self.first_frame = next(iter(decode_or_skip(self._stream, packet)), None)
        elif packet.is_keyframe and 1 < len(self.keyframes) <= 4:
            self._stream.codec_context.flush_buffers()
            alone = [*decode_or_skip(self._stream, packet), *decode_or_skip(self._stream, None)]
            self.keyframes_stand_alone &= any(f.pict_type == PictureType.I and not f.is_corrupt for f in alone)


def _is_one_clock(pts: np.ndarray, dts: np.ndarray, time_base: Fraction) -> bool:
    if (pts == MISSING).any() or len(np.unique(pts)) < len(pts):
        return False
    steps_back = (np.maximum.accumulate(pts) - pts).max() * float(time_base) > MAX_REORDER_S
    return not steps_back and not (np.diff(dts[dts != MISSING]) < 0).any()


def _length_by_stamps(dts: np.ndarray, time_base: Fraction) -> float | None:
    """Returns the seconds that all frames take at the mean pace of a clock that restarts, or that marks only some."""
    frames = np.flatnonzero(dts != MISSING)
    steps = np.diff(dts[frames].astype(float))
    if not (steps > 0).any():
        return None
    return float(len(dts) * steps[steps >= 0].sum() / np.diff(frames)[steps >= 0].sum() * time_base)


def _step_between_stamps(dts: np.ndarray) -> tuple[float | None, bool]:
    """The usual step of a stream that stamps only some frames, and whether all its stamps keep to that.

    FFmpeg now and then gives such a stamp to a neighbouring frame too. Followed, it would shift all later times.
    """
    frames = np.flatnonzero(dts != MISSING)
    if len(frames) < 2 or (step := float(np.median(np.diff(dts[frames]) / np.diff(frames)))) <= 0:
        return None, False
    return step, bool(np.ptp(dts[frames] / step - frames) <= MAX_STAMP_SLIP)


def _shortfall(container: InputContainer, stream: VideoStream, scan: _Scan, messages: list[str]) -> str | None:
    """Damage that loses whole packets, which the decoder therefore can't see."""
    if "mp4" in container.format.name and scan.packets < len(stream.index_entries):
        return f"the file ends after {scan.packets} of the {len(stream.index_entries)} frames that its index lists"
    # An AVI's count includes the empty frames that pad a slow camera's output, so only its last frame can tell.
    if container.format.name == "avi" and 0 <= scan.dts[-1] < stream.frames - 1 - MAX_AVI_PADDING:
        return f"the file ends after {scan.dts[-1] + 1} of the {stream.frames} frames that its header lists"
    # Transport streams that were joined are flagged as well, but only a loss leaves a gap in time.
    stamps = np.asarray(scan.dts)
    steps = np.diff(stamps[stamps != MISSING])
    if scan.interrupted and len(steps) and steps.max() > 1.5 * np.median(steps):
        return "packets of the stream were lost, which leaves a gap in time"
    if container.format.name == "avi" and scan.packets < len(stream.index_entries):
        return f"only {scan.packets} of the {len(stream.index_entries)} frames that its index lists can be found"
    for message in messages:
        if any(sign in message for sign in ("ended prematurely", "EBML", "exceeds containing")):
            return f"part of the file is missing or damaged: {message.strip()}"
    return None

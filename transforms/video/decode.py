"""Decodes a span of a video to the same pixels, wherever the span begins and ends."""

import contextlib
from collections.abc import Callable, Generator, Iterator
from fractions import Fraction
from functools import partial
from itertools import chain
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.video.frame import VideoFrame
from av.video.stream import VideoStream

from streetgrid.schemas.fit import Fit
from streetgrid.schemas.video import Damage, Span, sample_slot
from streetgrid.transforms.video.container import decode_or_skip, open_video, read_packets
from streetgrid.transforms.video.scale import Scaler, upright_size

SEEK_MARGINS_S = (0, 1, 20, None)  # a seek can land late, so try ever earlier, and last from the file's start
MAX_HELD_PACKETS = 1000


class Frame(NamedTuple):
    frame_index: int
    time_s: float
    size: tuple[int, int]
    pixels: np.ndarray


class _LandedWrong(Exception):
    pass


class SpanDecoder:
    """Iterate for the frames, in order; `damage` is then known."""

    def __init__(
        self, span: Span, fit: Fit, heartbeat: Callable[[], None] = lambda: None, gpu: int | None = None
    ) -> None:
        self._span, self._scale = span, Scaler(fit)
        self._open = partial(open_video, span.url, heartbeat, gpu)
        self._bad_times: list[float] = []

    @property
    def damage(self) -> Damage | None:
        if not (times := sorted(set(self._bad_times))):
            return None
        message = f"{len(times)} frame{' is' if len(times) == 1 else 's are'} damaged or missing"
        return Damage(message, times[0], times[-1] + self._span.timing.period_s)

    def __iter__(self) -> Generator[Frame, None, None]:
        for margin_s in SEEK_MARGINS_S if self._span.start else (None,):
            with contextlib.suppress(_LandedWrong), self._open() as (container, stream):
                first_size, first_aspect = (stream.width, stream.height), stream.sample_aspect_ratio
                indexed = self._span.timing.mode == "indexed"
                frames = self._by_index(container, stream, margin_s) if indexed else self._by_count(container, stream)
                for index, time_s, frame in frames:
                    if frame.is_corrupt:
                        self._bad_times.append(time_s)
                    # The container's pixel aspect overrides the codec's, until the picture's size changes.
                    same = (frame.width, frame.height) == first_size
                    aspect = first_aspect if same else stream.codec_context.sample_aspect_ratio
                    yield Frame(index, time_s, upright_size(frame), self._scale(frame, _plausible(aspect)))
                return

    def _by_index(
        self, container: InputContainer, stream: VideoStream, margin_s: float | None
    ) -> Iterator[tuple[int, float, VideoFrame]]:
        span = self._span
        indices = span.wanted()
        ticks = span.ticks[indices - span.start]
        due = {
            int(tick): (int(i), float(s)) for tick, i, s in zip(ticks, indices, span.timing.seconds(ticks), strict=True)
        }
        if not due:
            return
        packets = read_packets(container, stream) if margin_s is None else self._seek(container, stream, margin_s)
        for frame in self._decode_wanted(packets, stream, set(due)):
            if frame.pts in due:
                yield (*due.pop(frame.pts), frame)
        self._bad_times += [time_s for _, time_s in due.values()]

    def _seek(self, container: InputContainer, stream: VideoStream, margin_s: float) -> Iterator[av.Packet]:
        """The packets from the span's first on. It must be the one that the probe saw: an index can be damaged."""
        first_tick = int(self._span.ticks[0])
        with contextlib.suppress(av.FFmpegError):
            container.seek(int(first_tick - margin_s / self._span.timing.time_base), stream=stream)
            packets = read_packets(container, stream)
            first = next((packet for packet in packets if packet.pts is not None and packet.pts >= first_tick), None)
            if first is not None and (first.pts, first.size) == (first_tick, self._span.first_bytes):
                return chain([first], packets)
        raise _LandedWrong

    def _decode_wanted(
        self, packets: Iterator[av.Packet], stream: VideoStream, wanted: set[int]
    ) -> Iterator[VideoFrame]:
        """Decodes only the packets that wanted frames may depend on.

        Unwanted packets are held back until a wanted one follows. At a keyframe with no wanted frame left before it,
        they are dropped and the decoder is reset, as if the span began there.
        """
        decoder = stream.codec_context
        earliest_last = sorted(wanted, reverse=True)
        held: list[av.Packet] = []
        for packet in packets:
            while earliest_last[-1] not in wanted:
                earliest_last.pop()
            is_entry = packet.is_keyframe and self._span.timing.keyframes_stand_alone
            if is_entry and packet.pts is not None and packet.pts <= earliest_last[-1]:
                yield from decode_or_skip(stream, None)
                decoder.flush_buffers()
                held = []
            is_wanted = packet.pts in wanted and not packet.is_discard
            held.append(packet)
            if is_wanted or len(held) > MAX_HELD_PACKETS:
                for each in held:
                    decoder.skip_frame = "DEFAULT" if each.pts in wanted else "NONREF"
                    yield from decode_or_skip(stream, each)
                held = []
            if is_wanted:
                wanted.discard(packet.pts)
                if not wanted:
                    break
        yield from decode_or_skip(stream, None)

    def _by_count(self, container: InputContainer, stream: VideoStream) -> Iterator[tuple[int, float, VideoFrame]]:
        span, timing = self._span, self._span.timing
        only = None if span.only is None else set(span.only)
        index, last_slot = -1, -1.0
        last_tick: int | None = None
        time_s = last_stamped_s = -timing.period_s
        for packet in chain(read_packets(container, stream), [None]):
            try:
                frames = stream.codec_context.decode(packet)
            except av.FFmpegError:
                self._bad_times.append(max(time_s, 0))
                continue
            for frame in frames:
                index += 1
                tick = frame.pts if timing.mode == "pts" else frame.dts
                stamped_s = -np.inf
                if tick is not None and last_tick is not None:
                    stamped_s = last_stamped_s + float((tick - last_tick) * timing.time_base)
                time_s = round(stamped_s if stamped_s > time_s else time_s + timing.period_s, 9)
                if tick is not None:
                    last_tick, last_stamped_s = tick, time_s
                slot = float(sample_slot(time_s, span.fps)) if span.fps else index
                if slot > last_slot and (only is None or index in only):
                    yield index, time_s, frame
                last_slot = slot


def _plausible(pixel_aspect: Fraction | None) -> Fraction:
    return pixel_aspect if pixel_aspect and 1 / 8 <= pixel_aspect <= 8 else Fraction(1)

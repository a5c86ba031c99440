"""Decodes a segment of a video to the same pixels, wherever the segment begins and ends."""

import contextlib
import math
from bisect import bisect
from collections.abc import Callable, Generator, Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.video.frame import VideoFrame
from av.video.stream import VideoStream

from streetgrid.schemas.fit import Sizing
from streetgrid.schemas.video import Damage, Pace, Segment, ViewChange, sample_slot
from streetgrid.transforms.video.container import decode_or_skip, fraction_of, frame_packets, open_video
from streetgrid.transforms.video.picking import Decoded, pick
from streetgrid.transforms.video.scale import Scaler, plausible_aspect, upright_size

SEEK_MARGINS_S = (0, 1, 20, None)  # a seek can land late, so try ever earlier, and last from the file's start
MAX_HELD_PACKETS = 1000


class Frame(NamedTuple):
    frame_index: int
    time_s: float
    size: tuple[int, int]
    pixels: np.ndarray | None  # None for a frame that the detector is not to see
    view: ViewChange


_Numbered = tuple[int, float, VideoFrame, bool]  # a frame with its index and time, and whether the one before it came


class _LandedWrong(Exception):
    pass


class SegmentDecoder:
    """Iterate for the frames, in order; `damage` is then known. Without a `pace`, each frame has its pixels."""

    def __init__(
        self,
        segment: Segment,
        fit: Sizing,
        heartbeat: Callable[[], None] = lambda: None,
        gpu: int | None = None,
        pace: Pace | None = None,
    ) -> None:
        self._segment, self._scale, self._pace = segment, Scaler(fit, segment.is_mirrored), pace
        self._open = partial(open_video, segment.url, heartbeat, gpu)
        self._resets = gpu is None  # so that damage ends at a keyframe. A reset would build NVDEC's decoder anew
        self._bad_times: list[float] = []

    @property
    def damage(self) -> Damage | None:
        if not (times := sorted(set(self._bad_times))):
            return None
        message = f"{len(times)} frame{' is' if len(times) == 1 else 's are'} damaged or missing"
        return Damage(message, times[0], times[-1] + self._segment.timing.period_s)

    def __iter__(self) -> Generator[Frame, None, None]:
        decoded = self._decoded()
        for each in pick(decoded, self._pace.detect_fps, self._segment.is_mirrored) if self._pace else decoded:
            if each.frame_index < self._segment.stop or not self._segment.following:
                pixels = self._scale(each.frame, each.pixel_aspect) if each.is_seen else None
                yield Frame(each.frame_index, each.time_s, upright_size(each.frame), pixels, each.view)

    def _decoded(self) -> Iterator[Decoded]:
        """With a pace, the next segment's first frame comes too: only it tells whether the view moves or cuts there."""
        segment = self._segment
        anchors, last = [*segment.anchors.tolist(), segment.stop if segment.following else math.inf], -1
        for margin_s in SEEK_MARGINS_S if segment.start else (None,):
            with contextlib.suppress(_LandedWrong), self._open() as (container, stream):
                decoder = stream.codec_context
                if segment.may_skip_deblocking and self._pace and self._pace.detect_fps != math.inf:
                    decoder.options |= {"skip_loop_filter": "all"}
                first_size, first_aspect = (decoder.width, decoder.height), fraction_of(stream.sample_aspect_ratio)
                indexed = segment.timing.mode == "indexed"
                frames = self._by_index(container, stream, margin_s) if indexed else self._by_count(container, stream)
                for index, time_s, frame, follows in frames:
                    if frame.is_corrupt and index < anchors[-1]:
                        self._bad_times.append(time_s)
                    # The container's pixel aspect overrides the codec's, until the picture's size changes.
                    same = (frame.width, frame.height) == first_size
                    aspect = first_aspect if same else fraction_of(decoder.sample_aspect_ratio)
                    is_anchor, last = bisect(anchors, last) != bisect(anchors, index), index
                    yield Decoded(index, time_s, frame, plausible_aspect(aspect), follows, is_anchor)
                return

    def _by_index(self, container: InputContainer, stream: VideoStream, margin_s: float | None) -> Iterator[_Numbered]:
        segment = self._segment
        if not len(indices := segment.wanted()):
            return
        pts = segment.pts[indices - segment.start]
        if self._pace and segment.following:
            indices, pts = np.append(indices, segment.following[0]), np.append(pts, segment.following[1])
        times_s, due, last = segment.timing.seconds(pts).tolist(), {p: rank for rank, p in enumerate(pts.tolist())}, -1
        packets = frame_packets(container, stream) if margin_s is None else self._seek(container, stream, margin_s)
        for frame in self._decode_wanted(packets, stream, set(due)):
            if frame.pts in due:
                rank = due.pop(frame.pts)
                yield int(indices[rank]), times_s[rank], frame, rank == last + 1
                last = rank
        self._bad_times += [times_s[rank] for rank in due.values() if indices[rank] < segment.stop]

    def _seek(self, container: InputContainer, stream: VideoStream, margin_s: float) -> Iterator[av.Packet]:
        """The packets from the segment's first on. It must be the one that the probe saw: an index can be damaged."""
        first_pts = int(self._segment.pts[0])
        with contextlib.suppress(av.FFmpegError):
            container.seek(int(first_pts - margin_s / self._segment.timing.time_base), stream=stream)
            packets = frame_packets(container, stream)
            first = next((packet for packet in packets if packet.pts is not None and packet.pts >= first_pts), None)
            if first is not None and (first.pts, first.size) == (first_pts, self._segment.first_bytes):
                return chain([first], packets)
        raise _LandedWrong

    def _decode_wanted(
        self, packets: Iterator[av.Packet], stream: VideoStream, wanted: set[int]
    ) -> Iterator[VideoFrame]:
        """Decodes only the packets that wanted frames may depend on.

        Unwanted packets are held back until a wanted one follows. At a keyframe with no wanted frame left before it,
        they are dropped and the decoder is reset, as if the segment began there.
        """
        decoder = stream.codec_context
        earliest_last = sorted(wanted, reverse=True)
        held: list[av.Packet] = []
        for packet in packets:
            while earliest_last[-1] not in wanted:
                earliest_last.pop()
            starts_afresh = packet.is_keyframe and self._segment.timing.keyframes_stand_alone
            if starts_afresh and packet.pts is not None and packet.pts <= earliest_last[-1]:
                if self._resets:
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

    def _by_count(self, container: InputContainer, stream: VideoStream) -> Iterator[_Numbered]:
        segment, timing = self._segment, self._segment.timing
        only = None if segment.only is None else set(segment.only)
        index, last_slot = -1, -1.0
        last_pts: int | None = None
        time_s = last_stamped_s = -timing.period_s
        for packet in chain(frame_packets(container, stream), [None]):
            try:
                frames = stream.codec_context.decode(packet)
            except av.FFmpegError:
                self._bad_times.append(max(time_s, 0))
                continue
            for frame in frames:
                index += 1
                stamp = {"pts": frame.pts, "dts": frame.dts}.get(timing.mode)
                stamped_s = -np.inf
                if stamp is not None and last_pts is not None:
                    stamped_s = last_stamped_s + float((stamp - last_pts) * timing.time_base)
                time_s = round(stamped_s if stamped_s > time_s else time_s + timing.period_s, 9)
                if stamp is not None:
                    last_pts, last_stamped_s = stamp, time_s
                slot = float(sample_slot(time_s, segment.fps)) if segment.fps else index
                if slot > last_slot and (only is None or index in only):
                    yield index, time_s, frame, True
                last_slot = slot

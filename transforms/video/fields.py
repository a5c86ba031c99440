"""Gives each frame of interlaced H.264 one packet.

A camcorder may code a frame's two fields as two pictures, and FFmpeg then gives a packet for each. Only their headers
tell such pictures from whole frames, with which they may alternate. Sections 7.3.2 and 7.3.3 of H.264 give the syntax.
"""

import contextlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import av
from av.video.stream import VideoStream

from streetgrid.transforms.video.units import length_size_of, units_of

SLICE, IDR_SLICE, SEQUENCE_SET, PICTURE_SET = 1, 5, 7, 8  # types of NAL unit
MAX_SET_BYTES = 4096  # more than a parameter set can need
_HIGH_PROFILES = (44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244)


class _Field(NamedTuple):
    frame_number: int
    is_reference: bool
    is_bottom: bool
    is_idr: bool

    def completes(self, first: "_Field") -> bool:
        """Returns whether this is the second field of the frame that `first` begins."""
        return self == first._replace(is_bottom=not first.is_bottom, is_idr=False)


def whole_frames(packets: Iterable[av.Packet], stream: VideoStream) -> Iterator[av.Packet]:
    """Yields the packets, with the two fields of any frame joined into one that has the first field's times."""
    if stream.codec_context.codec.canonical_name != "h264":
        yield from packets
        return
    headers = _Headers(stream.codec_context.extradata or b"")
    waiting: tuple[av.Packet, _Field] | None = None
    for packet in packets:
        field = headers.field_in(packet)
        if waiting:
            (first, first_field), waiting = waiting, None
            if field and field.completes(first_field):
                # No new packet can be marked as hidden by an edit list, and hidden packets are not counted anyway.
                yield from (first, packet) if first.is_discard else [_joined(first, packet)]
                continue
            yield first
        if field:
            waiting = packet, field
        else:
            yield packet
    if waiting:
        yield waiting[0]


def _joined(first: av.Packet, second: av.Packet) -> av.Packet:
    both = av.Packet(bytes(first) + bytes(second))
    both.stream, both.pts, both.dts, both.is_keyframe = first.stream, first.pts, first.dts, first.is_keyframe
    return both


class _Bits:
    """Reads the numbers of a unit's header in order. It raises `ValueError` at the unit's end."""

    def __init__(self, unit: bytes) -> None:
        payload = unit[1:].replace(b"\0\0\3", b"\0\0")
        self._bits, self._at = f"{int.from_bytes(payload):0{8 * len(payload)}b}", 0

    def fixed(self, count: int = 1) -> int:
        self._at += count
        return int(self._bits[self._at - count : self._at], 2)

    def golomb(self) -> int:
        zeros = self._bits.index("1", self._at) - self._at
        return self.fixed(2 * zeros + 1) - 1

    def skip_golombs(self, count: int) -> None:
        for _ in range(count):
            self.golomb()


class _Sequence(NamedTuple):
    """What a sequence parameter set says of the start of its slices' headers."""

    colour_plane_bits: int
    frame_number_bits: int


class _Headers:
    """Keeps the parameter sets of a stream, by which its slices' headers are read."""

    def __init__(self, extradata: bytes) -> None:
        self._length_size = length_size_of("h264", extradata)
        self._interlaced: dict[int, _Sequence] = {}  # the sequences that may have fields, by their ids
        self._sequence_of_picture_set: dict[int, int] = {}
        self._read_units(_sets_in_record(extradata) if self._length_size else units_of(extradata, 0))

    def field_in(self, packet: av.Packet) -> _Field | None:
        """Returns the field that a packet holds, or None for a whole frame, or for both of its fields."""
        if not self._interlaced and not packet.is_keyframe:  # only a keyframe can begin another sequence
            return None
        return self._read_units(units_of(bytes(packet), self._length_size))

    def _read_units(self, units: Iterable[bytes]) -> _Field | None:
        fields = set()
        for unit in filter(None, units):
            with contextlib.suppress(ValueError, KeyError):  # a damaged header is for the decoder to report
                if (kind := unit[0] & 0x1F) == SEQUENCE_SET:
                    self._read_sequence_set(_Bits(unit[:MAX_SET_BYTES]))
                elif kind == PICTURE_SET:
                    bits = _Bits(unit[:16])
                    own_id, sequence_id = bits.golomb(), bits.golomb()
                    self._sequence_of_picture_set[own_id] = sequence_id
                elif kind in (SLICE, IDR_SLICE):
                    fields.add(self._read_slice(unit[:16]))
        return fields.pop() if len(fields) == 1 else None

    def _read_slice(self, unit: bytes) -> _Field | None:
        bits = _Bits(unit)
        bits.skip_golombs(2)  # its first macroblock, and its type
        sequence = self._interlaced[self._sequence_of_picture_set[bits.golomb()]]
        frame_number = bits.fixed(sum(sequence)) % (1 << sequence.frame_number_bits)
        if not bits.fixed():
            return None
        return _Field(frame_number, bool(unit[0] >> 5), bool(bits.fixed()), unit[0] & 0x1F == IDR_SLICE)

    def _read_sequence_set(self, bits: _Bits) -> None:
        profile, _, own_id, colour_plane_bits = bits.fixed(8), bits.fixed(16), bits.golomb(), 0
        if profile in _HIGH_PROFILES:
            is_444 = bits.golomb() == 3
            colour_plane_bits = 2 * bits.fixed() if is_444 else 0
            bits.skip_golombs(2)  # the bit depths
            if bits.fixed(2) & 1:
                _skip_scaling_lists(bits, 12 if is_444 else 8)
        frame_number_bits = min(bits.golomb(), 12) + 4
        if (order_type := bits.golomb()) == 0:
            bits.golomb()
        elif order_type == 1:
            bits.fixed()
            bits.skip_golombs(2)
            bits.skip_golombs(bits.golomb())
        bits.golomb()  # the number of reference frames
        bits.fixed()
        bits.skip_golombs(2)  # the picture's size
        if bits.fixed():  # it has only whole frames
            self._interlaced.pop(own_id, None)
        else:
            self._interlaced[own_id] = _Sequence(colour_plane_bits, frame_number_bits)


def _skip_scaling_lists(bits: _Bits, count: int) -> None:
    for index in range(count):
        scale = 8
        for _ in range((16 if index < 6 else 64) * bits.fixed()):
            code = bits.golomb()
            if not (scale := (scale + ((code + 1) // 2 if code % 2 else -code // 2)) % 256):
                break


def _sets_in_record(record: bytes) -> Iterator[bytes]:
    """Yields the parameter sets in the header that MP4 and Matroska keep: first of sequences, and then of pictures."""
    at = 5
    for mask in (0x1F, 0xFF):
        count, at = int.from_bytes(record[at : at + 1]) & mask, at + 1
        for _ in range(count):
            start, at = at + 2, at + 2 + int.from_bytes(record[at : at + 2])
            yield record[start:at]

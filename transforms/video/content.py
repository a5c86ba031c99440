"""Knows a video by its pictures, so that a copy, or the same stream in another container, is no new footage."""

import hashlib
from collections.abc import Iterator

START_CODE = b"\0\0\1"
# Where a container's header says how many bytes give the length of each unit.
_LENGTH_SIZE_AT = {"h264": 4, "hevc": 21}


class ContentDigest:
    """Takes a stream's packets in order.

    H.264 and HEVC are packed in two ways, with start codes or with lengths, and a container may add or move their
    headers. So of those two only the slices count.
    """

    def __init__(self, codec: str, header: bytes | None) -> None:
        self.marks: list[str] = []
        self._codec, self._hash, self._packets = codec, hashlib.sha256(), 0
        at, header = _LENGTH_SIZE_AT.get(codec, 0), header or b""
        self._length_size = (header[at] & 3) + 1 if len(header) > at and header[0] == 1 else 0

    def add(self, packet: bytes) -> None:
        for piece in filter(self._is_slice, self._units(packet)) if self._codec in _LENGTH_SIZE_AT else [packet]:
            self._hash.update(piece.rstrip(b"\0"))  # which may be padding, or the start of a longer start code
        self._packets += 1
        if self._packets.bit_count() == 1:
            self.marks.append(self._hash.hexdigest()[:8])

    def whole(self, frames: int, upright_size: tuple[int, int]) -> str:
        """A container can hide frames or turn the picture, and that does make other rows."""
        return hashlib.sha256(self._hash.digest() + repr((frames, upright_size)).encode()).hexdigest()[:24]

    def _units(self, packet: bytes) -> Iterator[bytes]:
        if not self._length_size:
            yield from packet.split(START_CODE)
            return
        stop = 0
        while (start := stop + self._length_size) < len(packet):
            stop = start + (int.from_bytes(packet[stop:start]) or len(packet))  # zeros are damage, and count too
            yield packet[start:stop]

    def _is_slice(self, unit: bytes) -> bool:
        return bool(unit) and (unit[0] & 0x1F <= 5 if self._codec == "h264" else unit[0] >> 1 & 0x3F < 32)

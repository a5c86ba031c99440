"""Knows a video by its pictures, so that a copy, or the same stream in another container, is no new footage."""

import hashlib

from streetgrid.transforms.video.units import LENGTH_SIZE_AT, length_size_of, units_of


class ContentDigest:
    """Takes a stream's packets in order.

    H.264 and HEVC are packed in two ways, with start codes or with lengths, and a container may add or move their
    headers. So of those two only the slices count.
    """

    def __init__(self, codec: str, header: bytes | None) -> None:
        self.marks: list[str] = []
        self._codec, self._hash, self._packets = codec, hashlib.sha256(), 0
        self._length_size = length_size_of(codec, header or b"")

    def add(self, packet: bytes) -> None:
        has_units = self._codec in LENGTH_SIZE_AT
        for piece in filter(self._is_slice, units_of(packet, self._length_size)) if has_units else [packet]:
            self._hash.update(piece.rstrip(b"\0"))  # which may be padding, or the start of a longer start code
        self._packets += 1
        if self._packets.bit_count() == 1:
            self.marks.append(self._hash.hexdigest()[:8])

    def whole(self, frames: int, upright_size: tuple[int, int]) -> str:
        """A container can hide frames or turn the picture, and that does make other rows."""
        return hashlib.sha256(self._hash.digest() + repr((frames, upright_size)).encode()).hexdigest()[:24]

    def _is_slice(self, unit: bytes) -> bool:
        return bool(unit) and (unit[0] & 0x1F <= 5 if self._codec == "h264" else unit[0] >> 1 & 0x3F < 32)

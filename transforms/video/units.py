"""Splits the packets of H.264 and HEVC into their NAL units."""

from collections.abc import Iterator

START_CODE = b"\0\0\1"
# Where a container's header says how many bytes give the length of each unit.
LENGTH_SIZE_AT = {"h264": 4, "hevc": 21}


def length_size_of(codec: str, header: bytes) -> int:
    """Returns how many bytes before each unit give its length, or 0 if start codes part the units instead."""
    at = LENGTH_SIZE_AT.get(codec, 0)
    return (header[at] & 3) + 1 if len(header) > at and header[0] == 1 else 0


def units_of(packet: bytes, length_size: int) -> Iterator[bytes]:
    """Yields a packet's units. Some may be empty."""
    if not length_size:
        yield from packet.split(START_CODE)
        return
    stop = 0
    while (start := stop + length_size) < len(packet):
        stop = start + (int.from_bytes(packet[stop:start]) or len(packet))  # zeros are damage, and count too
        yield packet[start:stop]

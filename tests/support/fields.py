"""Interlaced H.264 whose fields are pictures of their own, as camcorders write it and no encoder of FFmpeg's does.

Every macroblock is stored raw, so only the headers need any coding.
"""

import re
from fractions import Fraction

import av
import numpy as np

from support.footage import HEIGHT, RATE, WIDTH, picture

GOP = 10
RAW_MACROBLOCK = 25


def golomb(*numbers):
    return "".join(f"{number + 1:b}".zfill(2 * (number + 1).bit_length() - 1) for number in numbers)


def packed(bits):
    size = -(-len(bits) // 8)
    return int(bits.ljust(8 * size, "0"), 2).to_bytes(size)


def unit(kind, payload):
    return b"\0\0\0\1" + bytes([0x60 | kind]) + re.sub(rb"\x00\x00(?=[\x00-\x03])", b"\0\0\3", payload)


def parameter_sets():
    """High profile, with a whole scaling list and one that ends early, since a reader has to get past those."""
    lists = "1" + golomb(3, *[0] * 15) + "1" + golomb(1, 18) + "0" * 6
    timing = "0000" + f"1{1:032b}{2 * RATE:032b}1" + "0001" + "1" + golomb(0, 0, 10, 10, 0, 2)
    sequence = f"{100:08b}{30:016b}" + golomb(0, 1, 0, 0) + "01" + lists + golomb(2, 0, 2, 2) + "0"
    sequence += golomb(WIDTH // 16 - 1, HEIGHT // 32 - 1) + "0010" + "1" + timing
    pictures = golomb(0, 0) + "00" + golomb(0, 0, 0) + "000" + golomb(0, 0, 0) + "000"
    return unit(7, packed(sequence + "1")) + unit(8, packed(pictures + "1"))


def coded(index, seed, field):
    """One picture of a frame: its top field for 0, its bottom one for 1, or all of it for None."""
    number, is_idr = index % GOP, index % GOP == 0 and not field
    header = golomb(0, 7, 0) + f"{number:06b}" + ("0" if field is None else f"1{field}")
    header += golomb(index // GOP) * is_idr + f"{2 * number + (field or 0):06b}" + "0" * (1 + is_idr) + golomb(0)
    planes = av.VideoFrame.from_ndarray(picture(index, seed), "rgb24").to_ndarray(format="yuv420p")
    rows = slice(None) if field is None else slice(field, None, 2)
    luma, chroma = planes[:HEIGHT][rows], planes[HEIGHT:].reshape(2, HEIGHT // 2, -1)[:, rows]
    payload = b""
    for y, x in np.ndindex(len(luma) // 16, WIDTH // 16):
        samples = luma[16 * y :, 16 * x :][:16, :16].tobytes() + chroma[:, 8 * y :, 8 * x :][:, :8, :8].tobytes()
        payload += packed(header * (not payload) + golomb(RAW_MACROBLOCK)) + samples
    return parameter_sets() * is_idr + unit(5 if is_idr else 1, payload + b"\x80")


def write_interlaced(path, frames=30, in_fields=lambda index: True, stamps_each_field=True, seed=0):
    """The footage of `write_video`. `in_fields` says which frames are coded as two fields."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w", "mpegts") as output:
        stream = output.add_mux_stream("h264", rate=RATE, width=WIDTH, height=HEIGHT)
        for index in range(frames):
            pictures = [coded(index, seed, field) for field in ((0, 1) if in_fields(index) else [None])]
            for half, content in enumerate(pictures if stamps_each_field else [b"".join(pictures)]):
                packet = av.Packet(content)
                packet.stream, packet.time_base = stream, Fraction(1, 2 * RATE)
                packet.pts = packet.dts = 2 * (RATE + index) + half
                packet.is_keyframe = index % GOP == half == 0
                output.mux(packet)
    return path

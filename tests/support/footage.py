"""Videos of a red "person" and a blue "car" that move over noise, so that every frame's true boxes are known."""

import json
import os
import struct
import subprocess
import zlib
from fractions import Fraction

import av
import numpy as np

WIDTH, HEIGHT, RATE = 160, 96, 10
CLOSED_GOPS = {"x264-params": "keyint=10:scenecut=0:bframes=0"}
OPEN_GOPS = {"x264-params": "keyint=10:min-keyint=10:scenecut=0:bframes=3:b-adapt=0:open-gop=1"}


def true_boxes(index):
    x = 2 * index % 120
    return {"person": (x, 8, x + 16, 48), "car": (120 - x, 60, 160 - x, 84)}


def picture(index, seed=0):
    image = np.random.default_rng(index + seed).integers(40, 56, (HEIGHT, WIDTH, 3), np.uint8)
    for (x1, y1, x2, y2), colour in zip(true_boxes(index).values(), [(230, 30, 30), (30, 30, 230)], strict=True):
        image[y1:y2, x1:x2] = colour
    return image


def write_video(
    path,
    frames=30,
    codec="libx264",
    options=None,
    pixel_format="yuv420p",
    pts=None,
    metadata=(),
    seed=None,
    **container,
):
    """`pts` are timestamps in tenths of a second. Without a `seed`, its name decides its noise."""
    seed = zlib.crc32(os.fsencode(path.stem)) if seed is None else seed
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w+b") as file, av.open(file, "w", **container) as output:
        output.metadata.update(metadata)
        # With AVX-512, x264's macroblock tree gives other bytes from one run to the next.
        options = {"mbtree": "0"} | (options or CLOSED_GOPS) if codec == "libx264" else options
        stream = output.add_stream(codec, RATE, options=options)
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt, encoder.thread_count = WIDTH, HEIGHT, pixel_format, 1
        for index, stamp in enumerate(pts or range(frames)):
            frame = av.VideoFrame.from_ndarray(picture(index, seed), "rgb24")
            frame.pts, frame.time_base = stamp, Fraction(1, RATE)
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    return path


def remux(source, target, *options):
    """Copies a video's pictures into another container, with the ffmpeg program. `options` come after its input."""
    target.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["ffmpeg", "-v", "error", "-y", "-i", source, *options, "-c:v", "copy", target], check=True)
    return target


def set_display(path, quarter_turns=0, is_flipped=False):
    """Edits an MP4's display matrix in place, as a tool that corrects its rotation does."""
    cos, sin = [(1, 0), (0, 1), (-1, 0), (0, -1)][quarter_turns]
    flip, content = -1 if is_flipped else 1, path.read_bytes()
    at = content.rindex(b"tkhd") + 44
    matrix = struct.pack(">5i", *(each << 16 for each in (flip * cos, -sin, 0, flip * sin, cos)))
    path.write_bytes(content[:at] + matrix + content[at + len(matrix) :])
    return path


def coco_labels(frames, wrong=()):
    """On the `wrong` frames, the labelled car is somewhere else."""
    boxes = [(i, name, box) for i in frames for name, box in true_boxes(i).items()]
    boxes = [(i, name, (100, 0, 140, 6) if name == "car" and i in wrong else box) for i, name, box in boxes]
    return {
        "categories": [{"id": 0, "name": "person"}, {"id": 1, "name": "car"}],
        "images": [{"id": i, "file_name": f"frame_{i:06}.png", "frame_index": i} for i in frames],
        "annotations": [
            {"id": n, "image_id": i, "category_id": int(name == "car"), "bbox": [x1, y1, x2 - x1, y2 - y1]}
            for n, (i, name, (x1, y1, x2, y2)) in enumerate(boxes)
        ],
    }


def write_labels(path, frames, wrong=()):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(coco_labels(frames, wrong)))
    return path


def write_image_set(folder, frames, wrong=()):
    (folder / "images").mkdir(parents=True)
    for index in frames:
        av.VideoFrame.from_ndarray(picture(index), "rgb24").to_image().save(folder / f"images/frame_{index:06}.png")
    write_labels(folder / "annotations.json", frames, wrong)
    return folder

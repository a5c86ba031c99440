"""Pictures to a still, or to H.264 that a browser plays. Each file is marked as streetgrid's."""

import io
import itertools
import shutil
import tempfile
from collections.abc import Iterator

import ffmpeg
import numpy as np
from PIL import Image, PngImagePlugin

from streetgrid.schemas.errors import StreetgridError, UsageError
from streetgrid.transforms.plumbing import storage

MARK = "Drawn by streetgrid render"
MARK_WITHIN = 1024  # bytes of either end of the file


def check_replaceable(url: str) -> None:
    """Only an earlier render is replaced. Its mark tells it from footage, whatever link leads there."""
    if (entry := storage.info(url)) is None:
        return
    ends = b""
    if entry["type"] != "directory" and entry["size"]:
        filesystem, path = storage.resolve(url)
        with storage.blamed_on_storage("read", url), filesystem.open(path) as file:
            ends = file.read(MARK_WITHIN)
            file.seek(max(0, entry["size"] - MARK_WITHIN))
            ends += file.read()
    if MARK.encode() not in ends:
        raise UsageError(f"{url} exists, and streetgrid render did not write it; choose another --output")


def write_still(url: str, pixels: np.ndarray) -> None:
    """As PNG or JPEG, by the name's extension."""
    (text := PngImagePlugin.PngInfo()).add_text("Comment", MARK)
    kind = "png" if url.lower().endswith(".png") else "jpeg"
    Image.fromarray(pixels).save(buffer := io.BytesIO(), kind, pnginfo=text, comment=MARK, quality=95)
    storage.write(url, buffer)


def require_ffmpeg() -> None:
    if not shutil.which("ffmpeg"):
        raise UsageError("rendering video needs the program ffmpeg: apt install ffmpeg, or brew install ffmpeg")


def write_video(url: str, pictures: Iterator[tuple[float, np.ndarray]], rate: float) -> int:
    """Takes times and RGB pictures of one even size. A picture is repeated until the next is due, so time is true."""
    first_s, shown = next(pictures)
    height, width = shown.shape[:2]
    with tempfile.NamedTemporaryFile(suffix=".mp4") as file:  # so that no name of the user's reaches ffmpeg
        source = ffmpeg.input("pipe:", format="rawvideo", pix_fmt="rgb24", s=f"{width}x{height}", framerate=rate)
        colour = {"vf": "scale=out_color_matrix=bt709", "colorspace": "bt709", "pix_fmt": "yuv420p"}
        target = source.output(file.name, vcodec="libx264", preset="veryfast", movflags="+faststart", **colour)
        encoder = (
            target.global_args("-loglevel", "error").overwrite_output().run_async(pipe_stdin=True, pipe_stderr=True)
        )
        written = 0
        try:
            for time_s, following in itertools.chain(pictures, [(None, shown)]):
                for _ in range(1 if time_s is None else round((time_s - first_s) * rate) - written):
                    encoder.stdin.write(shown.data)
                    written += 1
                shown = following
        except BrokenPipeError:  # it has stopped, and says why below
            pass
        finally:
            errors = encoder.communicate()[1]
        if encoder.returncode:
            raise StreetgridError(f"ffmpeg failed: {errors.decode(errors='replace').strip()}")
        # As a `free` box, which players skip. A copy by FFmpeg drops it, and so is the user's own.
        file.seek(0, io.SEEK_END)
        file.write((8 + len(MARK)).to_bytes(4) + b"free" + MARK.encode())
        storage.write(url, file)
    return written

"""Pictures to H.264 that a browser plays."""

import itertools
import shutil
import tempfile
from collections.abc import Iterator

import ffmpeg
import numpy as np

from streetgrid.schemas.errors import StreetgridError, UsageError
from streetgrid.transforms import storage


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
                    encoder.stdin.write(shown.tobytes())
                    written += 1
                shown = following
        except BrokenPipeError:  # it has stopped, and says why below
            pass
        finally:
            errors = encoder.communicate()[1]
        if encoder.returncode:
            raise StreetgridError(f"ffmpeg failed: {errors.decode(errors='replace').strip()}")
        storage.write(url, file)
    return written

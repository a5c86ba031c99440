"""From a decoded frame to a model's input."""

from fractions import Fraction

import numpy as np
from av.video.frame import VideoFrame
from av.video.reformatter import VideoReformatter

from streetgrid.schemas.fit import Sizing

_USUAL_FORMATS = ("yuv420p", "yuvj420p", "yuv422p", "yuvj422p")


def quarter_turns(frame: VideoFrame) -> int:
    return round(frame.rotation / 90) % 4


def upright_size(frame: VideoFrame) -> tuple[int, int]:
    return (frame.height, frame.width) if quarter_turns(frame) % 2 else (frame.width, frame.height)


class Scaler:
    """Scales first, and converts colour and turns afterwards, on a ninth of a 1080p frame's pixels."""

    def __init__(self, fit: Sizing) -> None:
        self._fit = fit
        self._unpacker, self._scaler, self._converter = VideoReformatter(), VideoReformatter(), VideoReformatter()

    def __call__(self, frame: VideoFrame, pixel_aspect: Fraction) -> np.ndarray:
        """Upright RGB, with square pixels."""
        turns = quarter_turns(frame)
        if frame.format.name == "nv12":  # from NVDEC. It would scale to other pixels than the CPU's planes do
            frame = self._unpacker.reformat(frame, format="yuv420p", threads=1)
        shown_width = frame.width * float(pixel_aspect)
        if turns % 2:
            height, width = self._fit.size(frame.height, shown_width)
        else:
            width, height = self._fit.size(shown_width, frame.height)
        # Two steps take a third of the time of one. FFmpeg can't write every format that it reads, though.
        between = None if frame.format.name in _USUAL_FORMATS else "rgb24"
        # AREA enlarges bilinearly, which blurs small objects.
        method = "BICUBIC" if width * height > frame.width * frame.height else "AREA"
        scaled = self._scaler.reformat(frame, width, height, between, interpolation=method, threads=1)
        return np.rot90(self._converter.reformat(scaled, format="rgb24", threads=1).to_ndarray(), turns)

"""From a decoded frame to a model's input."""

from fractions import Fraction

import cv2
import numpy as np
from av.video.frame import VideoFrame
from av.video.plane import VideoPlane
from av.video.reformatter import VideoReformatter

from streetgrid.schemas.fit import Sizing

_USUAL_FORMATS = ("yuv420p", "yuvj420p", "yuv422p", "yuvj422p")


def quarter_turns(frame: VideoFrame) -> int:
    return round(frame.rotation / 90) % 4


def upright_size(frame: VideoFrame) -> tuple[int, int]:
    return (frame.height, frame.width) if quarter_turns(frame) % 2 else (frame.width, frame.height)


def pixels_of(plane: VideoPlane) -> np.ndarray:
    """A view of an 8-bit plane, less its padding."""
    return np.asarray(plane).reshape(-1, plane.line_size)[: plane.height, : plane.width]


class Scaler:
    """Scales first, and converts colour and turns afterwards, on fewer pixels."""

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
        if frame.format.name in _USUAL_FORMATS and width < frame.width and height < frame.height:
            scaled = _shrunk(frame, width, height)
        else:
            # Two steps take a third of the time of one. FFmpeg can't write every format that it reads, though.
            between = None if frame.format.name in _USUAL_FORMATS else "rgb24"
            # AREA enlarges bilinearly, which blurs small objects.
            method = "BICUBIC" if width * height > frame.width * frame.height else "AREA"
            scaled = self._scaler.reformat(frame, width, height, between, interpolation=method, threads=1)
        return np.rot90(self._converter.reformat(scaled, format="rgb24", threads=1).to_ndarray(), turns)


def _shrunk(frame: VideoFrame, width: int, height: int) -> VideoFrame:
    """By OpenCV, in a third of FFmpeg's time. Halving comes first, since a bilinear step reads only two pixels."""
    small = VideoFrame(width, height, frame.format.name)
    small.colorspace, small.color_range = frame.colorspace, frame.color_range
    for plane, target in zip(map(pixels_of, frame.planes), map(pixels_of, small.planes), strict=True):
        while (half := np.maximum(target.shape, np.add(plane.shape, 1) // 2)).tolist() != list(target.shape):
            plane = cv2.resize(plane, half[::-1].tolist())
        cv2.resize(plane, target.shape[::-1], target)
    return small

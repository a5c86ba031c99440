"""From a decoded frame to a model's input."""

from fractions import Fraction
from functools import cache

import cv2
import numpy as np
from av.video.frame import VideoFrame
from av.video.plane import VideoPlane
from av.video.reformatter import VideoReformatter

from streetgrid.schemas.fit import Sizing

_USUAL_FORMATS = ("yuv420p", "yuvj420p", "yuv422p", "yuvj422p")


def quarter_turns(frame: VideoFrame) -> int:
    return round(frame.rotation / 90) % 4


def shows_mirrored(frame: VideoFrame) -> bool:
    """Returns whether a frame's display matrix flips it. Ask once for a video: it keeps the frame in memory longer."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return False
    return bool(np.linalg.det(np.frombuffer(matrix, np.int32).reshape(3, 3)[:2, :2]) < 0)


def upright(pixels: np.ndarray, frame: VideoFrame, is_mirrored: bool) -> np.ndarray:
    """Returns a frame's pixels as a player shows them. FFmpeg's angle follows a flip from top to bottom."""
    return np.rot90(pixels[::-1] if is_mirrored else pixels, quarter_turns(frame))


@cache
def plausible_aspect(pixel_aspect: Fraction | None) -> Fraction:
    return pixel_aspect if pixel_aspect and 1 / 8 <= pixel_aspect <= 8 else Fraction(1)


def upright_size(frame: VideoFrame) -> tuple[int, int]:
    return (frame.height, frame.width) if quarter_turns(frame) % 2 else (frame.width, frame.height)


def pixels_of(plane: VideoPlane) -> np.ndarray:
    """A view of an 8-bit plane, less its padding."""
    return np.asarray(plane).reshape(-1, plane.line_size)[: plane.height, : plane.width]


class Scaler:
    """Scales first, and converts colour and turns afterwards, on fewer pixels."""

    def __init__(self, fit: Sizing, is_mirrored: bool = False) -> None:
        self._fit, self._is_mirrored = fit, is_mirrored
        self._unpacker, self._scaler, self._converter = VideoReformatter(), VideoReformatter(), VideoReformatter()

    def __call__(self, frame: VideoFrame, pixel_aspect: Fraction) -> np.ndarray:
        """Upright RGB, with square pixels."""
        tagged = frame  # a converted frame may have lost the rotation
        if frame.format.name == "nv12":  # from NVDEC. It would scale to other pixels than the CPU's planes do
            frame = self._unpacker.reformat(frame, format="yuv420p", threads=1)
        shown_width = frame.width * float(pixel_aspect)
        if quarter_turns(tagged) % 2:
            height, width = self._fit.size(frame.height, shown_width)
        else:
            width, height = self._fit.size(shown_width, frame.height)
        if frame.format.name in _USUAL_FORMATS and width < frame.width and height < frame.height:
            scaled = _shrunk(frame, width, height)
        else:
            if frame.interlaced_frame and frame.format.name in _USUAL_FORMATS:
                frame = _shrunk(frame, frame.width, frame.height)  # a plain copy, or FFmpeg scales each field apart
            # Two steps take a third of the time of one. FFmpeg can't write every format that it reads, though.
            between = None if frame.format.name in _USUAL_FORMATS else "rgb24"
            # AREA enlarges bilinearly, which blurs small objects.
            method = "BICUBIC" if width * height > frame.width * frame.height else "AREA"
            scaled = self._scaler.reformat(frame, width, height, between, interpolation=method, threads=1)
        pixels = self._converter.reformat(scaled, format="rgb24", threads=1).to_ndarray()
        return upright(pixels, tagged, self._is_mirrored)


def _shrunk(frame: VideoFrame, width: int, height: int) -> VideoFrame:
    """By OpenCV, in a third of FFmpeg's time. Halving comes first, since a bilinear step reads only two pixels."""
    small = VideoFrame(width, height, frame.format.name)
    small.colorspace, small.color_range = frame.colorspace, frame.color_range
    for plane, target in zip(map(pixels_of, frame.planes), map(pixels_of, small.planes), strict=True):
        while (half := np.maximum(target.shape, np.add(plane.shape, 1) // 2)).tolist() != list(target.shape):
            plane = cv2.resize(plane, half[::-1].tolist())
        cv2.resize(plane, target.shape[::-1], target)
    return small

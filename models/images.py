"""Image files to and from RGB arrays."""

import cv2
import numpy as np


def decode_image(data: bytes) -> np.ndarray:
    """The upright picture. Raises ValueError if `data` is no image."""
    image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB) if data else None
    if image is None:
        raise ValueError("it is not an image")
    return image


def encode_jpeg(image: np.ndarray, quality: int = 92) -> bytes:
    return cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, quality])[
        1
    ].tobytes()


def resize(image: np.ndarray, size: tuple[int, int], into: np.ndarray | None = None) -> np.ndarray:
    """Enlarges bicubically, since bilinear enlargement blurs small objects."""
    shrinks = size[0] * size[1] < image.shape[0] * image.shape[1]
    return cv2.resize(image, size, into, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)

"""Makes photos look like more, and worse, cameras."""

from collections.abc import Callable

import cv2
import numpy as np

from streetgrid.models.images import decode_image, encode_jpeg
from streetgrid.schemas.boxes import area
from streetgrid.schemas.fit import Fit
from streetgrid.schemas.labels import Labels

ZOOM = (0.38, 1.8)  # relative to the size at which the model will see the picture
STRETCH = 1.25
LEAST_VISIBLE = 0.25
LEAST_SIDE = 3
LUMA = np.array([0.299, 0.587, 0.114])

Picture = tuple[np.ndarray, Labels]
Range = tuple[float, float]


def compose(
    draw: Callable[[], Picture], side: int, fit: Fit, mosaic: float, rng: np.random.Generator, zoom: Range = ZOOM
) -> Picture:
    """A square of random crops of one picture or, with the chance `mosaic`, of four.

    A class that a picture doesn't declare becomes an ignore region over its tile.
    """
    tiles = [(0, 0, side, side)]
    if rng.random() < mosaic:
        x, y = rng.integers(side // 4, 3 * side // 4, size=2)
        tiles = [(0, 0, x, y), (x, 0, side, y), (0, y, x, side), (x, y, side, side)]
    canvas = np.full((side, side, 3), rng.integers(0, 160), np.uint8)
    parts = []
    for x1, y1, x2, y2 in tiles:
        image, labels = draw()
        boxes, classes, ignore = _paste(image, labels, canvas[y1:y2, x1:x2], fit, zoom, rng)
        parts.append((boxes + np.array([x1, y1, x1, y1]), classes, ignore))
        undeclared = labels.class_list.numbers - labels.declared
        parts += [(np.array([[x1, y1, x2, y2]]), np.array([c]), np.array([True])) for c in undeclared]
    boxes, classes, ignore = (np.concatenate(column) for column in zip(*parts, strict=True))
    return canvas, labels.with_boxes(boxes, classes, ignore)


def _paste(
    image: np.ndarray, labels: Labels, tile: np.ndarray, fit: Fit, zoom: Range, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draws a scaled, shifted and maybe mirrored picture on the tile, and gives what is left of its labels."""
    size, room = np.array(image.shape[1::-1]), np.array(tile.shape[1::-1])
    stretch = STRETCH ** rng.uniform(-0.5, 0.5)
    scale = np.array(fit.size(*size)) / size * np.exp(rng.uniform(*np.log(zoom))) * [stretch, 1 / stretch]
    focus = rng.uniform(size=2) * size
    objects = labels[~labels.ignore]
    if len(objects) and rng.random() < 0.9:
        # Each class in the picture is equally likely, so a bicycle among cars is rarely cropped away.
        chosen = rng.choice(objects.boxes[objects.classes == rng.choice(np.unique(objects.classes))])
        focus = (chosen[:2] + chosen[2:]) / 2
        # A tile that shows only the middle of a close-up teaches little.
        fits = rng.uniform(0.5, 1.3) * (room / np.maximum(1, (chosen[2:] - chosen[:2]) * scale)).min()
        scale *= min(1, max(fits, 0.8 * (room / (size * scale)).min()))
    slack = room - size * scale
    shift = np.clip(room * rng.uniform(0.2, 0.8, 2) - focus * scale, np.minimum(slack, 0), np.maximum(slack, 0))
    if rng.random() < 0.5:
        scale[0], shift[0] = -scale[0], room[0] - shift[0]

    drawn = scale
    if abs(scale).max() < 0.5:  # a warp alone would skip pixels
        image, drawn = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), 2 * scale
    # OpenCV maps pixel centres, and boxes are in pixel edges.
    matrix = np.column_stack([np.diag(drawn), shift + (drawn - 1) / 2])
    tile[:] = cv2.warpAffine(image, matrix, tuple(room), borderValue=tile[0, 0].tolist())
    whole = np.sort(labels.boxes.reshape(-1, 2, 2) * scale + shift, axis=1).reshape(-1, 4)
    boxes = np.clip(whole, 0, np.tile(room, 2))
    too_little = (area(boxes) < LEAST_VISIBLE * area(whole)) | ((boxes[:, 2:] - boxes[:, :2]).min(axis=1) < LEAST_SIDE)
    shown = area(boxes) > 0
    return boxes[shown], labels.classes[shown], (labels.ignore | too_little)[shown]


def relight(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Changes colour and exposure, and may add shade, darkness or haze."""
    size = image.shape[1::-1]
    if rng.random() < 0.2:
        lit = cv2.resize(rng.random(rng.integers(3, 24, 2), np.float32), size, interpolation=cv2.INTER_CUBIC)
        shade = np.clip(4 * lit - 1, rng.uniform(0.35, 0.7), 1)
        image = cv2.multiply(image, cv2.merge([shade] * 3), dtype=cv2.CV_8U)
    saturation = 0 if rng.random() < 0.06 else rng.uniform(0.4, 1.5)
    colour = (saturation * np.eye(3) + (1 - saturation) * LUMA) * rng.uniform(0.88, 1.12, (3, 1))
    if rng.random() < 0.25:  # vehicles and clothes come in any colour
        colour = colour[:, rng.permutation(3)]
    night = rng.random() < 0.06
    gamma, white = (
        (rng.uniform(1.3, 2.2), rng.uniform(90, 220)) if night else (1.45 ** rng.uniform(-1, 1), rng.uniform(190, 300))
    )
    black = rng.uniform(-15, 15) if night or rng.random() < 0.7 else rng.uniform(15, 70)  # haze
    tones = np.clip(black + (white - black) * np.linspace(0, 1, 256) ** gamma, 0, 255).astype(np.uint8)
    return cv2.LUT(cv2.transform(image, colour), tones)


def degrade(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """May add a caption, low resolution, blur, halos or blocks."""
    size = image.shape[1::-1]
    if rng.random() < 0.15:
        text = bytes(rng.integers(32, 123, 18).tolist()).decode()
        origin = (rng.uniform([-0.2, 0], [0.7, 1]) * size).astype(int).tolist()
        cv2.putText(image, text, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.6, [int(rng.choice([20, 235]))] * 3, 2)
    if rng.random() < 0.3:
        shrink = rng.uniform(0.4, 0.9)
        image = cv2.resize(image, None, fx=shrink, fy=shrink)
    if rng.random() < 0.15:
        image = cv2.blur(image, (int(rng.choice([1, 3, 5])), int(rng.choice([1, 3]))))
    if rng.random() < 0.2:  # cameras sharpen
        gain = rng.uniform(0.5, 2)
        image = cv2.addWeighted(image, 1 + gain, cv2.GaussianBlur(image, (5, 5), 0), -gain, 0)
    if rng.random() < 0.3:
        image = decode_image(encode_jpeg(image, int(rng.integers(15, 70))))
    return cv2.resize(image, size)

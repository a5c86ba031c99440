"""A made-up junction of four arms, seen in perspective, whose traffic is known."""

import itertools

import cv2
import numpy as np

from support.tracks import Box

SIZE = (1280, 720)
ARMS = {"north": (0, 1), "east": (1, 0), "south": (0, -1), "west": (-1, 0)}
CORNERS_M = [(-30, -30), (30, -30), (30, 30), (-30, 30)]
_TO_PIXELS = cv2.getPerspectiveTransform(
    np.float32(CORNERS_M), np.float32([(20, 700), (1260, 700), (980, 120), (300, 120)])
)
SHAPES_M = {"car": (3, 1.8), "truck": (4.5, 3), "bus": (5, 3.2), "motorcycle": (1.5, 1.4), "bicycle": (1.4, 1.4)}


def pixels(metres):
    return cv2.perspectiveTransform(np.reshape(metres, (-1, 1, 2)).astype(float), _TO_PIXELS)[:, 0]


def _left_of(arm):
    """Of someone who drives in along it."""
    return np.array([ARMS[arm][1], -ARMS[arm][0]])


def cameras_file(camera="default", degrees=False):
    rows = [f"[camera.{camera}]", f"size = {list(SIZE)}"]
    for arm, outward in ARMS.items():
        points = pixels([np.multiply(outward, 16) + side * 7 * _left_of(arm) for side in (1, -1)]).round().tolist()
        rows.append(f'lines.{arm} = {{ points = {points}, left = "in", right = "out" }}')
    rows += [f'flows.{first}_to_{last} = ["{first}", "{last}"]' for first, last in itertools.permutations(ARMS, 2)]
    places = [*CORNERS_M, (0, 0)]
    # A degree of latitude is 111,248 m at 51 degrees north, and one of longitude 70,198 m.
    world = [f"degrees = [{51 + y / 111_248}, {x / 70_198}]" if degrees else f"metres = [{x}, {y}]" for x, y in places]
    points = (
        f"{{ pixel = {pixel}, {each} }}" for pixel, each in zip(pixels(places).round(1).tolist(), world, strict=True)
    )
    return "\n".join([*rows, f"ground = [{', '.join(points)}]"])


def drive(track, first, last, start_s, fps, kmh=30, label="car", lost_at=1.0):
    """The boxes of one vehicle. Its track is lost once it has gone the share `lost_at` of its way."""
    enter, leave = (
        np.multiply(ARMS[arm], [[28], [9]]) + side * 3 * _left_of(arm) for arm, side in ((first, 1), (last, -1))
    )
    bend, share = (
        3 * (_left_of(first) - _left_of(last)) / (1 + (np.dot(ARMS[first], ARMS[last]) != 0)),
        np.linspace(0, 1, 20)[:, None],
    )
    way = np.vstack(
        [enter[:1], (1 - share) ** 2 * enter[1] + 2 * share * (1 - share) * bend + share**2 * leave[1], leave[:1]]
    )
    lengths = np.append(0, np.hypot(*np.diff(way, axis=0).T).cumsum())
    frames = np.arange(np.ceil(start_s * fps), (start_s + lost_at * lengths[-1] * 3.6 / kmh) * fps).astype(int)
    metres = np.column_stack([np.interp((frames / fps - start_s) * kmh / 3.6, lengths, each) for each in way.T])
    (x, y), scale = pixels(metres).T, (pixels(metres + np.array([1, 0])) - pixels(metres))[:, 0]
    width, height = np.outer(SHAPES_M[label], scale)
    corners = np.column_stack([x - width / 2, y - height, x + width / 2, y]).tolist()
    return [Box(frame, track, label, tuple(each)) for frame, each in zip(frames.tolist(), corners, strict=True)]


def in_frames_of(boxes, size):
    return [box._replace(corners=tuple(np.multiply(box.corners, np.tile(np.divide(size, SIZE), 2)))) for box in boxes]

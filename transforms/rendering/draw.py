"""Drawing on RGB pictures, in place."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from streetgrid.schemas.boxes import area
from streetgrid.schemas.cameras import Camera

Colour = tuple[int, ...]
WHITE, BLACK, YELLOW, CYAN = (255, 255, 255), (0, 0, 0), (255, 214, 0), (0, 229, 255)
BLUR_MARGIN = 0.06  # of a box: its edges are not exact
BLUR_CELLS = 5  # across a box's shorter side, so that a face or a number plate is about one
HALVINGS = 3
FONT = cv2.FONT_HERSHEY_SIMPLEX


class Canvas:
    """Takes points in the video's own pixels, whatever size the picture is drawn at."""

    def __init__(self, pixels: np.ndarray, size: tuple[int, int]) -> None:
        self.pixels, self._size = pixels, size
        self._limits = np.array(pixels.shape[1::-1])
        self._scale = self._limits / size
        self._text_size = max(0.35, self._limits.max() / 2600)
        self._stroke = max(1, round(self._limits.max() / 700))

    def blur(self, boxes: np.ndarray) -> None:
        """Averages, then stretches: unlike a Gaussian blur, that can't be undone."""
        margins = np.tile(boxes[:, 2:] - boxes[:, :2], 2) * BLUR_MARGIN * [-1, -1, 1, 1]
        grown = np.clip((boxes + margins) * np.tile(self._scale, 2) + [0, 0, 1, 1], 0, np.tile(self._limits, 2))
        halves = [self.pixels.copy()]  # a large box is averaged from a smaller copy
        for _ in range(HALVINGS):
            halves.append(cv2.resize(halves[-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
        for x1, y1, x2, y2 in grown[np.argsort(area(grown))].astype(int).tolist():  # the coarsest blur goes on top
            if shorter := min(x2 - x1, y2 - y1):
                cells = [max(1, BLUR_CELLS * side // shorter) for side in (x2 - x1, y2 - y1)]
                level = min(HALVINGS, (shorter // (4 * BLUR_CELLS)).bit_length())
                sharp = halves[level][y1 >> level : y2 >> level, x1 >> level : x2 >> level]
                coarse = cv2.resize(sharp, cells, interpolation=cv2.INTER_AREA)
                cv2.resize(coarse, (x2 - x1, y2 - y1), self.pixels[y1:y2, x1:x2])

    def box(self, box: np.ndarray, colour: str, text: str) -> None:
        """`colour` is written as #RRGGBB."""
        (first, second), ink = self._points(box), tuple(bytes.fromhex(colour[1:]))
        cv2.rectangle(self.pixels, first, second, ink, self._stroke)
        if 2 * (second[0] - first[0]) >= self._measure(text)[0]:  # or the labels of distant objects would hide the road
            self._text(text, first, ink)

    def shapes(self, camera: Camera) -> None:
        for name, zone in camera.zones.items():
            cv2.polylines(self.pixels, [np.array(self._points(zone))], True, CYAN, self._stroke, cv2.LINE_AA)
            self._text(name, self._points(zone)[0], CYAN, BLACK)
        for name, line in camera.lines.items():
            first, second = np.array(self._points(line))
            length = max(1, np.hypot(*(second - first)))
            right = (second - first)[::-1] * [-1, 1] / length * 60 * self._text_size
            tip = min(0.5, 8 * self._stroke / length)
            cv2.arrowedLine(self.pixels, first.tolist(), second.tolist(), YELLOW, self._stroke, cv2.LINE_AA, 0, tip)
            self._text(name, first.tolist(), YELLOW, BLACK)
            for side, sign in (("left", -1), ("right", 1)):
                self._text(side, ((first + second) / 2 + sign * right).astype(int).tolist(), YELLOW, BLACK, True)

    def legend(self, lines: Sequence[str]) -> None:
        for number, text in enumerate(lines, start=1):
            self._text(text, [0, number * self._measure("Ag")[1]], BLACK)

    def grid(self) -> None:
        step = next((step for step in (25, 50, 100, 200) if max(self._size) / step <= 24), 500)
        ruled, (width, height) = self.pixels.copy(), self._size
        columns, rows = range(step, width, step), range(step, height, step)
        for ends in (*((x, 0, x, height) for x in columns), *((0, y, width, y) for y in rows)):
            first, second = self._points(ends)
            cv2.line(ruled, first, second, WHITE)
        self.pixels[:] = cv2.addWeighted(self.pixels, 0.45, ruled, 0.55, 0)
        every = 1 if step * self._scale[0] > 1.2 * self._measure(str(width))[0] else 2
        for x, y in (*((x, 0) for x in columns[every - 1 :: every]), *((0, y) for y in rows[every - 1 :: every])):
            self._text(str(x or y), self._points((x, y))[0], BLACK, centred=True)

    def _points(self, points: object) -> list[list[int]]:
        return np.round(np.reshape(points, (-1, 2)) * self._scale).astype(int).tolist()  # type: ignore[call-overload]

    def _measure(self, text: str) -> tuple[int, int]:
        (width, height), below = cv2.getTextSize(text, FONT, self._text_size, 1)
        return width + 4, max(height + below, round(30 * self._text_size)) + 2

    def _text(self, text: str, at: list[int], ground: Colour, ink: Colour = WHITE, centred: bool = False) -> None:
        """Above and to the right of the point, unless centred, and always within the picture."""
        size = np.array(self._measure(text))
        corner = np.maximum(0, np.minimum(at - size * (0.5 if centred else [0, 1]), self._limits - size)).astype(int)
        cv2.rectangle(self.pixels, corner.tolist(), (corner + size).tolist(), ground, cv2.FILLED)
        baseline = [int(corner[0] + 2), int(corner[1] + 0.75 * size[1])]
        cv2.putText(self.pixels, text, baseline, FONT, self._text_size, ink, 1, cv2.LINE_AA)


def describe_counts(line: str, direction: str, counts: Mapping[str, int]) -> str:
    return f"{line}, {direction}: " + (", ".join(f"{count} {name}" for name, count in counts.items() if count) or "0")

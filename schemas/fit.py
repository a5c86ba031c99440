"""How a picture is sized for a model."""

import math
from dataclasses import dataclass
from typing import Literal, Protocol

STRIDE = 32


class Sizing(Protocol):
    def size(self, width: float, height: float) -> tuple[int, int]:
        """The (width, height) to scale to, for a picture that is shown at the given size."""


@dataclass(frozen=True)
class Fit:
    """A model's input size, as a rule, so that decoders can scale frames without loading the model.

    - `area`: keep the shape, with about width x height pixels and sides that are multiples of `STRIDE`.
      Every frame then costs the same, and none is padded.
    - `wide`: as `area`, but the width is rounded up. People are narrow, so columns are worth more than rows.
    - `within`: keep the shape, as large as fits in width x height.
    - `sides`: keep the shape, with a long side of about `width` or a short one of about `height`, whichever is less.
    - `long`: keep the shape, with a long side of `width`. Here and for `sides` too, both are multiples of `STRIDE`.
    - `stretch`: exactly width x height.
    """

    mode: Literal["area", "wide", "within", "sides", "long", "stretch"]
    width: int
    height: int

    def with_long_side(self, side: int) -> "Fit":
        """A rule for another size. A model that sees every picture as a square still does."""
        side = STRIDE * max(1, round(side / STRIDE))
        return Fit("stretch" if self.mode == "stretch" else "long", side, side)

    def size(self, width: float, height: float) -> tuple[int, int]:
        if self.mode == "stretch":
            return self.width, self.height
        if self.mode == "within":
            scale, step = min(self.width / width, self.height / height), 1
        elif self.mode == "sides":
            scale, step = min(self.width / max(width, height), self.height / min(width, height)), STRIDE
        elif self.mode == "long":
            scale, step = self.width / max(width, height), STRIDE
        else:
            scale, step = math.sqrt(self.width * self.height / (width * height)), STRIDE
        columns = math.ceil(width * scale / step) if self.mode == "wide" else round(width * scale / step)
        return max(1, columns) * step, max(1, round(height * scale / step)) * step


@dataclass(frozen=True)
class AtMost:
    """Shrinks a picture to `zoom` times a model's input size, and leaves a smaller one as it is."""

    fit: Fit
    zoom: float = 1

    def size(self, width: float, height: float) -> tuple[int, int]:
        columns, rows = (round(self.zoom * side) for side in self.fit.size(width, height))
        return (columns, rows) if columns * rows < width * height else (round(width), round(height))

"""How a picture is sized for a model."""

import math
from dataclasses import dataclass
from typing import Literal

STRIDE = 32


@dataclass(frozen=True)
class Fit:
    """A model's input size, as a rule, so that decoders can scale frames without loading the model.

    - `area`: keep the shape, with about width x height pixels and sides that are multiples of `STRIDE`.
      Every frame then costs the same, and none is padded.
    - `wide`: as `area`, but the width is rounded up. People are narrow, so columns are worth more than rows.
    - `within`: keep the shape, as large as fits in width x height.
    - `stretch`: exactly width x height.
    """

    mode: Literal["area", "wide", "within", "stretch"]
    width: int
    height: int

    def size(self, width: float, height: float) -> tuple[int, int]:
        """The (width, height) to scale to, for a picture that is shown at the given size."""
        if self.mode == "stretch":
            return self.width, self.height
        if self.mode == "within":
            scale, step = min(self.width / width, self.height / height), 1
        else:
            scale, step = math.sqrt(self.width * self.height / (width * height)), STRIDE
        columns = math.ceil(width * scale / step) if self.mode == "wide" else round(width * scale / step)
        return max(1, columns) * step, max(1, round(height * scale / step)) * step

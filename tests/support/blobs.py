"""A stand-in detector for `footage`: red is a person, and blue a car.

Its scores are a checksum of the frame, from 0.1 to 0.9, so a frame that decodes differently by one bit gets other rows.
"""

import numpy as np
import onnx

from streetgrid.models.nms import Nms
from streetgrid.models.record import ModelRecord
from streetgrid.schemas.boxes import Detections
from streetgrid.schemas.fit import Fit

FIT = Fit("stretch", 160, 96)
GRAPH = """
<ir_version: 9, opset_import: ["" : 18]>
blobs (uint8[1, 96, 160, 3] frames) => (float[1, 3, 4] boxes, float[1, 3, 6] scores)
<int64[1] one = {1}, int64[1] two = {2}, int64[2] both = {1, 2}, int64 modulus = {800}, float bright = {150},
 float base = {100}, float thousand = {1000},
 float[3, 6] classes = {1,0,0,0,0,0, 0,0,0,0,0,0, 0,0,0,1,0,0}>
{
    pixels = Cast<to = 1>(frames)
    is_lit = Greater(pixels, bright)
    lit = Cast<to = 1>(is_lit)
    columns = ReduceMax<keepdims = 0>(lit, one)
    rows = ReduceMax<keepdims = 0>(lit, two)
    x1 = ArgMax<axis = 1>(columns)
    y1 = ArgMax<axis = 1>(rows)
    x2 = ArgMax<axis = 1, select_last_index = 1>(columns)
    y2 = ArgMax<axis = 1, select_last_index = 1>(rows)
    right = Add(x2, one)
    bottom = Add(y2, one)
    sides = Concat<axis = 1>(x1, y1, right, bottom)
    corners = Transpose<perm = [0, 2, 1]>(sides)
    boxes = Cast<to = 1>(corners)
    whole = Cast<to = 7>(frames)
    total = ReduceSum<keepdims = 0>(whole, both)
    checksum = Mod(total, modulus)
    points = Cast<to = 1>(checksum)
    raised = Add(points, base)
    share = Div(raised, thousand)
    seen = ReduceMax<keepdims = 0>(columns, one)
    score = Mul(share, seen)
    column = Unsqueeze(score, two)
    scores = Mul(column, classes)
}
"""


def write_model(folder):
    """The detector as a model's folder, for commands."""
    folder.mkdir()
    (folder / "model.onnx").write_bytes(onnx.parser.parse_model(GRAPH).SerializeToString())
    (folder / "model.json").write_text(ModelRecord("street", "none", FIT, Nms()).to_json())
    return folder


class BlobDetector:
    """The same in numpy, for single steps."""

    fit, batch_size = FIT, 4

    def detect(self, frames, min_score):
        return [found[found.scores >= min_score] for found in map(self._detect_one, frames)]

    def _detect_one(self, frame):
        rows = []
        for channel, index in ((0, 0), (2, 3)):
            y, x = np.nonzero(frame[..., channel] > 150)
            if len(x):
                score = (int(frame[..., channel].sum()) % 800 + 100) / 1000
                rows.append(((x.min(), y.min(), x.max() + 1, y.max() + 1), score, index))
        return Detections.of(*zip(*rows, strict=True)) if rows else Detections.empty()

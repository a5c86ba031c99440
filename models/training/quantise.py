"""8-bit convolutions for the CPU path."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, QuantType, quantize_static

from streetgrid.models.runtimes.onnx import open_session

MAX_SCORE_DRIFT = 0.04
COMPARED_SCORES = 20  # the best of each frame
_QUANTISED = ("Conv", "Relu", "Add", "Resize", "Concat")


class _Frames(CalibrationDataReader):
    def __init__(self, frames: Sequence[np.ndarray]) -> None:
        self._inputs = ({"frames": frame[None]} for frame in frames)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._inputs, None)


def quantise(graph: bytes, frames: Sequence[np.ndarray]) -> bytes:
    """The graph in 8 bits, with ranges that fit these frames."""
    model = onnx.load_from_string(graph)
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "float.onnx"), Path(folder, "quantised.onnx")
        source.write_bytes(graph)
        quantize_static(
            source,
            target,
            _Frames(frames),
            QuantFormat.QDQ,
            per_channel=True,
            reduce_range=True,  # with all 8 bits of a weight, sums overflow on x86 processors that lack VNNI
            activation_type=QuantType.QUInt8,
            weight_type=QuantType.QInt8,
            nodes_to_quantize=_inner_nodes(model.graph),
        )
        return target.read_bytes()


def score_drift(graph: bytes, quantised: bytes, frames: Sequence[np.ndarray]) -> float:
    """By how much the scores that matter move, on average."""
    sessions = [open_session(each, "the exported graph") for each in (graph, quantised)]
    moves = []
    for frame in frames:
        before, after = (session.run(["scores"], {"frames": frame[None]})[0].ravel() for session in sessions)
        best = np.argsort(np.maximum(before, after))[-COMPARED_SCORES:]
        moves.append(np.abs(before - after)[best].mean())
    return float(np.mean(moves))


def _inner_nodes(graph: onnx.GraphProto) -> list[str]:
    """Those between the first convolution, which is faster in floats, and the last ones, which need the precision."""
    first = next(node for node in graph.node if node.op_type == "Conv")
    stem = {first.name, *(node.name for node in graph.node if first.output[0] in node.input)}
    leads_to_conv: set[str] = set()
    inner = []
    for node in reversed(graph.node):
        is_inner = node.op_type != "Shape" and any(output in leads_to_conv for output in node.output)
        if is_inner or node.op_type == "Conv":
            leads_to_conv.update(node.input)
        if is_inner and node.op_type in _QUANTISED and node.name not in stem:
            inner.append(node.name)
    return inner

"""Writes the 8-bit graph. ONNX Runtime fuses each layer with the dequantising and quantising steps around it."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from streetgrid.models.training.quantising.calibration import Statistics, channel_scales, round_together
from streetgrid.models.training.quantising.graph import Graph

# Without VNNI, x86 adds two products in 16 bits, which 8-bit kernels would overflow. A depthwise layer adds none.
MOST_WEIGHT, MOST_DEPTHWISE_WEIGHT = 63, 127


class Rewriter:
    """`mean` and `gain` are what the network subtracts from each colour, and then multiplies it by."""

    def __init__(self, graph: Graph, statistics: dict[str, Statistics], mean: np.ndarray, gain: np.ndarray) -> None:
        self._graph, self._statistics, self._mean, self._gain = graph, statistics, mean, gain
        self._scales, self._nodes = channel_scales(graph, statistics), list[onnx.NodeProto]()
        self._constants = list(graph.model.graph.initializer)

    def write(self) -> bytes:
        """A graph that takes a fourth colour, of any value: the fast 8-bit convolution needs channels in fours."""
        model = onnx.ModelProto()
        model.CopyFrom(self._graph.model)
        for node in model.graph.node:
            if node.op_type == "Conv":
                self._convolution(node)
            self._nodes.append(node)
            if (name := node.output[0]) in self._statistics:
                levels = self._levels(name)
                node.output[0] = f"{name}.exact"
                self._dequantised(name, self._step("QuantizeLinear", f"{name}.byte", node.output[0], *levels), *levels)
        needed, nodes = {each.name for each in model.graph.output}, list[onnx.NodeProto]()
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                nodes.insert(0, node)
                needed.update(node.input)
        model.graph.input[0].type.tensor_type.shape.dim[3].dim_value = 4
        constants = [each for each in self._constants if each.name in needed]
        model.graph.CopyFrom(
            helper.make_graph(nodes, model.graph.name, model.graph.input, model.graph.output, constants)
        )
        return model.SerializeToString()

    def _levels(self, name: str) -> tuple[np.float32, np.uint8]:
        """A tensor's step, and the level that stands for 0."""
        lows, highs, _ = self._statistics[name]
        low, high = min(0, (lows / self._scales[name]).min()), max(1e-6, (highs / self._scales[name]).max())
        return np.float32((high - low) / 255), np.uint8(round(-255 * low / (high - low)))

    def _convolution(self, node: onnx.NodeProto) -> None:
        source, target, is_depthwise = node.input[0], node.output[0], self._graph.is_depthwise(node)
        (kernel, bias), step, inputs = self._graph.weights(node), None, None
        if node == self._graph.convolutions[0]:  # which takes the frame's own bytes, and so normalises them too
            grey, step = np.uint8(self._mean.mean().round()), np.float32(1)
            kernel *= self._gain[:, None, None]
            bias += kernel.sum(axis=(2, 3)) @ (grey - self._mean)
            kernel = np.pad(kernel, ((0, 0), (0, 1), (0, 0), (0, 0)))
            planes = self._step("Transpose", "frames.planes", "frames", perm=[0, 3, 1, 2])
            node.input[0] = self._dequantised("frames.centred", planes, step, grey)
        elif source in self._statistics:
            step, inputs = self._levels(source)[0], self._statistics[source].samples / self._scales[source][:, None]
            kernel *= self._scales[source].reshape((-1, 1, 1, 1) if is_depthwise else (-1, 1, 1))
        if target in self._scales:
            kernel, bias = kernel / self._scales[target][:, None, None, None], bias / self._scales[target]
        if step is None or target not in self._scales:  # such as a head, whose scores and boxes need more levels
            node.input[1:] = self._named(f"{target}.float", kernel.astype(np.float32), bias.astype(np.float32))
            return
        most = MOST_DEPTHWISE_WEIGHT if is_depthwise else MOST_WEIGHT
        # The bias is a 32-bit number of the products' steps.
        steps = (
            np.maximum(abs(kernel).max(axis=(1, 2, 3)) / most, abs(bias) / step / 2**30).clip(1e-12).astype(np.float32)
        )
        exact = kernel / steps[:, None, None, None]
        whole = exact.round() if inputs is None or is_depthwise else round_together(exact, inputs, most)
        if inputs is not None:  # what rounding takes from the mean goes to the bias
            lost, means = (exact - whole).sum(axis=(2, 3)), inputs.mean(axis=1)
            bias += steps * (lost[:, 0] * means if is_depthwise else lost @ means)
        node.input[1:] = [
            self._dequantised(f"{target}.kernel", whole.astype(np.int8), steps, np.zeros(len(steps), np.int8), axis=0),
            self._dequantised(f"{target}.bias", (bias / steps / step).round().astype(np.int32), steps * step, axis=0),
        ]

    def _dequantised(self, name: str, *inputs: object, **attributes: object) -> str:
        return self._step("DequantizeLinear", name, *inputs, **attributes)

    def _step(self, kind: str, name: str, *inputs: object, **attributes: object) -> str:
        self._nodes.append(helper.make_node(kind, self._named(name, *inputs), [name], **attributes))  # type: ignore[arg-type]
        return name

    def _named(self, stem: str, *inputs: object) -> list[str]:
        """The name of each input. Those that are not names already become constants."""
        names = [each if isinstance(each, str) else f"{stem}.{place}" for place, each in enumerate(inputs)]
        fresh = ((name, each) for name, each in zip(names, inputs, strict=True) if not isinstance(each, str))
        self._constants += [numpy_helper.from_array(np.asarray(each), name) for name, each in fresh]
        return names

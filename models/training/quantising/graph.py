"""Reading an exported graph: its convolutions, and which of its tensors share their channels."""

from collections import defaultdict

import numpy as np
import onnx
from onnx import numpy_helper

PASS_SCALES_ON = ("Relu", "Add", "Resize")  # scaling a channel before one of these is the same as scaling it after


class Graph:
    """Attributes:
    groups: for each output of a convolution that only others read, and each tensor on the way there, the name of its
        channel group.
    """

    def __init__(self, content: bytes) -> None:
        self.model = onnx.load_from_string(content)
        self.nodes = list(self.model.graph.node)
        self.constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in self.model.graph.initializer}
        self.users = defaultdict[str, list[onnx.NodeProto]](list)
        for node in self.nodes:
            if node.op_type == "Cast" and node.input[0] in self.constants:  # a kernel that is stored in 16 bits
                self.constants[node.output[0]] = self.constants[node.input[0]]
            for name in node.input:
                self.users[name].append(node)
        self.convolutions = [node for node in self.nodes if node.op_type == "Conv"]
        self.groups = self._channel_groups()

    @property
    def activations(self) -> list[str]:
        """The tensors that are to have 8 bits. A ReLU is part of the step before it."""
        return [name for name in self.groups if [user.op_type for user in self.users[name]] != ["Relu"]]

    def weights(self, convolution: onnx.NodeProto) -> tuple[np.ndarray, np.ndarray]:
        """Its kernel, (outputs, inputs, height, width), and its bias."""
        kernel = self.constants[convolution.input[1]].astype(float)
        return kernel, np.array(
            self.constants[convolution.input[2]] if convolution.input[2:] else [0] * len(kernel), float
        )

    def is_depthwise(self, convolution: onnx.NodeProto) -> bool:
        return self.weights(convolution)[0].shape[:2] == (_group_count(convolution), 1)

    def _channel_groups(self) -> dict[str, str]:
        groups = dict[str, str]()
        for node in self.nodes:
            sources = node.input[: 2 if node.op_type == "Add" else 1]
            if node.op_type == "Conv":
                groups[node.output[0]] = node.output[0]
            elif node.op_type in PASS_SCALES_ON and all(name in groups for name in sources):
                kept, joined = groups[sources[0]], groups[sources[-1]]
                groups = {name: kept if group == joined else group for name, group in groups.items()}
                groups[node.output[0]] = kept

        def is_plain(user: onnx.NodeProto) -> bool:
            if user.op_type == "Conv":
                return _group_count(user) == 1 or self.is_depthwise(user)
            return user.op_type == "Shape" or user.output[0] in groups

        others = {group for name, group in groups.items() if not all(map(is_plain, self.users[name]))}
        return {name: group for name, group in groups.items() if group not in others}


def _group_count(convolution: onnx.NodeProto) -> int:
    return next((each.i for each in convolution.attribute if each.name == "group"), 1)

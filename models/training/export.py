"""Writing a model folder."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from streetgrid.models.networks.base import Network
from streetgrid.models.networks.build import dump_weights, load_network
from streetgrid.models.record import GRAPH_FILE, QUANTISED_FILE, RECORD_FILE, WEIGHTS_FILE, ModelRecord
from streetgrid.models.runtimes.cuda import fold_batch_norms
from streetgrid.models.training.quantising.quantise import quantise
from streetgrid.schemas.examples import Example
from streetgrid.schemas.fit import STRIDE


def save_model(network: Network, record: ModelRecord, folder: Path, examples: Sequence[Example] = ()) -> None:
    """With enough `examples` to calibrate on, a `street` gets an 8-bit graph too."""
    weights = dump_weights(network)
    (folder / QUANTISED_FILE).unlink(missing_ok=True)
    (folder / WEIGHTS_FILE).write_bytes(weights)
    # From the stored weights, so that the graph can be made again from the folder alone.
    (folder / GRAPH_FILE).write_bytes(graph := to_onnx(load_network(record, weights, str(folder))))
    if record.architecture == "street" and (quantised := quantise(graph, network.backbone, record.fit, examples)):
        (folder / QUANTISED_FILE).write_bytes(quantised)
    (folder / RECORD_FILE).write_text(record.to_json())  # last, since it marks the folder as a model


def to_onnx(network: Network) -> bytes:
    """A graph from one uint8 frame, of any size that is a multiple of `STRIDE`, to boxes and scores."""
    rows, columns = (torch.export.Dim(name, min=2, max=512) for name in ("rows", "columns"))
    frame = torch.zeros(1, 9 * STRIDE, 11 * STRIDE, 3, dtype=torch.uint8)
    sides = {"frames": {1: STRIDE * rows, 2: STRIDE * columns}}
    model = export_graph(fold_batch_norms(network), frame, sides, ["boxes", "scores"])
    _halve_kernels(model.graph)
    return model.SerializeToString()


def export_graph(network: torch.nn.Module, example: torch.Tensor, sides: dict, outputs: list[str]) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network, (example,), output_names=outputs, dynamic_shapes=sides, opset_version=18, verbose=False
        )
    assert program is not None
    model = program.model_proto
    _drop_provenance(model.graph)
    return model


def _drop_provenance(graph: onnx.GraphProto) -> None:
    """The exporter notes stack traces, with the paths of the machine that it ran on."""
    for item in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        item.ClearField("metadata_props")
        item.ClearField("doc_string")


def _halve_kernels(graph: onnx.GraphProto) -> None:
    """Stores kernels in 16 bits. The runtime widens them once, as it loads the graph."""
    for tensor in graph.initializer:
        if len(tensor.dims) == 4 and tensor.data_type == onnx.TensorProto.FLOAT:
            name = tensor.name
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float16), f"{name}.half"))
            graph.node.insert(0, helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))

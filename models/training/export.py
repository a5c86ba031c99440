"""Writing a model folder."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path

import onnx
import torch

from streetgrid.models.images import decode_image, resize
from streetgrid.models.networks.base import Network
from streetgrid.models.networks.build import dump_weights, load_network
from streetgrid.models.record import GRAPH_FILE, RECORD_FILE, WEIGHTS_FILE, ModelRecord
from streetgrid.models.runtimes.cuda import fold_batch_norms
from streetgrid.models.training.quantise import MAX_SCORE_DRIFT, quantise, score_drift
from streetgrid.schemas.examples import Example
from streetgrid.schemas.fit import STRIDE

CALIBRATION_FRAMES = 64

log = logging.getLogger(__name__)


def save_model(network: Network, record: ModelRecord, examples: Sequence[Example], folder: Path) -> None:
    """`examples` are like the pictures that the model will see. They set the ranges of its 8-bit form."""
    weights = dump_weights(network)
    graph = to_onnx(load_network(record, weights, str(folder)))
    images = (decode_image(each.image) for each in examples[:: -(-len(examples) // CALIBRATION_FRAMES)])
    frames = [resize(image, record.fit.size(image.shape[1], image.shape[0])) for image in images]
    quantised = quantise(graph, frames)
    drift = score_drift(graph, quantised, frames)
    keeps_floats = drift > MAX_SCORE_DRIFT
    log.info("In 8 bits, scores move by %.3f%s", drift, ", so the CPU path stays in floats" if keeps_floats else "")
    (folder / WEIGHTS_FILE).write_bytes(weights)
    (folder / GRAPH_FILE).write_bytes(graph if keeps_floats else quantised)
    (folder / RECORD_FILE).write_text(record.to_json())  # last, since it marks the folder as a model


def to_onnx(network: Network) -> bytes:
    """A graph from one uint8 frame, of any size that is a multiple of `STRIDE`, to boxes and scores."""
    rows, columns = (torch.export.Dim(name, min=2, max=512) for name in ("rows", "columns"))
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            fold_batch_norms(network),
            (torch.zeros(1, 9 * STRIDE, 11 * STRIDE, 3, dtype=torch.uint8),),
            output_names=["boxes", "scores"],
            dynamic_shapes={"frames": {1: STRIDE * rows, 2: STRIDE * columns}},
            opset_version=18,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    _drop_provenance(model.graph)
    return model.SerializeToString()


def _drop_provenance(graph: onnx.GraphProto) -> None:
    """The exporter notes stack traces, with the paths of the machine that it ran on."""
    for item in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        item.ClearField("metadata_props")
        item.ClearField("doc_string")

"""Quantises a network, and keeps the result only if it still sees what the network does."""

import logging
from collections.abc import Sequence

import numpy as np

from streetgrid.models.images import decode_image, resize
from streetgrid.models.networks.base import Backbone
from streetgrid.models.runtimes.onnx import OnnxDetector
from streetgrid.models.training.night import render_night
from streetgrid.models.training.quantising.calibration import measure
from streetgrid.models.training.quantising.graph import Graph
from streetgrid.models.training.quantising.rewriting import Rewriter
from streetgrid.schemas.examples import Example
from streetgrid.schemas.fit import Fit
from streetgrid.schemas.observations import WEAK_SCORE

LEAST_PICTURES, MOST_PICTURES = 64, 128
LEAST_CONVOLUTIONS = 0.8  # the share that must have 8 bits, or converting between them eats the gain
MOST_DRIFT = 0.05  # the mean change of a candidate's score

log = logging.getLogger(__name__)


def quantise(content: bytes, backbone: Backbone, fit: Fit, examples: Sequence[Example]) -> bytes | None:
    """The 8-bit twin of an exported graph. None if there are too few examples to tell, or if it would not serve."""
    graph = Graph(content)
    share = np.mean([each.output[0] in graph.groups for each in graph.convolutions])
    if len(examples) < LEAST_PICTURES or share < LEAST_CONVOLUTIONS:
        return None
    frames = _frames(examples, fit)
    statistics = measure(graph, [frame for number, frame in enumerate(frames) if number % 4])
    quantised = Rewriter(
        graph, statistics, *(each.cpu().numpy().ravel() for each in (backbone.mean, backbone.gain))
    ).write()
    if not (drift := score_drift(content, quantised, fit, frames[::4])) <= MOST_DRIFT:
        log.info("In 8 bits its scores would change by %.2f, so a CPU will run it in 32", drift)
        return None
    return quantised


def score_drift(graph: bytes, other: bytes, fit: Fit, frames: Sequence[np.ndarray]) -> float:
    """How far two graphs' scores differ on average, in the cells where either has a candidate. Infinite with none."""
    detectors = (OnnxDetector(each, "the graph", fit, 1) for each in (graph, other))
    scores = np.array([np.concatenate([each.cells(frame)[1].max(axis=1) for frame in frames]) for each in detectors])
    candidates = scores[:, scores.max(axis=0) >= WEAK_SCORE]
    return float(abs(np.diff(candidates, axis=0)).mean()) if candidates.size else np.inf


def _frames(examples: Sequence[Example], fit: Fit) -> list[np.ndarray]:
    """Every fifth is by night, so that the ranges allow for lamps even if the examples show none."""
    random, frames = np.random.default_rng(0), []
    for number, row in enumerate(random.permutation(len(examples))[:MOST_PICTURES].tolist()):
        image = decode_image(examples[row].image)
        frame = resize(image, fit.size(*image.shape[1::-1]))
        frames.append(frame if number % 5 else render_night(frame, np.zeros((0, 4)), random))
    return frames

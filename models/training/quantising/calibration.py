"""What a graph's tensors hold on real pictures, and the scales and roundings that lose least of it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import onnx

from streetgrid.models.runtimes.onnx import open_session
from streetgrid.models.training.quantising.graph import Graph

PLACES = 100  # of each picture, at which a tensor's channels are sampled
EXTREMES = 3  # pictures, whose mean is the end of a channel's range
FAINTEST = 0.1  # of the strongest channel; a fainter one may only be asleep on these pictures
DAMPING = 0.01


class Statistics(NamedTuple):
    """Of one tensor's channels."""

    lows: np.ndarray  # (channels,)
    highs: np.ndarray
    samples: np.ndarray  # (channels, places)


def measure(graph: Graph, frames: Sequence[np.ndarray]) -> dict[str, Statistics]:
    """Ranges are nearly the extremes: an object is an outlier among the background's cells, so clipping is dear."""
    names, random, model = graph.activations, np.random.default_rng(0), onnx.ModelProto()
    model.CopyFrom(graph.model)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session, seen = open_session(model.SerializeToString(), "the graph"), []
    for frame in frames:
        tensors = (each[0].reshape(each.shape[1], -1) for each in session.run(names, {"frames": frame[None]}))
        seen.append([(t.min(axis=1), t.max(axis=1), t[:, random.integers(0, t.shape[1], PLACES)]) for t in tensors])
    by_tensor = (zip(*each, strict=True) for each in zip(*seen, strict=True))
    return {
        name: Statistics(-_extreme(np.negative(lows)), _extreme(np.array(highs)), np.hstack(samples))
        for name, (lows, highs, samples) in zip(names, by_tensor, strict=True)
    }


def channel_scales(graph: Graph, statistics: dict[str, Statistics]) -> dict[str, np.ndarray]:
    """For each tensor, what to divide its channels by, so that a wide one doesn't take the others' levels.

    Its readers' kernels make up for it, and so grow less even themselves. As in SmoothQuant, the two share the harm.
    """
    scales = {}
    for group in set(graph.groups.values()):
        names = [name for name in statistics if graph.groups[name] == group]
        ranges = _floored(np.max([np.maximum(statistics[n].highs, -statistics[n].lows) for n in names], axis=0))
        readers = (user for name in names for user in graph.users[name] if user.op_type == "Conv")
        kernels = [abs(graph.weights(each)[0]) for each in readers if not graph.is_depthwise(each)]
        shares = [(each / each.max(axis=(1, 2, 3), keepdims=True).clip(1e-12)).max(axis=(0, 2, 3)) for each in kernels]
        scales[group] = np.sqrt(ranges / _floored(np.max(shares, axis=0))) if kernels else ranges
    return {name: scales[group] for name, group in graph.groups.items()}


def round_together(kernel: np.ndarray, inputs: np.ndarray, most: int) -> np.ndarray:
    """Rounds a kernel one input channel at a time, and lets the later ones make up for each error, as GPTQ does.

    Args:
        kernel: (outputs, inputs, height, width), in steps of its levels.
        inputs: (inputs, places), a sample of what it reads.
    """
    covariance = np.cov(inputs)
    covariance += np.eye(len(inputs)) * (DAMPING * covariance.diagonal().mean() + 1e-12)
    passed_on, columns = np.linalg.cholesky(np.linalg.inv(covariance)).T, kernel.swapaxes(0, 1).copy()
    for channel, shares in enumerate(passed_on):
        error = columns[channel] - columns[channel].round().clip(-most, most)
        columns[channel:] -= np.multiply.outer(shares[channel:] / shares[channel], error)
    return columns.swapaxes(0, 1).round()


def _extreme(by_picture: np.ndarray) -> np.ndarray:
    return np.sort(by_picture, axis=0)[-EXTREMES:].mean(axis=0)


def _floored(values: np.ndarray) -> np.ndarray:
    return np.maximum(values, max(1e-6, FAINTEST * values.max()))

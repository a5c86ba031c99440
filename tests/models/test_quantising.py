"""The 8-bit graph that a CPU runs."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from matplotlib import cbook

from streetgrid.models.catalog import WEIGHTS, files_of, open_model, open_trained
from streetgrid.models.images import decode_image, encode_jpeg, resize
from streetgrid.models.training import export
from streetgrid.models.training.quantising import quantise as quantising
from streetgrid.models.training.quantising.calibration import round_together
from streetgrid.models.training.quantising.graph import Graph
from streetgrid.schemas.examples import Example
from streetgrid.schemas.fit import Fit

FLOAT, QUANTISED = ((WEIGHTS / "street" / name).read_bytes() for name in ("model.onnx", "model.int8.onnx"))
SMALL = Fit("stretch", 192, 128)


def portraits(count, seed):
    """The one that matplotlib ships, at various places and sizes."""
    with cbook.get_sample_data("grace_hopper.jpg") as file:
        portrait, random = decode_image(file.read()), np.random.default_rng(seed)
    for _ in range(count):
        frame = resize(random.integers(0, 256, (4, 6, 3), np.uint8), (192, 128))
        side, left = random.integers(50, 120), random.integers(0, 70)
        frame[-side:, left : left + side] = resize(portrait, (side, side))
        yield frame


def test_the_shipped_graph_is_that_of_the_shipped_weights():
    assert 0 < quantising.score_drift(FLOAT, QUANTISED, SMALL, list(portraits(20, 1))) < quantising.MOST_DRIFT


def test_no_kernel_can_overflow_a_processor_without_vnni():
    kernels = [each for each in Graph(QUANTISED).constants.values() if each.dtype == np.int8 and each.ndim == 4]
    assert len(kernels) > 75
    assert max(int(abs(each).max()) for each in kernels if each.shape[1] > 1) * 255 * 2 < 1 << 15


def test_a_saved_model_gets_one_only_while_it_is_faithful(tmp_path, monkeypatch):
    model, examples = open_trained("street"), [Example("a", encode_jpeg(each), None) for each in portraits(64, 0)]
    monkeypatch.setattr(export, "to_onnx", lambda _: FLOAT)  # which takes long, and has its own test
    network, record, saved = model.network(), replace(model.record, fit=SMALL), tmp_path / "model.int8.onnx"
    export.save_model(network, record, tmp_path, examples)
    assert quantising.score_drift(FLOAT, saved.read_bytes(), SMALL, list(portraits(20, 1))) < 0.03
    assert quantising.quantise(FLOAT, network.backbone, SMALL, examples[1:]) is None
    monkeypatch.setattr(quantising, "MOST_DRIFT", 0.001)
    export.save_model(network, record, tmp_path, examples)
    assert not saved.exists()


def test_each_graph_can_be_named_and_is_kept_apart(tmp_path):
    folder = shutil.copytree(WEIGHTS / "street", tmp_path / "m")
    eight = {open_model(name).digest for name in ("street", f"{folder}", f"{folder}/model.int8.onnx")}
    floats = {open_model(name).digest for name in ("street-float32", f"{folder}/model.onnx")}
    assert (len(eight), len(floats), len(eight | floats)) == (1, 1, 2)
    assert (QUANTISED in files_of("street").values(), QUANTISED in files_of("street-float32").values()) == (True, False)


def test_rounding_together_loses_less_than_rounding_each_weight():
    random = np.random.default_rng(0)
    kernel, inputs = random.uniform(-20, 20, (8, 32, 1, 1)), random.normal(size=(32, 6)) @ random.normal(size=(6, 500))
    together = round_together(kernel, inputs, 63)
    errors = [((each - kernel)[..., 0, 0] @ inputs).std() for each in (together, kernel.round())]
    assert together == pytest.approx(together.round())
    assert errors[0] < 0.6 * errors[1]

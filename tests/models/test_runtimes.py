import shutil
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import torch
import transformers
from matplotlib import cbook

from streetgrid.models.catalog import SHIPPED, WEIGHTS, load_predictor, open_model, open_trained
from streetgrid.models.devices import count_gpus
from streetgrid.models.images import decode_image, resize
from streetgrid.models.runtimes.cuda import TorchDetector
from streetgrid.schemas.boxes import iou
from streetgrid.schemas.classes import CLASSES
from streetgrid.schemas.errors import UsageError

needs_gpu = pytest.mark.skipif(not count_gpus(), reason="there is no NVIDIA GPU")


@pytest.fixture(scope="module")
def photo():
    """The portrait of Grace Hopper that matplotlib ships, off centre on a grey 1080p frame."""
    with cbook.get_sample_data("grace_hopper.jpg") as file:
        portrait = decode_image(file.read())
    frame = np.full((1080, 1920, 3), 110, np.uint8)
    frame[300:900, 1100:1612] = portrait
    return frame


def best(model, photo):
    (found,) = load_predictor(model).predict([photo])
    return CLASSES[found.classes[0]], iou(found.boxes[0], np.array([1100, 315, 1612, 900]))


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_weights_find_a_real_person(name, photo):
    label, overlap = best(open_model(name), photo)
    assert label == "person"
    assert overlap > 0.5


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize("name", ["street-float32", "grid-11"])
def test_torch_agrees_with_onnx_runtime(name, device, photo):
    model = open_trained(name)
    frames = np.stack([resize(image, model.record.fit.size(1920, 1080)) for image in (photo, photo[:, ::-1], photo)])
    on_torch = TorchDetector(model.network(), model.record.fit, device, batch_size=2).detect(frames, 0.1)
    for ours, theirs in zip(model.load("cpu", 1).detect(frames, 0.2), on_torch, strict=True):
        nearest = np.abs(ours.boxes[:, None] - theirs.boxes).max(axis=2).argmin(axis=1)
        assert len(ours)
        assert ours.boxes == pytest.approx(theirs.boxes[nearest], abs=1.5)
        assert ours.scores == pytest.approx(theirs.scores[nearest], abs=0.02)


def test_running_out_of_memory_halves_the_batch(photo, monkeypatch):
    model, frames = open_trained("street"), np.stack([resize(photo, (160, 96))] * 5)
    detector, candidates = TorchDetector(model.network(), model.record.fit, "cpu", 8), TorchDetector._candidates

    def small_device(self, batch):
        if len(batch) > 2:
            raise torch.OutOfMemoryError
        return candidates(self, batch)

    monkeypatch.setattr(TorchDetector, "_candidates", small_device)
    assert (len(detector.detect(frames, 0.1)), detector.batch_size) == (5, 2)


@pytest.mark.parametrize(
    ("file", "message"), [("model.int8.onnx", "cannot load"), ("model.json", "not a streetgrid model")]
)
def test_a_damaged_model_is_refused(tmp_path, file, message):
    shutil.copytree(WEIGHTS / "street", tmp_path / "m")
    (tmp_path / "m" / file).write_text("damaged")
    with pytest.raises(UsageError, match=message):
        open_model(f"{tmp_path}/m")


def ultralytics_export(path, output, sides=(640, 640), **metadata):
    """A model in their layout that always gives `output`."""
    constant = onnx.helper.make_node(
        "Constant", [], ["output0"], value=onnx.numpy_helper.from_array(np.float32([output]))
    )
    images = onnx.helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, [1, 3, *sides])
    graph = onnx.helper.make_graph([constant], "g", [images], [onnx.helper.make_empty_tensor_value_info("output0")])
    model = onnx.helper.make_model(graph, ir_version=9, opset_imports=[onnx.helper.make_opsetid("", 18)])
    usual = {"task": "detect", "imgsz": "[640, 640]", "names": "{0: 'dog', 1: 'Lorry', 2: 'person'}"}
    onnx.helper.set_model_props(model, {key: value for key, value in (usual | metadata).items() if value})
    onnx.save(model, path)
    return str(path)


@pytest.mark.parametrize(
    "output",
    [
        np.transpose([[150, 200, 100, 40, 0, 0.8, 0], [400, 400, 50, 50, 0.9, 0, 0], [9, 200, 9, 9, 0, 0, 0.1]]),
        [[375, 375, 425, 425, 0.9, 0], [100, 180, 200, 220, 0.8, 1], [0, 200, 9, 209, 0.1, 2]],
        [[100, 180, 200, 220, 0.8, 1], [100, 180, 200, 220, 0.4, 2]],
        [[450 / 1920, 180 / 1080, 300 / 1920, 120 / 1080, score, label] for score, label in ((0.8, 1), (0.4, 2))],
        [[450 / 1920, 180 / 1080, 300 / 1920, 120 / 1080, 0.1, 0.8, 0.4]],
    ],
    ids=["raw", "end to end", "one box twice", "RT-DETR", "older RT-DETR"],
)
def test_ultralytics_exports(tmp_path, photo, output):
    model = open_model(ultralytics_export(tmp_path / "m.onnx", output))
    (found,) = load_predictor(model).predict([photo])
    # 1080p becomes 640x360, with 140 rows of padding above it.
    assert found.boxes.tolist() == [pytest.approx([300, 120, 600, 240], abs=1e-3)]
    assert [CLASSES[index] for index in found.classes] == ["truck"]


def test_a_dynamic_export_is_padded_to_its_own_stride(tmp_path, photo):
    path = ultralytics_export(tmp_path / "m.onnx", [[100, 70, 200, 110, 0.8, 1]], ("h", "w"), stride="160")
    (found,) = load_predictor(open_model(path)).predict([photo])
    assert found.boxes.tolist() == [[300, 30, 600, 150]]  # 360 rows are padded to 480, with 60 above


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ({"task": "segment"}, "for the task 'segment'"),
        ({"names": None}, "no Ultralytics export"),
        ({"names": "{0: 'dog'}"}, "detects none of person"),
        ({}, "no detection output"),
    ],
)
def test_unusable_exports_are_refused(tmp_path, metadata, message):
    with pytest.raises(UsageError, match=message):
        open_model(ultralytics_export(tmp_path / "m.onnx", np.zeros((3, 3)), **metadata))


def test_a_hub_detector(photo):
    label, overlap = best(open_model("hf:facebook/detr-resnet-50"), photo)
    assert label == "person"
    assert overlap > 0.7


@pytest.mark.parametrize(
    "sizing",
    [
        {"size": {"height": 128, "width": 128}},
        {"size": {"max_height": 128, "max_width": 128}, "do_pad": True, "pad_size": {"height": 128, "width": 128}},
    ],
    ids=["stretched", "padded"],
)
def test_a_hub_models_box_lands_on_its_object_with_one_label(sizing, tmp_path, monkeypatch):
    backbone = transformers.RTDetrResNetConfig(
        embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_indices=[2, 3, 4]
    )
    small = {"encoder_in_channels": [8] * 3, "decoder_layers": 1, "num_queries": 2}
    config = transformers.RTDetrConfig(backbone_config=backbone, id2label={0: "person", 1: "car"}, **small)
    transformers.RTDetrForObjectDetection(config).save_pretrained(tmp_path)
    transformers.RTDetrImageProcessor(**sizing).save_pretrained(tmp_path)

    def finds_the_white_patch(pixel_values, **_):
        rows, columns = (pixel_values[0, 0] > 0.5).nonzero().T / 128
        box = [(rows + 1 / 256, columns + 1 / 256)[axis].mean() for axis in (1, 0)]
        box += [each.max() - each.min() + 1 / 128 for each in (columns, rows)]
        return SimpleNamespace(logits=torch.tensor([[[1.0, 2], [-9, -9]]]), pred_boxes=torch.tensor([[box, box]]))

    model, image = open_model(f"hf:{tmp_path}"), np.zeros((180, 320, 3), np.uint8)
    monkeypatch.setattr(model.network, "forward", finds_the_white_patch)
    image[90:170, 40:200] = 255
    (found,) = load_predictor(model).predict([image])
    assert (found.boxes.tolist(), found.classes.tolist()) == ([pytest.approx([40, 90, 200, 170], abs=2)], [3])


def test_an_unknown_model_is_told_every_kind_of_name():
    with pytest.raises(UsageError, match=r"street.*FILE\.onnx.*hf:.*py:"):
        open_model("yolo")


def test_a_hub_model_that_detects_nothing_is_refused(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(UsageError, match="as an object detector"):
        open_model(f"hf:{tmp_path}")

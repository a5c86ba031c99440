"""`evaluate`, `train` and `adapt`, and the shipped models on real footage."""

import json
import subprocess
import sys
from dataclasses import replace

import av
import numpy as np
import pytest

from streetgrid.models.catalog import GRID_FITS, open_model
from streetgrid.models.detector import AP_FLOOR, detect_images
from streetgrid.schemas.boxes import Detections, FrameDetections
from streetgrid.schemas.classes import CLASSES
from streetgrid.schemas.fit import Fit
from streetgrid.transforms.labels.coco import to_coco
from streetgrid.transforms.labels.sets import LabelOptions
from streetgrid.transforms.pictures import find_footage, read_image
from support import DATA, needs_data
from support.commands import report, rows, streetgrid
from support.footage import write_image_set, write_labels, write_video
from support.reference import coco_precisions


def test_evaluate_compares_models(model, tmp_path, out, capsys):
    labels = write_image_set(tmp_path / "set", range(20), wrong=[3])
    (labels / "images/frame_000019.png").unlink()
    assert streetgrid("evaluate", labels, "--output", out, "--model", model, "--model", "street") == 0
    found = report(out)
    assert list(found["models"]) == [str(model), "street"]
    assert (found["throughput"]["frames"], found["accuracy"]["classes"]["person"]["ap50"]) == (19, 1)
    assert found["models"]["street"]["accuracy"]["map50"] < found["accuracy"]["map50"] < 1
    assert rows(out, "metrics", "DISTINCT model") == [(str(model),), ("street",)]
    assert "1 labelled images are missing" in capsys.readouterr().out


def test_evaluate_and_run_agree_on_a_video(run, model, videos, out, tmp_path, refusal):
    write_video(videos / "a.mp4", 300)
    write_labels(videos / "a.json", range(3, 300), wrong=range(0, 300, 9))
    assert run("--labels", videos) == streetgrid("evaluate", videos, "--output", tmp_path / "e", "--model", model) == 0
    assert report(out)["accuracy"]["classes"] == report(tmp_path / "e")["accuracy"]["classes"]
    assert "holds the output of streetgrid run" in refusal(streetgrid("evaluate", videos, "--output", out))


def test_train_on_video_and_images_then_run(videos, out, tmp_path, refusal):
    write_video(videos / "a.mp4", 30)
    write_labels(videos / "a.json", range(30))
    images, trained = write_image_set(tmp_path / "set", range(40, 43)), tmp_path / "trained"
    assert streetgrid("train", videos, images, "--output", trained, "--steps", 3, "--batch-size", 2) == 0
    last = json.loads((trained / "model.json").read_text())["training"][-1]
    assert (last["images"], last["validation_images"]) == ({"videos/a.json": 30}, {"set/annotations.json": 3})
    assert sorted(path.name for path in trained.iterdir()) == [
        "model.json",
        "model.onnx",
        "training.png",
        "weights.safetensors",
    ]
    assert streetgrid("run", videos, "--output", out, "--model", trained, "--fps", 1) == 0
    assert "is not empty" in refusal(streetgrid("train", videos, "--output", trained))


def test_packed_shards_train_without_the_pipelines_libraries(tmp_path):
    images = write_image_set(tmp_path / "set", range(3))
    assert streetgrid("train", images, "--pack", "--output", tmp_path / "shards") == 0
    script = (
        "import runpy, sys; sys.modules.update(dict.fromkeys(['apache_beam', 'av', 'duckdb']));"
        "runpy.run_module('streetgrid.models.training', run_name='__main__')"
    )
    options = ["shards", "--output", "grid", "--model", "grid-9", "--steps", "1", "--batch-size", "2"]
    subprocess.run([sys.executable, "-c", script, *options], cwd=tmp_path, check=True)
    assert open_model(f"{tmp_path}/grid").load("cpu", 1).fit.size(1920, 1080) == (288, 288)


def test_a_missing_extra_is_named(tmp_path, refusal, monkeypatch):
    monkeypatch.setattr("streetgrid.models.extras.find_spec", lambda _: None)
    for command in ("train", "adapt"):
        assert "pip install '.[torch]'" in refusal(streetgrid(command, tmp_path, "--output", tmp_path / "m"))


def test_adapt(model, videos, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("streetgrid.pipeline.commands.adapt.FRAMES_PER_MINUTE", {"cpu": 1500})
    write_video(videos / "a.mp4", 200)
    (videos / "empty.mp4").touch()
    adapted = tmp_path / "adapted"
    monkeypatch.setattr("streetgrid.models.training.teacher.SURE", 0.4)
    monkeypatch.setattr("streetgrid.pipeline.commands.adapt.TEACHING", 100)  # so that no frame depends on a clock
    assert (
        streetgrid("adapt", videos, "--output", adapted, "--teacher", model, "--minutes", 0.1, "--device", "cpu") == 0
    )
    assert "Agreement with the teacher" in capsys.readouterr().out
    assert list(json.loads((adapted / "agreement.json").read_text())["ap50"]) == ["person", "car", "mean"]

    held, trained = find_footage([f"{adapted}/frames"], LabelOptions())
    frames = [[int(name[:-4].rpartition("_")[2]) for name in each.found.images.values()] for each in (trained, held)]
    assert max(frames[0]) < 150
    assert min(frames[1]) >= 160
    assert "Model-labelled" in (adapted / "frames/train/annotations.json").read_text()
    assert open_model(str(adapted)).digest != open_model("street").digest


def assert_equals_pycocotools(accuracy, detections, labels):
    reference = coco_precisions(detections, labels)[..., 0]
    for index, name in enumerate(CLASSES):
        ours = np.array([accuracy["classes"][name]["ap50"], accuracy["classes"][name]["ap50_95"]], float)
        np.testing.assert_allclose(ours, [reference[0, index], reference[:, index].mean()], atol=1e-3)


@needs_data
def test_street_on_coco(out):
    assert streetgrid("evaluate", DATA / "val/coco", "--output", out, "--device", "cpu") == 0
    (footage,), model = find_footage([f"{DATA}/val/coco"], LabelOptions()), open_model("street")
    found = detect_images(
        model.load("cpu", 2), [read_image(url)[1] for url in footage.images.values()], model.nms, AP_FLOOR
    )
    assert_equals_pycocotools(
        report(out)["accuracy"], FrameDetections.stack(list(footage.images), found), footage.found.labels
    )
    assert report(out)["accuracy"]["map50"] >= 0.35


@needs_data
@pytest.mark.parametrize(("scene", "label", "floor"), [("square", "person", 0.68), ("london", "car", 0.65)])
def test_street_on_video(out, scene, label, floor):
    folder = DATA / "val/video" / scene
    assert streetgrid("run", folder, "--labels", folder, "--output", out, "--min-score", AP_FLOOR) == 0
    ap50 = report(out)["accuracy"]["classes"][label]["ap50"]
    assert ap50 >= floor
    if scene == "square":
        (footage,) = find_footage([str(folder)], LabelOptions())
        stored = rows(out, "detections", "frame_index, [x1, y1, x2, y2], score", "WHERE label = 'person'")
        frames, boxes, scores = zip(*stored, strict=True)
        found = FrameDetections(footage.frames, np.array(frames), Detections.of(boxes, scores, [0] * len(frames)))
        assert_equals_pycocotools(report(out)["accuracy"], found, footage.found.labels)


@pytest.fixture(scope="module")
def six_classes(tmp_path_factory):
    """A 1080p video of the validation photos, with their labels."""
    folder = tmp_path_factory.mktemp("six")
    (footage,) = find_footage([f"{DATA}/val/coco"], LabelOptions())
    images = []
    with av.open(folder / "a.mp4", "w") as output:
        stream = output.add_stream("libx264", 5, width=1920, height=1080, options={"preset": "ultrafast"})
        for frame, size, pixels in footage.pictures(footage.frames.tolist(), Fit("stretch", 1920, 1080)):
            output.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
            shown = footage.labels(frame, size)
            stretched = replace(shown, boxes=shown.boxes * np.tile(np.divide((1920, 1080), size), 2))
            images.append((f"{len(images)}.jpg", (1920, 1080), stretched))
        output.mux(stream.encode())
    (folder / "a.json").write_text(json.dumps(to_coco(images, "")))
    return folder


@needs_data
@pytest.mark.parametrize("name", GRID_FITS)
def test_a_grid_finds_all_six_classes_in_1080p(name, six_classes, out):
    assert streetgrid("run", six_classes, "--labels", six_classes, "--output", out, "--model", name) == 0
    assert [label for label, scores in report(out)["accuracy"]["classes"].items() if scores["recall"]] == list(CLASSES)


@needs_data
@pytest.mark.parametrize("name", GRID_FITS)
@pytest.mark.parametrize(("labels", "label", "floor"), [("inria", "person", 0.75), ("video/london", "car", 0.35)])
def test_the_grids_accuracy(name, labels, label, floor, out):
    assert streetgrid("evaluate", DATA / "val" / labels, "--output", out, "--model", name, "--device", "cpu") == 0
    assert report(out)["accuracy"]["classes"][label]["ap50"] >= floor

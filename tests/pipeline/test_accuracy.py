"""The shipped models on real footage. `make test-accuracy` runs these."""

import json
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
from support.reference import coco_precisions

pytestmark = [pytest.mark.accuracy, needs_data]


def assert_equals_pycocotools(accuracy, detections, labels):
    reference = coco_precisions(detections, labels)[..., 0]
    for index, name in enumerate(CLASSES):
        ours = np.array([accuracy["classes"][name]["ap50"], accuracy["classes"][name]["ap50_95"]], float)
        np.testing.assert_allclose(ours, [reference[0, index], reference[:, index].mean()], atol=1e-3)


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


@pytest.mark.parametrize("name", GRID_FITS)
def test_a_grid_finds_all_six_classes_in_1080p(name, six_classes, out):
    assert streetgrid("run", six_classes, "--labels", six_classes, "--output", out, "--model", name) == 0
    assert [label for label, scores in report(out)["accuracy"]["classes"].items() if scores["recall"]] == list(CLASSES)


@pytest.mark.parametrize("name", GRID_FITS)
@pytest.mark.parametrize(("labels", "label", "floor"), [("inria", "person", 0.75), ("video/london", "car", 0.35)])
def test_the_grids_accuracy(name, labels, label, floor, out):
    assert streetgrid("evaluate", DATA / "val" / labels, "--output", out, "--model", name, "--device", "cpu") == 0
    assert report(out)["accuracy"]["classes"][label]["ap50"] >= floor

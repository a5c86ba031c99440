"""The shipped models on real footage. `make test-accuracy` runs these."""

import json
import shutil
from dataclasses import replace
from functools import cache
from pathlib import Path

import av
import numpy as np
import pytest

from streetgrid.models.catalog import GRID_FITS, load_predictor, open_model
from streetgrid.models.detector import AP_FLOOR
from streetgrid.schemas.boxes import Detections, FrameDetections, area, intersection, iou
from streetgrid.schemas.classes import CLASSES
from streetgrid.schemas.fit import Fit
from streetgrid.transforms.datasets.coco import to_coco
from streetgrid.transforms.datasets.pictures import find_datasets, read_image
from streetgrid.transforms.datasets.sets import LabelOptions
from streetgrid.transforms.rendering.draw import Canvas
from streetgrid.transforms.rendering.excerpt import BLUR_HOLD_S
from support import DATA, needs_data
from support.commands import report, rows, streetgrid
from support.counts import CARRIAGEWAYS, ROUGH_COUNTS, clip_error, count_clip
from support.identities import identity_matches_of
from support.reference import coco_precisions
from support.tracks import read_tracks, replace_detections, write_cameras

pytestmark = [pytest.mark.accuracy, needs_data]
SCENES, PER_FRAME = ("campus", "london", "square"), ("--per-frame", "--min-score", AP_FLOOR)


def assert_equals_pycocotools(accuracy, detections, labels):
    reference = coco_precisions(detections, labels)[..., 0]
    for index, name in enumerate(CLASSES):
        ours = np.array([accuracy["classes"][name]["ap50"], accuracy["classes"][name]["ap50_95"]], float)
        np.testing.assert_allclose(ours, [reference[0, index], reference[:, index].mean()], atol=1e-3)


def test_street_on_coco(out):
    assert streetgrid("evaluate", DATA / "val/coco", "--output", out, "--device", "cpu") == 0
    (footage,), model = find_datasets([f"{DATA}/val/coco"], LabelOptions()), open_model("street")
    found = load_predictor(model).predict([read_image(url)[1] for url in footage.images.values()], AP_FLOOR)
    assert_equals_pycocotools(
        report(out)["accuracy"], FrameDetections.stack(list(footage.images), found), footage.found.labels
    )
    assert report(out)["accuracy"]["map50"] >= 0.48


def test_street_on_small_cars(out):
    assert streetgrid("evaluate", DATA / "val/freeway", "--output", out, "--device", "cpu") == 0
    assert report(out)["accuracy"]["classes"]["car"]["ap50"] >= 0.85


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    """The output of a labelled run on a set of videos. Each is made once."""

    @cache
    def output(scene, *options):
        out, folder = tmp_path_factory.mktemp(scene), DATA / "val/video" / scene
        assert streetgrid("run", folder, "--labels", folder, "--output", out, *options) == 0
        return out

    return output


@pytest.mark.parametrize(("scene", "label", "floor"), [("square", "person", 0.68), ("london", "car", 0.74)])
def test_street_on_video(labelled, scene, label, floor):
    out, folder = labelled(scene, *PER_FRAME), DATA / "val/video" / scene
    ap50 = report(out)["accuracy"]["classes"][label]["ap50"]
    assert ap50 >= floor
    if scene == "square":
        (footage,) = find_datasets([str(folder)], LabelOptions())
        stored = rows(out, "detections", "frame_index, [x1, y1, x2, y2], score", "WHERE label = 'person'")
        frames, boxes, scores = zip(*stored, strict=True)
        found = FrameDetections(footage.frames, np.array(frames), Detections.of(boxes, scores, [0] * len(frames)))
        assert_equals_pycocotools(report(out)["accuracy"], found, footage.found.labels)


def test_tracks_give_better_boxes_than_the_detector_on_every_frame(labelled):
    gains = []
    for scene in SCENES:
        tracked, alone = report(labelled(scene)), report(labelled(scene, *PER_FRAME))
        gains.append(tracked["accuracy"]["map50"] - alone["accuracy"]["map50"])
        assert tracked["throughput"]["detector_frames"] < 0.4 * tracked["throughput"]["frames"]
    assert min(gains) >= 0
    assert np.mean(gains) >= 0.03


def test_8_bits_cost_at_most_a_point(labelled):
    costs = [
        report(labelled(scene, "--model", "street-float32"))["accuracy"]["map50"]
        - report(labelled(scene))["accuracy"]["map50"]
        for scene in SCENES
    ]
    print(costs)
    assert np.mean(np.maximum(costs, 0)) <= 0.01


def test_identities(labelled):
    matches = []
    for out, scene in ((labelled(scene), scene) for scene in SCENES):
        assert streetgrid("count", out) == 0
        matches += [identity_matches_of(out, video) for video in (DATA / "val/video" / scene).glob("*.mp4")]
    assert np.divide(*np.sum(matches, axis=0)) >= 0.7


def test_the_blur_hides_as_much_of_the_people_as_with_every_frame_seen(labelled, monkeypatch, tmp_path):
    """Against the blur of the detector's rows alone, each held for `BLUR_HOLD_S`."""
    video, size = DATA / "val/video/campus/tud-stadtmitte.mp4", (640, 480)
    blurred, people = [], read_tracks(video, size)
    monkeypatch.setattr(Canvas, "blur", lambda _, boxes: blurred.append(boxes))
    assert streetgrid("render", labelled("campus"), "--output", tmp_path / "a.mp4") == 0
    found = np.array(
        rows(labelled("campus", *PER_FRAME), "detections", "time_s, x1, y1, x2, y2", "WHERE score >= 0.25")
    )
    each_frame = [found[abs(found[:, 0] - frame / 25) < BLUR_HOLD_S, 1:] for frame in range(len(blurred))]

    def leaks(boxes):
        """How many labelled heads are not half in one box."""
        heads = [(box.frame, np.array([*box.corners[:3], np.dot(box.corners[1::2], [0.85, 0.15])])) for box in people]
        return sum(intersection(head, boxes[frame]).max(initial=0) < area(head) / 2 for frame, head in heads)

    assert leaks(blurred) <= leaks(each_frame) < 0.1 * len(people)


def test_counts(tmp_path):
    errors = {path.stem: clip_error(path, tmp_path) for path in sorted(DATA.glob("val/counts/*/*.json"))}
    sure, volume, by_class = np.sum(list(errors.values()), axis=0)
    assert sure == 225
    assert volume <= 0.03 * sure, errors
    assert by_class <= 0.06 * sure, errors
    assert all(each.volume <= max(1, 0.1 * each.sure) for each in errors.values()), errors
    assert {name: rows(tmp_path / name, "counts", "DISTINCT warning") for name in errors} == {
        name: [(None,)] for name in errors
    }


def test_at_dusk_the_count_is_right_or_flagged(tmp_path):
    counted = count_clip(DATA / "archive/autostrade/dusk.mp4", {"a": [[0, 170], [260, 170]]}, tmp_path)
    error = sum(
        abs(sum(n for key, n in counted.items() if key[1] == side) - true)
        for side, true in (("right", 24), ("left", 19))
    )
    assert error <= 0.15 * 43 or "the detector misses" in rows(tmp_path / "dusk", "counts", "max(warning)", "")[0][0]


@pytest.mark.parametrize(("source", "most"), [("labels", 0.1), ("street", 0.2)])
def test_the_walkers_speeds(out, tmp_path, source, most):
    video = DATA / "val/video/campus/tud-stadtmitte.mp4"
    truth, people = np.loadtxt(video.with_suffix(".txt"), delimiter=","), read_tracks(video, (640, 480))
    feet = np.column_stack([truth[:, 2] - 1 + truth[:, 4] / 2, truth[:, 3] - 1 + truth[:, 5]])
    chosen = np.flatnonzero((truth[:, 2] > 5) & (truth[:, 2] + truth[:, 4] < 635))[::25]
    points = ", ".join(f"{{ pixel = {feet[row].tolist()}, metres = {truth[row, 7:9].tolist()} }}" for row in chosen)
    (tmp_path / "c.toml").write_text(f"[camera.default]\nground = [{points}]")
    assert streetgrid("run", video, "--output", out) == 0
    if source == "labels":
        replace_detections(out, people)
    assert streetgrid("count", out, "--cameras", tmp_path / "c.toml") == 0

    found, errors = (
        np.array(rows(out, "tracks", "frame_index, speed_kmh, x1, y1, x2, y2", "WHERE speed_kmh NOT NULL")),
        [],
    )
    for box in people:
        near = truth[(truth[:, 1] == box.track) & (abs(truth[:, 0] - 1 - box.frame) <= 25)]
        true_kmh = 3.6 * 25 * np.hypot(*(near[-1, 7:9] - near[0, 7:9])) / max(1, near[-1, 0] - near[0, 0])
        ours = found[(found[:, 0] == box.frame) & (iou(np.array(box.corners), found[:, 2:]) > 0.5)]
        errors += [abs(ours[0, 1] / true_kmh - 1)] if len(ours) and true_kmh > 1.8 else []
    print(f"median error {np.median(errors):.1%} over {len(errors)} boxes")
    assert len(errors) > 400
    assert np.median(errors) < most


def test_counts_against_labelled_tracks(labelled, tmp_path):
    cameras = write_cameras(tmp_path / "c.toml", lines={"a": [[0, 190], [352, 190]]})
    out = shutil.copytree(labelled("london"), tmp_path / "out")
    assert streetgrid("count", out, "--cameras", cameras, "--labels", DATA / "val/video/london") == 0
    accuracy = report(out)["counts"]["accuracy"]
    assert accuracy["true"] >= 8
    assert accuracy["volume_error"] <= 0.25


def test_rough_counts(tmp_path):
    for video, line, direction, expected in ROUGH_COUNTS:
        counted = count_clip(DATA / "archive" / video, {"a": line}, tmp_path)
        for label, (least, most) in expected.items():
            count = sum(counted["a", side, label] for side in ([direction] if direction else ["left", "right"]))
            assert least - max(1, least / 10) <= count <= most + max(1, most / 10), (video, label)
    video, lines = CARRIAGEWAYS
    assert count_clip(DATA / "archive" / video, lines, tmp_path).total() > 20
    assert rows(tmp_path / Path(video).stem, "movements") == []


@pytest.fixture(scope="module")
def six_classes(tmp_path_factory):
    """A 1080p video of the validation photos, with their labels."""
    folder = tmp_path_factory.mktemp("six")
    (footage,) = find_datasets([f"{DATA}/val/coco"], LabelOptions())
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

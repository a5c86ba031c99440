import json
from datetime import UTC, datetime

import numpy as np
import pytest

from streetgrid.schemas.boxes import Detections, iou
from streetgrid.schemas.classes import ANY_CLASS, CLASSES, class_index
from streetgrid.schemas.examples import Example, read_shards, write_shards
from streetgrid.schemas.fit import Fit
from streetgrid.schemas.labels import Labels
from streetgrid.schemas.records import Problem, Start, Video


@pytest.mark.parametrize(
    ("name", "ours"),
    [("Pedestrian", "person"), ("motor-bike", "motorcycle"), ("VAN", "car"), (" lorry ", "truck"), ("bus", "bus")],
)
def test_usual_synonyms(name, ours):
    assert CLASSES[class_index(name)] == ours


def test_other_names():
    assert class_index("tram") is None
    assert class_index("Tram", {"tram": "bus"}) == CLASSES.index("bus")
    assert class_index("van", {"Van": "truck"}) == CLASSES.index("truck")
    assert class_index("DontCare") == ANY_CLASS


def test_iou():
    assert iou(np.array([0, 0, 10, 10]), np.array([[5, 0, 15, 10], [20, 0, 30, 10]])) == pytest.approx([1 / 3, 0])


def test_resizing_clips_and_drops_what_lies_outside():
    found = Detections.of([[-5, 10, 50, 60], [120, 0, 130, 10]], [0.9, 0.8], [0, 3]).resized((100, 50), (200, 200))
    assert found.boxes.tolist() == [[0, 40, 100, 200]]


@pytest.mark.parametrize(
    ("fit", "picture", "size"),
    [
        (Fit("area", 576, 320), (1920, 1080), (576, 320)),
        (Fit("area", 576, 320), (1080, 1920), (320, 576)),
        (Fit("area", 576, 320), (352, 288), (480, 384)),
        (Fit("wide", 584, 328), (1920, 1080), (608, 320)),
        (Fit("wide", 584, 328), (1920, 1088), (608, 320)),
        (Fit("wide", 584, 328), (352, 288), (512, 384)),
        (Fit("within", 640, 640), (1920, 1080), (640, 360)),
        (Fit("stretch", 288, 288), (1920, 1080), (288, 288)),
    ],
)
def test_fit(fit, picture, size):
    assert fit.size(*picture) == size


def test_a_video_record_survives_json():
    start = Start(datetime(2024, 3, 5, 8), datetime(2024, 3, 5, 7, tzinfo=UTC), "Europe/Paris", "path")
    video = Video("é.mp4", "a/b", "0", start, (((0.0, 1.0), (2.0, 3.0)),), problems=(Problem("é.mp4", "probe", "cut"),))
    assert Video.from_json(json.loads(json.dumps(video.to_json()))) == video


def test_examples_survive_shards(tmp_path):
    labels = Labels.of([0, 0], [[1, 2, 3, 4], [5, 6, 7, 8]], [3, ANY_CLASS], [False, True], frozenset({3}))
    write_shards([Example("a", b"one", labels), Example("b", b"two", labels[:0])], tmp_path)
    first, second = read_shards(tmp_path)
    assert (first.source, first.image, first.labels.declared, len(second.labels)) == ("a", b"one", {3}, 0)
    assert first.labels.boxes.tolist() == labels.boxes.tolist()
    assert (first.labels.classes.tolist(), first.labels.ignore.tolist()) == ([3, ANY_CLASS], [False, True])

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streetgrid.schemas.boxes import Detections, Stacked, iou
from streetgrid.schemas.classes import ANY_CLASS, CLASSES, STREET_CLASSES
from streetgrid.schemas.errors import StreetgridError
from streetgrid.schemas.examples import Example, read_shards, write_shards
from streetgrid.schemas.fit import Fit
from streetgrid.schemas.labels import Labels
from streetgrid.schemas.observations import Frames, ObservationWriter, read_frames
from streetgrid.schemas.records import Problem, Version
from streetgrid.transforms.plumbing.records import read_record, to_json


@pytest.mark.parametrize(
    ("name", "ours"),
    [("Pedestrian", "person"), ("motor-bike", "motorcycle"), ("VAN", "car"), (" lorry ", "truck"), ("bus", "bus")],
)
def test_usual_synonyms(name, ours):
    assert CLASSES[STREET_CLASSES.number_of(name)] == ours


def test_other_names():
    assert STREET_CLASSES.number_of("tram") is None
    assert STREET_CLASSES.number_of("Tram", {"tram": "bus"}) == CLASSES.index("bus")
    assert STREET_CLASSES.number_of("van", {"Van": "truck"}) == CLASSES.index("truck")
    assert STREET_CLASSES.number_of("DontCare") == ANY_CLASS


def test_iou():
    assert iou(np.array([0, 0, 10, 10]), np.array([[5, 0, 15, 10], [20, 0, 30, 10]])) == pytest.approx([1 / 3, 0])


def test_resizing_clips_and_drops_what_lies_outside():
    found = Detections.of([[-5, 10, 50, 60], [120, 0, 130, 10]], [0.9, 0.8], [0, 3])
    (found,) = Stacked.of([found]).placed((100, 50), np.array([[0, 0, 200, 200]])).apart()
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


def test_a_record_survives_json_and_a_damaged_one_is_named(tmp_path):
    version = Version("é.mp4", "/a", "0", marks=("1", "2"), problems=(Problem("é.mp4", "probe", "cut"),))
    (path := tmp_path / "a.json").write_bytes(to_json(version))
    assert read_record(Version, str(path)) == version
    path.write_text(json.dumps(json.loads(path.read_text()) | {"length": "many"}))
    with pytest.raises(StreetgridError, match=r"a\.json is damaged: length"):
        read_record(Version, str(path))


@given(st.lists(st.integers(0, 4), max_size=30), st.randoms())
def test_frames_survive_an_observation_in_any_order(counts, rng):
    found = [Detections.of(np.full((n, 4), i), [0.5] * n, range(n)) for i, n in enumerate(counts)]
    writer = ObservationWriter()
    writer.add(Frames.of(range(len(counts)), range(len(counts)), [(4, 3)] * len(counts), found))
    order = rng.sample(range(len(counts)), len(counts) // 2)
    picked = read_frames(writer.finish(b"{}"))[np.array(order, int)]
    assert picked.indices.tolist() == order
    assert picked.found.boxes[:, 0].tolist() == picked.indices[picked.frame_of_box].tolist()
    assert picked.found.classes.tolist() == [number for i in order for number in range(counts[i])]


def test_examples_survive_shards(tmp_path):
    labels = Labels.of([0, 0], [[1, 2, 3, 4], [5, 6, 7, 8]], [3, ANY_CLASS], [False, True], frozenset({3}))
    write_shards([Example("a", b"one", labels), Example("b", b"two", labels[:0])], tmp_path)
    first, second = read_shards(tmp_path)
    assert (first.source, first.image, first.labels.declared, len(second.labels)) == ("a", b"one", {3}, 0)
    assert first.labels.boxes.tolist() == labels.boxes.tolist()
    assert (first.labels.classes.tolist(), first.labels.ignore.tolist()) == ([3, ANY_CLASS], [False, True])

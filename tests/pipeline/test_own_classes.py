"""A model's own class list, from `train` to every table, the report and `render`."""

import json
import shutil
import sys

import pytest

from streetgrid.models.catalog import WEIGHTS, open_model
from streetgrid.schemas.classes import CLASSES, STREET_CLASSES
from support.commands import report, rows, streetgrid
from support.footage import write_image_set, write_labels, write_video
from support.tracks import write_cameras


def rename(path, old, new):
    path.write_text(path.read_text().replace(f'"{old}"', f'"{new}"'))


def edited_model(source, folder, **fields):
    """A copy whose record has other fields, and lacks those that are None."""
    shutil.copytree(source, folder)
    record = json.loads((folder / "model.json").read_text()) | fields
    (folder / "model.json").write_text(json.dumps({key: value for key, value in record.items() if value is not None}))
    return folder


def test_a_seventh_class_is_learned_detected_counted_and_reported(videos, out, tmp_path):
    write_video(videos / "a.mp4", 50)
    rename(write_labels(videos / "a.json", range(50)), "car", "van")
    trained, classes = tmp_path / "trained", [*CLASSES, "van"]
    budget = ["--steps", 40, "--batch-size", 4, "--rate", 0.002]
    assert streetgrid("train", videos, "--classes", ",".join(classes), "--output", trained, *budget) == 0
    assert streetgrid("run", videos, "--labels", videos, "--output", out, "--model", trained) == 0
    cameras = write_cameras(tmp_path / "cameras.toml", lines={"gate": [[100, 55], [100, 96]]})
    assert streetgrid("count", out, "--cameras", cameras) == 0

    assert rows(out, "detections", "count(DISTINCT frame_index)", "WHERE label = 'van'")[0][0] >= 45
    assert rows(out, "counts", "label, count", "WHERE count > 0") == [("van", 1)]
    figures = report(out)
    assert list(figures["detections"]) == list(figures["counts"]["tracks"]) == classes
    assert figures["accuracy"]["classes"]["van"]["ap50"] > 0.8
    assert "<th>van</th>" in (out / "report.html").read_text()


def test_a_records_own_names_reach_every_command(model, videos, out, tmp_path):
    names = ["walker", "b", "c", "Lieferwagen", "e", "自行车"]
    own = edited_model(model, tmp_path / "own", classes=names, nearest_classes=None)
    write_video(videos / "a.mp4", 30)
    rename(write_labels(videos / "a.json", range(30)), "car", "lieferwagen")
    labelled = ["--min-score", 0.05, "--map-class", "person=walker"]
    assert streetgrid("run", videos, "--labels", videos, "--output", out, "--model", own, *labelled) == 0
    assert rows(out, "detections", "DISTINCT label") == [("Lieferwagen",), ("walker",)]
    assert rows(out, "metrics", "DISTINCT label, ap", "WHERE iou = 0.5 AND size = 'all' ORDER BY 1") == [
        ("Lieferwagen", 1),
        ("walker", 1),
    ]
    assert streetgrid("count", out) == streetgrid("render", out, "--output", tmp_path / "a.mp4") == 0
    assert rows(out, "tracks", "DISTINCT label") == [("Lieferwagen",), ("walker",)]

    assert streetgrid("evaluate", videos, "--output", tmp_path / "e", "--model", own, model, "--min-score", 0.05) == 0
    own_scores, six = (each["accuracy"]["classes"] for each in report(tmp_path / "e")["models"].values())
    assert (own_scores["Lieferwagen"]["ap50"], six["person"]["ap50"], six["car"]["ap50"]) == (1, 1, None)


def test_a_record_that_disagrees_with_its_network_is_refused(model, videos, out, tmp_path, refusal):
    write_video(videos / "a.mp4", 2)
    own = edited_model(model, tmp_path / "own", classes=["scooter", "car"], nearest_classes=None)
    assert "lists 2 classes, but the network scores 6" in refusal(
        streetgrid("run", videos, "--output", out, "--model", own)
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--classes", "person,car,van"], "no box of the new class 'van'"),
        (["--classes", "car,Cars"], "name the same class"),
        (["--classes", "car", "--prune", 0.2], "--classes does not apply"),
        (["--classes", "car", "--map-class", "person=bus"], "one of car or ignore"),
    ],
)
def test_class_lists_that_cannot_be_trained(options, cause, tmp_path, capsys):
    assert streetgrid("train", write_image_set(tmp_path / "set", range(2)), "--output", tmp_path / "m", *options) == 2
    assert cause in capsys.readouterr().err


def test_a_model_of_format_1_loads(tmp_path):
    nms = {"method": "scale", "iou": 0.6, "tolerance": 0.15}
    old = edited_model(WEIGHTS / "street", tmp_path / "old", format_version=1, nms=nms, nearest_classes=None)
    model = open_model(str(old))
    assert (model.classes, model.nms.iou, model.digest) == (STREET_CLASSES, 0.6, open_model("street").digest)
    assert len(model.network().class_layers()[0].weight) == 6


OWN_DETECTOR = """
from streetgrid.schemas import Detections

class Mine:
    classes = ("scooter", "car")

    def detect(self, frames, min_score):
        height, width = frames.shape[1:3]
        return [Detections.of([[0, 0, width / 2, height]], [0.9], [CLASS]) for frame in frames]
"""


@pytest.mark.parametrize(("number", "status"), [(0, 0), (2, 1)])
def test_a_detector_in_python(number, status, videos, out, tmp_path, monkeypatch, capsys):
    write_video(videos / "a.mp4", 3)
    (tmp_path / f"mine{number}.py").write_text(OWN_DETECTOR.replace("CLASS", str(number)))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", list(sys.path))
    assert streetgrid("run", videos, "--output", out, "--model", f"py:mine{number}:Mine") == status
    assert rows(out, "detections", "label, x2, y2") == [("scooter", 80, 96)] * (0 if status else 3)
    assert ("gave the class number 2" in capsys.readouterr().err) == bool(status)

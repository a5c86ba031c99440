"""`acf`, `dpm` and `window-cnn` through `train`, `run`, `evaluate` and `study`."""

import json

import cv2
import numpy as np
import pytest

from streetgrid.models.catalog import PEOPLE, open_model
from streetgrid.models.people.acf.training import AcfTrainer
from streetgrid.models.people.cnn import training as cnn_training
from support import DATA, needs_data
from support.commands import report, rows, streetgrid
from support.footage import write_video

NREC_XML = """<annotation><filename>{name}.png</filename><size><width>320</width><height>240</height></size><object>
<name>person</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object></annotation>"""


def write_orchard(folder, seeds):
    """Stick figures among blotches, in the layout of the NREC data."""
    for kind in ("Images", "Annotations"):
        (folder / "row" / kind).mkdir(parents=True)
    for seed in seeds:
        rng = np.random.default_rng(seed)
        image = cv2.resize(rng.integers(60, 140, (12, 16, 3), np.uint8), (320, 240), interpolation=cv2.INTER_CUBIC)
        x, y, tall = rng.integers([50, 5, 90], [270, 60, 170]).tolist()
        cv2.circle(image, (x, y + tall // 10), tall // 10, (230, 230, 250), cv2.FILLED)
        for start, end in ((0, 0), (0, -1), (0, 1)):
            top, bottom = (y + tall // 2, y + tall) if end else (y + tall // 5, y + tall // 2)
            cv2.line(image, (x + start, top), (x + end * tall // 7, bottom), (10, 10, 10), tall // 9)
        cv2.imwrite(folder / f"row/Images/{seed}.png", image)
        xml = NREC_XML.format(x - tall // 5, y, x + tall // 5, y + tall, name=seed)
        (folder / f"row/Annotations/{seed}.xml").write_text(xml)
    return folder


@pytest.fixture(scope="module")
def orchard(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nrec")
    return write_orchard(folder / "train", range(14)), write_orchard(folder / "test", range(20, 26))


@pytest.mark.parametrize(("name", "rounds"), [("acf", 3), ("dpm", 5), ("window-cnn", 3)])
def test_each_learns_a_users_people(orchard, name, rounds, tmp_path, videos, out, monkeypatch):
    monkeypatch.setattr(cnn_training, "FIRST_NEGATIVES", 300)
    monkeypatch.setattr(cnn_training, "EPOCHS_PER_ROUND", 4)
    for module in ("acf", "dpm"):
        monkeypatch.setattr(f"streetgrid.models.people.{module}.training.NEW_NEGATIVES", 300)
    trained, nrec = tmp_path / "trained", ["--label-format", "nrec"]
    assert streetgrid("train", orchard[0], *nrec, "--model", name, "--output", trained, "--steps", rounds) == 0
    assert streetgrid("evaluate", orchard[1], *nrec, "--model", trained, "--output", tmp_path / "scores") == 0
    assert report(tmp_path / "scores")["accuracy"]["map50"] > 0.7
    write_video(videos / "a.mp4", 2)
    assert streetgrid("run", videos, "--output", out, "--model", trained) == 0
    assert len(rows(out, "frames")) == 2


def test_a_killed_run_resumes_to_the_same_weights(orchard, tmp_path, monkeypatch):
    def train(folder):
        return streetgrid("train", orchard[1], "--model", "acf", "--output", tmp_path / folder, "--steps", 2)

    def run_until_killed(trainer, number, *arguments, run_round=AcfTrainer.run_round):
        if number:
            raise KeyboardInterrupt
        run_round(trainer, number, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(AcfTrainer, "run_round", run_until_killed)
        with pytest.raises(KeyboardInterrupt):
            train("killed")
    assert train("killed") == train("clean") == 0
    assert open_model(f"{tmp_path}/killed").digest == open_model(f"{tmp_path}/clean").digest


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["train", "--model", "acf", "--teacher", "street"], "--teacher does not apply to the model acf"),
        (["train", "--negatives", "."], "--negatives does not apply to the model street"),
        (["adapt", "--model", "dpm"], "dpm can't be fine-tuned or adapted"),
    ],
)
def test_refusals(tmp_path, refusal, command, words):
    assert words in refusal(streetgrid(command[0], tmp_path, *command[1:], "--output", tmp_path / "m"))


@pytest.mark.parametrize("name", PEOPLE)
@pytest.mark.parametrize("shape", [(32, 32), (32, 4000), (4000, 32), (90, 40)])
def test_a_blank_picture_of_any_shape_shows_nobody(name, shape):
    assert not len(open_model(name).load("cpu", 1).detect(np.zeros((1, *shape, 3), np.uint8), 0.25)[0])


def test_the_study(orchard, out, capsys):
    assert streetgrid("study", orchard[1], "--output", out, "--step", 3) == 0
    found = report(out)
    assert [(each["model"], each["nms"], each["nms_iou"]) for each in found["results"][::3]] == [
        ("acf", "greedy", 0.2),
        ("acf", "greedy", 0.65),
        ("dpm", "greedy", 0.2),
        ("dpm", "greedy", 0.5),
        ("window-cnn", "cluster", 0.2),
        ("street", "scale", 0.6),
    ]
    assert list(found["rankings"]) == ["0.5", "0.3", "0.1"]
    assert all(sorted(names) == ["acf", "dpm", "street", "window-cnn"] for names in found["rankings"].values())
    assert "on 2 pictures" in capsys.readouterr().out
    assert cv2.imread(out / "miss-rates.png") is not None
    assert json.loads((out / "run.json").read_text())["command"] == "study"


@needs_data
@pytest.mark.accuracy
@pytest.mark.parametrize(
    ("name", "overlap", "most_missed", "least_ap"),
    [("acf", 0.5, 0.35, 0.65), ("dpm", 0.5, 0.35, 0.65), ("window-cnn", 0.3, 0.5, 0.4)],
)
def test_the_shipped_weights_on_inria(out, name, overlap, most_missed, least_ap):
    assert streetgrid("evaluate", DATA / "val/inria", "--output", out, "--model", name) == 0
    accuracy = report(out)["accuracy"]
    assert accuracy["map50"] >= least_ap
    assert (
        next(each for each in accuracy["overlap_sweep"] if each["iou"] == overlap)["log_average_miss_rate"]
        <= most_missed
    )

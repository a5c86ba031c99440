"""`streetgrid adapt`."""

import json
import shutil
from functools import partial

import pytest

from streetgrid.models.catalog import WEIGHTS, open_model
from streetgrid.models.images import encode_jpeg
from streetgrid.models.training.gain import Gain
from streetgrid.pipeline.cli.train import read_examples
from streetgrid.schemas.classes import ANY_CLASS
from streetgrid.schemas.labels import Labels
from streetgrid.transforms.datasets.pictures import find_datasets
from streetgrid.transforms.datasets.sampling import Sample
from streetgrid.transforms.datasets.sets import LabelOptions
from streetgrid.transforms.datasets.teaching import save_labelled, without_fixtures
from support.commands import streetgrid
from support.footage import picture, true_boxes, write_video

CLI = "streetgrid.pipeline.cli.adapt"


def never_the_same(index):
    return {"person": true_boxes(index)["person"], "car": true_boxes(index % 47)["car"]}


@pytest.fixture
def adapt(model, videos, out, monkeypatch):
    """Adapts `street` for one step. It sees nothing in these pictures, so the stand-in model is its teacher."""
    monkeypatch.setattr("streetgrid.models.training.teacher.SURE", 0.4)
    monkeypatch.setattr("streetgrid.models.training.ensemble.SCALES", (0.25,))
    monkeypatch.setattr("streetgrid.models.training.export.quantise", lambda *_: None)
    monkeypatch.setattr(f"{CLI}.MOST_EPOCHS", 0.01)
    monkeypatch.setattr("support.footage.true_boxes", never_the_same)
    return partial(streetgrid, "adapt", videos, "--output", out, "--teacher", model, "--device", "cpu")


def save_the_starting_model(network, record, folder, examples):
    shutil.copytree(WEIGHTS / "street", folder, dirs_exist_ok=True)


def test_a_model_is_written_only_if_it_is_better(adapt, videos, out, capsys, monkeypatch):
    write_video(videos / "a.mp4", 200)
    (videos / "empty.mp4").touch()
    with monkeypatch.context() as patch:
        patch.setattr("streetgrid.models.training.loop.save_model", save_the_starting_model)
        assert adapt() == 1
    assert "no model was written: the mean changed by +0.0 points" in capsys.readouterr().err
    assert [each.name for each in out.iterdir()] == ["frames"]

    held, trained = find_datasets([f"{out}/frames"], LabelOptions())
    frames = [[int(name[:-4].rpartition("_")[2]) for name in each.found.images.values()] for each in (trained, held)]
    assert max(frames[0]) < 150
    assert min(frames[1]) >= 160
    assert "Model-labelled" in (out / "frames/train/annotations.json").read_text()
    assert adapt("--model", "grid-9") == 2
    assert "holds frames labelled from" in capsys.readouterr().err

    monkeypatch.setattr(Gain, "objection", lambda _: None)
    assert adapt() == 0
    assert "on 40 frames that were held out" in capsys.readouterr().out
    assert list(json.loads((out / "agreement.json").read_text())["ap"]) == ["person", "car", "mean"]
    assert open_model(str(out)).digest != open_model("street-float32").digest
    assert not (out / ".candidate").exists()
    assert adapt() == 2
    assert "already holds a model" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("frames", "minutes", "reason"),
    [(40, 20, "the footage gives only 30 and 8; give longer footage"), (200, 1e-9, "only 0 and 0; raise --minutes")],
)
def test_too_few_frames_leave_nothing(frames, minutes, reason, adapt, videos, out, refusal):
    write_video(videos / "a.mp4", frames)
    assert reason in refusal(adapt("--minutes", minutes))
    assert not list(out.iterdir())


def test_a_frozen_camera_gives_one_frame(adapt, videos, refusal, monkeypatch):
    monkeypatch.setattr("support.footage.true_boxes", lambda _: true_boxes(9))
    write_video(videos / "a.mp4", 200)
    assert "the footage gives only 1 and 0" in refusal(adapt())


def test_what_never_moves_is_neither_taught_nor_scored(tmp_path):
    def frame(camera, number, left):
        labels = Labels.of([0, 0], [[left, 50, left + 10, 70], [12 * number, 0, 12 * number + 10, 20]], [0, 3], [0, 0])
        return Sample(camera, "a.mp4", number, encode_jpeg(picture(0)), None), labels

    bollard, walker = [frame("a", number, 40) for number in range(5)], [frame("b", n, 20 * n) for n in range(5)]
    save_labelled(without_fixtures([*bollard, *walker, frame("c", 0, 40)]), "street", tmp_path)
    found = [each.labels for each in read_examples([str(tmp_path)], LabelOptions())]
    assert [each.classes[~each.ignore].tolist() for each in found] == [[3]] * 5 + [[0, 3]] * 6
    assert [each.classes[each.ignore].tolist() for each in found[:5]] == [[ANY_CLASS]] * 5

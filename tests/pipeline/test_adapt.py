"""`streetgrid adapt`."""

import json
import shutil
from functools import partial

import pytest

from streetgrid.models.catalog import WEIGHTS, open_model
from streetgrid.models.training.gain import Gain
from streetgrid.transforms.datasets.pictures import find_datasets
from streetgrid.transforms.datasets.sets import LabelOptions
from support.commands import streetgrid
from support.footage import write_video

CLI = "streetgrid.pipeline.cli.adapt"


@pytest.fixture
def adapt(model, videos, out, monkeypatch):
    """Adapts `street` for one step. It sees nothing in these pictures, so the stand-in model is its teacher."""
    monkeypatch.setattr("streetgrid.models.training.teacher.SURE", 0.4)
    monkeypatch.setattr("streetgrid.models.training.ensemble.SCALES", (0.25,))
    monkeypatch.setattr("streetgrid.models.training.export.quantise", lambda *_: None)
    monkeypatch.setattr(f"{CLI}.MOST_EPOCHS", 0.01)
    return partial(streetgrid, "adapt", videos, "--output", out, "--teacher", model, "--device", "cpu")


def save_the_starting_model(network, record, folder, examples):
    shutil.copytree(WEIGHTS / "street", folder, dirs_exist_ok=True)


def test_a_model_is_written_only_if_it_is_better(adapt, videos, out, capsys, monkeypatch):
    write_video(videos / "a.mp4", 200)
    (videos / "empty.mp4").touch()
    with monkeypatch.context() as patch:
        patch.setattr("streetgrid.models.training.loop.save_model", save_the_starting_model)
        assert adapt() == 1
    assert "no model was written: it was better in only 0%" in capsys.readouterr().err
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


@pytest.mark.parametrize(
    ("frames", "minutes", "reason"),
    [(40, 20, "the footage gives only 30 and 8; give longer footage"), (200, 1e-9, "only 0 and 0; raise --minutes")],
)
def test_too_few_frames_leave_nothing(frames, minutes, reason, adapt, videos, out, refusal):
    write_video(videos / "a.mp4", frames)
    assert reason in refusal(adapt("--minutes", minutes))
    assert not list(out.iterdir())

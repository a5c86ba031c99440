"""`evaluate` and `train`."""

import json
import subprocess
import sys

import pytest

from streetgrid.models.catalog import WEIGHTS, open_model
from support.commands import report, rows, streetgrid
from support.footage import write_image_set, write_labels, write_video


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
    assert run("--labels", videos, "--per-frame") == 0
    assert streetgrid("evaluate", videos, "--output", tmp_path / "e", "--model", model) == 0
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
    assert "already holds a model" in refusal(streetgrid("train", videos, "--output", trained))
    assert "is not empty" in refusal(streetgrid("train", videos, "--output", videos))


def test_prune_then_build_on_the_pruned_model(videos, out, tmp_path, monkeypatch):
    monkeypatch.setattr("streetgrid.models.training.start.PRUNING_PICTURES", 2)
    brief, pruned = [write_image_set(tmp_path / "set", range(3)), "--steps", 1, "--batch-size", 2], tmp_path / "pruned"
    assert streetgrid("train", *brief, "--output", pruned, "--prune", 0.3) == 0
    assert (pruned / "model.onnx").stat().st_size < 0.9 * (WEIGHTS / "street/model.onnx").stat().st_size
    assert streetgrid("train", *brief, "--output", tmp_path / "anew", "--backbone", pruned) == 0
    write_video(videos / "a.mp4", 2)
    assert streetgrid("run", videos, "--output", out, "--model", tmp_path / "anew") == 0


@pytest.mark.parametrize("options", [["--model", "grid-9"], ["--model", "acf"], ["--backbone", "street"]])
def test_only_a_trained_street_can_be_pruned(options, tmp_path, refusal):
    assert "--prune" in refusal(streetgrid("train", tmp_path, "--output", tmp_path / "m", "--prune", 0.3, *options))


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

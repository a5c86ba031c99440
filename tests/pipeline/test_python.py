"""The Python API: whole jobs, transforms in a user's pipeline, and the examples in the docs."""

import importlib
import json
import re
import shutil
from datetime import timedelta

import apache_beam as beam
import pyarrow as pa
import pytest
from apache_beam.testing.util import assert_that, equal_to

from streetgrid.models import load_model
from streetgrid.pipeline import connect, count, evaluate, run
from streetgrid.schemas import UsageError, tables
from streetgrid.transforms import (
    CountCrossings,
    DetectObjects,
    FindCrossings,
    GroupIntoWindows,
    ReadNewVideos,
    ReadOutput,
    ReadVideos,
    TrackObjects,
    WriteOutput,
    open_output,
)
from streetgrid.transforms.store.layout import BY_CAMERA, TABLES
from support import REPOSITORY
from support.commands import report, rows, streetgrid, viewed
from support.footage import coco_labels, picture, true_boxes, write_image_set, write_labels, write_video
from support.tracks import write_cameras

EXAMPLES = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/python.md").read_text(), re.DOTALL)


@pytest.fixture
def cameras(videos, tmp_path):
    """With footage in which a track goes from one file to the next, and through the turn of an hour."""
    write_video(videos / "gate/20240305_085957.mp4", 60)
    write_video(videos / "gate/20240305_090003.mp4", 10)
    shapes = {"lines": {"west": [[50, 0], [50, 96]], "east": [[100, 0], [100, 96]]}}
    return write_cameras(
        tmp_path / "cameras.toml", "gate", **shapes, zones={"all": [[0, 0], [160, 0], [160, 96], [0, 96]]}
    )


def assert_rows(pcollection, expected, label):
    assert expected
    assert_that(pcollection | f"{label} rows" >> beam.FlatMap(pa.Table.to_pylist), equal_to(expected), label)


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_the_examples_in_the_docs(example, cameras, model, tmp_path, monkeypatch, capsys):
    write_image_set(tmp_path / "labels", range(3))
    monkeypatch.setattr("streetgrid.models.catalog.WEIGHTS", shutil.copytree(model, tmp_path / "weights/street").parent)
    monkeypatch.chdir(tmp_path)
    exec(example, {"__name__": "example"})
    assert capsys.readouterr().out


@pytest.mark.parametrize("package", ["pipeline", "transforms", "models", "schemas"])
def test_a_package_has_the_names_that_it_lists(package):
    module = importlib.import_module(f"streetgrid.{package}")
    assert module.__all__
    assert all(getattr(module, name).__doc__ for name in module.__all__)


def test_readers_know_every_table():
    assert (set(TABLES), BY_CAMERA) == (
        {*tables.PARTITIONED, *tables.WHOLE, *tables.COUNTED},
        tuple(tables.PARTITIONED),
    )


def test_jobs_return_the_report_and_print_nothing(cameras, model, videos, out, capsys):
    assert run(videos, out, model=model, fps=5, min_score=0.05) == report(out)
    counted = count(out, cameras=cameras, interval=timedelta(hours=1))
    assert (counted, counted["counts"]["interval_s"], counted["throughput"]["frames"]) == (report(out), 3600, 35)
    assert connect(out).sql("SELECT sum(count)::int FROM counts").fetchall() == [(4,)]
    assert capsys.readouterr() == ("", "")


def test_keywords_are_checked_as_options_are(videos, out):
    write_video(videos / "a.mp4", 2)
    with pytest.raises(UsageError, match="--fps: '0' is not a number above 0"):
        run(videos, out, fps=0)
    with pytest.raises(TypeError, match="did you mean 'min_score'"):
        run(videos, out, minscore=0.5)
    with pytest.raises(TypeError, match="'fps'"):
        DetectObjects(fps=5)
    assert not out.exists()


def test_a_model_predicts_with_its_own_labels(model, tmp_path):
    own = shutil.copytree(model, tmp_path / "own")
    (own / "model.json").write_text((own / "model.json").read_text().replace('"car"', '"van"', 1))
    (found,) = load_model(own).predict([picture(3)], min_score=0.05)
    assert dict(zip(found.labels, map(tuple, found.boxes), strict=True)) == {
        "person": true_boxes(3)["person"],
        "van": true_boxes(3)["car"],
    }


@pytest.mark.parametrize(("runner", "per_frame"), [("FnApiRunner", False), ("BundleBasedDirectRunner", True)])
def test_transforms_give_the_rows_of_run_and_count_and_may_be_used_twice(
    runner, per_frame, cameras, model, videos, out
):
    (videos / "empty.mp4").touch()
    run(videos, out, model=model, min_score=0.05, per_frame=per_frame)
    count(out, cameras=cameras)
    stored, pace = viewed(out, (*TABLES, "crossings")), {} if per_frame else {"per_frame": False}
    with beam.Pipeline(runner) as p:
        found = (
            p | ReadVideos(videos, cameras=cameras, segment_seconds=2) | DetectObjects(model, min_score=0.05, **pace)
        )
        tracked = (found.observations | GroupIntoWindows()).windows | TrackObjects()
        crossed = tracked.windows | FindCrossings()
        outputs = tracked._asdict() | crossed._asdict() | (crossed.events | CountCrossings())._asdict()
        outputs |= found._asdict() if per_frame else {}
        for table in ("detections", *["frames"] * per_frame, "tracks", "crossings", "counts", "movements", "zones"):
            assert_rows(outputs[table], stored[table], table)
        assert_that(found.errors | beam.Map(lambda each: each.message), equal_to(["the file is empty"]), "errors")
        crossings = crossed.crossings | beam.FlatMap(pa.Table.to_pylist)
        times = crossings | beam.Map(lambda row: (row["line"], row["label"], round(row["time_s"], 1)))
        expected = [("west", "person", 2.1), ("east", "car", 2.0), ("west", "car", 4.5), ("east", "person", 4.6)]
        assert_that(times, equal_to(expected), "crossings")

        sampled = p | "Again" >> ReadVideos(videos / "gate", fps=1) | "Sampled" >> DetectObjects(model)
        assert_that(sampled.frames | beam.Map(len) | beam.CombineGlobally(sum), equal_to([7]), "sampled")
        read = p | ReadOutput(out)
        assert_rows(read.detections, stored["detections"], "read")
        assert_rows((read.windows | "Stored" >> TrackObjects()).tracks, stored["tracks"], "tracked again")


def test_a_users_pipeline_adds_to_an_output_under_the_same_checks(cameras, model, videos, out, tmp_path):
    run(videos, out, model=model, fps=5)
    write_video(videos / "b.mp4", 10)
    with pytest.raises(UsageError, match=r"--fps 5\.0 \(now 2\.0\)"), open_output(out, videos, fps=2):
        pass
    with open_output(out, videos) as output, beam.Pipeline("FnApiRunner") as p:
        found = p | ReadNewVideos(output) | DetectObjects(output)
        assert_that(found.frames | beam.Map(len), equal_to([5]))
        found | WriteOutput(output)
    assert (rows(out, "frames", "count(*)"), (out / "report.json").exists()) == ([(40,)], False)
    assert count(out)["videos"]["frames"] == 40

    with open_output(out, videos) as output:
        (late := beam.Pipeline("FnApiRunner")) | ReadNewVideos(output) | DetectObjects(output) | WriteOutput(output)
    with pytest.raises(Exception, match="is not open for writing"):
        late.run()


def predictions(frames, name_of=lambda index: index):
    """The true boxes, with a false car in frame 1 that scores above them."""
    results = [
        {key: each[key] for key in ("category_id", "bbox")} | {"image_id": name_of(each["image_id"]), "score": 0.8}
        for each in coco_labels(frames)["annotations"]
    ]
    return [*results, {"image_id": name_of(1), "category_id": 1, "bbox": [0, 60, 10, 10], "score": 0.9}]


@pytest.mark.parametrize("kind", ["images", "names", "video"])
def test_predictions_made_elsewhere_are_scored(kind, model, videos, out, tmp_path):
    frames = [1, 2, 5, 7]
    write_video(videos / "a.mp4", 10)
    labels = write_labels(videos / "a.json", frames) if kind == "video" else write_image_set(tmp_path / "set", frames)
    theirs = predictions(frames, "frame_{:06}".format) if kind == "names" else predictions(frames, float)
    (path := tmp_path / "predictions.json").write_text(json.dumps(theirs))
    assert streetgrid("evaluate", labels, "--output", out, "--model", path, model) == 0
    classes = report(out)["accuracy"]["classes"]
    assert (classes["person"]["ap50_95"], classes["car"]["ap50"], classes["car"]["precision"]) == (
        1,
        pytest.approx(0.8),
        0.8,
    )
    assert report(out)["models"][str(model)]["accuracy"]["map50"] == 1
    assert evaluate(labels, model=path)["accuracy"] == report(out)["accuracy"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"image_id": 99}, "result 0: the image_id 99 is not in the labels"),
        ({"category_id": 7}, "the category_id 7 is not in the labels"),
        ({"score": 80}, "the score 80 is not from 0 to 1"),
        ({"bbox": [1, 2, -3, 4]}, r"is not \[x, y, width, height\]"),
    ],
)
def test_a_mistake_in_predictions_is_named(change, cause, tmp_path):
    (path := tmp_path / "p.json").write_text(json.dumps([predictions([1])[0] | change]))
    with pytest.raises(UsageError, match=rf"p\.json.*{cause}"):
        evaluate(write_image_set(tmp_path / "set", [1]), model=path)

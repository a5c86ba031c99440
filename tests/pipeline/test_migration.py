"""An output that commit c6d78a8 wrote, in format 1. tests/frozen has it, and how it was made."""

import itertools
import json
import shutil
import tarfile

import pytest

from support import REPOSITORY
from support.commands import analysed, report, rows, streetgrid, viewed
from support.footage import write_video
from support.kills import killed_after
from support.review import client_of

GONE = "gate/20240305_090000.mp4"
OF_FORMAT_1 = "COLUMNS(lambda name: name NOT IN ('track_id', 'interpolated'))"


@pytest.fixture
def old(tmp_path, videos, out):
    """Unpacks the archive, the model and the output, and returns the output's rows."""
    with tarfile.open(REPOSITORY / "tests/frozen/format-1.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    for path in out.rglob("*.json"):
        path.write_text(path.read_text().replace('"/archive', f'"{tmp_path}'))
    return tables(out)


def tables(out):
    videos = "video, camera, status, codec, width, duration_s, frames, local_time, recorded_at, time_source, timezone"
    tracks = "video, frame_index, label, x1, y1, rider, min(frame_index) OVER (PARTITION BY track_id)"
    columns = {"videos": videos, "tracks": tracks, "metrics": "* EXCLUDE (model)"}
    columns["counts"] = "camera, line, direction, label, interval_start, count, coverage_s, video, offset_s"
    columns |= dict.fromkeys(("detections", "frames"), OF_FORMAT_1)
    names = ("detections", "frames", "videos", "tracks", "counts", "metrics")
    return {name: rows(out, name, columns.get(name, "*")) for name in names}


def test_it_is_read_as_it_is(old, out, tmp_path):
    before = {path: path.stat().st_mtime_ns for path in out.rglob("*")}
    assert {name: len(each) for name, each in viewed(out, old).items()} == {
        name: len(each) for name, each in old.items()
    }
    assert streetgrid("render", out, "--video", "untimed.mp4", "--output", tmp_path / "a.png") == 0
    assert {path: path.stat().st_mtime_ns for path in out.rglob("*")} == before


def test_a_count_keeps_every_row_with_no_footage_and_no_model(old, videos, out, tmp_path):
    accuracy = report(out)["accuracy"]
    shutil.rmtree(videos)
    shutil.rmtree(tmp_path / "model")
    assert streetgrid("count", out) == 0
    now = tables(out)
    # A count tracks anew, and today's tracks have a box where the detector missed one too.
    assert {row[:3] for row in old.pop("tracks")} < {row[:3] for row in now.pop("tracks")}
    assert (now, report(out)["accuracy"]) == (old, accuracy)
    assert json.loads((out / "run.json").read_text())["format_version"] == 2
    assert not [*out.glob("_streetgrid/commits"), *out.glob("detections/*/*-000000000-*")]


def test_it_is_added_to_with_its_own_weights(old, videos, out, tmp_path, refusal):
    assert "(now street)" in refusal(streetgrid("run", videos, "--output", out, "--model", "street"))
    (videos / "gate/2024-03-05").mkdir()
    (videos / "gate/20240305_080006.mp4").rename(videos / "gate/2024-03-05/20240305_080006.mp4")
    assert (streetgrid("run", videos, "--output", out, "--labels", videos), analysed(out)) == (3, 0)
    (videos / "gate/2024-03-05/20240305_080006.mp4").rename(videos / "gate/20240305_080006.mp4")
    (videos / "untimed.mp4").touch()
    assert (streetgrid("run", videos, "--output", out, "--labels", videos), analysed(out)) == (3, 0)
    assert tables(out) == old
    assert rows(out, "videos", "video", "WHERE NOT present") == [(GONE,)]

    shutil.rmtree(tmp_path / "model")
    write_video(videos / "gate/20240305_100000.mp4", 10)
    assert (streetgrid("run", videos, "--output", out), analysed(out)) == (3, 10)
    assert set(old["detections"]) < set(tables(out)["detections"])
    assert rows(out, "frames", "count(*)") == [(len(old["frames"]) + 10,)]


def test_the_migration_survives_a_kill_at_any_step(old, videos, out, tmp_path):
    before = viewed(out, columns=OF_FORMAT_1)
    for changes in itertools.count(2, 17):
        with killed_after(changes) as killed:
            streetgrid("run", videos, "--output", copy := shutil.copytree(out, tmp_path / str(changes)))
        assert viewed(copy, columns=OF_FORMAT_1) == before
        assert streetgrid("run", videos, "--output", copy, "--labels", videos) == 3
        assert (analysed(copy), tables(copy)) == (0, old)
        if not killed:
            break
    assert changes > 50


def test_one_that_has_lost_its_records_is_left_alone(old, out, refusal):
    shutil.rmtree(out / "_streetgrid")
    assert "has lost its records" in refusal(streetgrid("count", out))
    assert tables(out) == old


def test_review_migrates_it_and_shows_its_footage(old, out):
    ask = client_of(out, camera="default")
    moment = ask.post("sample", {})["moments"][0]
    assert ask.raw("still", video=moment["video"], start_s=moment["time_s"]).mimetype == "image/jpeg"
    assert ask.post("sample", {})["paths"]
    assert all(tables(out)[name] == old[name] for name in ("detections", "frames", "videos"))

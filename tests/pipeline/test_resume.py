"""Runs into an output that already holds something."""

import json
import os
import random
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest

from streetgrid.transforms import open_output
from support import blobs
from support.commands import all_rows, analysed, observed, report, rows, spawn, streetgrid, wait_until
from support.footage import OPEN_GOPS, write_labels, write_video
from support.kills import killed_at


def test_kills_at_random_points_lose_and_double_nothing(run, model, videos, out, tmp_path):
    for name in ("a", "b/c"):
        write_video(videos / f"{name}.mp4", 1500, options=OPEN_GOPS)
        write_labels(videos / f"{name}.json", range(0, 1500, 7), wrong=range(0, 1500, 21))
    rng = random.Random(1)
    for workers, seconds in ((2, 1), (1, 3), (3, 1), (2, 2)):
        target = observed(out) + rng.randint(1, 12)
        sharding = ("--workers", workers, "--segment-seconds", seconds)
        with spawn("run", videos, "--output", out, "--model", model, "--labels", videos, *sharding) as process:
            wait_until(lambda target=target: observed(out) >= target)
            time.sleep(rng.random() / 50)
            process.kill()
        assert process.returncode == -signal.SIGKILL
    assert run("--labels", videos) == run("--labels", videos, output=tmp_path / "clean") == 0
    assert 0 < analysed(out) < 3000
    assert all_rows(out) == all_rows(tmp_path / "clean")
    assert report(out)["accuracy"] == report(tmp_path / "clean")["accuracy"]
    assert not list(out.rglob("*.partial"))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_leaves_no_process(model, videos, out, how):
    def is_alive(pid):
        try:
            return Path(f"/proc/{pid}/cmdline").read_bytes() != b""
        except OSError:
            return False

    write_video(videos / "a.mp4", 1500)
    with spawn("run", videos, "--output", out, "--model", model, "--segment-seconds", 1, process_group=0) as process:
        wait_until(lambda: observed(out))
        children = [
            pid for pid in os.listdir("/proc") if pid.isdigit() and is_alive(pid) and parent_of(pid) == process.pid
        ]
        os.killpg(process.pid, how)
        _, message = process.communicate()
    assert children
    wait_until(lambda: not any(map(is_alive, children)))
    if how == signal.SIGINT:
        assert process.returncode == 130
        assert message.splitlines()[-1] == "streetgrid: interrupted; the same command carries on from here"
        assert "Traceback" not in message


def parent_of(pid):
    try:
        return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
    except OSError:
        return None


def test_a_file_that_cannot_be_opened_keeps_its_rows(run, videos, out):
    write_video(videos / "a.mp4", 10)
    run()
    (videos / "a.mp4").unlink()
    (videos / "a.mp4").symlink_to("unmounted/a.mp4")
    assert run() == 3
    assert rows(out, "frames", "count(*)") == [(10,)]


def test_deleted_tables_are_made_again_and_deleted_observations_analysed_again(run, videos, out):
    write_video(videos / "a.mp4", 30)
    run("--segment-seconds", 1)
    before = all_rows(out)
    shutil.rmtree(out / "detections")
    assert (run(), analysed(out), all_rows(out)) == (0, 0, before)
    sorted(out.glob("_streetgrid/*/observations/*/*"))[1].unlink()
    assert (run(), analysed(out), all_rows(out)) == (0, 10, before)


def test_rows_whose_records_are_lost_are_not_swept(run, videos, out, refusal):
    write_video(videos / "a.mp4", 5)
    run()
    shutil.rmtree(out / "_streetgrid")
    assert "has lost its records" in refusal(run())
    assert rows(out, "frames", "count(*)") == [(5,)]


def test_new_labels_redo_only_what_they_need(run, videos, out, tmp_path):
    write_video(videos / "a.mp4", 30)
    run("--segment-seconds", 1)
    for frames, wrong, redone in ((range(12), [], 20), (range(12), [3], 0), (range(14), [3], 10)):
        labels = ("--labels", write_labels(videos / "a.json", frames, wrong))
        assert run(*labels, "--segment-seconds", 1) == run(*labels, "--overwrite", output=tmp_path / "clean") == 0
        assert (analysed(out), all_rows(out)) == (redone, all_rows(tmp_path / "clean"))


def test_other_settings_are_refused_by_name(run, videos, out, tmp_path, refusal):
    write_video(videos / "a.mp4", 5)
    run()
    before = all_rows(out)
    other = blobs.write_model(tmp_path / "other")
    assert run("--model", other) == 0  # the same weights in another place
    for options, message in [
        (["--min-score", 0.5], "--min-score 0.25 (now 0.5)"),
        (["--fps", 2], "--fps unset (now 2.0)"),
        (["--nms", "greedy"], "--nms scale (now greedy)"),
        (["--model", "street"], "(now street)"),
    ]:
        assert message in refusal(run(*options))
    assert all_rows(out) == before


def test_overwrite_removes_only_what_streetgrid_wrote(run, videos, out):
    write_video(videos / "gate/a.mp4", 10)
    run()
    theirs = [out / "notes.txt", out / "detections/camera=gate/mine.csv", out / "videos/clip.mp4"]
    for path in theirs:
        path.write_text("mine")
    assert run("--fps", 1, "--overwrite") == 0
    assert rows(out, "frames", "frame_index") == [(0,)]
    assert all(path.read_text() == "mine" for path in theirs)


@pytest.mark.parametrize(
    ("name", "content"), [("report.html", "mine"), ("frames/x.parquet", "mine"), ("run.json", "{}")]
)
def test_someone_elses_folder_is_left_alone(run, videos, out, refusal, name, content):
    (videos / "a.mp4").touch()
    (out / name).parent.mkdir(parents=True)
    (out / name).write_text(content)
    assert name in refusal(run("--overwrite"))
    assert [path.read_text() for path in out.rglob("*") if path.is_file()] == [content]


def test_a_moved_archive(run, videos, out, tmp_path, refusal):
    write_video(videos / "a.mp4", 5)
    run()
    moved = shutil.copytree(videos, tmp_path / "moved", copy_function=shutil.copy)  # with new times of change
    assert "add --moved" in refusal(run(input=moved))
    assert (run("--moved", input=moved), analysed(out), run(input=moved)) == (0, 0, 0)
    assert rows(out, "frames", "count(*)") == [(5,)]


@pytest.mark.parametrize(("name", "cause"), [("a.mp4", "is other footage than the a.mp4"), ("b.mp4", "no video in")])
def test_another_archive_neither_passes_for_a_moved_one_nor_overwrites_it(
    run, videos, out, tmp_path, refusal, name, cause
):
    write_video(videos / "a.mp4", 5)
    run()
    before, other = all_rows(out), write_video(tmp_path / "day two" / name, 5, seed=2).parent
    assert cause in refusal(run("--moved", input=other))
    assert f"holds rows of {videos}" in refusal(run("--overwrite", input=other))
    assert all_rows(out) == before


def test_an_interrupted_overwrite_keeps_the_old_rows_and_carries_on(run, videos, out, tmp_path, refusal):
    write_video(videos / "a.mp4", 40)
    run("--fps", 2)
    before, again = all_rows(out), ("--overwrite", "--segment-seconds", 1, "--workers", 1)
    with killed_at(lambda url: observed(out) == 3):
        run(*again)
    assert all_rows(out) == before
    assert "is being overwritten" in refusal(streetgrid("count", out))
    assert (run(*again), analysed(out), run(output=tmp_path / "clean")) == (0, 20, 0)
    assert (all_rows(out), observed(out)) == (all_rows(tmp_path / "clean"), 4)
    assert (run(*again), analysed(out)) == (0, 40)


def test_options_that_are_left_out_and_the_model_are_the_outputs_own(model, videos, out, tmp_path, monkeypatch):
    write_video(videos / "20240305_080000.mp4", 10)
    shipped = shutil.copytree(model, tmp_path / "weights/street")
    monkeypatch.setattr("streetgrid.models.catalog.WEIGHTS", shipped.parent)
    assert streetgrid("run", videos, "--output", out, "--fps", 5, "--min-score", 0.05, "--timezone", "UTC") == 0
    monkeypatch.undo()  # an upgrade: `street` is now other weights
    for minute, options in (("01", []), ("02", ["--model", "street"])):
        write_video(videos / f"20240305_08{minute}00.mp4", 10)
        assert (streetgrid("run", videos, "--output", out, *options), analysed(out)) == (0, 5)
    assert rows(out, "detections", "count(*), count(recorded_at)") == [(30, 30)]
    assert streetgrid("run", videos, "--output", out, "--timezone", "none") == 0
    assert rows(out, "detections", "count(*), count(recorded_at)") == [(30, 0)]


def test_an_output_inside_the_input(run, videos):
    write_video(videos / "a.mp4", 5)
    write_video(videos / "out/rendered.mp4", 5)
    assert run(output=videos / "out") == 0
    assert rows(videos / "out", "videos", "video") == [("a.mp4",)]


def test_a_second_run_is_turned_away(run, model, videos, out, capsys):
    write_video(videos / "a.mp4", 5)
    with open_output(out, videos, model=model):
        assert run() == 1
    assert "another run is writing" in capsys.readouterr().err
    assert run() == 0


def test_a_later_format_is_refused(run, videos, out, refusal):
    write_video(videos / "a.mp4", 5)
    run()
    (out / "run.json").write_text(json.dumps({"streetgrid": "9.0", "format_version": 99}))
    assert "upgrade" in refusal(run("--overwrite"))

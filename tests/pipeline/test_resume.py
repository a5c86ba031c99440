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

from streetgrid.transforms.output.lease import lease
from support import blobs
from support.commands import all_rows, report, rows, spawn, wait_until
from support.footage import OPEN_GOPS, write_labels, write_video


def commits(out):
    return len(list(out.glob("_streetgrid/commits/*.json")))


def analysed(out):
    return report(out)["throughput"]["frames"]


def test_kills_at_random_points_lose_and_double_nothing(run, model, videos, out, tmp_path):
    for name in ("a", "b/c"):
        write_video(videos / f"{name}.mp4", 1500, options=OPEN_GOPS)
        write_labels(videos / f"{name}.json", range(0, 1500, 7), wrong=range(0, 1500, 21))
    rng = random.Random(1)
    for workers, seconds in ((2, 1), (1, 3), (3, 1), (2, 2)):
        target = commits(out) + rng.randint(1, 12)
        sharding = ("--workers", workers, "--segment-seconds", seconds)
        with spawn("run", videos, "--output", out, "--model", model, "--labels", videos, *sharding) as process:
            wait_until(lambda target=target: commits(out) >= target)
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
        wait_until(lambda: commits(out))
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


def test_new_changed_and_deleted_files(run, videos, out):
    for name in ("same", "grown", "deleted", "emptied"):
        write_video(videos / f"{name}.mp4", 10)
    assert run() == run() == 0
    assert analysed(out) == 0
    write_video(videos / "grown.mp4", 15)
    write_video(videos / "new.mp4", 5)
    (videos / "deleted.mp4").unlink()
    (videos / "emptied.mp4").write_bytes(b"")
    assert run() == 3
    assert rows(out, "frames", "video, count(*)", "GROUP BY ALL ORDER BY ALL") == [
        ("deleted.mp4", 10), ("grown.mp4", 15), ("new.mp4", 5), ("same.mp4", 10)
    ]  # fmt: skip
    assert (analysed(out), report(out)["videos"]["frames"], len(rows(out, "videos"))) == (20, 40, 5)
    (videos / "emptied.mp4").unlink()
    assert run() == 0


def test_a_file_that_cannot_be_opened_keeps_its_rows(run, videos, out):
    write_video(videos / "a.mp4", 10)
    run()
    (videos / "a.mp4").unlink()
    (videos / "a.mp4").symlink_to("unmounted/a.mp4")
    assert run() == 3
    assert rows(out, "frames", "count(*)") == [(10,)]


def test_stray_and_missing_tables_are_mended(run, videos, out):
    write_video(videos / "a.mp4", 30)
    run("--segment-seconds", 1)
    before = all_rows(out)
    first, second, _ = sorted(out.glob("detections/*/*-*.parquet"))
    shutil.copy(first, str(first).replace("000000010", "000000005"))  # as if killed before its record
    second.unlink()
    run()
    assert (analysed(out), all_rows(out)) == (10, before)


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
    (tmp_path / "c.toml").write_text('[camera.x]\nmatch = "a.*"')
    for options, message in [
        (["--min-score", 0.5], "--min-score 0.25 (now 0.5)"),
        (["--fps", 2], "--fps unset (now 2.0)"),
        (["--nms", "greedy"], "--nms scale (now greedy)"),
        (["--timezone", "UTC"], "--timezone unset (now UTC)"),
        (["--model", "street"], "(now street)"),
        (["--cameras", tmp_path / "c.toml"], 'the camera of a.mp4 has the name "default" (now "x")'),
    ]:
        assert message in refusal(run(*options))
    assert all_rows(out) == before
    (tmp_path / "c.toml").write_text('[camera.x]\nmatch = "b.*"')
    write_video(videos / "b.mp4", 5)
    assert run("--cameras", tmp_path / "c.toml") == 0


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
    moved = videos.rename(tmp_path / "moved")
    assert "add --moved" in refusal(run(input=moved))
    assert run("--moved", input=moved) == run(input=moved) == 0
    assert (analysed(out), rows(out, "frames", "count(*)")) == (0, [(5,)])


def test_an_output_inside_the_input(run, videos):
    write_video(videos / "a.mp4", 5)
    write_video(videos / "out/rendered.mp4", 5)
    assert run(output=videos / "out") == 0
    assert rows(videos / "out", "videos", "video") == [("a.mp4",)]


def test_a_second_run_is_turned_away(run, job, videos, out, capsys):
    write_video(videos / "a.mp4", 5)
    with lease(job):
        assert run() == 1
    assert "another run is writing" in capsys.readouterr().err
    assert run() == 0


def test_a_later_format_is_refused(run, videos, out, refusal):
    write_video(videos / "a.mp4", 5)
    run()
    (out / "run.json").write_text(json.dumps({"streetgrid": "9.0", "format_version": 99}))
    assert "upgrade" in refusal(run("--overwrite"))

"""The whole job, read back with DuckDB."""

import os
import subprocess
import sys
import threading
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import pytest

from streetgrid.models.runtimes.onnx import OnnxDetector
from streetgrid.pipeline import progress
from streetgrid.transforms.metrics import segments
from streetgrid.transforms.plumbing.monitor import Monitor
from support.commands import all_rows, report, rows, spawn, streetgrid, wait_until
from support.footage import OPEN_GOPS, true_boxes, write_labels, write_video


def test_tables_and_summary(run, videos, out, capsys):
    write_video(videos / "gate/20240705080000.mp4", 12)
    (videos / "gate/broken.mp4").write_text("no video")
    (videos / "notes.txt").touch()
    assert run("--timezone", "Europe/London", "--min-score", 0.05) == 3

    name, local, instant = (
        "gate/20240705080000.mp4",
        datetime(2024, 7, 5, 8, 0, 1),
        datetime(2024, 7, 5, 7, 0, 1, tzinfo=UTC),
    )
    moment = "video, camera, time_s, local_time, recorded_at"
    assert rows(out, "frames", f"{moment}, width, height, detections", "WHERE frame_index = 10") == [
        (name, "gate", 1, local, instant, 160, 96, 2)
    ]
    assert rows(out, "detections", f"{moment}, label, [x1, y1, x2, y2]", "WHERE frame_index = 10 ORDER BY label") == [
        (name, "gate", 1, local, instant, label, pytest.approx(true_boxes(10)[label], abs=1))
        for label in ("car", "person")
    ]
    assert rows(out, "videos", "video, status, codec, width, round(duration_s, 3), frames, time_source") == [
        (name, "ok", "h264", 160, 1.2, 12, "path"),
        ("gate/broken.mp4", "unreadable", None, None, None, 0, None),
    ]
    assert rows(out, "errors", "video, stage") == [("gate/broken.mp4", "probe")]
    speed = report(out)["throughput"]
    assert (speed["frames"], speed["fps"], report(out)["accuracy"]) == (12, 12 / speed["wall_s"], None)
    assert list(speed["stages"]) == ["decode", "detect", "nms", "write"]
    summary = " ".join(capsys.readouterr().out.split())
    for part in (
        "12 frames",
        "person 12",
        "Passed over 1 other file",
        "broken.mp4: the file is not",
        "streetgrid query",
    ):
        assert part in summary


@pytest.mark.parametrize("pace", [("--per-frame",), (), ("--detect-fps", 3), ("--fps", 4)])
def test_rows_and_accuracy_do_not_depend_on_sharding_nor_rows_on_labels(run, videos, tmp_path, pace):
    run = partial(run, *pace)
    for name in ("a", "b/c"):
        write_video(videos / f"{name}.mp4", 45, options=OPEN_GOPS)
        write_labels(videos / f"{name}.json", range(0, 45, 2), wrong=[4, 30])
    whole, split, bare = tmp_path / "whole", tmp_path / "split", tmp_path / "bare"
    assert run("--labels", videos, "--workers", 1, output=whole) == run(output=bare) == 0
    assert run("--labels", videos, "--workers", 2, "--segment-seconds", 1, output=split) == 0
    assert all_rows(whole) == all_rows(split)
    assert rows(whole, "detections") == rows(bare, "detections")
    ((lowest,),) = rows(whole, "detections", "min(score)")
    assert lowest >= 0.25

    accuracy = report(whole)["accuracy"]
    assert accuracy == report(split)["accuracy"]
    if "--per-frame" in pace:
        assert lowest < 0.3
        assert accuracy["classes"]["person"]["ap50"] == 1 > accuracy["classes"]["person"]["recall"]  # low scores count
        assert 0.7 < accuracy["classes"]["car"]["ap50"] < 0.93
    assert (accuracy["classes"]["bus"]["ap50"], list(accuracy["cameras"])) == (None, ["b", "default"])


def test_sampled_frames_are_the_only_ones_scored(run, videos, out):
    write_video(videos / "a.mp4", 30)
    assert run("--fps", 2, "--labels", write_labels(videos / "x.json", range(30))) == 0
    assert rows(out, "frames", "frame_index") == [(index,) for index in range(0, 30, 5)]
    assert (report(out)["accuracy"]["map50"], report(out)["accuracy"]["classes"]["car"]["labels"]) == (1, 6)


def test_labels_that_are_not_used_are_reported(run, videos, out):
    write_video(videos / "a.mp4", 10)
    (videos / "dead.mp4").touch()
    for name in ("a", "dead", "stray"):
        write_labels(videos / f"{name}.json", range(12))
    assert run("--labels", videos) == 3
    messages = " ".join(message for (message,) in rows(out, "errors", "message", "WHERE stage = 'labels'"))
    for part in ("stray.json match no video", "4 boxes, up to frame index 11", "dead.json is not scored"):
        assert part in messages
    assert report(out)["accuracy"]["map50"] == 1


def test_cameras_read_back_as_the_same_text(run, videos, out, tmp_path):
    names = ["12", "2024-03-05", "a/b", "NULL", "50% é=[x]", "..", "it's"]
    for number in range(len(names)):
        write_video(videos / f"{number} é[%20].mp4", 2)
    (tmp_path / "c.toml").write_text("".join(f'[camera."{n}"]\nmatch = "{i} *"\n' for i, n in enumerate(names)))
    assert run("--cameras", tmp_path / "c.toml") == 0
    assert rows(out, "frames", "DISTINCT video, camera") == [(f"{i} é[%20].mp4", name) for i, name in enumerate(names)]


def test_a_name_that_is_no_text(run, videos, out):
    write_video(videos / os.fsdecode(b"caf\xe9.mp4"), 2)
    assert run() == 0
    assert rows(out, "videos", "video, frames") == [("caf\\xe9.mp4", 2)]


def test_a_mask_hides_boxes_and_labels_alike(run, videos, out, tmp_path):
    write_video(videos / "gate/a.mp4", 5)
    (tmp_path / "c.toml").write_text("[camera.gate]\nmasks.road = [[0, 55], [160, 55], [160, 96], [0, 96]]")
    assert run("--cameras", tmp_path / "c.toml", "--labels", write_labels(tmp_path / "a.json", range(5))) == 0
    assert rows(out, "detections", "DISTINCT label") == [("person",)]
    assert report(out)["accuracy"]["classes"]["car"]["labels"] == 0


def test_the_containers_time_is_used_on_request(run, videos, out, tmp_path):
    write_video(videos / "a.mp4", 2, metadata={"creation_time": "2024-03-05T08:00:00Z"})
    assert run() == run("--container-time", output=tmp_path / "asked") == 0
    assert rows(out, "videos", "recorded_at, time_source") == [(None, None)]
    assert rows(tmp_path / "asked", "videos", "recorded_at, time_source") == [
        (datetime(2024, 3, 5, 8, tzinfo=UTC), "container")
    ]


def test_empty_tables_can_be_queried(run, videos, out):
    (videos / "a.mp4").touch()
    assert run() == 3
    assert rows(out, "detections", "camera, label") == rows(out, "frames") == rows(out, "metrics") == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--min-scor", "0.5"], "unknown option --min-scor; did you mean --min-score?"),
        (["--runer=FlinkRunner"], "did you mean --runner?"),
        (["--run", "x"], "unknown option --run"),
        (["extra"], "unrecognized arguments: extra"),
        (["--runner=Nothing"], "--runner"),
        (["--min-score", "25"], "'25' is not a number at least 0 and at most 1"),
        (["--fps", "nan"], "'nan' is not a number above 0"),
        (["--workers", "0"], "'0' is not a whole number"),
        (["--model", "stret"], "stret' is none of street"),
        (["--timezone", "CEST"], "'CEST' is not a time zone"),
        (["--labels", "nowhere"], "nowhere do not exist"),
        (["--cameras", "nowhere"], "nowhere does not exist"),
        (["--map-class", "tram=train"], "'tram=train' is not NAME=CLASS"),
        (["--gallery"], "needs --labels"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(run, videos, out, refusal, options, message):
    (videos / "a.mp4").touch()
    assert message in refusal(run(*options))
    assert not out.exists()


def test_no_input(run, videos, refusal):
    assert "absent does not exist" in refusal(run(input=videos / "absent"))
    assert f"no video found in {videos}" in refusal(run())
    assert "the path is empty" in refusal(run(input=""))


def test_cuda_without_a_gpu(run, videos, refusal, monkeypatch):
    monkeypatch.setattr("streetgrid.models.devices.count_gpus", lambda: 0)
    (videos / "a.mp4").touch()
    assert "needs an NVIDIA GPU" in refusal(run("--device", "cuda"))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_local_workers_run_side_by_side_and_open_no_port(run, videos, out):
    write_video(videos / "a.mp4", 4)
    write_video(videos / "b.mp4", 4)
    meeting, ports = threading.Barrier(2), []

    def tcp_sockets():
        inodes = {
            line.split()[9]
            for table in ("tcp", "tcp6")
            if os.path.exists(f"/proc/net/{table}")
            for line in Path(f"/proc/net/{table}").read_text().splitlines()[1:]
        }
        return {os.path.realpath(fd).rpartition("[")[2][:-1] for fd in Path("/proc/self/fd").iterdir()} & inodes

    def detect(self, frames, min_score, detect=OnnxDetector.detect):
        meeting.wait(60)
        ports.extend(tcp_sockets() - before)
        return detect(self, frames, min_score)

    before = tcp_sockets()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(OnnxDetector, "detect", detect)
        assert run("--workers", 2) == 0
    assert rows(out, "frames", "count(*)") == [(8,)]
    assert not ports


def test_the_program_is_quiet(videos, out):
    write_video(videos / "a.mp4", 3)
    process = spawn("run", videos, "--output", out, "--device", "cpu", "--workers", 2)
    _, noise = process.communicate()
    assert process.returncode == 0
    assert [
        line
        for line in noise.splitlines()
        if line.strip() and not line.startswith(("Indexing", "Detecting", "Making tables"))
    ] == ["Running street on cpu with 2 workers"]


def test_a_cpu_run_imports_no_torch(videos, out):
    write_video(videos / "a.mp4", 3)
    script = "import sys; from streetgrid.pipeline.cli import execute;"
    script += "sys.exit(execute(sys.argv[1:]) or 'torch' in sys.modules)"
    subprocess.run([sys.executable, "-P", "-c", script, "run", videos, "--output", out, "--device", "cpu"], check=True)


def test_progress(monkeypatch, capsys):
    monkeypatch.setattr(progress, "LOG_EVERY_S", 0.01)
    monitor, shown = Monitor(), []

    def shows(text):
        shown.append(capsys.readouterr().err)
        return text in "".join(shown)

    with progress.showing_progress(monitor):
        monitor.add(videos=1200, videos_planned=3)
        wait_until(lambda: shows("Indexing") and shows("3/1200"))
        monitor.add(frames=1000, frames_planned=4000)
        wait_until(lambda: shows("Detecting:  25%"))


def test_query(run, videos, tmp_path, capsys, refusal):
    out = tmp_path / "camera=zz/year=2024/it's [here]"
    write_video(videos / "=SUM(1),x.mp4", 3)
    run(output=out)
    capsys.readouterr()
    assert streetgrid("query", out, "SELECT video, camera, -count(*) AS n FROM Frames GROUP BY ALL", "--csv") == 0
    assert capsys.readouterr().out == 'video,camera,n\n"\'=SUM(1),x.mp4",default,-3\n'
    assert streetgrid("query", out, "SELECT status FROM videos") == 0
    assert " ok " in capsys.readouterr().out
    assert "colour" in refusal(streetgrid("query", out, "SELECT colour FROM detections"))
    assert "not an output" in refusal(streetgrid("query", videos, "SELECT 1"))


def test_a_label_file_is_parsed_once(run, videos, out, monkeypatch):
    write_video(videos / "a.mp4")
    parse, calls = segments.read_video_labels, []
    monkeypatch.setattr(segments, "read_video_labels", lambda *given: calls.append(given) or parse(*given))
    assert run("--labels", write_labels(videos / "a.json", range(30)), "--segment-seconds", 1) == 0
    assert (len(calls), report(out)["accuracy"]["classes"]["car"]["labels"]) == (1, 30)

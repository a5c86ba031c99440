"""Footage as recorders and cities leave it: rates, chapters, channels, clock jumps, several streams and snapshots."""

import os
import pickle
import re
import resource
import subprocess
import sys
from datetime import datetime
from fractions import Fraction

import av
import pytest
from PIL import Image

from streetgrid.models.catalog import open_model
from streetgrid.models.loading import ModelLoader
from streetgrid.schemas import Settings
from support.commands import PROGRAM, report, rows, spawn, streetgrid
from support.footage import picture, write_image_set, write_labels, write_video
from support.tracks import write_cameras

LOW = ("--min-score", 0.05)


@pytest.fixture
def count(out, tmp_path):
    def count(camera="default", *options):
        cameras = write_cameras(tmp_path / "lines.toml", camera, lines={"gate": [[50, 0], [50, 96]]})
        assert streetgrid("count", out, "--cameras", cameras, *options) == 0
        return rows(out, "counts", "sum(count)::int")[0][0]

    return count


def messages(out):
    return " ".join(message for (message,) in rows(out, "errors", "message"))


@pytest.mark.parametrize(
    ("name", "options", "cameras", "period_s"),
    [
        ("a_FR5_b.mjpeg", [], "", 0.2),
        ("a.mjpeg", ["--rate", 2], "", 0.5),
        ("a_FR5_b.mjpeg", ["--rate", 2], "rate = 4", 0.25),
        ("a.mjpeg", [], "", 0.04),
    ],
)
def test_the_rate_of_a_stream_that_states_none(name, options, cameras, period_s, run, videos, out, tmp_path):
    write_video(videos / name, 10, "mjpeg", pixel_format="yuvj420p", format="mjpeg")
    write_video(videos / "stated_FR5_.mp4", 10)
    (tmp_path / "c.toml").write_text(f"[camera.default]\n{cameras}")
    assert run(*options, "--cameras", tmp_path / "c.toml") == 0
    assert rows(out, "frames", "video, max(time_s)", "GROUP BY ALL ORDER BY ALL") == [
        (name, pytest.approx(9 * period_s)),
        ("stated_FR5_.mp4", pytest.approx(0.9)),
    ]
    assert rows(out, "videos", "duration_s, status")[0][1] == "ok"
    assert ("25 frames a second is a guess" in messages(out)) == (period_s == 0.04)


@pytest.mark.parametrize(
    "names",
    [
        ["GOPR0123.MP4", "GP010123.MP4", "GP020123.MP4"],
        ["GX010123.MP4", "GX020123.MP4", "GX030123.MP4"],
        ["20240305_080000.mp4", "20240305_080000_1.mp4", "20240305_080000_2.mp4"],
        ["20240305_080000_part9.mp4", "20240305_080000_part10.mp4", "20240305_080000_part11.mp4"],
    ],
)
def test_chapters_follow_each_other(names, run, videos, out):
    for name in names:
        write_video(videos / name, 20, metadata={"creation_time": "2024-03-05T08:00:00Z"}, format="mp4")
    write_video(videos / "GX020999.MP4", 5, metadata={"creation_time": "2024-03-05T09:00:00Z"}, format="mp4")
    write_video(videos / "GX010999.MP4", 5, metadata={"creation_time": "2024-03-05T08:30:00Z"}, format="mp4")
    assert run("--container-time", "--timezone", "UTC") == streetgrid("count", out) == 0
    starts = dict(rows(out, "frames", "video, strftime(min(local_time), '%H:%M:%S')", "GROUP BY ALL"))
    assert [starts[name] for name in (*names, "GX020999.MP4")] == ["08:00:00", "08:00:02", "08:00:04", "09:00:00"]
    assert messages(out) == ""


def test_files_in_the_gap_that_a_clock_jump_leaves_are_counted(run, count, videos, out):
    write_video(videos / "20240305_080000.mkv", pts=[*range(55), *range(36_055, 36_060)], format="matroska")
    for name in ("20240305_081500.mp4", "20240305_083000.mp4"):
        write_video(videos / name, 55)
    assert (run(*LOW), count()) == (0, 6)
    assert rows(out, "errors", "video, stage") == [("20240305_080000.mkv", "time")]
    assert "jumps from 5.4 s to 3605.5 s" in messages(out)


def test_footage_left_out_of_the_counts_is_a_problem_everywhere(run, count, videos, out):
    for name in ("a_20240305_080000.mp4", "b_20240305_080000.mp4"):
        write_video(videos / name, 30)
    assert (run(*LOW), count()) == (0, 1)
    for step in (lambda: None, count, lambda: run(*LOW)):
        step()
        assert rows(out, "errors", "video, stage") == [("b_20240305_080000.mp4", "count")]
        assert (report(out)["problems"]["total"], len(report(out)["problems"]["first"])) == (1, 1)
        assert "<b>1</b>problem</div>" in (out / "report.html").read_text()
    assert run(*LOW, "--overwrite") == 0
    assert rows(out, "errors") == []


def test_channels_are_cameras_and_keep_their_names(run, videos, out):
    write_video(videos / "ch01_20240305080000.mp4", 5)
    assert run() == 0
    for name in ("ch01_20240305090000.mp4", "ch02_20240305090000.mp4"):
        write_video(videos / name, 5)
    assert run() == 0
    assert rows(out, "frames", "camera, count(*)", "GROUP BY ALL ORDER BY ALL") == [("ch02", 5), ("default", 10)]


def test_counts_of_an_instant_with_no_zone_are_in_utc(run, count, videos, out):
    write_video(videos / "20240305T081600Z.mp4", 30)
    assert (run(*LOW), count()) == (0, 1)
    assert rows(out, "counts", "DISTINCT interval_start") == [(datetime(2024, 3, 5, 8, 15),)]
    assert "its intervals are in UTC" in messages(out)


def test_the_stream_that_ffmpeg_would_take_is_analysed_and_the_other_named(run, videos, out):
    with av.open(videos / "a.mkv", "w") as output:
        streams = [output.add_stream("libx264", 10, width=width, height=96) for width in (80, 160)]
        for stream in streams:
            stream.disposition = 0
        for index in range(5):
            for stream in streams:
                frame = av.VideoFrame.from_ndarray(picture(index), "rgb24")
                frame.pts, frame.time_base = index, Fraction(1, 10)
                output.mux(stream.encode(frame))
        for stream in streams:
            output.mux(stream.encode())
    assert run() == 0
    assert rows(out, "videos", "width, frames, status") == [(160, 5, "ok")]
    assert "not stream 0 (80x96)" in messages(out)


def test_timed_snapshots_are_footage_unless_they_lie_beside_videos(run, count, videos, out):
    write_video(videos / "gate/20240305_090000.mp4", 2)
    names = [f"street/20240305_0800{index // 2:02}.{5 * (index % 2)}.JPG" for index in range(10)]
    others = ["gate/20240305_090001.jpg", "street/logo.jpg", "thumbnails/20240305_090000.jpg"]
    for index, name in enumerate([*names, *others]):
        (videos / name).parent.mkdir(exist_ok=True)
        Image.fromarray(picture(14 + index)).save(videos / name, quality=95)
    assert (run(*LOW), report(out)["videos"]["passed_over"], messages(out)) == (0, 3, "")
    times = rows(out, "frames", "local_time", "WHERE camera = 'street' ORDER BY 1")
    assert times == [(datetime(2024, 3, 5, 8, 0, index // 2, 500_000 * (index % 2)),) for index in range(10)]
    assert count("street") == 1
    assert rows(out, "counts", "DISTINCT coverage_s") == [(pytest.approx(4.5, abs=0.1),)]


def test_a_picture_past_the_limit_is_refused_with_the_limit(run, model, videos, out, tmp_path, refusal):
    Image.new("L", (9000, 8000)).save(videos / "20240305_080000.jpg")
    assert run() == 3
    assert "9000x8000 is past the limit of 64 megapixels" in messages(out)
    labels = write_image_set(tmp_path / "set", [0])
    (videos / "20240305_080000.jpg").replace(labels / "images/frame_000000.png")
    assert "past the limit of 64" in refusal(
        streetgrid("evaluate", labels, "--output", tmp_path / "e", "--model", model)
    )


def test_evaluate_samples_as_run_does(run, model, videos, out, tmp_path):
    write_video(videos / "a.mp4", 40)
    write_labels(videos / "a.json", range(40), wrong=[5, 6])
    assert run("--labels", videos, "--fps", 2, "--per-frame") == 0
    assert streetgrid("evaluate", videos, "--output", tmp_path / "e", "--model", model, "--fps", 2) == 0
    assert report(tmp_path / "e")["throughput"]["frames"] == 8
    assert report(tmp_path / "e")["accuracy"]["classes"] == report(out)["accuracy"]["classes"]


@pytest.mark.parametrize("process", ["command", "cluster worker"])
def test_no_telemetry_is_left_in_an_empty_home(process, model, videos, out, tmp_path):
    """A command starts decoders too. A worker has no command line: it only unpickles the job's functions."""
    write_video(videos / "a.mp4", 2)
    (home := tmp_path / "home").mkdir()
    bare = {key: value for key, value in os.environ.items() if not re.match("ORT_|XDG_|CI$", key)}
    loader = pickle.dumps(ModelLoader(str(model), Settings(model_digest=open_model(str(model)).digest), "cpu", 1))
    commands = {
        "command": [PROGRAM, "run", videos, "--output", out, "--model", model],
        "cluster worker": [sys.executable, "-c", "import pickle, sys; pickle.load(sys.stdin.buffer)()"],
    }
    subprocess.run(commands[process], input=loader, env=bare | {"HOME": str(home)}, check=True)
    assert [path for path in home.rglob("*") if path.is_file() and "matplotlib" not in str(path)] == []


def test_a_limit_on_file_size_gets_one_line(model, videos, out):
    write_video(videos / "a.mp4", 2)
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))  # noqa: E731
    process = spawn("run", videos, "--output", out, "--model", model, preexec_fn=limit)
    (line,) = process.communicate()[1].splitlines()
    assert (process.returncode, "File too large" in line) == (1, True)


def test_a_full_temporary_folder_gets_one_line(run, videos, out, monkeypatch, capsys):
    write_video(videos / "a.mp4", 2)
    assert run() == 0

    def full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("tempfile.NamedTemporaryFile", full)
    capsys.readouterr()
    assert streetgrid("render", out, "--output", out / "a.mp4") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "temporary file" in line

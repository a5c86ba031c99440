"""`streetgrid count`, read as a user would."""

import csv
import shutil
import subprocess
from datetime import datetime

import pytest

from streetgrid.pipeline import connect
from support.commands import report, rows, streetgrid
from support.footage import write_video
from support.tracks import write_cameras

LINES = {"west": [[50, 0], [50, 96]], "east": [[100, 0], [100, 96]]}
TOTALS = "line, direction, label, sum(count)::int", "WHERE count > 0 GROUP BY ALL ORDER BY ALL"


@pytest.fixture
def count(out, tmp_path):
    def count(*options, output=out, camera="default", **shapes):
        cameras = write_cameras(tmp_path / "cameras.toml", camera, **shapes or {"lines": LINES})
        return streetgrid("count", output, "--cameras", cameras, *options)

    return count


def test_counts_per_interval(run, count, videos, out, capsys):
    """The person passes x = 50 at 2.1 s and x = 100 at 4.6 s. The car passes them at 4.5 s and 2 s."""
    write_video(videos / "20240305_081457.mp4", 60)
    write_video(videos / "20240305_090000.mp4", 10)
    zones = {"middle": [[50, 0], [100, 0], [100, 96], [50, 96]]}
    assert run("--min-score", 0.05) == count(lines=LINES, zones=zones) == 0
    shutil.rmtree(videos)  # it decodes nothing
    assert streetgrid("count", out) == 0  # with the cameras file of before

    assert rows(
        out, "counts", "strftime(interval_start, '%H:%M'), line, direction, label, count", "WHERE count > 0"
    ) == [
        ("08:00", "west", "left", "person", 1),
        ("08:00", "east", "right", "car", 1),
        ("08:15", "west", "right", "car", 1),
        ("08:15", "east", "left", "person", 1),
    ]
    assert rows(out, "counts", "interval_start, coverage_s, count(*)", "GROUP BY ALL ORDER BY ALL") == [
        (datetime(2024, 3, 5, 8, 0), 3, 24),
        (datetime(2024, 3, 5, 8, 15), 3, 24),
        (datetime(2024, 3, 5, 9, 0), 1, 24),
    ]
    assert rows(out, "movements", "from_line, to_line, label", "WHERE count = 1 ORDER BY ALL") == [
        ("east", "west", "car"),
        ("west", "east", "person"),
    ]
    assert rows(
        out, "zones", "visits, dwell_s, occupancy * coverage_s", "WHERE label = 'person' AND occupancy > 0"
    ) == [
        (1, pytest.approx(2.5, abs=0.1), pytest.approx(0.9, abs=0.1)),
        (0, None, pytest.approx(1.6, abs=0.1)),
    ]
    assert rows(out, "crossings", "line, direction, label, round(time_s, 1)", "ORDER BY local_time") == [
        ("east", "right", "car", 2.0),
        ("west", "left", "person", 2.1),
        ("west", "right", "car", 4.5),
        ("east", "left", "person", 4.6),
    ]
    with connect(out) as database:
        in_rows = "SELECT count(*) FROM crossings JOIN detections USING (camera, video, frame_index, track_id, label)"
        assert database.sql(in_rows).fetchall() == [(4,)]
    assert rows(out, "tracks", "count(DISTINCT track_id), count(*)", "") == [(4, 140)]
    assert report(out)["counts"]["tracks"]["car"] == 2
    assert (out / "report.html").read_text().count("<h2>Counts</h2>") == 1
    capsys.readouterr()
    assert (
        streetgrid("query", out, "SELECT sum(count), (SELECT any_value(camera) FROM tracks) FROM counts", "--csv") == 0
    )
    assert capsys.readouterr().out.endswith("4,default\n")


def test_with_no_clock_the_video_and_an_offset_place_an_interval(run, count, videos, out):
    write_video(videos / "a.mp4", 60)
    assert run("--min-score", 0.05, "--fps", 5) == count("--interval", "4s") == 0
    assert rows(
        out, "counts", "interval_start, video, offset_s, coverage_s, sum(count)::int", "GROUP BY ALL ORDER BY ALL"
    ) == [
        (None, "a.mp4", 0, 4, 2),
        (None, "a.mp4", 4, 2, 2),
    ]


def test_a_video_cut_into_three_files_counts_as_one(run, count, videos, out, tmp_path):
    whole = write_video(videos / "20240305_081457.mp4", 60, options={"g": "1"})
    (parts := tmp_path / "parts").mkdir()
    cut = ["-c", "copy", "-f", "segment", "-segment_frames", "21,46", "-reset_timestamps", "1", parts / "%d.mp4"]
    subprocess.run(["ffmpeg", "-v", "error", "-i", whole, *cut], check=True)  # just as the person is on each line
    for number, clock in enumerate(("081457", "081459", "081501")):
        (parts / f"{number}.mp4").rename(parts / f"20240305_{clock}.mp4")
    assert run("--min-score", 0.05) == count() == 0
    assert run("--min-score", 0.05, "--segment-seconds", 1, input=parts, output=tmp_path / "cut") == 0
    assert count("--workers", 1, output=tmp_path / "cut") == 0
    assert rows(tmp_path / "cut", "counts") == rows(out, "counts")
    assert rows(out, "counts", "sum(count)::int", "") == [(4,)]


def test_only_new_footage_is_tracked_and_nothing_stale_is_left(run, count, videos, out, capsys):
    def track_files():
        return {path: path.stat().st_mtime_ns for path in out.glob("tracks/*/2024*.parquet")}

    write_video(videos / "20240305_080000.mp4", 60)
    assert run("--min-score", 0.05) == count() == 0
    before = track_files()
    write_video(videos / "20240305_090000.mp4", 60)
    assert run("--min-score", 0.05) == 0
    assert "The counts are out of date" in capsys.readouterr().out
    assert "have changed since" in (out / "report.html").read_text()
    assert count(lines={"moved": LINES["west"]}) == 0
    assert before.items() < track_files().items()
    assert rows(out, "counts", *TOTALS) == [("moved", "left", "person", 2), ("moved", "right", "car", 2)]
    assert "have changed since" not in (out / "report.html").read_text()

    next(iter(before)).unlink()
    write_video(videos / "20240305_090000.mp4", 10, seed=1)
    assert run("--min-score", 0.05) == count() == 0
    assert rows(out, "tracks", "count(DISTINCT track_id), count(*)", "") == [(4, 140)]
    assert run("--overwrite") == 0
    assert not [*track_files(), *out.glob("*.csv"), *out.glob("counts/*")]
    assert "counts" not in report(out)


def test_names_stay_text(run, count, videos, out):
    write_video(videos / "=1+1 é/a.mp4", 60)
    assert run("--min-score", 0.05) == count(camera="=1+1 é", lines={"@<h2><script>": LINES["west"]}) == 0
    with (out / "counts.csv").open(encoding="utf-8-sig") as file:
        assert {(row["camera"], row["line"]) for row in csv.DictReader(file)} == {("'=1+1 é", "'@<h2><script>")}
    assert "<script" not in (out / "report.html").read_text()


def test_a_duplicate_file_is_counted_once_and_named(run, count, videos, out, capsys):
    shutil.copy(write_video(videos / "20240305_080000.mp4", 60), videos / "20240305_080000 copy.mp4")
    assert run("--min-score", 0.05) == count() == 0
    assert rows(out, "counts", "sum(count)::int, max(coverage_s)", "") == [(4, 6)]
    assert "it is a copy of 20240305_080000.mp4" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("shapes", "words"),
    [
        ({"camera": "defualt"}, "cameras.toml: the output has no footage of the camera 'defualt'; it has default"),
        ({"line": LINES}, "camera.default.line: no such key"),
        ({"lines": {"a": [[0, 0], [161, 9]]}}, "camera.default.lines.a: the point [161, 9] is outside the 160x96"),
        ({"zones": {"z": [[0, 0], [9, 0], [9, 97]]}}, "camera.default.zones.z: the point [9, 97] is outside"),
        ({"lines": {"a": [[-1, 0], [9, 9]]}}, "camera.default.lines: a is not 2 or more [x, y] points in the picture"),
        ({"lines": {"a": [[5, 5], [5, 5]]}}, "a line is two different points"),
    ],
)
def test_a_mistake_in_the_cameras_file_is_named(run, count, videos, out, capsys, refusal, shapes, words):
    write_video(videos / "a.mp4", 5)
    assert run() == 0
    capsys.readouterr()
    assert words in refusal(count(**shapes))
    assert not (out / "tracks").exists()


def test_what_cannot_be_counted(run, count, videos, out, capsys, refusal):
    assert "is not an output of streetgrid run" in refusal(count())
    write_video(videos / "a.mp4", 5)
    assert run("--fps", 1) == 0
    capsys.readouterr()
    assert "--fps 1, too few to track" in refusal(count())
    assert "streetgrid count makes them" in refusal(streetgrid("query", out, "FROM counts"))

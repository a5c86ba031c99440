"""What happens to an archive between runs loses no row, doubles none, and costs no second analysis."""

import itertools
import os
import random
import shutil
import subprocess
from datetime import UTC, datetime

import duckdb
import pytest

from streetgrid.pipeline import connect
from streetgrid.transforms.video.probe import probe
from support.commands import all_rows, analysed, observed, report, rows, streetgrid, viewed
from support.footage import OPEN_GOPS, write_labels, write_video
from support.kills import killed_after, killed_at
from support.tracks import write_cameras

LOW, WEST = ("--min-score", 0.05), {"west": [[50, 0], [50, 96]]}


def frames_by_video(out):
    return dict(rows(out, "frames", "video, count(*)", "GROUP BY ALL"))


def messages(out):
    return " ".join(message for (message,) in rows(out, "errors", "message"))


def move(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    return source.rename(target)


def remux(source, target):
    subprocess.run(["ffmpeg", "-v", "error", "-r", "10", "-i", source, "-c", "copy", target], check=True)
    return target


def test_moved_files_take_their_rows_along(run, videos, out):
    paths = [write_video(videos / f"gate/08000{second}.mp4", 10) for second in (0, 5)]
    run()
    for path in paths:
        move(path, videos / "gate/2024-03-05" / path.name)
    assert (run(), analysed(out), messages(out)) == (0, 0, "")
    assert rows(out, "frames", "video, count(*), min(local_time)", "GROUP BY ALL ORDER BY ALL") == [
        (f"gate/2024-03-05/08000{second}.mp4", 10, datetime(2024, 3, 5, 8, 0, second)) for second in (0, 5)
    ]
    assert rows(out, "videos", "present") == [(True,), (True,)]


def test_names_that_rotate(run, videos, out):
    write_video(videos / "latest.mp4", 10, seed=1)
    run()
    move(videos / "latest.mp4", videos / "previous.mp4")
    (videos / "latest.mp4").touch()
    assert (run(), frames_by_video(out)) == (3, {"previous.mp4": 10})
    write_video(videos / "latest.mp4", 7, seed=100)
    assert (run(), analysed(out), frames_by_video(out)) == (0, 7, {"previous.mp4": 10, "latest.mp4": 7})


@pytest.mark.parametrize(
    ("name", "kind", "others"),
    [
        ("a.264", {"format": "h264"}, ["b.mp4"]),
        ("a.mp4", {"options": OPEN_GOPS}, ["b.mkv", "c.ts", "d.mov", "e.h264"]),
        ("a.mp4", {"codec": "libx265", "options": {"x265-params": "log-level=0"}}, ["b.mkv", "c.ts"]),
        ("a.avi", {"codec": "mpeg4"}, ["b.mp4"]),
    ],
)
def test_a_stream_is_the_same_in_any_container(videos, name, kind, others):
    source = write_video(videos / name, 12, **kind)
    found = [probe(str(path)) for path in (source, *(remux(source, videos / other) for other in others))]
    assert len({(each.content, each.marks) for each in found}) == 1
    assert probe(str(write_video(videos / name, 12, seed=1, **kind))).content != found[0].content


def test_a_remuxed_file_beside_its_original_and_then_in_its_place(run, videos, out):
    original = write_video(videos / "in.264", 10, format="h264")
    run()
    remux(original, videos / "out.mp4")
    assert (run(), analysed(out), frames_by_video(out)) == (0, 0, {"in.264": 10})
    assert rows(out, "videos", "video, status") == [("in.264", "ok"), ("out.mp4", "copy")]
    original.unlink()
    assert (run(), analysed(out), frames_by_video(out)) == (0, 0, {"out.mp4": 10})


def test_files_that_are_alike_but_no_copies_each_have_rows_from_one_analysis(run, videos, out):
    names = ["dead/20240305_080000.mp4", "dead/20240305_090000.mp4", "a.mp4", "b.mp4"]
    for name in names:
        write_video(videos / name, 10, seed=0)
    assert (run(), analysed(out), frames_by_video(out)) == (0, 10, dict.fromkeys(names, 10))
    assert rows(out, "errors", "video, stage") == [("b.mp4", "copy")]
    (videos / names[0]).unlink()
    write_video(videos / "dead/20240305_100000.mp4", 10, seed=0)
    assert (run(), len(frames_by_video(out))) == (0, 5)


def test_merged_tables_are_not_doubled(run, videos, out, tmp_path, refusal):
    for hour in ("08", "09"):
        write_video(videos / f"gate/20240305_{hour}0000.mp4", 10)
    run()
    before, parts = all_rows(out), list(out.glob("detections/camera=gate/*"))
    merged = parts[0].with_name("all.parquet")
    duckdb.read_parquet(list(map(str, parts)), hive_partitioning=False).write_parquet(str(merged))
    for part in parts:
        part.unlink()
    assert f"{merged} was not written by streetgrid" in refusal(run())
    assert all_rows(out) == before
    merged.rename(tmp_path / "all.parquet")
    assert (run(), analysed(out), all_rows(out)) == (0, 0, before)


def test_a_touch_or_a_copy_of_archive_and_output_costs_nothing(run, videos, out):
    write_video(videos / "a.mp4", 10)
    run()
    before = all_rows(out)
    for path in (videos / "a.mp4", *out.rglob("*")):
        os.utime(path, (1e9, 1e9))
    assert (run(), analysed(out), all_rows(out)) == (0, 0, before)


@pytest.mark.parametrize(("kept", "status"), [(0, 3), (0.6, 0)])
def test_a_file_that_is_cut_short_keeps_its_rows(run, videos, out, kept, status):
    content = write_video(videos / "a.ts", 30).read_bytes()
    run()
    before = rows(out, "detections")
    (videos / "a.ts").write_bytes(content[: int(kept * len(content))])
    assert (run(), run(), analysed(out), rows(out, "detections")) == (status, status, 0, before)
    assert "its earlier rows are kept" in messages(out)
    (videos / "a.ts").write_bytes(content)
    assert (run(), analysed(out), rows(out, "detections"), messages(out)) == (0, 0, before, "")


def test_a_grown_file_keeps_its_rows_until_all_its_new_ones_are_there(run, videos, out):
    write_video(videos / "a.mp4", 20)
    run()
    write_video(videos / "a.mp4", 40)
    with killed_at(lambda _: observed(out) == 4):
        run("--segment-seconds", 1, "--workers", 1)
    assert (streetgrid("count", out), frames_by_video(out)) == (0, {"a.mp4": 20})
    assert (run(), analysed(out), frames_by_video(out), observed(out)) == (0, 10, {"a.mp4": 40}, 4)
    assert report(out)["counts"]["is_stale"]


def test_counts_are_stale_after_a_run_that_was_killed_before_its_report(run, videos, out):
    write_video(videos / "a.mp4", 10)
    assert run() == streetgrid("count", out) == run() == 0
    assert not report(out)["counts"]["is_stale"]
    write_video(videos / "b.mp4", 10)
    with killed_at(lambda url: "staged" in url):
        run()
    assert (run(), analysed(out), report(out)["counts"]["is_stale"]) == (0, 0, True)


def test_a_deleted_file_keeps_its_rows_until_it_is_forgotten(run, videos, out, tmp_path, capsys, refusal):
    for name in ("old/a [1]", "old/b", "new/c"):
        write_video(videos / f"{name}.mp4", 30)
    write_labels(videos / "old/b.json", range(30))
    cameras = write_cameras(tmp_path / "c.toml", "old", lines=WEST)
    assert run(*LOW, "--labels", videos) == streetgrid("count", out, "--cameras", cameras) == 0
    (videos / "old/a [1].mp4").unlink()
    assert run("--labels", videos, input=videos / "*/b.mp4") == 0  # which leaves c out, though it is there
    assert rows(out, "videos", "video, present") == [("new/c.mp4", True), ("old/a [1].mp4", False), ("old/b.mp4", True)]
    shutil.rmtree(out / "detections/camera=old")
    assert (streetgrid("count", out), rows(out, "counts", "sum(count)::int")) == (0, [(2,)])

    assert streetgrid("forget", out, "--video", "old/a [1].mp4") == 0
    assert (frames_by_video(out).keys(), rows(out, "counts", "sum(count)::int")) == ({"old/b.mp4", "new/c.mp4"}, [(1,)])
    assert (report(out)["accuracy"]["map50"], report(out)["counts"]["is_stale"]) == (1, False)
    assert streetgrid("forget", out, "--video", "o*") == 0
    assert "still holds 1 of them" in capsys.readouterr().out
    assert (rows(out, "tracks", "DISTINCT video"), rows(out, "metrics"), observed(out)) == ([("new/c.mp4",)], [], 1)
    assert not [path for path in out.rglob("*.*") if b"b.mp4" in path.read_bytes()]
    assert "the nearest names are new/c.mp4" in refusal(streetgrid("forget", out, "--video", "old"))


@pytest.mark.parametrize("command", ["run", "count"])
def test_a_zone_a_mask_and_a_name_added_later_decode_nothing(run, videos, out, tmp_path, command):
    write_video(videos / "20240705_080000.mp4", 30)
    run(*LOW)
    cameras = write_cameras(tmp_path / "c.toml", "gate", lines=WEST, masks={"road": [[0, 55], [160, 55], [80, 500]]})
    cameras.write_text(cameras.read_text() + '\nmatch = "2024*"\ntimezone = "Europe/London"')
    assert run(*LOW, "--cameras", cameras, output=tmp_path / "clean") == 0
    if command == "run":
        assert (run("--cameras", cameras), analysed(out)) == (0, 0)
    else:
        shutil.rmtree(videos)
        assert streetgrid("count", out, "--cameras", cameras) == 0
    assert all_rows(out) == all_rows(tmp_path / "clean")
    assert rows(out, "detections", "camera, label, min(recorded_at)", "GROUP BY ALL") == [
        ("gate", "person", datetime(2024, 7, 5, 7, tzinfo=UTC))
    ]


def test_a_counts_own_file_of_lines_leaves_the_runs_cameras_as_they_are(run, videos, out, tmp_path):
    write_video(videos / "20240705_080000.mp4", 30)
    (of_run := tmp_path / "run.toml").write_text('[camera.gate]\nmatch = "2024*"\ntimezone = "UTC"')
    assert run(*LOW, "--cameras", of_run) == 0
    before = rows(out, "detections")
    assert streetgrid("count", out, "--cameras", write_cameras(tmp_path / "lines.toml", "gate", lines=WEST)) == 0
    of_run.unlink()
    assert (run(), rows(out, "detections"), rows(out, "counts", "sum(count)::int")) == (0, before, [(1,)])


def test_a_rate_given_later_replaces_the_guess(run, videos, out):
    write_video(videos / "a.mjpeg", 10, "mjpeg", pixel_format="yuvj420p", format="mjpeg")
    write_video(videos / "b.mp4", 5)
    assert (run(), run("--rate", 2), analysed(out), run(), analysed(out)) == (0, 0, 10, 0, 0)
    assert rows(out, "frames", "count(*), max(time_s)") == [(15, 4.5)]


def test_a_users_csv_is_never_replaced_or_removed(run, videos, out, refusal):
    write_video(videos / "a.mp4", 10)
    run()
    (out / "counts.csv").write_text("mine")
    assert "counts.csv is not as streetgrid wrote it" in refusal(streetgrid("count", out))
    (out / "counts.csv").unlink()
    assert streetgrid("count", out) == 0
    (out / "zones.csv").write_text("edited")
    assert "zones.csv is not as" in refusal(streetgrid("count", out))
    assert run("--overwrite") == 0
    assert [(path.name, path.read_text()) for path in out.glob("*.csv")] == [("zones.csv", "edited")]


def test_a_kill_at_each_step_of_a_count_leaves_one_counts_tables(run, videos, out, tmp_path):
    write_video(videos / "a.mp4", 30)
    run(*LOW)
    streetgrid("count", out, "--cameras", write_cameras(tmp_path / "c.toml", lines={"old": WEST["west"]}))
    write_cameras(tmp_path / "c.toml", lines={"new": WEST["west"]})
    seen = []
    for changes in itertools.count(0, 3):
        with killed_after(changes) as killed:
            streetgrid("count", copy := shutil.copytree(out, tmp_path / str(changes)))
        ((line,),) = rows(copy, "counts", "DISTINCT line")
        for name in ("counts.csv", "report.json"):
            assert not (copy / name).exists() or line in (copy / name).read_text()
        seen += {row["line"] for row in viewed(copy, ["counts"])["counts"]}
        if not killed:
            break
    assert seen == sorted(seen, reverse=True)
    assert min(seen.count("old"), seen.count("new")) > 1


class Life:
    """An archive that changes at random, and beside it all its footage at its best, for a clean run."""

    def __init__(self, seed, videos, best, cameras):
        self.rng, self.videos, self.best, self.cameras = random.Random(seed), videos, best, cameras
        self.seeds, self.sound, self.settled = {}, set(), set()  # by name: all, the undamaged, and the analysed
        self.numbers = itertools.count(1)
        self.change_cameras()

    def add(self):
        number = next(self.numbers)
        began = f"20240305_0{8 + number // 3}{'59' if number % 3 else '00'}5{4 * (number % 3)}"
        self.write(
            self.rng.choice([f"gate/{began}.ts", f"gate/{began}.ts", f"yard/clip{number}.ts"]), 1000 * number, 40
        )

    def write(self, name, seed, frames):
        self.seeds[name] = seed, frames
        self.sound.add(name)
        self.settled.discard(name)
        for folder in (self.videos, self.best):
            write_video(folder / name, frames, seed=seed)

    def grow(self, name):
        self.write(name, self.seeds[name][0], self.seeds[name][1] + 10)

    def touch(self, name):
        os.utime(self.videos / name, (self.rng.uniform(1e9, 2e9),) * 2)

    def move(self, name):
        new = f"{self.rng.choice(['gate', 'yard', 'gate/2024-03-05'])}/{os.path.basename(name)}"
        for folder in (self.videos, self.best):
            move(folder / name, folder / new)
        self.seeds[new] = self.seeds.pop(name)
        self.sound = self.sound - {name} | {new}
        self.settled -= {name, new}

    def damage(self, name):
        content = (self.videos / name).read_bytes()
        (self.videos / name).write_bytes(content[: self.rng.choice([0, len(content) // 2])])
        self.sound.remove(name)

    def delete(self, name):
        (self.videos / name).unlink()
        self.sound.remove(name)

    def change_cameras(self):
        keys = ['timezone = "Asia/Kolkata"', 'match = "yard/clip1*"', "masks.road = [[0, 55], [160, 55], [80, 500]]"]
        self.cameras.write_text("\n".join(["[camera.gate]", *self.rng.sample(keys, self.rng.randint(0, 3))]))

    def change(self):
        """Only what a run has finished is harmed: of the rest, no output could have the rows."""
        choices = [(self.add,), (self.change_cameras,)]
        for acts, names in (
            ((self.touch, self.move), self.sound),
            ((self.grow, self.damage, self.delete), self.settled & self.sound),
        ):
            choices += [(act, self.rng.choice(sorted(names))) for act in acts if names]
        act, *name = self.rng.choice(choices if len(self.sound) > 1 else [(self.add,)])
        act(*name)


@pytest.mark.parametrize("seed", range(int(os.environ.get("STREETGRID_LIVES", 2))))
def test_any_life_ends_with_the_rows_of_a_clean_run_and_of_the_footage_that_has_gone(run, videos, out, tmp_path, seed):
    life = Life(seed, videos, tmp_path / "best", tmp_path / "c.toml")
    options, tables = (*LOW, "--cameras", life.cameras), ("detections", "frames", "tracks")
    for _ in range(10):
        for _ in range(life.rng.randint(1, 3)):
            life.change()
        with killed_after(life.rng.choice([life.rng.randrange(60), 10**6])) as killed:
            assert run(*options, "--segment-seconds", life.rng.choice([1, 3]), "--workers", 1) in (0, 3)
            life.settled = set(life.sound)
            if life.rng.random() < 0.5:
                assert streetgrid("count", out, "--workers", 1) == 0
        if killed and (out / "frames").exists():
            with connect(out) as database:
                assert database.sql("SELECT count(*) = count(DISTINCT (video, frame_index)) FROM frames").fetchall()[0][
                    0
                ]
    assert run(*options) in (0, 3)
    assert run(*options, input=life.best, output=tmp_path / "clean") == 0
    assert streetgrid("count", out) == streetgrid("count", tmp_path / "clean") == 0
    for table in tables:
        assert rows(out, table) == rows(tmp_path / "clean", table)
    present = [(name, (videos / name).exists()) for name in sorted(life.seeds)]
    assert rows(out, "videos", "video, present") == present
    assert not [*out.glob("_streetgrid/staged/**/*.*"), *out.glob("_streetgrid/*/pending/**/*.*")]

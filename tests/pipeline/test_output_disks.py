"""Outputs on real disks: other systems' litter, letter case, shares with no locks, and a connection that is kept."""

import errno
import fcntl
import itertools
import json
import shutil
import socket
import tarfile

import fsspec
import pytest

from streetgrid.pipeline import connect, forget
from streetgrid.transforms import open_output
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.store import deriving, journal
from streetgrid.transforms.store import lease as leases
from streetgrid.transforms.store.layout import partition
from support import REPOSITORY
from support.commands import all_rows, rows, streetgrid, viewed
from support.disks import LINE, MONDAY, TUESDAY, loosen, nfd, per_camera, write_toml
from support.footage import write_video
from support.kills import killed_after, killed_at
from support.review import client_of

# What other systems leave in an output


def litter(out):
    for path in [out, *out.rglob("*")]:
        names = [".DS_Store", "Thumbs.db", "@eaDir/a.parquet", "._a.json"] if path.is_dir() else [f"../._{path.name}"]
        for name in names:
            storage.write(storage.canonical(f"{path}/{name}"), b"\0\5\x16\7")


def test_litter_in_an_output_stops_no_command(run, videos, out, tmp_path):
    write_video(videos / "gate" / MONDAY, 20)
    cameras = write_toml(out, f"[camera.gate]\n{LINE}")
    assert run("--cameras", cameras) == streetgrid("count", out) == 0
    write_video(videos / "gate" / TUESDAY, 10)
    with killed_at(lambda url: "/staged/" in url):
        run()
    litter(out)
    assert per_camera(out) == {"gate": 20}
    assert streetgrid("run", videos, "--output", out) == streetgrid("count", out) == 0
    assert streetgrid("render", out, "--video", f"gate/{MONDAY}", "--output", tmp_path / "a.png") == 0
    assert client_of(out, "gate").get("results")["is_counted"]
    assert streetgrid("forget", out, "--video", f"gate/{MONDAY}") == 0
    assert (per_camera(out), per_camera(out, "videos")) == ({"gate": 10}, {"gate": 1})


@pytest.fixture
def format_1(out, tmp_path):
    with tarfile.open(REPOSITORY / "tests/frozen/format-1.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    return per_camera(out)


def test_litter_does_not_stop_a_migration(format_1, out):
    litter(out)
    assert (per_camera(out), streetgrid("count", out), per_camera(out)) == (format_1, 0, format_1)


def test_a_migration_keeps_the_rows_of_a_respelled_folder(format_1, out, tmp_path, monkeypatch):
    for folder in list(out.glob("*/camera=gate")):
        folder.rename(folder.with_name("camera=Gate"))
    loosen(tmp_path, monkeypatch)
    assert (streetgrid("count", out), per_camera(out)) == (0, format_1)


# Disks that ignore letter case


@pytest.fixture
def named(run, videos, out, tmp_path, monkeypatch):
    """Runs on such a disk, with these names for the cameras of a video of 5 frames and one of 7, in the same hour."""
    write_video(videos / "a" / MONDAY, 5)
    write_video(videos / "b" / MONDAY, 7)
    loosen(tmp_path, monkeypatch, nfd)

    def named(first, second="yard"):
        return run("--cameras", write_toml(out, f'camera."{first}".match = "a"\ncamera."{second}".match = "b"'))

    return named


@pytest.mark.parametrize(("old", "new"), [("gate", "Gate"), ("École", "école")])
def test_a_camera_is_renamed_in_case_alone(named, out, old, new):
    assert named(old) == streetgrid("count", out) == 0
    litter(out)
    assert named(new) == streetgrid("count", out) == 0
    assert (per_camera(out), per_camera(out, "tracks").keys() - {"yard"}) == ({new: 5, "yard": 7}, {new})
    written = {path: path.stat().st_mtime_ns for path in out.glob("frames/*/2*.parquet")}
    assert named(new) == 0
    assert {path: path.stat().st_mtime_ns for path in written} == written


def test_a_kill_in_such_a_rename_loses_no_row(named, out, tmp_path):
    assert named("gate") == 0
    with killed_at(lambda url: "camera=gate/" in url):
        named("Gate")
    shutil.copytree(out, tmp_path / "committed")
    for changes in itertools.count():
        shutil.rmtree(out)
        shutil.copytree(tmp_path / "committed", out)
        with killed_after(changes) as killed:
            journal.Publisher(str(out)).finish()
        assert per_camera(out) == {"Gate": 5, "yard": 7}
        journal.Publisher(str(out)).finish()
        assert rows(out, "frames", "camera, count(*)", "GROUP BY ALL ORDER BY ALL") == [("Gate", 5), ("yard", 7)]
        if not killed:
            break
    assert changes > 5


@pytest.mark.parametrize("names", [("gate", "Gate"), ("É", "é"), ("Default", "yard")])
def test_cameras_that_differ_in_case_alone_keep_their_own_rows(named, out, names):
    for first, second in (names, names[::-1]):
        assert named(first, second) == streetgrid("count", out) == 0
        assert per_camera(out) == {first: 5, second: 7}


def test_an_older_output_that_such_a_disk_has_mixed_up_is_mended(named, out, monkeypatch):
    with monkeypatch.context() as older:
        older.setattr(deriving, "partition", lambda camera, _: partition(camera))
        assert named("gate", "Gate") == 0
    assert len(per_camera(out)) == 1
    assert (named("gate", "Gate"), per_camera(out)) == (0, {"gate": 5, "Gate": 7})


@pytest.mark.parametrize("spelled", [str.lower, nfd])
def test_a_folder_that_another_disk_has_respelled_is_named_back(run, videos, out, spelled):
    write_video(videos / "Café" / MONDAY, 5)
    assert run() == 0
    before = all_rows(out)
    (out / "frames/camera=Café").rename(out / spelled("frames/camera=Café"))
    assert (run(), all_rows(out)) == (0, before)


def test_a_copy_of_a_folder_in_another_case_is_still_the_users(run, videos, out, refusal, capsys):
    write_video(videos / "gate" / MONDAY, 5)
    assert run() == 0
    shutil.copytree(out / "frames/camera=gate", out / "frames/camera=Gate")
    capsys.readouterr()
    assert "camera=Gate" in refusal(run())


# Shares with no locks


def refusing(code):
    def flock(*_):
        raise OSError(code, "no locks")

    return flock


@pytest.fixture
def quick_beats(videos, monkeypatch):
    write_video(videos / "a.mp4", 5)
    monkeypatch.setattr(leases, "BEAT_S", 0.3)
    monkeypatch.setattr(leases, "SETTLE_S", 0)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (refusing(errno.ENOLCK), refusing(errno.EOPNOTSUPP)),
        (fcntl.flock, refusing(errno.EACCES)),
        (refusing(errno.ENOSYS), fcntl.flock),
        (lambda *_: None, lambda *_: None),  # each machine's locks are its own
    ],
)
def test_another_machine_is_kept_out_without_locks(quick_beats, run, videos, out, model, monkeypatch, first, second):
    monkeypatch.setattr(fcntl, "flock", first)
    with open_output(out, videos, model=model):
        monkeypatch.setattr(fcntl, "flock", second)
        monkeypatch.setattr(socket, "gethostname", lambda: "another")
        with pytest.raises(leases.Busy), open_output(out, videos, model=model):
            pass
    assert (run(), per_camera(out)) == (0, {"default": 5})


@pytest.mark.parametrize("has_locks", [True, False])
def test_a_killed_run_is_waited_for_only_without_locks(quick_beats, run, monkeypatch, caplog, has_locks):
    caplog.set_level("INFO", leases.__name__)
    if not has_locks:
        monkeypatch.setattr(fcntl, "flock", refusing(errno.ENOLCK))
    with killed_at(lambda url: "/staged/" in url):
        run()
    assert run() == 0
    assert ("Waiting up to" in caplog.text) != has_locks


# A connection that is kept


@pytest.mark.parametrize("is_remote", [True, False])
def test_a_kept_connection_follows_the_output(run, videos, out, request, is_remote):
    output = f"{request.getfixturevalue('bucket')}/out" if is_remote else out
    sql = "SELECT (SELECT count(*) FROM frames), sum(frames), count(DISTINCT camera) FROM videos"
    write_video(videos / "gate" / MONDAY, 5)
    assert run(output=output) == 0
    with connect(output) as database:
        assert database.sql(sql).fetchall() == [(5, 5, 1)]
        fsspec.get_filesystem_class("s3").clear_instance_cache()  # a notebook shares no client with the run
        write_video(videos / "gate/20240304_081000.mp4", 6)
        write_video(videos / "yard" / MONDAY, 7)
        assert run(output=output) == 0
        assert database.sql(sql).fetchall() == [(18, 18, 2)]
        forget(output, "gate")
        assert database.sql(sql).fetchall() == [(7, 7, 1)]


def test_a_kept_connection_outlasts_a_kill(run, videos, out):
    write_video(videos / "gate" / MONDAY, 5)
    assert run() == 0
    write_video(videos / "gate" / TUESDAY, 7)
    with connect(out) as before:
        with killed_at(lambda url: "/staged/" not in url and url.endswith("report.json")):
            run()
        assert json.loads((out / "_streetgrid/journal.json").read_text())["moved"]
        with connect(out) as after:
            for frames in (12, 21):
                assert [len(each.sql("FROM frames").fetchall()) for each in (before, after)] == [frames] * 2
                write_video(videos / "yard" / MONDAY, 9)
                assert run() == 0


def test_a_kept_connection_outlasts_a_migration(format_1, out):
    with connect(out) as database:
        assert streetgrid("count", out) == 0
        for table, now in viewed(out, ("detections", "videos")).items():
            assert database.sql(f"FROM {table} ORDER BY ALL").to_arrow_table().to_pylist() == now

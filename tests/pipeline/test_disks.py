"""Archives and outputs on the disks that people have: a Mac's, a NAS and shares with no locks."""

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
from streetgrid.transforms.cameras import file as cameras_file
from streetgrid.transforms.cameras import naming
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.store import deriving, journal, manifest
from streetgrid.transforms.store import lease as leases
from streetgrid.transforms.store.layout import partition
from streetgrid.transforms.video import listing
from streetgrid.transforms.video.listing import Archive
from support import REPOSITORY
from support.commands import all_rows, analysed, report, rows, streetgrid, viewed
from support.disks import loosen, nfd
from support.footage import write_labels, write_video
from support.kills import killed_after, killed_at
from support.review import GATE, client_of

CAFE = "café"
MONDAY, TUESDAY = "20240304_080000.mp4", "20240305_080000.mp4"
LINE = "lines.west = [[20, 0], [20, 96]]"


def per_camera(out, table="frames"):
    with connect(out) as database:
        return dict(database.sql(f"SELECT camera, count(*) FROM {table} GROUP BY ALL").fetchall())


def write_toml(out, text):
    (path := out.parent / "cameras.toml").write_text(text)
    return path


def listed(location):
    return sorted(file.name for file in Archive.of(str(location)).videos())


# Accents


@pytest.fixture
def two_forms(videos):
    write_video(videos / CAFE / MONDAY, 20)
    write_video(videos / nfd(CAFE) / TUESDAY, 20)


@pytest.mark.parametrize(("section", "match"), [(nfd(CAFE), ""), ("x", nfd("*é/*")), ("x", "caf?"), ("x", CAFE)])
def test_a_folder_in_two_unicode_forms_is_one_camera(two_forms, run, out, section, match):
    cameras = write_toml(out, f'[camera."{section}"]\n{LINE}\n' + f'match = "{match}"' * bool(match))
    assert run("--cameras", cameras, "--min-score", 0.05) == streetgrid("count", out) == 0
    name = "x" if match else CAFE
    assert rows(out, "frames", "camera, count(*)", "GROUP BY ALL") == [(name, 40)]
    assert rows(out, "crossings", "DISTINCT camera, day(local_time)") == [(name, 4), (name, 5)]


def test_two_sections_for_one_camera_must_agree(two_forms, run, out, refusal):
    text = f'[camera."{CAFE}"]\nrate = 5\n[camera."{nfd(CAFE)}"]\nrate = '
    assert "two sections" in refusal(run("--cameras", write_toml(out, text + "6")))
    assert run("--cameras", write_toml(out, text + "5")) == 0


@pytest.mark.parametrize("glob", [CAFE, nfd("*é/*.mp4")])
def test_globs_take_both_forms(two_forms, run, videos, out, glob):
    assert len(listed(videos / f"**/{glob}")) == 2
    assert (run(), len(forget(out, glob)), per_camera(out)) == (0, 2, {})


def test_review_saves_in_a_section_of_the_other_form(two_forms, run, out):
    cameras = write_toml(out, f'[camera."{nfd(CAFE)}"]\nrate = 5\n')
    assert run("--cameras", cameras) == 0
    ask = client_of(out, nfd(CAFE))
    ask.post("drawing", {"drawing": {"lines": [GATE]}, "base": ask.get("drawing")["drawing"]})
    assert (cameras.read_text().count("[camera."), "lines.gate" in cameras.read_text()) == (1, True)


@pytest.mark.parametrize("mend", ["run", "review"])
def test_an_older_output_with_both_forms_is_mended(two_forms, run, out, monkeypatch, mend):
    cameras = write_toml(out, f'[camera."{nfd(CAFE)}"]\ntimezone = "Asia/Tokyo"\n')
    with monkeypatch.context() as older:
        for module in (naming, cameras_file, manifest):
            older.setattr(module, "composed", str)
        assert run("--cameras", cameras) == 0
    cameras.unlink()
    assert (len(rows(out, "videos", "DISTINCT camera")), per_camera(out)) == (2, {CAFE: 40})
    if mend == "run":
        assert (run(), analysed(out)) == (0, 0)
    else:
        assert client_of(out, CAFE).get("output")["cameras"] == [CAFE]
    assert rows(out, "videos", "camera, timezone, frames") == [(CAFE, "Asia/Tokyo", 20)] * 2


@pytest.mark.parametrize("glob", ["", "**/*.mp4"])
def test_an_archive_whose_names_all_change_form_is_the_same(run, videos, out, glob):
    for channel in ("ch01", "ch02"):  # the first keeps the folder's name
        write_video(videos / f"Zürich/{CAFE}/{channel}_é.mp4", 5)
        assert run(input=videos / "Zürich" / glob) == 0
    for path in sorted(videos.rglob("*"), reverse=True):
        path.rename(path.with_name(nfd(path.name)))
    assert (run(input=videos / "Zürich" / glob), analysed(out)) == (0, 0)
    assert rows(out, "videos", "camera, frames, present") == [(CAFE, 5, True), (f"{CAFE}/ch02", 5, True)]


def test_two_roots_that_only_look_alike_are_two_archives(two_forms, run, videos, refusal, capsys):
    assert run(input=videos / CAFE) == 0
    capsys.readouterr()
    assert "holds rows of" in refusal(run(input=videos / nfd(CAFE)))


def test_a_file_that_is_still_found_by_its_old_spelling_has_rows_once(run, videos, out, tmp_path, monkeypatch):
    write_video(videos / "gate/a.mp4", 5)
    loosen(tmp_path, monkeypatch)
    assert run(input=videos / "*/*.mp4") == 0
    (videos / "gate").rename(videos / "Gate")
    assert run(input=videos / "*/*.mp4") == 0
    assert per_camera(out) == {"Gate": 5}


def test_a_root_in_another_letter_case_is_the_same_where_the_disk_says_so(run, videos, out, tmp_path, monkeypatch):
    write_video(videos / "a.mp4", 5)
    assert run() == 0
    (tmp_path / "VIDEOS").symlink_to(videos)
    assert (run(input=tmp_path / "VIDEOS"), analysed(out)) == (0, 0)


def test_render_takes_a_name_in_either_form(two_forms, run, videos, out, tmp_path):
    assert run() == 0
    for name in (f"{CAFE}/{TUESDAY}", videos / nfd(CAFE) / MONDAY):
        assert streetgrid("render", out, "--video", name, "--output", tmp_path / "a.png") == 0


def test_a_file_in_both_forms_has_rows_once_and_labels_in_either(run, videos, out, tmp_path):
    shutil.copy(write_video(videos / "é.mp4", 5), videos / nfd("é.mp4"))
    write_labels(tmp_path / nfd("labels/é.json"), range(5))
    assert (run("--labels", tmp_path / "labels"), per_camera(out)) == (0, {"default": 5})
    assert report(out)["accuracy"]["classes"]["car"]["labels"] == 5


# Snapshots and bins


def test_snapshots_and_bins_are_no_cameras(videos):
    folders = ["#snapshot", "#Recycle", "@Recently-Snapshot", "@Recycle", "~SNAPSHOT", ".zfs", "$Recycle.Bin"]
    folders += ["@GMT-2024.03.05-08.00.00", "trashbox", "RECYCLER", "gate/@eaDir", "gate/~snapshot"]
    kept = ["#1/a.mp4", "@gate/a.mp4", "Recycler/a.mp4", "recycling/a.mp4", "snapshots/a.mp4"]
    for name in (*kept, *(f"{folder}/gate/a.mp4" for folder in folders)):
        storage.write(f"{videos}/{name}", b"")
    assert listed(videos) == listed(videos / "**/*.mp4") == kept
    assert listed(videos / "#snapshot") == ["gate/a.mp4"]


@pytest.mark.parametrize("glob", ["", "**/*.mp4"])
def test_an_older_output_loses_its_snapshots_but_keeps_what_only_they_hold(run, videos, out, monkeypatch, glob):
    write_video(videos / "gate" / MONDAY, 5)
    shutil.copytree(videos / "gate", videos / "#snapshot/daily/gate")
    write_video(videos / "#snapshot/daily/gate" / TUESDAY, 7)
    with monkeypatch.context() as older:
        older.setattr(listing, "is_system_name", lambda _: False)
        assert (run(), per_camera(out)) == (0, {"gate": 5, "#snapshot/daily/gate": 12})
    assert (run(input=videos / glob), per_camera(out)) == (0, {"gate": 5, "#snapshot/daily/gate": 7})
    assert rows(out, "errors", "video", "WHERE message LIKE '%forget%'") == [(f"#snapshot/daily/gate/{TUESDAY}",)]
    assert streetgrid("forget", out, "--video", "#snapshot") == 0
    assert (per_camera(out), rows(out, "errors")) == ({"gate": 5}, [])


# Extensions


def test_recorders_extensions_are_taken_and_shared_ones_by_content(run, videos, out):
    formats = {"a.H26L": "h264", "b.ifv": "avi", "c.dat": "mpegts", "d.DAT": "h264", "e.nvr": "mp4"}
    for name, format in formats.items():
        write_video(videos / name, 5, format=format)
    (videos / "index.dat").write_bytes(b"\0\0\0\1\0\0\0\2")
    assert run("--rate", 10) == 0
    assert rows(out, "videos", "video, frames") == [(name, 5) for name in formats]


def test_a_glob_takes_the_extension_that_it_names(videos):
    for name in ("v1.0/a.xyz", "v1.0/._a.xyz", "v1.0/b.txt", "v1.0/c.mp4"):
        storage.write(f"{videos}/{name}", b"")
    assert listed(videos / "**/*.xyz") == listed(videos / "*/a.[xX]y?") == ["v1.0/a.xyz"]
    assert listed(videos / "*/*.*") == listed(videos / "v?.0") == listed(videos / "*/*") == ["v1.0/c.mp4"]


def test_a_video_that_a_glob_brought_in_is_present_until_it_goes(run, videos, out):
    write_video(videos / "a.mp4", 2)
    odd = write_video(videos / "b.xyz", 2, format="mp4")
    assert listed(videos / "*.???") == ["a.mp4"]
    assert run(input=videos / "*.xyz") == run() == 0
    assert rows(out, "videos", "video, present") == [("a.mp4", True), ("b.xyz", True)]
    odd.unlink()
    assert (run(), rows(out, "videos", "video, present")) == (0, [("a.mp4", True), ("b.xyz", False)])


def test_a_file_with_no_extension_is_taken_if_it_begins_as_video_does(videos):
    write_video(videos / "00000001", 2, format="mpegts")
    (videos / "README").write_text("Camera 1")
    assert listed(videos) == ["00000001"]


def test_large_files_that_are_passed_over_are_named(run, videos, out, refusal, capsys):
    for name in ("a.BVR", "b.BVR", "c.dat"):
        (videos / name).write_bytes(bytes(listing.LARGE_BYTES))
    (videos / "notes.txt").write_text("small")
    assert "passed over: 2 .BVR, 1 .dat." in refusal(run())
    write_video(videos / "d.mp4", 5)
    assert run() == streetgrid("count", out) == 0
    assert "passed over: 2 .BVR, 1 .dat." in capsys.readouterr().out
    assert "passed over: 2 .BVR, 1 .dat." in (out / "report.html").read_text()
    assert report(out)["videos"]["large_passed_over"] == {".BVR": 2, ".dat": 1}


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

"""Archives as real disks hold them: accents in two forms, snapshots and bins, and recorders' extensions."""

import shutil

import pytest

from streetgrid.pipeline import forget
from streetgrid.transforms.cameras import file as cameras_file
from streetgrid.transforms.cameras import naming
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.store import manifest
from streetgrid.transforms.video import listing
from support.commands import analysed, report, rows, streetgrid
from support.disks import CAFE, LINE, MONDAY, TUESDAY, listed, loosen, nfd, per_camera, write_toml
from support.footage import write_labels, write_video
from support.review import GATE, client_of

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

"""Decoders that crash or hang, and storage that fails."""

import sys

import pytest

from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.video import supervisor
from support.commands import all_rows, analysed, observed, rows
from support.footage import write_video

# The real decoder, but for a fault on one file. `{when}` and `{fault}` are Python.
FAULTY_CHILD = """
import errno, os, runpy, signal, time
from fsspec.implementations.local import LocalFileOpener
from streetgrid.transforms.video import decode

def first_time():
    return not os.path.exists({flag!r}) and open({flag!r}, "w")

def fail_reads():
    def read(self, size):
        raise OSError(errno.EIO, "Input/output error")
    LocalFileOpener.read = read

frames = decode.SegmentDecoder.__iter__
def faulty(self):
    index = -1
    if "bad" in self._segment.url and {when}:
        {fault}
    for frame in frames(self):
        index = frame.frame_index
        if "bad" in self._segment.url and {when}:
            {fault}
        yield frame
decode.SegmentDecoder.__iter__ = faulty
runpy.run_module("streetgrid.transforms.video.child", run_name="__main__")
"""
CRASH = "os.kill(os.getpid(), signal.SIGSEGV)"


@pytest.fixture
def inject(monkeypatch, tmp_path, videos):
    for name in ("bad.mp4", "good.mp4"):
        write_video(videos / name, 30)

    def inject(when, fault="pass"):
        supervisor.close_decoders()
        script = FAULTY_CHILD.format(when=when, fault=fault, flag=str(tmp_path / "flag"))
        monkeypatch.setattr(supervisor, "CHILD", (sys.executable, "-P", "-c", script))

    yield inject
    supervisor.close_decoders()


def statuses(out):
    return rows(out, "videos", "video, status, frames")


@pytest.mark.parametrize(
    ("fault", "message"),
    [(CRASH, "the decoder crashed (Segmentation fault)"), ("raise MemoryError", "the decoder ran out of memory")],
)
def test_a_crash_costs_only_the_rest_of_its_segment_and_only_until_it_passes(
    inject, run, out, tmp_path, fault, message
):
    inject("index == 19", fault)
    for _ in range(2):
        assert run("--segment-seconds", 1) == 3
        assert statuses(out) == [("bad.mp4", "incomplete", 28), ("good.mp4", "ok", 30)]
        assert rows(out, "errors", "video, message") == [
            ("bad.mp4", "2 of its 30 frames are not analysed yet"),
            ("bad.mp4", message),
        ]
    inject("False")
    assert run() == run(output=tmp_path / "clean") == 0
    assert (analysed(out), rows(out, "errors")) == (10, [])
    assert all_rows(out) == all_rows(tmp_path / "clean")


@pytest.mark.parametrize("when", ["index < 0", "index == 19"])
def test_an_exception_of_our_own_fails_the_run_and_judges_no_video(inject, run, out, capsys, when):
    inject(when, "len()")
    assert run() == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "bad.mp4, by a fault of streetgrid or of its installation: TypeError: len() takes" in line
    assert statuses(out) == []
    inject("False")
    assert run() == 0
    assert statuses(out) == [("bad.mp4", "ok", 30), ("good.mp4", "ok", 30)]


def test_a_decoder_that_cannot_start_fails_the_run(inject, run, out, monkeypatch, capsys):
    inject("False")
    monkeypatch.setattr(supervisor, "CHILD", (sys.executable, "-c", "import no_such_library"))
    assert run() == 1
    assert "No module named 'no_such_library'" in capsys.readouterr().err
    assert statuses(out) == []


def test_a_python_with_no_memfd_gives_the_same_rows(inject, run, out, tmp_path, monkeypatch):
    assert run(output=tmp_path / "usual") == 0
    inject("False")
    monkeypatch.delattr("os.memfd_create", raising=False)
    assert run() == 0
    assert all_rows(out) == all_rows(tmp_path / "usual")


def test_a_hang_costs_one_file(inject, run, out, monkeypatch):
    monkeypatch.setattr(supervisor, "SILENCE_LIMIT_S", 4)
    inject("index == 0", "time.sleep(600)")
    assert run() == 3
    assert statuses(out) == [("bad.mp4", "unreadable", 0), ("good.mp4", "ok", 30)]
    assert ("the decoder hung for 4 seconds",) in rows(out, "errors", "message")


@pytest.mark.parametrize(("when", "fault"), [("index == 19", CRASH), ("index < 0", "fail_reads()")])
def test_a_passing_fault_costs_nothing(inject, run, out, tmp_path, when, fault):
    inject(f"{when} and first_time()", fault)
    assert run() == 0
    assert (tmp_path / "flag").exists()
    assert run(output=tmp_path / "clean") == 0
    assert all_rows(out) == all_rows(tmp_path / "clean")


def test_failing_reads_are_neither_damage_nor_done(inject, run, out):
    inject("index < 0 and self._segment.start == 10", "fail_reads()")
    assert run("--segment-seconds", 1) == 3
    assert statuses(out) == [("bad.mp4", "incomplete", 20), ("good.mp4", "ok", 30)]
    inject("False")
    assert run() == 0
    assert statuses(out) == [("bad.mp4", "ok", 30), ("good.mp4", "ok", 30)]
    assert rows(out, "errors") == []


@pytest.mark.parametrize("name", ["/000000020-", "/versions/", "/detections/", "/frames/", "/catalog.", "/journal."])
def test_a_full_disk_stops_the_run_and_loses_nothing(run, videos, out, tmp_path, monkeypatch, capsys, name):
    write_video(videos / "a.mp4", 40)
    copy = storage.shutil.copyfileobj

    def copy_until_full(source, target):
        if name in target.name and "empty." not in target.name and (name != "/journal." or observed(out)):
            target.write(source.read(10))
            raise OSError(28, "No space left on device")
        copy(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(storage.shutil, "copyfileobj", copy_until_full)
        assert run("--segment-seconds", 1) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith("No space left on device")
    assert run() == run(output=tmp_path / "clean") == 0
    assert all_rows(out) == all_rows(tmp_path / "clean")

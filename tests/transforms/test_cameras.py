import re
from datetime import UTC, datetime

import numpy as np
import pytest
from fsspec.utils import glob_translate
from hypothesis import given
from hypothesis import strategies as st

from streetgrid.schemas.cameras import Camera, is_masked
from streetgrid.schemas.errors import UsageError
from streetgrid.transforms.cameras.clock import clocks_at, find_start, zone_name
from streetgrid.transforms.cameras.file import read_cameras
from streetgrid.transforms.cameras.lengths import length_in_name
from streetgrid.transforms.cameras.naming import CameraIndex, name_cameras
from streetgrid.transforms.cameras.patterns import compile_pattern

EIGHT = "2024-03-05 08:00:00"


def camera_of(video, root, cameras):
    index = CameraIndex(cameras)
    return index.named(name_cameras([video], root, index)[video])


def start(path, zone=None, pattern=None, created=None):
    return find_start(f"/archive/{path}", zone, pattern, created)


@pytest.mark.parametrize(
    ("path", "local"),
    [
        ("20240305080000.mp4", EIGHT),
        ("ch01_20240305080000_20240305081500.dav", EIGHT),
        ("cam 2_20240305_080000.mp4", EIGHT),
        ("2024-03-05_08-00-00.5.mp4", f"{EIGHT}.5"),
        ("20240305080000123.mp4", f"{EIGHT}.123"),
        ("2024-03-05T08:00:00.mkv", EIGHT),
        ("2024.03.05 - 08.00.00.avi", EIGHT),
        ("2024-03-05 08h00m00s.mp4", EIGHT),
        ("2024-03-05_08-00.mp4", EIGHT),
        ("202403050800.ts", EIGHT),
        ("20240305-080000-083000.mp4", EIGHT),
        ("Recording 2024-03-05 at 8.00.00 PM.mov", "2024-03-05 20:00"),
        ("2024-03-05 12.30.00 am.mov", "2024-03-05 00:30"),
        ("2019-06-28_13-02-35.503167_00001.03601.mp4", "2019-06-28 13:02:35.503167"),
        ("A231130_171422_171436.265", "2023-11-30 17:14:22"),
        ("25-03-2024_08-00-00.mp4", "2024-03-25 08:00"),
        ("03.25.2024 080000.mp4", "2024-03-25 08:00"),
        ("2024-03-05/08/00.00.mp4", EIGHT),
        ("2024-03-05/08/gate/15.30.mp4", "2024-03-05 08:15:30"),
        ("2024-03-05/08/08-15-30.mp4", "2024-03-05 08:15:30"),
        ("2024030508/15M30S_x.mp4", "2024-03-05 08:15:30"),
        ("2024/03/05/080000.mp4", EIGHT),
        ("20240305/gate/08-00.mp4", EIGHT),
        ("2024-03-05/12/080000.mp4", EIGHT),
        ("2024-03-05/001/dav/08/08.00.00-08.15.00[R][0@0][0].dav", EIGHT),
        ("2024-03-05/001/dav/08/08.15.20-08.16.20[M][0@0][0].dav", "2024-03-05 08:15:20"),
        ("2024-03-05/001/dav/08/08.10.15-08.20.15[M][0@0][0].dav", "2024-03-05 08:10:15"),
        ("2020-01-01/20240305080000.mp4", EIGHT),
        ("Street - 3-25-2024, 11.21.12pm.mp4", "2024-03-25 23:21:12"),
        ("Street - 3-25-2024, 1.2.3am.mp4", "2024-03-25 01:02:03"),
        ("Recording 2024-03-05 at 8.00.00\u202fPM.mov", "2024-03-05 20:00"),
        ("2024-03-05,\u00a08.00.00, p.m..mov", "2024-03-05 20:00"),
        ("2024-3-5_8-00-00.mp4", EIGHT),
        ("2024-03-05T08 00 00.mkv", EIGHT),
        ("24-03-05_08-00-00.mp4", EIGHT),
        ("2024-03-05_08.00-09.00.mp4", EIGHT),
        ("2024-03-05_08-00_08-15.mp4", EIGHT),
        ("2024-03-05_08-00-09-00.mp4", EIGHT),
        ("2024-03-05_08-00-00-08-15-00.mp4", EIGHT),
        ("2024-03-05_08-00-00_01.mp4", EIGHT),
        ("2024-03-05_08-00-00-01.mp4", EIGHT),
        ("20240305_0800-0900.mp4", EIGHT),
        ("20240305_080000-0830.mp4", EIGHT),
        ("20240305_080000-0001.mp4", EIGHT),
        ("2024-03-05/08.00-09.00.mp4", EIGHT),
        ("2024/3/5/080000.mp4", EIGHT),
        ("2024-3-5/8/00.00.mp4", EIGHT),
        ("24-03-05/08-00-00.mp4", EIGHT),
        ("240305/080000.mp4", EIGHT),
        ("2024/03/05/08/15/30.mp4", "2024-03-05 08:15:30"),
        ("2024/03/05/08/15/30/clip.mp4", "2024-03-05 08:15:30"),
        ("north_20240305_080000/video.mp4", EIGHT),
        ("2024-03-05/101530/101530-video.mp4", None),
        ("2024-03-05/event_101530.mp4", None),
        ("event-1709625600.mp4", None),
        ("clip.mp4", None),
        ("2024-03-05.mp4", None),
        ("20240305_0001.mp4", None),
        ("20241305080000.mp4", None),
        ("20240230080000.mp4", None),
        ("2024-03-05/cam_01_02.mp4", None),
        ("08-00-00.mp4", None),
        ("IMG_1234.MOV", None),
    ],
)
def test_times_in_paths(path, local):
    found, doubt = start(path)
    assert (found.local_time, found.recorded_at, doubt) == (local and datetime.fromisoformat(local), None, None)
    assert found.source == (local and "path")


@pytest.mark.parametrize(
    ("name", "local"),
    [
        ("cam-1709625600.mp4", None),
        ("1709625600000.ts", None),
        ("20240305T080000Z.mp4", None),
        ("2024-03-05_08-00-00_UTC.mp4", None),
        ("2024-03-05T09:00:00+01:00.mp4", datetime(2024, 3, 5, 9)),
        ("20240305T133000+0530.mp4", datetime(2024, 3, 5, 13, 30)),
        ("20240305T134500+0545.mp4", datetime(2024, 3, 5, 13, 45)),
        ("20240305T030000-0500.mp4", datetime(2024, 3, 5, 3)),
        ("Street - 2024-03-05 - 03.00.00-0500.mp4", datetime(2024, 3, 5, 3)),
        ("2024-03-05_03-00-00-05-00.mp4", datetime(2024, 3, 5, 3)),
        ("2024-03-05_04-30-00_-03_30.mp4", datetime(2024, 3, 5, 4, 30)),
        ("2024-03-05 3.00.00 AM GMT-5.mp4", datetime(2024, 3, 5, 3)),
        ("2024-03-05T03:00\u221205:00.mp4", datetime(2024, 3, 5, 3)),
        ("2024-03-05 13.30.00 +05.30.mp4", datetime(2024, 3, 5, 13, 30)),
        ("2024-03-05_09-00-00_UTC+1.mp4", datetime(2024, 3, 5, 9)),
        ("20240305090000+0100_20240305100000+0100.mp4", datetime(2024, 3, 5, 9)),
        ("2024-03-05/03.00.00-0500.mp4", datetime(2024, 3, 5, 3)),
        ("2024-03-05T08_00_00+00_00.mp4", None),
    ],
)
def test_an_instant_needs_no_zone(name, local):
    assert (start(name)[0].recorded_at, start(name)[0].local_time) == (datetime(2024, 3, 5, 8, tzinfo=UTC), local)
    assert start(name, "Asia/Tokyo")[0].local_time == datetime(2024, 3, 5, 17)


def test_day_or_month_first_is_not_guessed():
    found, doubt = start("05-03-2024_080000.mp4")
    assert found.local_time is None
    assert "--time-pattern" in doubt
    found, _ = start("cam7_05-03-2024_080000.mp4", pattern="%d-%m-%Y_%H%M%S")
    assert (found.local_time, found.source) == (datetime(2024, 3, 5, 8), "pattern")
    assert start("5 Mar 24/08h15.mp4", pattern="%d %b %y/%Hh%M")[0].local_time == datetime(2024, 3, 5, 8, 15)
    assert "does not match" in start("clip.mp4", pattern="%d-%m-%Y_%H%M%S")[1]


@pytest.mark.parametrize(
    ("pattern", "cause"), [("%H%M", "needs a year"), ("%Y%m%d%H%q", "%q"), ("%Y%m%d%H%m", "twice")]
)
def test_unusable_patterns(pattern, cause):
    with pytest.raises(ValueError, match=cause):
        compile_pattern(pattern)


def test_the_container_comes_last_and_only_if_its_clock_was_set():
    created = "2025-01-01T00:00:00.000000Z"
    assert start("clip.mp4", created=created)[0].source == "container"
    assert start("20240305080000.mp4", created=created)[0].source == "path"
    assert start("clip.mp4", created="1970-01-01T00:00:00Z")[0].recorded_at is None


@pytest.mark.parametrize(("name", "cause"), [("20241027013000.mp4", "twice"), ("20240331013000.mp4", "never")])
def test_the_repeated_and_the_missing_hour(name, cause):
    found, doubt = start(name, "Europe/London")
    assert (found.local_time.hour, found.recorded_at) == (1, None)
    assert cause in doubt


def test_the_local_clock_goes_back_during_a_video():
    found, _ = start("20241027003000.mp4", "Europe/London")
    assert clocks_at(found, 3600) == (datetime(2024, 10, 27, 1, 30), datetime(2024, 10, 27, 0, 30, tzinfo=UTC))
    assert clocks_at(found, 7200) == (datetime(2024, 10, 27, 1, 30), datetime(2024, 10, 27, 1, 30, tzinfo=UTC))


def test_zone_names():
    assert zone_name("europe/london") == "Europe/London"
    with pytest.raises(ValueError, match="'London' is not a time zone"):
        zone_name("London")


@pytest.mark.parametrize(
    ("root", "video", "camera"),
    [
        ("/a", "x.mp4", "default"),
        ("/a", "north/gate/x.mp4", "north/gate"),
        ("/a", "12/x.mp4", "12"),
        ("/a", "12/2024-03-05/08/x.mp4", "12"),
        ("/a", "2024-03-05/08/gate/x.mp4", "gate"),
        ("/a", "2024-03-05/101/x.mp4", "101"),
        ("/a", "2024-03-05/1001/x.mp4", "1001"),
        ("/a", "2024/03/05/gate/x.mp4", "gate"),
        ("/a", "gate/2024-03/05/x.mp4", "gate"),
        ("/a", "gate/2024-03/x.mp4", "gate"),
        ("/a", "gate/2024030508/x.mp4", "gate"),
        ("/a", "gate/05.03.2024/x.mp4", "gate"),
        ("/a", "gate/2024-03-05/001/dav/08/x.dav", "gate/001/dav"),
        ("/a/2024-03-05", "08/x.mp4", "default"),
    ],
)
def test_a_camera_is_its_folder_less_dates(root, video, camera):
    assert camera_of(video, root, ()).name == camera


RECORDERS = {
    "Hikvision recorder": {"ch01_20240305080000.mp4": "ch01", "ch02_20240305080000.mp4": "ch02"},
    "Hikvision export": {"a/D01_20240305080000.mp4": "a/D01", "a/D02_20240305080000.mp4": "a/D02"},
    "Hikvision web client": {f"2024-03-05/192.0.2.{n}_01_20240305080000000.mp4": f"192.0.2.{n}_01" for n in (1, 2)},
    "Dahua export": {f"NVR_ch{n}_main_20240305080000_20240305090000.dav": f"ch{n}" for n in (1, 2)},
    "Dahua card": {f"2024-03-05/000/dav/08/1/1/70000{n}/08.00.00-09.00.00[R][0@0][0].dav": "000/dav" for n in (1, 8)},
    "Axis": {
        f"axis-ACCC8E000001/20240305/07/20240305_07{n}109_D60B_ACCC8E000001/20240305_08/20240305_080000_25CE.mkv": (
            "axis-ACCC8E000001"
        )
        for n in (4, 5)
    },
    "Reolink card": {"gate/Mp4Record/2024-03-05/RecM01_20240305_080000_080100_0_1.mp4": "gate/Mp4Record"},
    "Reolink FTP": {f"2024/03/05/NVR_0{n}_20240305080000.mp4": f"NVR_0{n}" for n in (0, 1)},
    "UniFi Protect": {f"{name} - 2024-03-05 - 08.00.00+0100.mp4": name for name in ("Front Door", "Yard")},
    "Frigate": {f"2024-03-05/08/{name}/00.00.mp4": name for name in ("front", "back")},
    "ZoneMinder deep": {f"{n}/24/03/05/08/00/00/{n}7-video.mp4": str(n) for n in (1, 11)},
    "Blue Iris": {f"New/{name}.20240305_080000.mp4": f"New/{name}" for name in ("gate", "yard")},
}


@pytest.mark.parametrize("recorder", RECORDERS)
def test_recorders_layouts(recorder):
    cameras = RECORDERS[recorder]
    assert name_cameras(cameras, "/a", CameraIndex(())) == cameras
    assert {start(video)[0].local_time for video in cameras} == {datetime.fromisoformat(EIGHT)}


@pytest.mark.parametrize(
    "cameras",
    [
        {"1/2024-03-05/101530/101530-video.mp4": "1", "1/2024-03-05/2735/2735-video.mp4": "1", "2/9/9-video.mp4": "2"},
        {"gate/event_1/a.mp4": "gate", "gate/2024-03-05_08-00-00/a.mp4": "gate", "gate/202403/a.mp4": "gate"},
        {"north_20240305_080000/a.mp4": "north", "north_20240305_090000/a.mp4": "north"},
        {"gate/2024/3/5/080000.mp4": "gate", "gate/240306/080000.mp4": "gate", "120304/a.mp4": "120304"},
        {"cam3_a.mp4": "cam3", "CAM4.mp4": "cam4", "camera 5_20240305_080000.mp4": "camera 5", "a.mp4": "default"},
        {"gate/ch01_20240305080000.mp4": "gate", "yard/ch02_20240305080000.mp4": "yard"},  # one channel each
        {"cam_001.mp4": "default", "cam_002.mp4": "default", "march1.mp4": "default", "march2.mp4": "default"},
        {"A240305_080000_081000.265": "default", "P240305_090000_091000.265": "default"},
    ],
)
def test_what_is_a_camera_of_its_own(cameras):
    assert name_cameras(cameras, "/a", CameraIndex(())) == cameras


def test_cameras_keep_the_names_that_an_output_or_the_user_gave_them():
    new = ["gate/ch01_20240306080000.mp4", "gate/ch02_20240306080000.mp4"]
    named = name_cameras(new, "/a", CameraIndex(()), {"gate/ch01_20240305080000.mp4": "gate"})
    assert list(named.values()) == ["gate", "gate/ch02"]
    assert set(name_cameras(new, "/a", CameraIndex([Camera("gate")])).values()) == {"gate"}


@given(st.lists(st.sampled_from(["a", "a/b", "a*", "*b.mp4", "**/b.mp4", "[ab]/?.mp4", "a/b.mp4", "*/*"]), max_size=5))
def test_the_first_camera_that_matches_gets_the_video(globs):
    index = CameraIndex([Camera(str(position), (glob,)) for position, glob in enumerate(globs)])
    for video in ("a/b.mp4", "ab.mp4", "b/c.mp4", "a/b/b.mp4", "c.mp4"):
        takes = [any(re.match(glob_translate(each), video) for each in (glob, f"{glob}/**")) for glob in globs]
        assert getattr(index.claimant(video), "name", None) == (str(takes.index(True)) if any(takes) else None)


def test_paths_in_another_zone_than_the_street():
    path, zone = "/a/2024-03-05/17/street/06.56.mp4", "America/Los_Angeles"
    found, doubt = find_start(path, zone, None, None, "UTC")
    assert (found.local_time, doubt) == (datetime(2024, 3, 5, 9, 6, 56), None)
    assert found.recorded_at == find_start(path, None, None, None, "UTC")[0].recorded_at
    assert found.recorded_at == datetime(2024, 3, 5, 17, 6, 56, tzinfo=UTC)
    assert "--path-timezone UTC" in find_start(path, zone, None, None)[1]


def test_a_two_digit_year_at_either_end_is_not_guessed():
    assert "2015-03-24 or 2024-03-15" in start("24-03-15/080000.mp4")[1]


def test_the_cameras_file(tmp_path):
    text = '[Camera.junction]\nMatch = ["ch1_*", "old\\\\junction/"]\ntimezone = "europe/london"\n'
    text += "lines.north = [[1, 4], [18, 4]]\n[camera.gate]\nmasks.sky = [[0, 0], [9, 0], [9, 2]]\n"
    (tmp_path / "c.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    cameras = read_cameras(f"{tmp_path}/c.toml")
    names = [camera_of(video, "/a", cameras).name for video in ("ch1_a.mp4", "old/junction/1/a.mp4", "x/ch1_a.mp4")]
    assert names == ["junction", "junction", "x"]
    assert cameras[0].timezone == "Europe/London"
    assert camera_of("gate/a.mp4", "/a", cameras).masks == (((0, 0), (9, 0), (9, 2)),)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[camera.a]\ntimzone = 'UTC'", "camera.a.timzone: no such key"),
        ("[camera.a]\ntimezone = 'Mars'", "'Mars' is not a time zone"),
        ("[camera.a]\nmatch = 5", "5 is not text"),
        ("[camera.a]\nmasks.x = [[0, 0], [1, 1]]", "x is not 3 or more"),
        ("[camera.a]\nmasks = [[0, 0]]", "needs a name"),
        ("[camera.a]\nrate = 0", "frames a second"),
        ("[cameras.a]", "'cameras' is not a section"),
        ("[camera.a]\nmatch = ", "not valid TOML"),
    ],
)
def test_mistakes_in_the_cameras_file(tmp_path, text, cause):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(UsageError, match=f"c.toml.*{cause}"):
        read_cameras(f"{tmp_path}/c.toml")


def test_a_box_is_masked_by_its_centre():
    notched = ((0, 0), (30, 0), (30, 30), (15, 10), (0, 30))
    boxes = np.array([[-50, -50, 60, 60], [14, 24, 16, 26], [26, 18, 30, 22], [20, 0, 60, 10]])
    assert is_masked(boxes, Camera("c", masks=(notched,)), np.array([64, 48])).tolist() == [True, False, True, False]
    drawn_on_half = Camera("c", masks=(notched,), size=(64, 48))
    assert is_masked(2 * boxes, drawn_on_half, np.array([128, 96])).tolist() == [True, False, True, False]


@pytest.mark.parametrize(
    ("path", "seconds"),
    [
        ("gate_20240305081000_20240305082000.mp4", 600),
        ("A231130_171422_171436.265", 14),
        ("2024-03-05_08.00-09.00.mp4", 3600),
        ("20240305_0800-1800.mp4", 36_000),
        ("20240305_235500_000500.mp4", 600),
        ("2024-03-05 22.00.00 to 2024-03-07 06.00.00.mp4", 32 * 3600),
        ("2024-03-05T08-00-00Z_2024-03-05T08-10-00Z.mp4", 600),
        ("2024-03-05-08-00-00-08-10-00.mp4", 600),
        ("Yard 3-5-2024, 11.21.12pm GMT-4 - 3-5-2024, 11.25.12pm GMT-4.mp4", 240),
        ("1709625600000_1709626200000.mp4", 600),
        ("2024-03-05/001/dav/08/08.15.20-08.16.20[M][0@0][0].dav", 60),
        ("2024-03-05/RecM01_20240305_080000_080100_0_1.mp4", 60),
        ("2024-03-05/080000-081000.mp4", 600),
        ("20240305_080000.mp4", None),
        ("2024-03-05 03.00.00-0500.mp4", None),
        ("20240305_080000_000001.mp4", None),
        ("20240305_080000_123456.mp4", None),
        ("20240305233000_000123.MP4", None),
        ("20240305_080000_0900.mp4", None),
        ("202403050800_1920x1080.ts", None),
        ("2024-03-05_08-00-00_01_02_03.mp4", None),
        ("2024-03-05_08-00-00_10.10.10.20.mp4", None),
        ("20240305_080000_exported_20240306_101500.mp4", None),
        ("20240305_0800-0900_part2.mp4", None),
        ("000100-000200.mp4", None),
    ],
)
def test_the_length_that_a_name_states(path, seconds):
    assert getattr(length_in_name(f"/a/{path}"), "seconds", None) == seconds

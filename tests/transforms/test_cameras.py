from datetime import UTC, datetime

import numpy as np
import pytest

from streetgrid.schemas.errors import UsageError
from streetgrid.transforms.cameras.clock import clocks_at, find_start, zone_name
from streetgrid.transforms.cameras.file import camera_of, is_masked, read_cameras
from streetgrid.transforms.cameras.spellings import compile_pattern

EIGHT = "2024-03-05 08:00:00"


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
        ("2020-01-01/20240305080000.mp4", EIGHT),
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
    assert is_masked(boxes, [notched]).tolist() == [True, False, True, False]

"""Streams that are easy to misread: fields, clocks that run fast or slow, and tags that turn the picture."""

import json
import shutil

import pytest

from support.commands import all_rows, analysed, rows, streetgrid
from support.fields import write_interlaced
from support.footage import remux, set_display, write_video

LOW = ("--min-score", 0.05)
# The car moves 2 pixels a frame, and a pixel is 0.1 m, so it drives at 0.72 km/h for each frame a second.
KMH_PER_FPS = 0.72
GROUND = ", ".join(f"{{ pixel = [{x}, {y}], metres = [{x / 10}, {-y / 10}] }}" for x in (0, 150) for y in (0, 90))
DOUBT = "the video's clock is in doubt, so its times may be wrong, and it gives no speeds"
needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="the ffmpeg program makes these files")


@pytest.fixture
def survey(run, out, tmp_path):
    """Runs and counts with these keys of the camera, and returns each car's speed and each interval's warning."""

    def survey(keys="", *options):
        shapes = f"lines.gate = [[80, 0], [80, 96]]\nground = [{GROUND}]"
        (tmp_path / "cameras.toml").write_text(f"[camera.default]\n{shapes}\n{keys}")
        assert run(*LOW, "--cameras", tmp_path / "cameras.toml", *options) == streetgrid("count", out) == 0
        speeds = rows(out, "crossings", "speed_kmh", "WHERE label = 'car' ORDER BY video")
        warnings = rows(out, "counts", "any_value(warning)", "GROUP BY interval_start ORDER BY interval_start")
        return [speed for (speed,) in speeds], [warning for (warning,) in warnings]

    return survey


def at(*rates):
    return [rate and pytest.approx(KMH_PER_FPS * rate, rel=0.05) for rate in rates]


def messages(out):
    return " ".join(message for (message,) in rows(out, "errors", "message"))


def with_sound(path, seconds, *options, frames=50):
    silent = write_video(path.parent.parent / f"silent-{path.stem}.mp4", frames)
    return remux(silent, path, *options, "-f", "lavfi", "-i", f"sine=r=48000:d={seconds}")


def test_consecutive_files_in_field_pictures_are_all_counted(survey, videos, out):
    for number in range(3):
        write_interlaced(videos / f"20240305_0800{5 * number:02}.mts", 50, stamps_each_field=False, seed=number)
    assert survey() == (at(10, 10, 10), [None])
    assert rows(out, "videos", "DISTINCT status, frames, duration_s") == [("ok", 50, pytest.approx(5))]
    assert messages(out) == ""


@pytest.mark.parametrize("extension", ["mp4", "ts"])
def test_a_time_lapse_gives_no_speed_until_its_rate_is_given(survey, videos, out, extension):
    write_video(videos / f"20240305080000_20240305080010.{extension}", 50)
    write_video(videos / "20240305090000_20240305090005.mp4", 50)
    assert survey() == (at(None, 10), [DOUBT, None])
    assert "last 5.0 s at 10 frames a second, but its name says 10.0 s" in messages(out)
    assert "`rate = 5`" in messages(out)
    assert rows(out, "tracks", "count(ground_x_m) > 0, count(speed_kmh)", "WHERE video LIKE '2024030508%'") == [
        (True, 0)
    ]

    assert survey("rate = 20") == (at(None, 10), [DOUBT, None])  # which the name contradicts too
    assert survey("rate = 5", "--segment-seconds", 2) == (at(5, 10), [None, None])
    assert rows(out, "videos", "duration_s") == [(pytest.approx(5),), (pytest.approx(10),)]
    assert (
        streetgrid("render", out, "--video", f"20240305080000_20240305080010.{extension}", "--output", out / "a.jpg")
        == 0
    )
    assert survey() == (at(None, 10), [DOUBT, None])


@needs_ffmpeg
@pytest.mark.parametrize(("name", "true_fps"), [("a.mp4", 5), ("a.mkv", 5), ("a.ts", 5), ("a.avi", 5), ("a.mp4", 20)])
def test_sound_of_another_length_puts_the_clock_in_doubt(survey, videos, out, name, true_fps):
    with_sound(videos / name, 50 / true_fps)
    assert survey() == ([None], [DOUBT])
    assert "but its sound says" in messages(out)
    assert survey("", "--rate", true_fps) == (at(true_fps), [None])
    assert messages(out) == ""


@needs_ffmpeg
def test_ordinary_files_are_not_doubted(run, videos, out):
    with_sound(videos / "a little longer.mp4", 5.4)
    with_sound(videos / "switched off.mkv", 1)
    with_sound(videos / "switched on.ts", 2, "-itsoffset", "3")
    with_sound(videos / "the name agrees 20240305_080000_080005.mp4", 10)
    (videos / "restarted.ts").write_bytes(2 * with_sound(videos / "once.ts", 5).read_bytes())
    write_video(videos / "rounded 20240305_090000_090006.mp4", 45)
    write_video(videos / "paused 20240305_100000_100020.mp4", pts=[*range(20), *range(180, 200)])
    whole = write_video(videos / "cut 20240305_110000_110010.mkv", 100)
    whole.write_bytes(whole.read_bytes()[: whole.stat().st_size // 3])
    assert run() == 0
    assert rows(out, "errors", "video, message", "WHERE stage = 'time'") == []


def test_a_guessed_rate_gives_no_speed(survey, videos):
    write_video(videos / "a.mjpeg", 50, "mjpeg", pixel_format="yuvj420p", format="mjpeg")
    assert survey() == ([None], [DOUBT])
    assert survey("rate = 10") == (at(10), [None])


def test_a_rate_that_is_not_applied_says_so_and_can_be_forced(survey, videos, out):
    write_video(videos / "20240305_080000.mp4", 50)
    assert survey("rate = 5") == (at(10), [None])
    assert "the rate of 5 is not applied to 1 of the videos of the camera 'default'" in messages(out)
    assert survey("rate = 5\nforce_rate = true") == (at(5), [None])
    assert messages(out) == ""
    assert survey() == (at(10), [None])


def test_a_forced_rate_can_confirm_a_clock_with_no_decoding(survey, videos, out, tmp_path):
    write_video(videos / "20240305_080000_090000.mp4", 50)
    assert survey() == ([None], [DOUBT])
    with (tmp_path / "cameras.toml").open("a") as file:
        file.write("rate = 10\nforce_rate = true")
    assert streetgrid("count", out) == 0
    assert "until you repeat streetgrid run" in messages(out)
    observations = sorted(out.glob("_streetgrid/*/observations/*/*"))
    assert survey("rate = 10\nforce_rate = true") == (at(10), [None])
    assert sorted(out.glob("_streetgrid/*/observations/*/*")) == observations


@pytest.mark.parametrize(
    "correct",
    [
        lambda path: set_display(path, 2),
        lambda path: set_display(path, 0, is_flipped=True),
        lambda path: set_display(path, 2, is_flipped=True),
        pytest.param(
            lambda path: remux(path, path.with_name("b.mp4"), "-aspect", "10:3").replace(path), marks=needs_ffmpeg
        ),
    ],
    ids=["half a turn", "mirrored", "upside down", "wide pixels"],
)
def test_a_corrected_tag_is_analysed_anew(run, videos, out, tmp_path, refusal, correct):
    path = write_video(videos / "a.mp4", 10)
    assert run() == 0
    correct(path)
    assert "has changed since" in refusal(streetgrid("render", out, "--output", tmp_path / "a.jpg"))
    assert run() == run(output=tmp_path / "clean") == 0
    assert analysed(out) == 10
    assert all_rows(out) == all_rows(tmp_path / "clean")
    assert streetgrid("render", out, "--output", tmp_path / "a.jpg") == 0


def test_of_an_earlier_releases_videos_only_the_misread_ones_are_analysed_again(run, videos, out):
    write_video(videos / "plain.mp4", 5)
    set_display(write_video(videos / "turned.mp4", 10), 1)
    set_display(write_video(videos / "mirrored.mp4", 20), 0, is_flipped=True)
    assert run() == 0
    before = all_rows(out)
    # Make it what that release stored, whose keys said nothing of tags.
    (file,) = out.glob("_streetgrid/*/catalog.json")
    catalog = json.loads(file.read_text())
    for version in (entry["latest"] for entry in catalog["entries"].values()):
        key, version["key"] = version["key"], "-".join(version["key"].split("-")[:2])
        del version["probe_method"]
        catalog["segments"][version["key"]] = catalog["segments"].pop(key)
        (file.parent / "observations" / key).rename(file.parent / "observations" / version["key"])
    file.write_text(json.dumps(catalog))
    assert (run(), analysed(out), all_rows(out)) == (0, 20, before)
    assert (run(), analysed(out)) == (0, 0)

"""Streams that are easy to misread: fields, clocks that run fast or slow, and tags that turn the picture."""

import json
import shutil
import subprocess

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


def as_the_last_release_stored_it(out):
    """Its keys said nothing of tags, and its records nothing of doubts."""
    (file,) = out.glob("_streetgrid/*/catalog.json")
    catalog = json.loads(file.read_text())
    for version in (entry["latest"] for entry in catalog["entries"].values()):
        key, version["key"] = version["key"], "-".join(version["key"].split("-")[:2])
        del version["probe_method"], version["was_clock_doubted"]
        catalog["segments"][version["key"]] = catalog["segments"].pop(key)
        (file.parent / "observations" / key).rename(file.parent / "observations" / version["key"])
    file.write_text(json.dumps(catalog))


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
    with_sound(videos / "switched off.mkv", 0.5)
    with_sound(videos / "switched on.ts", 2, "-itsoffset", "3")
    with_sound(videos / "the name agrees 20240305_080000_080005.mp4", 10)
    (videos / "restarted.ts").write_bytes(2 * with_sound(videos / "once.ts", 5).read_bytes())
    write_video(videos / "rounded 20240305_090000_090006.mp4", 45)
    write_video(videos / "paused 20240305_100000_100020.mp4", pts=[*range(20), *range(180, 200)])
    for name, kind in {"mkv": {}, "avi": {}, "mp4": {"container_options": {"movflags": "faststart"}}}.items():
        whole = write_video(videos / f"cut {name} 20240305_110000_110010.{name}", 100, **kind)
        whole.write_bytes(whole.read_bytes()[: whole.stat().st_size // 3])
    assert run() == 0
    assert rows(out, "errors", "video, message", "WHERE stage = 'time'") == []


def test_a_guessed_rate_gives_no_speed(survey, videos, out):
    write_video(videos / "a.mjpeg", 50, "mjpeg", pixel_format="yuvj420p", format="mjpeg")
    assert survey() == ([None], [DOUBT])
    as_the_last_release_stored_it(out)
    assert (streetgrid("count", out), rows(out, "crossings", "DISTINCT speed_kmh")) == (0, [(None,)])
    assert survey("rate = 10") == (at(10), [None])


def test_a_rate_that_is_not_applied_says_so_and_can_be_trusted(survey, videos, out):
    write_video(videos / "20240305_080000.mp4", 50)
    assert survey("rate = 5") == (at(10), [None])
    assert "keeps the times of 20240305_080000.mp4, since nothing contradicts them" in messages(out)
    assert survey('rate = 5\ntrust = "rate"') == (at(5), [None])
    assert messages(out) == ""
    assert survey('rate = 1.25\ntrust = "rate"')[0] == at(1.25)
    assert survey() == (at(10), [None])


def test_trusted_timestamps_end_a_doubt_with_no_decoding(survey, videos, out, tmp_path):
    write_video(videos / "20240305_080000_090000.mp4", 50)
    write_video(videos / "20240305_090000.mp4", pts=range(0, 100, 2))
    assert survey()[0] == at(None, 5)
    with (tmp_path / "cameras.toml").open("a") as file:
        file.write('trust = "timestamps"')
    assert streetgrid("count", out) == 0
    assert "takes effect only in streetgrid run" in messages(out)
    observations = sorted(out.glob("_streetgrid/*/observations/*/*"))
    assert (survey('trust = "timestamps"')[0], messages(out)) == (at(10, 5), "")
    assert sorted(out.glob("_streetgrid/*/observations/*/*")) == observations
    assert survey()[0] == at(None, 5)


@needs_ffmpeg
def test_no_doubt_is_hidden_by_damage_by_a_copy_or_by_sound_that_is_stamped_fast_too(run, videos, out, tmp_path):
    for path in (write_video(videos / "20240305_080000_080100.mkv", 50), with_sound(videos / "cut.mkv", 10)):
        path.write_bytes(path.read_bytes()[:-3000])
    shutil.copy(write_video(videos / "20240305_090000_090100.mp4", 50), videos / "20240305_090000.mp4")
    both = ["ffmpeg", "-v", "error", "-itsscale", "0.5", "-i", with_sound(tmp_path / "in/a.mp4", 5), "-c", "copy"]
    subprocess.run([*both, videos / "both.mp4"], check=True)
    assert run() == 0
    doubted = rows(out, "errors", "video", "WHERE stage = 'time' ORDER BY ALL")
    assert doubted == rows(out, "frames", "DISTINCT video")
    assert len(doubted) == 4


@needs_ffmpeg
def test_a_rate_mends_a_fast_clock_that_restarts(survey, videos, out, tmp_path):
    """The stream's header states the true rate, so its length was estimated rightly while its times were wrong."""
    fast = remux(write_video(tmp_path / "a.mp4", 25), tmp_path / "a.ts", "-bsf:v", "setts=ts=TS/2")
    (videos / "20240305_080000_080020.ts").write_bytes(8 * fast.read_bytes())
    assert survey()[1] == [DOUBT]
    survey("rate = 10")
    assert (rows(out, "frames", "max(time_s)"), messages(out)) == ([(pytest.approx(19.9),)], "")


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
    as_the_last_release_stored_it(out)
    assert (run(), analysed(out), all_rows(out)) == (0, 20, before)
    assert (run(), analysed(out)) == (0, 0)

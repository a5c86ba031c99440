import av
import cv2
import numpy as np
import pytest

from streetgrid.transforms.rendering.draw import Canvas
from support.commands import streetgrid
from support.footage import write_video
from support.tracks import Box, replace_detections, write_cameras


@pytest.fixture
def analysed(run, videos, out, capsys):
    write_video(videos / "north/-a 'b'.mp4", 60, options={"crf": "1"})
    assert run("--min-score", 0.05, "--fps", 5) == 0
    capsys.readouterr()
    return out


def test_a_stretch_as_h264_with_running_counts(analysed, tmp_path, monkeypatch):
    cameras = write_cameras(tmp_path / "c.toml", "north", lines={"west": [[50, 0], [50, 96]]})
    legends, legend = [], Canvas.legend
    monkeypatch.setattr(Canvas, "legend", lambda canvas, lines: legends.append(lines) or legend(canvas, lines))
    assert streetgrid("count", analysed, "--cameras", cameras) == 0
    target = tmp_path / "a:b %d.mp4"
    assert streetgrid("render", analysed, "--video", "north/-a 'b'.mp4", "--output", target, "--start", "0:01") == 0
    with av.open(target.open("rb")) as container:
        stream = container.streams.video[0]
        decoder = stream.codec_context
        assert (decoder.name, decoder.pix_fmt, decoder.width, stream.frames) == ("h264", "yuv420p", 960, 25)
        assert container.duration == 5 * av.time_base
    assert target.read_bytes().index(b"moov") < target.read_bytes().index(b"mdat")  # it plays as it downloads
    assert legends[0] == ["1.0 s", "west, left: 0", "west, right: 0"]
    assert legends[-1] == ["5.8 s", "west, left: 1 person", "west, right: 1 car"]

    write_cameras(cameras, "north", lines={"west": [[60, 0], [60, 96]]})
    assert streetgrid("render", analysed, "--output", target, "--start", 5) == 0
    assert legends[-1] == ["5.8 s"]  # the stored crossings are of another line


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".mp4"])
def test_every_detection_is_blurred_unless_told(analysed, run, tmp_path, suffix):
    replace_detections(analysed, [Box(0, 0, "person", (30, 25, 150, 58))])  # on noise, and too brief for a track
    assert run() == 0

    def grain(*options):
        target = tmp_path / f"a{suffix}"
        assert streetgrid("render", analysed, "--output", target, *options) == 0
        with av.open(target) as container:
            picture = next(container.decode(video=0)).to_ndarray(width=160, height=96, format="gray")
        return picture[30:45, 78:96].std()

    assert grain() < grain("--no-blur") / 2


def test_a_frame_with_a_grid_is_in_the_videos_own_pixels(analysed, videos, tmp_path):
    assert streetgrid("render", analysed, "--video", videos / "north/-a 'b'.mp4", "--output", tmp_path / "a.png") == 0
    row = cv2.imread(tmp_path / "a.png")[93].min(axis=1)
    assert (len(row), np.flatnonzero(row > 120).tolist()) == (160, [25, 50, 75, 100, 125, 150])


def test_refusals(analysed, videos, tmp_path, refusal, monkeypatch):
    def render(*options, output=tmp_path / "a.mp4"):
        return refusal(streetgrid("render", analysed, "--output", output, *options))

    assert "the nearest names are north/-a 'b'.mp4" in render("--video", "north/a.mp4")
    assert "no analysed frame at 7 s; it lasts 6 s" in render("--start", 7)
    assert "ends in .mp4, .png or .jpg" in render(output=tmp_path / "a.avi")
    (tmp_path / "link").symlink_to(videos)
    theirs = [tmp_path / "link/north/-a 'b'.mp4", write_video(videos / "not analysed.mp4", 2), tmp_path / "photo.png"]
    theirs[-1].write_bytes(b"mine")
    for path in theirs:
        before = path.read_bytes()
        assert "render did not write it" in render(output=path)
        assert path.read_bytes() == before
    (videos / "north/-a 'b'.mp4").touch()
    assert streetgrid("render", analysed, "--output", tmp_path / "touched.jpg") == 0
    write_video(videos / "north/-a 'b'.mp4", 10)
    assert "has changed since it was analysed" in render()
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "apt install ffmpeg" in render()

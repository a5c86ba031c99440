import shutil
import socket
import subprocess
from itertools import pairwise

import av
import numpy as np
import pytest

from streetgrid.models.images import resize
from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.fit import Fit
from streetgrid.schemas.video import Pace
from streetgrid.transforms.observing.planning import cut
from streetgrid.transforms.video import container
from streetgrid.transforms.video.decode import SegmentDecoder
from streetgrid.transforms.video.errors import Unreadable
from streetgrid.transforms.video.listing import Archive
from streetgrid.transforms.video.probe import probe
from streetgrid.transforms.video.scale import Scaler
from support.blobs import FIT
from support.fields import write_interlaced
from support.footage import OPEN_GOPS, picture, remux, set_display, write_video

HEVC = {"x265-params": "keyint=10:min-keyint=10:scenecut=0:bframes=3:open-gop=1:log-level=none:pools=none"}
KINDS = {
    "closed.mp4": {},
    "open.mp4": {"options": OPEN_GOPS},
    "open.mkv": {"options": OPEN_GOPS},
    "open.ts": {"options": OPEN_GOPS},
    "open.flv": {"options": OPEN_GOPS},
    "open.avi": {"options": OPEN_GOPS},
    "open.264": {"options": OPEN_GOPS, "format": "h264"},
    "open.ps": {"options": OPEN_GOPS, "format": "vob"},
    "refresh.mp4": {"options": {"x264-params": "keyint=10:intra-refresh=1:bframes=0:scenecut=0"}},
    "interlaced.mts": {"options": {"x264-params": "keyint=10:tff=1"}},
    "ten-bit.mkv": {"pixel_format": "yuv422p10le"},
    "hevc.mp4": {"codec": "libx265", "options": HEVC},
    "hevc.ts": {"codec": "libx265", "options": HEVC},
    "mpeg2.mpg": {"codec": "mpeg2video", "options": {"g": "9", "bf": "2"}},
    "mpeg4.avi": {"codec": "mpeg4", "options": {"g": "9", "bf": "2"}},
    "full-range.avi": {"codec": "mjpeg", "pixel_format": "yuvj420p"},
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"g": "10", "deadline": "realtime"}},
    "wmv.wmv": {"codec": "wmv2"},
    "rgb.mkv": {"codec": "ffv1", "pixel_format": "bgr0"},
}
RAW_RGB = ("-f", "rawvideo", "-pix_fmt", "rgb24")
needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="the ffmpeg program makes these files")


def decode(path, seconds=1e9, fps=None):
    found = probe(str(path))
    spans = (found.segment(str(path), *ends, fps) for ends in cut(found, 0, len(found.pts), seconds))
    decoders = [SegmentDecoder(segment, FIT) for segment in spans]
    frames = [frame for decoder in decoders for frame in decoder]
    assert [found.damage, *(decoder.damage for decoder in decoders)] == [None] * (1 + len(decoders))
    return frames


def exactly(frames):
    return [(frame.frame_index, frame.time_s, frame.pixels.tobytes()) for frame in frames]


def looks_like(frame, image):
    return np.abs(frame.pixels.astype(int) - image).mean() < 7


@pytest.mark.parametrize("name", KINDS)
def test_every_frame_comes_once_at_any_segment_length_and_sampling(tmp_path, name):
    path = write_video(tmp_path / name, 45, **KINDS[name])
    whole = decode(path)
    assert [frame.frame_index for frame in whole] == list(range(45))
    assert [frame.time_s for frame in whole] == pytest.approx(np.arange(45) / 10, abs=1e-3)
    assert all(looks_like(frame, picture(frame.frame_index)) for frame in whole)
    assert exactly(decode(path, seconds=1)) == exactly(whole)
    for seconds in (1, 1e9):
        assert exactly(decode(path, seconds, fps=2)) == exactly(whole[::5])
        assert exactly(decode(path, seconds, fps=0.4)) == exactly(whole[::25])


@needs_ffmpeg
@pytest.mark.parametrize("name", ["a.mts", "b.mp4", "b.mkv", "b.264"])
@pytest.mark.parametrize("stamps_each_field", [True, False])
@pytest.mark.parametrize("in_fields", [lambda _: True, lambda index: index % 7 > 3], ids=["all", "some"])
def test_two_fields_are_one_frame(tmp_path, name, stamps_each_field, in_fields):
    whole = write_interlaced(tmp_path / "whole.mts", in_fields=lambda _: False)
    expected = decode(whole)
    assert all(looks_like(frame, picture(index)) for index, frame in enumerate(expected))
    write_interlaced(tmp_path / "a.mts", 30, in_fields, stamps_each_field)
    if name != "a.mts":
        remux(tmp_path / "a.mts", tmp_path / name)
    found = probe(str(path := tmp_path / name))
    assert (len(found.pts), found.duration_s) == (30, pytest.approx(3))
    assert found.content == probe(str(tmp_path / "a.mts")).content
    for seconds in (1, 1e9):
        assert exactly(decode(path, seconds)) == exactly(expected)
        assert exactly(decode(path, seconds, fps=2)) == exactly(expected[::5])


@pytest.mark.parametrize("is_flipped", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_a_picture_is_turned_and_mirrored_as_its_tag_says(tmp_path, turns, is_flipped):
    path = set_display(write_video(tmp_path / "a.mp4", 3, seed=0), turns, is_flipped)
    # The tag turns the picture first, and then flips it from left to right.
    shown = np.rot90(picture(0), turns)[:, :: -1 if is_flipped else 1]
    found, fit = probe(str(path)), Fit("stretch", *shown.shape[1::-1])
    first = next(iter(SegmentDecoder(found.segment(str(path), 0, 3), fit, pace=Pace(None))))
    assert first.size == (found.width, found.height) == shown.shape[1::-1]
    assert looks_like(first, shown)
    if shutil.which("ffmpeg"):
        played = subprocess.check_output(["ffmpeg", "-v", "error", "-i", path, *RAW_RGB, "-"])
        assert looks_like(first, np.frombuffer(played, np.uint8).reshape(3, *shown.shape)[0])


def test_a_stamp_on_the_wrong_frame_of_a_program_stream_shifts_no_time(tmp_path):
    slipped = 0
    for seed in range(0, 3000, 100):
        path = write_video(tmp_path / "a.ps", 45, seed=seed, **KINDS["open.ps"])
        with av.open(path) as video:
            stamps = [packet.dts for packet in video.demux(video=0) if packet.dts is not None]
        slipped += len(set(stamps)) < len(stamps)
        assert [frame.time_s for frame in decode(path)] == pytest.approx(list(np.arange(45) / 10), abs=1e-3)
    assert slipped


@pytest.mark.parametrize("size", [(100, 60), (33, 50), (21, 11)])
@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuvj422p"])
def test_shrinking_gives_what_ffmpeg_would(size, pixel_format):
    image = resize(np.random.default_rng(0).integers(0, 256, (3, 4, 3), np.uint8), (161, 97))
    frame = av.VideoFrame.from_ndarray(image).reformat(format=pixel_format, dst_colorspace="ITU709")
    theirs = frame.reformat(*size, interpolation="AREA").to_ndarray(format="rgb24")
    assert abs(Scaler(Fit("stretch", *size))(frame, 1).astype(int) - theirs).mean() < 2


def test_the_loop_filter_is_skipped_only_where_its_errors_stay_small(tmp_path, monkeypatch):
    def pixels(path, pace, seconds=1e9):
        found = probe(str(path))
        segments = (found.segment(str(path), *ends) for ends in cut(found, 0, len(found.pts), seconds))
        return [frame.pixels.tobytes() for each in segments for frame in SegmentDecoder(each, FIT, pace=pace)]

    near, far = (
        write_video(tmp_path / f"{keyint}.mp4", 70, options={"x264-params": f"keyint={keyint}:scenecut=0:crf=35"})
        for keyint in (10, 70)
    )
    tracked, per_frame = Pace(10), Pace(np.inf)
    assert pixels(near, tracked) == pixels(near, None)  # it is too small to be shrunk
    monkeypatch.setattr("streetgrid.schemas.video.LEAST_UNFILTERED", 0)
    assert pixels(near, tracked, 1) == pixels(near, tracked) != pixels(near, per_frame) == pixels(near, None)
    assert pixels(far, tracked) == pixels(far, None)


def test_segments_start_at_keyframes(tmp_path):
    found = probe(str(write_video(tmp_path / "a.mp4", 45, options=OPEN_GOPS)))
    assert list(cut(found, 0, 45, 2)) == [(0, 20), (20, 40), (40, 45)]
    assert list(cut(found, 10, 30, 0.01)) == [(10, 20), (20, 30)]


def test_time_comes_from_timestamps(tmp_path):
    path = write_video(tmp_path / "a.mkv", pts=[500, 501, 503, 504, 530, 531])
    assert [frame.time_s for frame in decode(path)] == pytest.approx([0, 0.1, 0.3, 0.4, 3, 3.1])
    assert [frame.frame_index for frame in decode(path, fps=1)] == [0, 4]


def test_a_clock_that_restarts_keeps_every_frame(tmp_path):
    part = write_video(tmp_path / "a.ts", 20).read_bytes()
    (tmp_path / "twice.ts").write_bytes(part + part)
    frames = decode(tmp_path / "twice.ts", seconds=1)
    assert [frame.frame_index for frame in frames] == list(range(40))
    assert all(later.time_s - earlier.time_s == pytest.approx(0.1) for earlier, later in pairwise(frames))


def test_tags_need_not_be_utf_8(tmp_path):
    path = write_video(tmp_path / "a.mkv", 5, metadata={"title": "Hauptstrasse"})
    path.write_bytes(path.read_bytes().replace(b"Hauptstrasse", "Hauptstraße ".encode("latin-1")))
    assert len(decode(path)) == 5


def test_a_single_frame(tmp_path):
    assert [frame.time_s for frame in decode(write_video(tmp_path / "a.mp4", 1))] == [0]


@needs_ffmpeg
@pytest.mark.parametrize(
    "options",
    [
        "-f lavfi -i anullsrc -i a.mp4 -map 0 -map 1 -shortest -c:v copy",
        "-i a.mp4 -vf scale=out_range=full:out_color_matrix=bt709 -color_range pc -colorspace bt709 -crf 5",
        "-i a.mp4 -vf scale=80:96,setsar=2 -crf 5",
    ],
    ids=["audio first", "full-range BT.709", "wide pixels"],
)
def test_other_forms_look_the_same(tmp_path, options):
    plain = decode(write_video(tmp_path / "a.mp4", 5))
    subprocess.run(["ffmpeg", "-v", "error", *options.split(), "b.mkv"], cwd=tmp_path, check=True)
    for first, second in zip(plain, decode(tmp_path / "b.mkv"), strict=True):
        assert np.abs(first.pixels.astype(int) - second.pixels).mean() < 3


def test_playlists_and_scripts_open_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "real.ts")
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{}\n#EXT-X-ENDLIST\n"
        for text in (
            playlist.format(url),
            playlist.format(tmp_path / "real.ts"),
            "ffconcat version 1.0\nfile real.ts\n",
        ):
            for name in ("a.mp4", "a.m3u8"):
                (tmp_path / name).write_text(text)
                with pytest.raises(Unreadable, match="playlist or a script"):
                    probe(f"{tmp_path}/{name}")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_picture_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(container, "MAX_PIXELS", 100 * 100)
    with pytest.raises(Unreadable, match="160x96 is past the limit"):
        probe(str(write_video(tmp_path / "a.mp4", 1)))


def listed(location, output=None):
    files = list(Archive.of(str(location)).files(output))
    return [file.name for file in files if file], files.count(None)


def test_listing(tmp_path):
    videos = ["a/1.DAV", "a/b/2.Mts", "c[1]/é 50%.265"]
    for name in (*videos, "a/1.srt", "a/._1.mp4", ".trash/x.mp4", "out/x.mp4"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a/b/loop").symlink_to(tmp_path)
    assert listed(tmp_path, f"{tmp_path}/out") == (videos, 4)
    assert listed(tmp_path / "c[1]") == listed(tmp_path / videos[2]) == (["é 50%.265"], 0)
    assert listed(f"file://{tmp_path}/*/*.DAV")[0] == ["a/1.DAV"]
    assert listed(tmp_path / "c[1]/*.265")[0] == ["é 50%.265"]
    with pytest.raises(UsageError, match="does not exist"):
        listed(tmp_path / "absent")

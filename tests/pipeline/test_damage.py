"""Files as recorders leave them."""

import random

import av
import numpy as np
import pytest

from support import DATA, needs_data
from support.commands import all_rows, rows, streetgrid
from support.footage import OPEN_GOPS, write_video

FRAMES = 60
# With B-frames, x264's macroblock tree gives other bytes from run to run on some processors, and so other damage.
REPEATABLE = {"x264-params": f"{OPEN_GOPS['x264-params']}:mbtree=0"}
SOUND = {
    "a.mp4": {"options": REPEATABLE, "container_options": {"movflags": "frag_keyframe+empty_moov"}},
    "b.mp4": {"options": REPEATABLE},
    "c.mkv": {"options": REPEATABLE},
    "d.ts": {"options": REPEATABLE},
    "e.avi": {"codec": "mpeg4"},
    "f.264": {"format": "h264"},
}
ODD = {  # frames, last time, status
    "plain.mp4": (100, 3.96, "ok"),
    "late-start.ts": (100, 3.96, "ok"),
    "no-timestamps.h264": (100, 3.96, "ok"),
    "variable-rate.mkv": (60, 3.8, "ok"),
    "edit-list.mp4": (62, 2.44, "ok"),
    "rotated.mp4": (100, 3.96, "ok"),
    "wide-pixels.mp4": (100, 3.96, "ok"),
    "size-change.ts": (100, 3.96, "ok"),
    "bare-jpegs.avi": (25, 0.96, "ok"),
    "cut-short.mp4": (50, 1.96, "damaged"),
    "hole.mp4": (95, 3.96, "damaged"),
    "no-index.mp4": (0, None, "unreadable"),
    "empty.mp4": (0, None, "unreadable"),
    "dvr.avi": (59, 4.83, "ok"),
    "A231130_171422_171436.265": (175, 13.92, "ok"),
}


def frames_that_ffmpeg_gets(path):
    count = 0
    try:
        with av.open(path) as container:
            for _ in container.decode(video=0):
                count += 1
    except (av.FFmpegError, IndexError):
        pass
    return count


def test_random_damage(run, videos, out, tmp_path):
    rng, harms = random.Random(7), {}
    for name, kind in SOUND.items():
        sound = write_video(tmp_path / name, FRAMES, seed=0, **kind).read_bytes()
        for number in range(13):
            harm = "none" if number == 0 else ("cut", "zeros", "noise")[number % 3]
            start, length = rng.randrange(len(sound)), rng.choice([3, 200, len(sound) // 8])
            patch = bytes(length) if harm == "zeros" else rng.randbytes(length)
            content = {"none": sound, "cut": sound[:start]}.get(harm, sound[:start] + patch + sound[start + length :])
            video = f"camera {number} {name[0]}/{name}"  # within one camera, those with all their frames are copies
            (videos / video).parent.mkdir()
            (videos / video).write_bytes(content)
            harms[video] = harm
    assert run("--segment-seconds", 2) == 3

    statuses = {video: (status, frames) for video, status, frames in rows(out, "videos", "video, status, frames")}
    stored = dict(rows(out, "frames", "video, count(DISTINCT frame_index)", "GROUP BY ALL"))
    explained = {video for (video,) in rows(out, "errors", "video")}
    assert statuses.keys() == harms.keys()
    for video, (status, frames) in statuses.items():
        assert frames == stored.get(video, 0), video
        assert (status == "unreadable") == (frames == 0), video
        assert (status != "ok") == (video in explained), video
        assert frames >= frames_that_ffmpeg_gets(videos / video) - 3, video
        if harms[video] == "none":
            assert (status, frames) == ("ok", FRAMES), video
        # A stream with no index that just ends, or a bare one that skips, looks like any shorter recording.
        elif (
            status == "ok"
            and not video.endswith(".264")
            and not (harms[video] == "cut" and video[-5:] in ("a.mp4", "/d.ts"))
        ):
            assert frames == FRAMES, video
    assert {status for status, _ in statuses.values()} == {"ok", "damaged", "unreadable"}


@needs_data
def test_the_odd_files_at_any_segment_length(run, out, tmp_path):
    assert run(input=DATA / "odd") == run("--segment-seconds", 0.5, input=DATA / "odd", output=tmp_path / "short") == 3
    last = dict(rows(out, "frames", "video, round(max(time_s), 2)", "GROUP BY ALL"))
    found = {
        video: (frames, last.get(video), status)
        for video, frames, status in rows(out, "videos", "video, frames, status")
    }
    assert found == ODD
    assert all_rows(out) == all_rows(tmp_path / "short")


@needs_data
def test_the_odd_files_show_the_same_scene(videos, out):
    names = ("plain.mp4", "late-start.ts", "rotated.mp4", "wide-pixels.mp4", "size-change.ts")
    for name in names:
        (videos / name).symlink_to(DATA / "odd" / name)
    # At one size, since a picture with more pixels would get a closer look than the others.
    assert streetgrid("run", videos, "--output", out, "--fps", 2, "--size", "model", "--per-frame") == 0

    def boxes(video, score):
        return np.array(
            rows(
                out, "detections", "x1, y1, x2, y2", f"WHERE video = '{video}' AND frame_index = 75 AND score > {score}"
            )
        )

    plain = boxes("plain.mp4", 0.6)
    assert len(plain)
    for name, scale in zip(names[1:], ([1, 1], [1, 1], [0.5, 1], [4 / 3, 4 / 3]), strict=True):
        distances = np.abs(plain[:, None] - boxes(name, 0.25) / (scale * 2)).max(axis=2).min(axis=1)
        assert distances == pytest.approx(0, abs=5), name

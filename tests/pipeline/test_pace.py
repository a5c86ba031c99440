"""How often the detector runs, and the rows of the frames in between."""

import av
import cv2
import numpy as np
import pytest

from support.commands import all_rows, report, rows, streetgrid
from support.footage import HEIGHT, WIDTH, write_labels, write_video
from support.tracks import write_cameras

RATE = 25


def scenery(seed=0):
    """Grey, so that the stand-in detector finds nothing in it, and larger than the picture."""
    coarse = np.random.default_rng(seed).integers(0, 100, (40, 80, 1), np.uint8)
    return np.dstack([cv2.resize(coarse, (4 * WIDTH, 3 * HEIGHT), interpolation=cv2.INTER_NEAREST)] * 3)


def film(path, frames, car_x=lambda index: None, view=lambda index: (0, 0), scene=lambda index: 0, keyint=25):
    """A blue car of 24 by 16 pixels, at some x of the scenery, through a view with a corner at some x and y of it."""
    with av.open(path, "w") as output:
        stream = output.add_stream(
            "libx264", RATE, options={"x264-params": f"keyint={keyint}:bframes=0:scenecut=0:mbtree=0"}
        )
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.thread_count = WIDTH, HEIGHT, 1
        for index in range(frames):
            whole, (left, top), x = scenery(scene(index)), np.int64(view(index)), car_x(index)
            if x is not None:
                whole[60:76, int(x) : int(x) + 24] = (30, 30, 230)
            noise = np.random.default_rng(index).integers(0, 6, (HEIGHT, WIDTH, 1), np.uint8)
            output.mux(stream.encode(av.VideoFrame.from_ndarray(whole[top:, left:][:HEIGHT, :WIDTH] + noise, "rgb24")))
        output.mux(stream.encode())


def looks(out, video):
    return [
        index
        for (index,) in rows(out, "frames", "frame_index", f"WHERE video = '{video}' AND NOT interpolated ORDER BY 1")
    ]


def test_the_detector_runs_as_often_as_the_scene_needs_and_every_frame_has_its_box(run, videos, out):
    paths = {"parked": lambda i: 40, "slow": lambda i: 10 + i / 2, "fast": lambda i: i * 18 % 136 + 5}
    for name, path in paths.items():
        film(videos / f"{name}.mp4", 100, path, keyint=100)
    assert run("--min-score", 0.05) == 0
    parked, slow, fast = (len(looks(out, f"{name}.mp4")) for name in paths)
    assert parked <= 3
    assert 20 <= slow <= 28
    assert fast >= 45
    assert report(out)["throughput"]["detector_frames"] == parked + slow + fast
    for name in ("parked", "slow"):
        found = rows(
            out, "detections", "frame_index, x1, track_id, interpolated", f"WHERE video = '{name}.mp4' ORDER BY 1"
        )
        indices, lefts, ids, interpolated = zip(*found, strict=True)
        assert (indices, len(set(ids))) == (tuple(range(100)), 1)
        assert lefts == pytest.approx([paths[name](index) for index in indices], abs=1.5)
        assert [index for index in indices if not interpolated[index]] == looks(out, f"{name}.mp4")


def test_a_fixed_rate_and_every_frame(run, videos, out, tmp_path, capsys, refusal):
    write_video(videos / "a.mp4", 30)
    assert run("--detect-fps", 2, "--labels", write_labels(videos / "a.json", range(30))) == 0
    assert looks(out, "a.mp4") == list(range(0, 30, 5))
    accuracy, summary = report(out)["accuracy"], capsys.readouterr().out
    assert (accuracy["classes"]["car"]["labels"], accuracy["detector"]["classes"]["car"]["labels"]) == (30, 6)
    assert "The detector saw 6 of them" in summary
    assert "detector alone" in summary
    assert "mAP50 of the detector alone" in (out / "report.html").read_text()
    assert "--per-frame off (now on)" in refusal(run("--per-frame"))
    assert "takes no --detect-fps" in refusal(run("--per-frame", "--detect-fps", 2))

    assert run("--per-frame", output=tmp_path / "each") == 0
    assert looks(tmp_path / "each", "a.mp4") == list(range(30))
    assert rows(tmp_path / "each", "detections", "DISTINCT track_id, interpolated") == [(None, False)]
    assert run("--fps", 0.5, output=tmp_path / "few") == 0
    assert report(tmp_path / "few")["settings"]["per_frame"]


@pytest.mark.parametrize("cut", [25, 31, 32])  # at a keyframe, where a segment begins, and between two looks
def test_no_box_is_carried_across_a_cut(run, videos, out, tmp_path, cut):
    film(videos / "a.mp4", 60, lambda i: 40 if i < cut else 48, scene=lambda i: i >= cut)
    assert run("--min-score", 0.05, "--workers", 1) == 0
    assert rows(out, "detections", "frame_index, round(x1 / 4)") == [(i, 10 if i < cut else 12) for i in range(60)]
    assert run("--min-score", 0.05, "--segment-seconds", 1, output=tmp_path / "split") == 0
    assert all_rows(tmp_path / "split") == all_rows(out)


def test_a_camera_that_pans(run, videos, out):
    left = np.cumsum([0, *[0] * 10, *[3] * 12, *[0] * 8, *[-1] * 30])
    film(videos / "a.mp4", 60, lambda i: 100, lambda i: (left[i], 0))
    assert run("--min-score", 0.05) == 0
    indices, lefts, ids = zip(*rows(out, "detections", "frame_index, x1, track_id"), strict=True)
    assert (indices, len(set(ids))) == (tuple(range(60)), 1)
    assert lefts == pytest.approx(100 - left[:60], abs=2)


@pytest.mark.parametrize("pace", [(), ("--per-frame",)])
@pytest.mark.parametrize("frames", [1, 10, 50])
def test_a_parked_car_does_not_cross_when_the_view_slips(run, videos, out, tmp_path, frames, pace):
    film(videos / "a.mp4", 100, lambda i: 60, lambda i: (0, np.interp(i, [24, 24 + frames], [0, 24])))
    cameras = write_cameras(tmp_path / "c.toml", lines={"gate": [[0, 64], [160, 64]]})
    assert (
        run("--min-score", 0.05, "--segment-seconds", 1, *pace) == streetgrid("count", out, "--cameras", cameras) == 0
    )
    assert rows(out, "tracks", "count(DISTINCT track_id), max(y2) > 70, min(y2) < 58") == [(1, True, True)]
    assert rows(out, "crossings") == []
    assert rows(out, "counts", "DISTINCT warning") == [("the view has moved, so the lines may be out of place",)]

"""Labels of a task that holds only some of a video's frames."""

import json
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image

from streetgrid.models.images import decode_image, resize
from streetgrid.pipeline import evaluate
from streetgrid.schemas.examples import read_shards
from streetgrid.transforms.datasets import numbering
from streetgrid.transforms.datasets.pictures import find_datasets
from streetgrid.transforms.datasets.sets import LabelOptions
from streetgrid.transforms.metrics.segments import VideoLabels, label_problems
from support import footage
from support.blobs import BlobDetector
from support.commands import report, rows, streetgrid
from support.footage import HEIGHT, WIDTH, coco_labels, write_video
from support.tracks import write_cameras

LENGTH = 150


def true_boxes(index):
    """Neither moves evenly nor repeats itself, so that only one start and step fit."""
    x, left = round(120 * (index / LENGTH) ** 1.3), round(60 + 55 * np.cos(index / 9 + (index / 60) ** 2))
    return {"person": (x, 8, x + 16, 48), "car": (left, 60, left + 40, 84)}


@pytest.fixture(autouse=True)
def video(videos, monkeypatch):
    monkeypatch.setattr(footage, "true_boxes", true_boxes)
    return write_video(videos / "a.mp4", LENGTH)


def write_mot(folder, frames):
    """As CVAT exports a task of these frames."""
    (folder / "gt").mkdir(parents=True)
    (folder / "gt/labels.txt").write_text("person\ncar")
    lines = [
        f"{number},{kind},{x1 + 1},{y1 + 1},{x2 - x1},{y2 - y1},1,{kind},1.0\n"
        for number, frame in enumerate(frames, 1)
        for kind, (x1, y1, x2, y2) in enumerate(true_boxes(frame).values(), 1)
    ]
    (folder / "gt/gt.txt").write_text("".join(lines))


def write_yolo(folder, frames, numbers):
    (folder / "labels/train").mkdir(parents=True)
    (folder / "data.yaml").write_text("names: [person, car]")
    for frame, number in zip(frames, numbers, strict=True):
        lines = [
            f"{kind} {(x1 + x2) / 2 / WIDTH} {(y1 + y2) / 2 / HEIGHT} {(x2 - x1) / WIDTH} {(y2 - y1) / HEIGHT} {kind}"
            for kind, (x1, y1, x2, y2) in enumerate(true_boxes(frame).values())
        ]
        (folder / f"labels/train/frame_{number:06}.txt").write_text("\n".join(lines))


def notes_of(folder, frames, **options):
    """Checks that the boxes are on these frames and no others, and returns the messages."""
    (dataset,) = find_datasets([str(folder)], LabelOptions(**options))
    labels = dataset.found.between(0, LENGTH, (WIDTH, HEIGHT))
    assert labels.frames.tolist() == [frame for frame in frames for _ in range(2)]
    np.testing.assert_allclose(labels.boxes, [box for i in frames for box in true_boxes(i).values()], atol=1e-3)
    assert dataset.frames.tolist() == list(range(LENGTH) if frames[:2] == range(2) and dataset.video else frames)
    return dataset.notes


@pytest.mark.parametrize(
    "frames", [*(range(0, LENGTH, step) for step in (2, 5, 10, 25)), range(33, 120, 5), range(40, LENGTH)], ids=str
)
def test_the_video_shows_the_start_and_the_step(videos, frames):
    write_mot(videos / "a", frames)
    (note,) = notes_of(videos, frames)
    assert "gt.txt" in note
    assert f"--start-frame {frames.start} --frame-step {frames.step}" in note
    assert notes_of(videos, frames, start_frame=frames.start, frame_step=frames.step) == ()


@pytest.mark.parametrize("stop", [6, 15, 30, 75])
def test_labels_of_the_first_part_stay_as_they_are(videos, stop):
    write_mot(videos / "a", range(stop))
    assert notes_of(videos, range(stop)) == ()


def test_a_given_step_still_has_its_start_checked(videos):
    write_mot(videos / "a", frames := range(33, 120, 5))
    assert "--start-frame 33" in notes_of(videos, frames, frame_step=5)[0]


def test_both_options_overrule_the_video(videos):
    write_mot(videos / "a", range(0, LENGTH, 5))
    (dataset,) = find_datasets([str(videos)], LabelOptions(start_frame=0, frame_step=1))
    assert (dataset.found.labels.frames[-1], dataset.notes) == (29, ())


def test_a_task_beyond_the_search_gets_a_message(videos, monkeypatch):
    monkeypatch.setattr(numbering, "SEARCHED_FRAMES", 25)
    write_mot(videos / "a", range(118, 138))
    (dataset,) = find_datasets([str(videos)], LabelOptions())
    assert dataset.found.labels.frames[-1] == 19
    assert "Give the task's --start-frame and --frame-step" in dataset.notes[0]


@pytest.mark.parametrize(("rate", "frames"), [(2, range(0, LENGTH, 5)), (10, range(30)), (2, range(LENGTH))])
def test_seqinfo_tells_the_step(videos, rate, frames):
    write_mot(videos / "a", frames)
    (videos / "a/seqinfo.ini").write_text(f"[Sequence]\nframeRate={rate}\nseqLength={len(frames)}\n")
    assert notes_of(videos, frames) == ()


def test_saved_images_tell_the_frames(videos):
    write_mot(videos / "a", frames := [20, 25, 35, 40])  # one was deleted from the task
    (videos / "a/img1").mkdir()
    for frame in frames:
        Image.fromarray(footage.picture(frame)).save(videos / f"a/img1/frame_{frame:06}.PNG")
    assert notes_of(videos, frames) == ()


def save_images(folder, names):
    (folder / "img1").mkdir()
    for name in names:
        (folder / f"img1/{name}.jpg").touch()


@pytest.mark.parametrize("lost", [(1, 2, 3, 4), (10, 11)])
def test_lost_images_move_no_rows(tmp_path, lost):
    write_mot(tmp_path / "s", range(20))
    save_images(tmp_path / "s", [f"{n:06}" for n in range(1, 31) if n not in lost])
    (dataset,) = find_datasets([str(tmp_path / "s")], LabelOptions())
    assert dataset.found.labels.frames.tolist() == np.arange(20).repeat(2).tolist()


def test_saved_images_in_a_regular_step_tell_the_frames_unless_overruled(videos):
    write_mot(videos / "a", frames := range(0, 50, 5))
    save_images(videos / "a", [f"{frame + 1:06}" for frame in frames])
    assert notes_of(videos, frames) == ()
    (dataset,) = find_datasets([str(videos)], LabelOptions(start_frame=0, frame_step=1))
    assert dataset.found.labels.frames[-1] == 9


def test_images_that_name_the_videos_frames_take_no_step(videos):
    write_yolo(videos / "a", frames := range(10, LENGTH, 5), frames)
    assert notes_of(videos, frames, first_frame=0, frame_step=5) == ()


@pytest.mark.parametrize("step", [None, 5])
def test_a_start_moves_the_stepped_names_of_a_clip(videos, step):
    write_yolo(videos / "a", frames := range(40, LENGTH, 5), range(0, LENGTH - 40, 5))
    assert notes_of(videos, frames, start_frame=40, frame_step=step) == ()


def test_the_video_shows_where_a_clip_with_stepped_names_was_cut(videos):
    write_yolo(videos / "a", frames := range(40, LENGTH, 5), range(0, LENGTH - 40, 5))
    assert "--start-frame 40 --frame-step 5" in notes_of(videos, frames)[0]


@pytest.mark.parametrize("step", [1, 5])
def test_a_start_that_the_names_hold_is_not_added_again(videos, step):
    write_yolo(videos / "a", frames := range(40, 70, step), frames)
    assert notes_of(videos, frames, first_frame=0, start_frame=40) == ()


@pytest.mark.parametrize(("option", "value"), [("start_frame", 30), ("frame_step", 2)])
def test_an_option_that_is_not_applied_is_reported(videos, option, value):
    write_yolo(videos / "a", frames := range(40, LENGTH, 5), frames)
    options = {"first_frame": 0, option: value}
    (note,) = notes_of(videos, frames, **options)
    assert f"--{option.replace('_', '-')} {value} is not applied" in note
    (problem,) = VideoLabels.find(str(videos), ["a.mp4"], LabelOptions(**options)).problems
    assert problem.message == note


def test_images_without_a_video_take_no_start(tmp_path):
    write_yolo(tmp_path / "s", [0], [0])
    Image.fromarray(footage.picture(0)).save(tmp_path / "s/labels/train/frame_000000.png")
    assert "--start-frame 7 is not applied" in notes_of(tmp_path / "s", [0], start_frame=7)[0]


@pytest.mark.parametrize("frames", [range(0, 100, 5), range(0, 75, 25)], ids=str)
def test_an_early_end_that_the_video_cannot_explain_gets_a_message(videos, monkeypatch, frames):
    write_mot(videos / "a", frames)
    monkeypatch.setattr(footage, "true_boxes", lambda _: true_boxes(0))
    write_video(videos / "still.mp4", LENGTH).replace(videos / "a.mp4")
    (dataset,) = find_datasets([str(videos)], LabelOptions())
    assert dataset.found.labels.frames[-1] == len(frames) - 1
    assert "Give the task's --start-frame and --frame-step" in dataset.notes[0]
    assert notes_of(videos, frames, start_frame=0, frame_step=frames.step) == ()


@pytest.mark.parametrize("good_fit", [numbering.GOOD_FIT, 1])  # with 1, their fit is only fair, as in a slow queue
def test_labels_that_fit_need_only_the_nearby_frames(videos, monkeypatch, good_fit):
    monkeypatch.setattr(numbering, "GOOD_FIT", good_fit)
    monkeypatch.setattr(numbering, "COMPARED_SPAN", 30)
    monkeypatch.setattr(numbering, "batches_of", decode := Mock(wraps=numbering.batches_of))
    write_mot(videos / "a", range(30))
    assert notes_of(videos, range(30)) == ()
    assert max(max(call.args[2]) for call in decode.call_args_list) < 60


@pytest.mark.parametrize(
    ("frames", "options", "is_told"),
    [
        (range(0, LENGTH, 5), {}, True),
        (range(0, LENGTH, 5), {"start_frame": 0, "frame_step": 5}, False),
        (range(LENGTH), {}, False),
    ],
)
def test_a_step_that_cannot_be_found_without_the_video_gets_a_message(videos, frames, options, is_told):
    write_mot(videos / "a", frames)
    (videos / "a.mp4").unlink()
    found = VideoLabels.find(str(videos), ["a.mp4"], LabelOptions(**options), str(videos)).read("a.mp4")
    problems = label_problems(Mock(version=Mock(length=LENGTH)), found)
    assert ["--start-frame and --frame-step" in each.message for each in problems] == [True] * is_told


def test_sampled_images_that_are_numbered_one_by_one(videos):
    write_yolo(videos / "a", frames := range(0, LENGTH, 5), range(1, 31))
    assert "--frame-step 5" in notes_of(videos, frames)[0]


def test_a_video_and_its_labels_pair_in_either_unicode_form(videos):
    (videos / "a.mp4").rename(videos / "Cafe\u0301.mp4")
    write_mot(videos / "Caf\u00e9", range(LENGTH))
    assert notes_of(videos, range(LENGTH)) == ()


def test_predictions_follow_their_images(videos):
    labels = coco_labels(range(0, LENGTH, 5))
    labels["images"] = [{"id": 5 * n, "file_name": f"{n + 1}.png"} for n in reversed(range(30))]
    (videos / "a.json").write_text(json.dumps(labels))
    (predictions := videos.parent / "found.json").write_text(
        json.dumps([each | {"score": 0.9} for each in labels["annotations"]])
    )
    assert evaluate(videos / "a.json", model=predictions, frame_step=5)["accuracy"]["map50"] == 1


@pytest.mark.parametrize("options", [(), ("--start-frame", 10, "--frame-step", 5)])
def test_every_command_reads_the_step(run, videos, out, model, tmp_path, caplog, options):
    write_mot(videos / "a", frames := range(10, LENGTH, 5))
    assert run("--labels", videos, "--per-frame", *options) == 0
    assert streetgrid("evaluate", videos, "--output", tmp_path / "scores", "--model", model, *options) == 0
    for folder in (out, tmp_path / "scores"):
        assert report(folder)["accuracy"]["map50"] == 1
        told = rows(folder, "errors", "message", "WHERE stage = 'labels'")
        assert ["--start-frame 10 --frame-step 5" in message for (message,) in told] == [True] * (not options)

    assert streetgrid("train", videos, "--pack", "--output", tmp_path / "pack", *options) == 0
    for example, frame in zip(read_shards(tmp_path / "pack"), frames, strict=True):
        seen = BlobDetector().detect([resize(decode_image(example.image), (WIDTH, HEIGHT))], 0)[0]
        np.testing.assert_allclose(seen.boxes, list(true_boxes(frame).values()), atol=2)

    caplog.clear()
    cameras = write_cameras(tmp_path / "cameras.toml", lines={"gate": [[80, 0], [80, 96]]})
    assert streetgrid("count", out, "--cameras", cameras, "--labels", videos, *options) == 0
    accuracy = report(out)["counts"]["accuracy"]
    assert (accuracy["true"], accuracy["counted"]) == (8, 8)
    assert ("--frame-step 5" in caplog.text) == (not options)


def test_a_count_against_yolos_tracks(run, videos, out, tmp_path):
    write_yolo(videos / "a", frames := range(10, LENGTH, 5), frames)
    cameras = write_cameras(tmp_path / "cameras.toml", lines={"gate": [[80, 0], [80, 96]]})
    assert run() == 0
    assert streetgrid("count", out, "--cameras", cameras, "--labels", videos, "--first-frame", 0) == 0
    accuracy = report(out)["counts"]["accuracy"]
    assert (accuracy["true"], accuracy["counted"]) == (8, 8)

"""Each DoFn alone. `process` is a plain method, so no pipeline is needed."""

from dataclasses import replace
from functools import partial

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.pvalue import TaggedOutput
from apache_beam.testing.util import assert_that, equal_to

from streetgrid.models.evaluation.results import OVERALL, keyed_matches
from streetgrid.models.evaluation.scores import score
from streetgrid.schemas import Camera, Settings, UsageError
from streetgrid.schemas.records import RunStatistics
from streetgrid.transforms import open_output
from streetgrid.transforms.cameras.placing import Cameras
from streetgrid.transforms.count import FindEvents, SumWindows
from streetgrid.transforms.datasets.pictures import find_datasets
from streetgrid.transforms.datasets.sets import LabelOptions
from streetgrid.transforms.detect import DetectSegments, TabulateObservations
from streetgrid.transforms.evaluate import CombineMatches, EvaluateChunks, MatchWindows, ScoreMatches
from streetgrid.transforms.metrics.datasets import chunks
from streetgrid.transforms.metrics.segments import VideoLabels
from streetgrid.transforms.observing.planning import Sharding
from streetgrid.transforms.output import (
    CommitObservations,
    ListOutdated,
    ListWindows,
    Publish,
    StageRows,
    TabulateWindows,
)
from streetgrid.transforms.plumbing.processes import PerProcess
from streetgrid.transforms.read import DropCopies, ListVideos, PlanSegments
from streetgrid.transforms.store.deriving import plan_tables
from streetgrid.transforms.store.publishing import RunOutcome
from streetgrid.transforms.track import PlanWindows, TrackWindows
from streetgrid.transforms.windows.planning import Window
from streetgrid.transforms.windows.tables import tracks_tables, window_frames
from support.blobs import BlobDetector
from support.commands import observed, rows
from support.footage import true_boxes, write_image_set, write_labels, write_video
from support.tracks import write_cameras

LOW, SECONDS = Settings(min_score=0.05), Sharding(segment_seconds=1)


def apply(dofn, elements, tag=None):
    dofn.setup()
    outputs = [output for element in elements for output in dofn.process(element)]
    return [
        getattr(each, "value", each)
        for each in outputs
        if (each.tag if isinstance(each, TaggedOutput) else None) == tag
    ]


def ends(tasks):
    return [(task.segment.start, task.segment.stop) for task in tasks]


@pytest.fixture(autouse=True)
def video(videos):
    return write_video(videos / "gate/a.mp4", 30)


@pytest.fixture
def tasks(videos):
    return apply(PlanSegments(sharding=SECONDS), apply(ListVideos(videos), [None]))


@pytest.fixture
def output(videos, out, model, tmp_path):
    cameras = write_cameras(tmp_path / "c.toml", "gate", lines={"west": [[50, 0], [50, 96]]})
    with open_output(out, videos, model=model, min_score=0.05, cameras=cameras) as opened:
        yield opened


def new_tasks(output, labels=None, sharding=SECONDS):
    listed = apply(ListVideos(output.archive, output.cameras, output, labels.sources if labels else ()), [None])
    return apply(PlanSegments(output.cameras, sharding, output, labels), listed)


def commit(output, tasks):
    return apply(CommitObservations(output), apply(DetectSegments(BlobDetector, output.settings), tasks))


def plan_of(output):
    return PerProcess(partial(plan_tables, output))


@pytest.fixture
def window(output):
    commit(output, new_tasks(output))
    (window,) = apply(ListWindows(output), [None])
    return window


@pytest.fixture
def labelled(output, videos):
    """`MatchWindows`, and its elements."""
    path = write_labels(videos / "a.json", range(5, 40), wrong=[6, 7])
    labels = VideoLabels.find(str(path), ["gate/a.mp4"], LabelOptions())
    commit(output, new_tasks(output, labels))
    listed = apply(ListOutdated(output, plan_of(output), labelled=labels.sources), [None], "labelled")
    return MatchWindows(output, labels), listed


def test_list_videos(videos):
    (videos / "notes.txt").touch()
    write_video(videos / "b.mp4", 2)
    found = apply(ListVideos(videos, Cameras([Camera("yard", match=("b.*",))])), [None])
    assert [(task.file.name, task.camera) for task in found] == [("b.mp4", "yard"), ("gate/a.mp4", "gate")]
    assert sum(task.share for task in found) == pytest.approx(1)


def test_plan_segments(tasks, videos):
    assert ends(tasks) == [(0, 10), (10, 20), (20, 30)]
    (videos / "empty.mp4").touch()
    (task,) = apply(PlanSegments(), apply(ListVideos(videos / "empty.mp4"), [None]))
    (problem,) = apply(DetectSegments(BlobDetector), [task], "errors")
    assert (task.segment, problem.video, problem.message) == (None, "empty.mp4", "the file is empty")


def test_one_long_video_is_spread_over_the_workers(videos):
    write_video(videos / "gate/a.mp4", 400)
    listed = apply(ListVideos(videos), [None])
    assert [len(apply(PlanSegments(sharding=Sharding(workers)), listed)) for workers in (1, 2)] == [1, 8]


def test_drop_copies(tasks):
    whole = replace(tasks[0].segment, stop=30)
    copy = replace(tasks[0], video=replace(tasks[0].video, version=replace(tasks[0].video.version, name="z")))
    kept = apply(DropCopies(), [("key", [replace(copy, segment=whole, labelled=(5, 25)), *tasks])])
    assert (ends(kept), [task.labelled for task in kept]) == (ends(tasks), [(5,), (), (25,)])


def test_detect_segments_and_tabulate_observations(tasks):
    loads = []
    first, second = apply(DetectSegments(lambda: loads.append(1) or BlobDetector(), LOW), [tasks[1], tasks[1]])
    assert (first.statistics.frames, first.statistics.footage_s, loads) == (10, pytest.approx(1), [1])
    assert first.parquet == second.parquet
    (table,) = apply(TabulateObservations(), [first])
    found = sorted((r["frame_index"], r["label"], [r["x1"], r["y1"], r["x2"], r["y2"]]) for r in table.to_pylist())
    assert found == [
        (i, name, pytest.approx(true_boxes(i)[name], abs=1)) for i in range(10, 20) for name in ("car", "person")
    ]
    assert apply(TabulateObservations(), [first], "frames")[0]["detections"].to_pylist() == [2] * 10


@pytest.mark.parametrize(("frames", "seed", "is_kept"), [(30, None, True), (15, None, False), (40, 1, False)])
def test_a_file_that_changes_after_its_probe(tasks, video, frames, seed, is_kept):
    write_video(video, frames, seed=seed)
    assert len(apply(DetectSegments(BlobDetector), tasks[1:2])) == is_kept


def test_commit_observations(output, out, tasks):
    middle = new_tasks(output)[1]
    assert ([each.frames for each in commit(output, [middle, middle])], observed(out)) == ([10, 10], 1)
    assert ends(new_tasks(output, sharding=Sharding())) == [(0, 10), (20, 30)]


@pytest.mark.parametrize(
    ("is_its_own", "cause"), [(True, "no rows with another model_digest"), (False, "ReadNewVideos")]
)
def test_an_output_takes_no_stranger(output, out, tasks, is_its_own, cause):
    detect = DetectSegments(BlobDetector, LOW if is_its_own else output.settings)
    with pytest.raises(UsageError, match=cause):
        apply(CommitObservations(output), apply(detect, new_tasks(output) if is_its_own else tasks))
    assert not observed(out)


def test_list_windows_and_tabulate_windows(window):
    assert (window.camera.name, window.size, len(window.paths())) == ("gate", (160, 96), 3)
    assert [len(apply(TabulateWindows(), [window], tag)[0]) for tag in (None, "frames")] == [60, 30]


def test_list_outdated_stage_rows_and_publish(output, window, out):
    listing = ListOutdated(output, plan_of(output), 900)
    assert [len(apply(listing, [None], tag)) for tag in (None, "to_count")] == [1, 1]
    assert (apply(StageRows(output), [window]), rows(out, "frames")) == ([window.name], [])
    assert [len(apply(listing, [None], tag)) for tag in (None, "to_count")] == [0, 1]
    assert apply(Publish(output, plan_of(output)), [RunOutcome(RunStatistics())] * 2) == [str(out)] * 2
    assert (rows(out, "frames", "count(*)"), rows(out, "videos", "status")) == ([(30,)], [("ok",)])


def test_plan_windows(tasks):
    observations = apply(DetectSegments(BlobDetector), tasks)
    ((key, window),) = apply(PlanWindows(), [("gate", observations[::-1])])
    assert sorted(apply(PlanWindows(), [("gate", observations)], "wanted")) == [(path, key) for path in window.paths()]


def test_track_windows_find_events_and_sum_windows(output, window, monkeypatch):
    (tracked,) = apply(TrackWindows(output), [window])
    monkeypatch.delattr("streetgrid.transforms.windows.tracking.build_tracks")  # the output has them now
    assert list(tracks_tables(apply(TrackWindows(output), [window])[0])) == list(tracks_tables(tracked))
    (events,) = apply(FindEvents(), [tracked])
    assert [each[:4] for each in events.recordings[0].crossings] == [
        (pytest.approx(2.1, abs=0.05), "west", "left", "person")
    ]
    ((camera, (_, totals)),) = apply(SumWindows(2), [events])
    assert (camera, totals.tracks) == ("gate", {"person": 1, "car": 1})
    sums = [(name, each.interval.offset_s, amount) for each in totals.intervals for name, _, amount in each.sums]
    assert [each for each in sums if each[0] != "signs"] == [
        ("coverage_s", 0, pytest.approx(2, abs=1e-4)),
        ("coverage_s", 2, pytest.approx(1, abs=1e-4)),
        ("crossings", 2, 1),
    ]


def test_match_windows(labelled):
    (rows,), (alone,) = apply(*labelled), apply(*labelled, "detector")
    assert (rows.order, rows.matches["car"].frames) == (("gate/a.mp4", 5), 25)
    (window,) = (each for each in labelled[1] if isinstance(each, Window))
    assert alone.matches["car"].frames == window_frames(window).frames.seen[5:].sum()
    (problem,) = apply(*labelled, "errors")
    assert "20 boxes, up to frame index 39, lie beyond the video's 30 frames" in problem.message


def test_combining_equals_the_plain_function(labelled):
    results = apply(*labelled)
    expected = {(each.camera, each.label): each.rows for each in score(results, 0.05)}
    assert expected[OVERALL, "car"][0.5, "all"]["recall"] == 23 / 25

    combine = CombineMatches(0.05)
    keyed = [each for part in reversed(results) for each in keyed_matches(part) if each[0] == (OVERALL, "car")]
    merged = combine.merge_accumulators(combine.add_input(combine.create_accumulator(), each) for each in keyed)
    assert combine.extract_output(merged).rows == expected[OVERALL, "car"]
    with beam.Pipeline("FnApiRunner", PipelineOptions([], direct_num_workers=3)) as root:
        scores = (root | beam.Create(results) | ScoreMatches(0.05)).scores
        assert_that(scores | beam.Map(lambda each: ((each.camera, each.label), each.rows)), equal_to(expected.items()))


def test_evaluate_chunks(tmp_path):
    (dataset,) = find_datasets([str(write_image_set(tmp_path / "set", range(20), wrong=[19]))], LabelOptions())
    dofn = EvaluateChunks(BlobDetector, LOW)
    assert [each.frames for each in apply(dofn, chunks(dataset), "statistics")] == [16, 4]
    recalls = {each.label: each.rows[0.5, "all"]["recall"] for each in score(apply(dofn, chunks(dataset)), 0.05)}
    assert recalls == {"person": 1, "car": 0.95}

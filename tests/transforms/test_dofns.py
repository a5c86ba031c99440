"""Each DoFn alone. `process` is a plain method, so no pipeline is needed."""

from dataclasses import replace

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.pvalue import TaggedOutput
from apache_beam.testing.util import assert_that, equal_to

from streetgrid.models.nms import Nms
from streetgrid.transforms.cameras.file import Camera
from streetgrid.transforms.dofns.detecting import DetectSegments
from streetgrid.transforms.dofns.evaluating import EvaluateChunks
from streetgrid.transforms.dofns.planning import ListVideos, PlanSegments
from streetgrid.transforms.dofns.scoring import CombineMatches, Score
from streetgrid.transforms.dofns.summarising import ListRecords, MatchSegments, SummariseVideo
from streetgrid.transforms.evaluation import chunks
from streetgrid.transforms.labels.sets import LabelOptions
from streetgrid.transforms.metrics.scores import score
from streetgrid.transforms.metrics.segments import with_labels
from streetgrid.transforms.metrics.tally import OVERALL, keyed_matches
from streetgrid.transforms.pictures import find_footage
from support.blobs import BlobDetector
from support.commands import rows
from support.footage import true_boxes, write_image_set, write_labels, write_video


def apply(dofn, elements, tag=None):
    dofn.setup()
    outputs = [output for element in elements for output in dofn.process(element)]
    return [
        getattr(each, "value", each)
        for each in outputs
        if (each.tag if isinstance(each, TaggedOutput) else None) == tag
    ]


def segments_of(job):
    return apply(PlanSegments(job), apply(ListVideos(job), [None]))


@pytest.fixture
def job(job, videos):
    write_video(videos / "gate/a.mp4", 30)
    return replace(job, segment_seconds=1)


@pytest.fixture
def labelled(job, videos):
    """The labelled segments of a finished job."""
    job, _ = with_labels(job, str(write_labels(videos / "a.json", range(5, 40), wrong=[6, 7])))
    apply(DetectSegments(job, BlobDetector), segments_of(job))
    return job, apply(SummariseVideo(job), apply(ListRecords(job), [None]), "labelled")


def test_list_videos(job, videos):
    (videos / "notes.txt").touch()
    dofn = ListVideos(replace(job, cameras=(Camera("gate"), Camera("gone"))))
    assert [(task.file.name, task.committed) for task in apply(dofn, [None])] == [("gate/a.mp4", None)]
    assert apply(dofn, [None], "passed_over") == [1]
    assert [problem.message for problem in apply(dofn, [None], "problems")] == ["the camera 'gone' matches no video"]


def test_plan_segments(job, videos):
    (videos / "empty.mp4").touch()
    assert [(each.span.start, each.span.stop) for each in segments_of(job)] == [(0, 10), (10, 20), (20, 30)]
    (problem,) = apply(PlanSegments(job), apply(ListVideos(job), [None]), "unfinished")
    assert (problem.video, problem.message) == ("empty.mp4", "the file is empty")


def test_one_long_video_is_spread_over_the_workers(job, videos):
    write_video(videos / "gate/a.mp4", 400)
    assert [len(segments_of(replace(job, segment_seconds=None, workers=workers))) for workers in (1, 2)] == [1, 8]


def test_detect_segments(job, out):
    loads = []
    dofn = DetectSegments(job, lambda: loads.append(1) or BlobDetector())
    middle = segments_of(job)[1]
    assert [(work.frames, work.footage_s) for work in apply(dofn, [middle, middle])] == [(10, pytest.approx(1))] * 2
    assert loads == [1]
    found = rows(out, "detections", "frame_index, label, [x1, y1, x2, y2]")
    assert found == [
        (i, name, pytest.approx(true_boxes(i)[name], abs=1)) for i in range(10, 20) for name in ("car", "person")
    ]
    assert [(each.span.start, each.span.stop) for each in segments_of(replace(job, segment_seconds=9))] == [
        (0, 10),
        (20, 30),
    ]


def test_list_records_and_summarise_video(job):
    first, *rest = segments_of(job)
    for segments, expected in (([first], ("incomplete", 10)), (rest, ("ok", 30))):
        apply(DetectSegments(job, BlobDetector), segments)
        (summary,) = apply(SummariseVideo(job), apply(ListRecords(job), [None]))
        assert (summary.status, summary.frames) == expected


def test_match_segments(labelled):
    job, segments = labelled
    tallies = apply(MatchSegments(job), segments)
    assert [(part.order, part.matches["car"].frames) for part in tallies] == [
        (("gate/a.mp4", first), frames) for first, frames in ((5, 5), (10, 10), (20, 10))
    ]
    (problem,) = apply(MatchSegments(job), segments, "problems")
    assert "20 boxes, up to frame index 39, lie beyond the video's 30 frames" in problem.message


def test_combining_equals_the_plain_function(labelled):
    tallies = apply(MatchSegments(labelled[0]), labelled[1])
    expected = {(each.camera, each.label): each.rows for each in score(tallies, 0.05)}
    assert expected[OVERALL, "car"][0.5, "all"]["recall"] == 23 / 25

    combine = CombineMatches(0.05)
    keyed = [each for part in reversed(tallies) for each in keyed_matches(part) if each[0] == (OVERALL, "car")]
    merged = combine.merge_accumulators(combine.add_input(combine.create_accumulator(), each) for each in keyed)
    assert combine.extract_output(merged).rows == expected[OVERALL, "car"]
    with beam.Pipeline("FnApiRunner", PipelineOptions([], direct_num_workers=3)) as root:
        scores, _ = root | beam.Create(tallies) | Score(0.05)
        assert_that(scores | beam.Map(lambda each: ((each.camera, each.label), each.rows)), equal_to(expected.items()))


def test_evaluate_chunks(tmp_path):
    (footage,) = find_footage([str(write_image_set(tmp_path / "set", range(20), wrong=[19]))], LabelOptions())
    dofn = EvaluateChunks("run", BlobDetector, Nms(), 0.05)
    assert [work.frames for work in apply(dofn, chunks(footage), "work")] == [16, 4]
    recalls = {each.label: each.rows[0.5, "all"]["recall"] for each in score(apply(dofn, chunks(footage)), 0.05)}
    assert recalls == {"person": 1, "car": 0.95}

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streetgrid.models.evaluation.matching import COCO_OVERLAPS, SIZES
from streetgrid.models.evaluation.results import OVERALL, Errors, match_frames
from streetgrid.models.evaluation.scores import score
from streetgrid.schemas.boxes import Detections, FrameDetections
from streetgrid.schemas.classes import ANY_CLASS, CLASSES
from streetgrid.schemas.labels import Labels
from support.reference import coco_precisions

PERSON, CAR, TRUCK, NOTHING = 0, 3, 4, 6
A, B, C = [0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10]


def found(rows, frames=1):
    """Rows of (frame, box, score, class)."""
    columns = list(zip(*rows, strict=True)) or [[], [], [], []]
    return FrameDetections(np.arange(frames), np.array(columns[0], np.int64), Detections.of(*columns[1:]))


def truth(rows, **more):
    """Rows of (frame, box, class, ignore)."""
    return Labels.of(*(list(zip(*rows, strict=True)) or [[], [], [], []]), **more)


def overall(*results):
    return {each.label: each.rows for each in score(results, 0.5) if each.camera == OVERALL}


def figures(detections, labels, name="car", overlap=0.5):
    return overall(match_frames("camera", "video", detections, labels, 0.5))[name][overlap, "all"]


def random_scene(seed, frames=6):
    """Boxes of all sizes, with crowds, near misses, tied scores and tied overlaps."""
    rng = np.random.default_rng(seed)
    count = rng.integers(1, 40)
    corners = rng.integers(0, 6, (count, 2)) * 13
    boxes = np.hstack(
        [corners, corners + rng.choice([11, 29, 32, 61, 113], (count, 1)) + rng.integers(0, 2, (count, 2))]
    )
    labels = Labels.of(rng.integers(0, frames, count), boxes, rng.integers(0, 2, count), rng.random(count) < 0.2)
    near = labels[rng.integers(0, count, rng.integers(1, 120))]
    classes = np.where(rng.random(len(near)) < 0.9, near.classes, 1 - near.classes)
    guesses = Detections.of(
        near.boxes + rng.integers(-4, 5, (len(near), 4)) * 1.013, rng.integers(1, 8, len(near)) / 8, classes
    )
    return FrameDetections(np.arange(frames), near.frames, guesses), labels


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.sets(st.integers(1, 5)))
def test_ap_equals_pycocotools_at_any_sharding(seed, cuts):
    detections, labels = random_scene(seed)
    parts = [
        match_frames(
            "camera", "video", FrameDetections(np.arange(a, b), detections.frames, detections.found), labels, 0.5
        )
        for a, b in pairwise([0, *sorted(cuts), 6])
    ]
    rows = overall(*reversed(parts))
    ours = [[[rows[name][overlap, size]["ap"] for size in SIZES] for name in CLASSES] for overlap in COCO_OVERLAPS]
    np.testing.assert_allclose(np.array(ours, float), coco_precisions(detections, labels), atol=1e-9)
    whole, merged = (
        match_frames("camera", "video", detections, labels, 0.5).errors,
        Errors.merge(p.errors for p in parts),
    )
    assert (whole.confusion.tolist(), whole.worst) == (merged.confusion.tolist(), merged.worst)


def test_no_detections_give_zero_and_no_labels_give_null():
    labels = truth([(0, A, CAR, False)])
    assert figures(found([]), labels)["ap"] == 0
    assert figures(found([]), labels)["log_average_miss_rate"] == 1
    assert figures(found([(0, A, 0.9, PERSON)]), labels, "person")["ap"] is None


def test_precision_and_recall_are_at_the_stored_threshold():
    labels = truth([(0, box, CAR, False) for box in (A, B, C)])
    row = figures(found([(0, A, 0.9, CAR), (0, A, 0.8, CAR), (0, B, 0.1, CAR)]), labels)
    assert (row["precision"], row["recall"]) == (1 / 2, 1 / 3)


def test_log_average_miss_rate_by_hand():
    # Of 4 objects in 10 frames, 1 is found before any false positive, 2 with one (0.1 an image) and 3 with four.
    labels = truth([(frame, A, CAR, False) for frame in range(4)])
    ranking = [(0, A), (9, A), (1, A), (8, A), (7, A), (6, A), (2, A)]
    detections = found([(frame, box, 0.9 - rank / 10, CAR) for rank, (frame, box) in enumerate(ranking)], frames=10)
    expected = (0.75**4 * 0.5**3 * 0.25**2) ** (1 / 9)
    assert figures(detections, labels)["log_average_miss_rate"] == pytest.approx(expected)


def test_a_loose_box_counts_at_low_overlaps_only():
    detections, labels = found([(0, [5, 0, 15, 10], 0.9, CAR)]), truth([(0, A, CAR, False)])
    assert [figures(detections, labels, overlap=overlap)["ap"] for overlap in (0.1, 0.3, 0.4, 0.7)] == [1, 1, 0, 0]


@pytest.mark.parametrize(("region_class", "ap"), [(CAR, 1), (ANY_CLASS, 1), (PERSON, 1 / 3)])
def test_an_ignore_region_absorbs_boxes_of_its_classes(region_class, ap):
    labels = truth([(0, A, CAR, False), (0, [18, 0, 60, 20], region_class, True)])
    detections = found([(0, B, 0.9, CAR), (0, C, 0.8, CAR), (0, A, 0.7, CAR)])
    assert figures(detections, labels)["ap"] == pytest.approx(ap)


def test_unlabelled_frames_skipped_frames_and_undeclared_classes_do_not_count():
    labels = truth([(0, A, CAR, False), (5, A, CAR, False)], declared=frozenset({CAR}), covered=[0, 5])
    part = match_frames(
        "c", "v", found([(0, A, 0.6, CAR), (0, B, 0.9, PERSON), (1, B, 0.9, CAR)], frames=2), labels, 0.5
    )
    assert list(overall(part)) == ["car"]
    assert overall(part)["car"][0.5, "all"]["ap"] == 1
    assert part.errors.confusion.sum() == part.errors.confusion[CAR, CAR] == 1


def test_confusion_and_worst_mistakes():
    labels = truth([(0, A, CAR, False), (0, B, TRUCK, False), (0, [0, 50, 40, 90], PERSON, False)])
    detections = found([(0, A, 0.9, TRUCK), (0, A, 0.6, CAR), (0, B, 0.9, CAR), (0, C, 0.4, CAR)])
    errors = match_frames("c", "v", detections, labels, 0.5).errors
    cells = {cell: count for cell, count in np.ndenumerate(errors.confusion) if count}
    assert cells == {(CAR, CAR): 1, (TRUCK, CAR): 1, (PERSON, NOTHING): 1, (NOTHING, TRUCK): 1}
    assert [(each.kind, each.label) for each in errors.worst] == [("false positive", "truck"), ("miss", "person")]

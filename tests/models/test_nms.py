import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streetgrid.models.nms import CONTAINED, NESTED, PART_SHARE, Nms
from streetgrid.schemas.boxes import Detections, area, intersection, iou
from streetgrid.schemas.classes import STREET_CLASSES, ClassList, Kind

PERSON, BICYCLE, MOTORCYCLE, CAR, TRUCK, BUS = range(6)
KINDS = STREET_CLASSES.kinds
thresholds = st.sampled_from([0.31, 0.503, 0.707])  # off the ratios that small whole numbers make
rules = st.builds(
    Nms, st.sampled_from(["scale", "greedy"]), thresholds, st.sampled_from([0, 0.15, 0.2, 0.6]), thresholds
)


@st.composite
def crowds(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    count = draw(st.integers(0, 50))
    centres, sizes = (
        rng.integers(0, 3, (count, 2)) * 9 + rng.integers(0, 2, (count, 2)),
        rng.integers(6, 14, (count, 2)),
    )
    scores = rng.integers(1, 40, count) / 40 - 0.003  # with ties
    return Detections.of(np.hstack([centres - sizes, centres + sizes]), scores, rng.integers(0, 6, count))


def as_rows(found):
    return list(zip(found.boxes.tolist(), found.scores.tolist(), found.classes.tolist(), strict=True))


def are_rivals(found, i, j, rule):
    (a, b), (kind, other) = found.boxes[[i, j]], KINDS[found.classes[[i, j]]]
    if kind != Kind.VEHICLE:
        return kind == other and iou(a, b) > rule.iou
    is_part = intersection(a, b) > NESTED * min(area(a), area(b))
    return kind == other and iou(a, b) > rule.vehicle_iou * (PART_SHARE if is_part else 1)


def by_the_paper(found, rule, min_score):
    """The rule, one box at a time."""
    boxes, scores, classes = found.boxes, found.scores, found.classes
    left, kept = sorted(range(len(found)), key=lambda i: -scores[i]), []
    while left and scores[left[0]] >= min_score:
        u = left.pop(0)
        rivals = [i for i in left if are_rivals(found, i, u, rule)]
        heirs = [
            i
            for i in rivals
            if rule.method == "scale"
            and area(boxes[i]) > area(boxes[u])
            and intersection(boxes[i], boxes[u]) >= CONTAINED * area(boxes[u])
            and scores[u] - scores[i] < rule.tolerance * scores[u]
        ]
        kept.append((boxes[max(heirs, key=lambda i: area(boxes[i]), default=u)].tolist(), scores[u], classes[u]))
        left = [i for i in left if i not in rivals]
    grown, final = Detections.of(*zip(*kept, strict=True)) if kept else None, []
    for i in range(len(kept)):
        final += [i] * (not any(are_rivals(grown, i, j, rule) for j in final))
    return [kept[i] for i in final]


@given(crowds(), rules, st.sampled_from([0, 0.25, 0.6]))
def test_equals_the_rule_applied_box_by_box(found, rule, min_score):
    assert as_rows(rule(found, min_score)) == by_the_paper(found, rule, min_score)


@given(st.lists(st.tuples(crowds(), st.sampled_from([0, 0.25, 0.6])), max_size=5), rules)
def test_a_batch_equals_the_rule_applied_frame_by_frame(frames, rule):
    kept = rule.each([found for found, _ in frames], [floor for _, floor in frames], STREET_CLASSES)
    assert list(map(as_rows, kept)) == [by_the_paper(found, rule, floor) for found, floor in frames]


@given(crowds(), thresholds)
def test_lambda_zero_is_greedy(found, threshold):
    assert as_rows(Nms("scale", threshold, 0)(found, 0.1)) == as_rows(Nms("greedy", threshold)(found, 0.1))


@given(crowds(), rules)
def test_survivors_are_no_rivals(found, rule):
    kept = rule(found, 0)
    assert not any(are_rivals(kept, i, j, rule) for i in range(len(kept)) for j in range(i))


@given(crowds(), rules)
def test_a_higher_threshold_only_cuts_the_result_short(found, rule):
    low, admitted = rule(found, 0.001), found[found.scores >= rule.candidate_floor(0.5)]
    assert as_rows(rule(admitted, 0.5)) == as_rows(low[low.scores >= 0.5])


@pytest.mark.parametrize(
    ("rival", "score", "survivor"),
    [
        ([0, 0, 12, 11], 0.7, [0, 0, 12, 11]),  # 12.5% lower: the whole takes the part's place, and its score
        ([0, 0, 12, 11], 0.66, [0, 0, 10, 10]),  # 17.5% lower
        ([1, 0, 13, 10], 0.79, [0, 0, 10, 10]),  # larger, but does not contain it
    ],
)
def test_worked_examples(rival, score, survivor):
    kept = Nms("scale", 0.6, 0.15)(Detections.of([[0, 0, 10, 10], rival], [0.8, score], [3, 3]), 0.75)
    assert as_rows(kept) == [(survivor, pytest.approx(0.8), 3)]


@pytest.mark.parametrize(
    ("box", "label", "kept"),
    [
        ([2, 0, 102, 40], TRUCK, 1),  # the same vehicle, as another class
        ([0, 0, 40, 40], BUS, 1),  # its front
        ([-30, -8, 130, 56], CAR, 1),  # a loose box round it
        ([10, 20, 45, 41], CAR, 2),  # a car that stands before it
        ([60, 0, 160, 40], BUS, 2),  # the next in the queue
        ([2, 0, 102, 40], PERSON, 2),
    ],
)
def test_one_bus_gets_one_box(box, label, kept):
    assert len(Nms()(Detections.of([[0, 0, 100, 40], box], [0.9, 0.5], [BUS, label]), 0.25)) == kept


def test_the_whole_vehicle_takes_its_parts_place():
    found = Nms()(Detections.of([[0, 0, 40, 40], [0, 0, 100, 40]], [0.8, 0.7], [BUS, BUS]), 0.25)
    assert found.boxes.tolist() == [[0, 0, 100, 40]]


def test_people_may_stand_closer_than_vehicles():
    boxes, rule = [[0, 0, 100, 100], [29, 0, 129, 100]], Nms(iou=0.6, vehicle_iou=0.5)
    assert [len(rule(Detections.of(boxes, [0.9, 0.8], [label] * 2), 0.25)) for label in (PERSON, CAR)] == [2, 1]


def test_own_classes_are_rivals_of_their_kind_alone():
    found = Detections.of([[0, 0, 10, 10]] * 4, [0.9, 0.8, 0.7, 0.6], [0, 1, 2, 3])
    assert Nms()(found, 0.25, ClassList.of(["van", "car", "dog", "pram"])).classes.tolist() == [0, 2, 3]


def test_a_cluster_is_the_mean_of_its_boxes_weighted_by_score_and_area():
    """The weights are 0.9 x 100 and 0.6 x 200. The third box scores too low to join, and the fourth is a car."""
    boxes = [[0, 0, 10, 10], [0, 0, 10, 20], [0, 0, 12, 12], [0, 0, 10, 12], [50, 0, 60, 10]]
    found = Nms("cluster", 0.2)(Detections.of(boxes, [0.9, 0.6, 0.4, 0.8, 0.3], [0, 0, 0, 3, 0]), 0.25)
    np.testing.assert_allclose(found.boxes, [[0, 0, 10, (90 * 10 + 120 * 20) / 210], boxes[3], boxes[4]], rtol=1e-6)
    np.testing.assert_allclose(found.scores, [0.9, 0.8, 0.3])


@pytest.mark.parametrize("seed", range(20))
def test_clustering_equals_a_plain_loop_at_any_threshold(seed):
    rng, nms = np.random.default_rng(seed), Nms("cluster", 0.3)
    corners, min_score = rng.uniform(0, 40, (40, 2)), rng.random()
    found = Detections.of(
        np.hstack([corners, corners + rng.uniform(10, 30, (40, 2))]), rng.random(40), rng.integers(2, size=40)
    )
    left, expected = sorted(range(40), key=lambda row: -found.scores[row]), []
    while left and found.scores[best := left[0]] >= min_score:
        cluster = [r for r in left if found.classes[r] == found.classes[best] and iou(*found.boxes[[r, best]]) > 0.3]
        members = found[np.array([row for row in cluster if found.scores[row] >= found.scores[best] / 2])]
        expected.append(np.average(members.boxes, 0, members.scores * area(members.boxes)))
        left = [row for row in left if row not in cluster]
    admitted = found[found.scores >= nms.candidate_floor(min_score)]
    np.testing.assert_allclose(nms(admitted, min_score).boxes, np.reshape(expected, (-1, 4)), rtol=1e-5)

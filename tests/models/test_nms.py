import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streetgrid.models.nms import CONTAINED, Nms
from streetgrid.schemas.boxes import Detections, area, intersection, iou

thresholds = st.sampled_from([0.31, 0.503, 0.707])  # off the ratios that small whole numbers make
rules = st.builds(Nms, st.sampled_from(["scale", "greedy"]), thresholds, st.sampled_from([0, 0.15, 0.2, 0.6]))


@st.composite
def crowds(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    count = draw(st.integers(0, 50))
    centres, sizes = (
        rng.integers(0, 3, (count, 2)) * 9 + rng.integers(0, 2, (count, 2)),
        rng.integers(8, 14, (count, 2)),
    )
    scores = rng.integers(1, 40, count) / 40 - 0.003  # with ties
    return Detections.of(np.hstack([centres - sizes, centres + sizes]), scores, rng.integers(0, 2, count))


def as_rows(found):
    return list(zip(found.boxes.tolist(), found.scores.tolist(), found.classes.tolist(), strict=True))


def by_the_paper(found, rule, min_score):
    """The rule, one box at a time."""
    boxes, scores, classes = found.boxes, found.scores, found.classes
    left, kept = sorted(range(len(found)), key=lambda i: -scores[i]), []
    while left and scores[left[0]] >= min_score:
        u = left.pop(0)
        rivals = [i for i in left if classes[i] == classes[u] and iou(boxes[i], boxes[u]) > rule.iou]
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
    return kept


@given(crowds(), rules, st.sampled_from([0, 0.25, 0.6]))
def test_equals_the_rule_applied_box_by_box(found, rule, min_score):
    assert as_rows(rule(found, min_score)) == by_the_paper(found, rule, min_score)


@given(crowds(), thresholds)
def test_lambda_zero_is_greedy(found, threshold):
    assert as_rows(Nms("scale", threshold, 0)(found, 0.1)) == as_rows(Nms("greedy", threshold)(found, 0.1))


@given(crowds(), thresholds)
def test_greedy_survivors_are_no_rivals(found, threshold):
    kept = Nms("greedy", threshold)(found, 0)
    rivals = (iou(kept.boxes[:, None], kept.boxes) > threshold) & (kept.classes[:, None] == kept.classes)
    assert not np.triu(rivals, 1).any()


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

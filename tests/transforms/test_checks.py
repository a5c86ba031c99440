"""A line's error, from checks of a few stretches."""

import numpy as np
import pytest

from streetgrid.transforms.metrics.checks import Check, Mark
from streetgrid.transforms.metrics.judging import judge
from streetgrid.transforms.metrics.uncertainty import estimate_errors


def outcome(marks, times_s):
    """How many are right, missed and extra, in a stretch from 10 s to 20 s."""
    marks = tuple(Mark(time_s, "left", "car", verdict) for time_s, verdict in marks.items())
    check = Check("a", "a", ((0, 0), (1, 1)), (9, 9), "a.mp4", "0", 10, 20, marks, True)
    return tuple(map(len, judge(check, [{"time_s": s, "direction": "left", "label": "car"} for s in times_s])[1:]))


def test_a_double_and_a_miss_side_by_side_do_not_cancel():
    assert outcome({12: "confirmed", 12.1: "rejected", 12.2: "missed"}, [12, 12.1]) == (1, 1, 1)


def test_a_later_count_is_judged_by_the_same_marks():
    marks = {12: "confirmed", 14: "rejected", 16: "missed", 19.99: "confirmed"}
    assert outcome(marks, [9.5, 12.1, 15.8, 20.01]) == (3, 0, 0)
    assert outcome(marks, [14.1, 18]) == (0, 3, 2)
    assert outcome({19.9: "missed"}, [20.3]) == (0, 1, 0)


@pytest.mark.parametrize(
    ("traffic", "misses", "doubles", "clumped", "checked", "stretches"),
    [
        (5, 0.05, 0.03, False, 30, 5760),
        (10, 0.3, 0.02, False, 10, 5760),
        (5, 0.1, 0.05, False, 30, 40),
        (5, 0.08, 0.04, True, 40, 5760),
        (20, 0.1, 0.1, True, 40, 5760),
    ],
)
def test_the_interval_holds_the_true_error_about_95_times_in_100(traffic, misses, doubles, clumped, checked, stretches):
    random, held = np.random.default_rng(0), []
    for _ in range(400):
        true = random.poisson(traffic * (1 + 0.8 * np.sin(np.linspace(0, 2 * np.pi, stretches))))
        hardness = random.exponential(size=stretches) if clumped else 1
        missed = random.binomial(true, np.minimum(1, misses * hardness))
        extra = random.binomial(true - missed, np.minimum(1, doubles * hardness))
        counts = np.column_stack([true - missed, missed, extra])[random.choice(stretches, checked, replace=False)]
        truths = np.round(np.array([(extra + missed).sum(), (extra - missed).sum()]) / true.sum(), 4)
        estimates = estimate_errors(counts, checked / stretches)
        held.append([each.low <= truth <= each.high for each, truth in zip(estimates, truths, strict=True)])
    print(np.mean(held, axis=0))
    assert np.mean(held, axis=0) == pytest.approx([0.95, 0.95], abs=0.035)


def test_no_error_in_a_sample_still_leaves_room_for_some():
    error, bias = estimate_errors(np.tile([5, 0, 0], (20, 1)), 0.01)
    assert (error.value, bias.value) == (0, 0)
    assert bias.low < -0.01 < 0.02 < error.high < 0.1

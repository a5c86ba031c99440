"""Peak hours, on values that were worked out on paper."""

from datetime import datetime, timedelta

import pytest

from streetgrid.transforms.counting.peaks import peak_hours


def peaks(first, volumes, coverage_s=None):
    """None is a quarter with no footage."""
    starts = [datetime.fromisoformat(first) + timedelta(minutes=15 * step) for step in range(len(volumes))]
    counted = {start: volume for start, volume in zip(starts, volumes, strict=True) if volume is not None}
    covered = {start: (coverage_s or {}).get(f"{start:%H:%M}", 900) for start in counted}
    return [
        (each.period, f"{each.start:%d %H:%M}", each.volume, pytest.approx(each.factor))
        for each in peak_hours(counted, covered)
    ]


def test_the_busiest_four_quarters():
    assert peaks("2024-03-05 07:00", [90, 100, 150, 200, 130, 110, 60]) == [("morning", "05 07:30", 590, 590 / 800)]


def test_no_peak_spans_a_gap_or_a_part_of_a_quarter():
    volumes = [50, 50, 50, 60, None, 300, 300, 300, 300]
    assert peaks("2024-03-05 16:00", volumes) == [("evening", "05 17:15", 1200, 1)]
    assert peaks("2024-03-05 16:00", volumes, {"17:30": 600}) == [("evening", "05 16:00", 210, 210 / 240)]
    assert peaks("2024-03-05 16:00", volumes[1:-1]) == peaks("2024-03-05 16:00", [0] * 8) == []


def test_each_morning_and_evening_has_its_own():
    day = [10] * 96
    day[32:36], day[69:73] = [20, 40, 20, 20], [30] * 4
    assert peaks("2024-03-05 00:00", day + day) == [
        peak
        for date in ("05", "06")
        for peak in (("morning", f"{date} 08:00", 100, 100 / 160), ("evening", f"{date} 17:15", 120, 1))
    ]


def test_the_hour_that_the_clocks_repeat_is_no_peak_and_the_one_they_skip_is_a_gap():
    twice = dict.fromkeys(("01:00", "01:15", "01:30", "01:45"), 1800)
    assert peaks("2024-10-27 00:00", [12] * 4 + [20] * 4 + [8] * 4, twice) == [("morning", "27 00:00", 48, 1)]
    assert peaks("2024-03-31 00:00", [5, 5, 9, 9] + [None] * 4 + [9, 9, 4, 4]) == [("morning", "31 00:00", 28, 28 / 36)]

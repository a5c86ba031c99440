"""Tracking and counting, on boxes whose movements are known."""

from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streetgrid.schemas import Camera, Detections, Settings, Video
from streetgrid.schemas.boxes import area
from streetgrid.schemas.classes import CLASSES
from streetgrid.schemas.observations import Frames, ObservationWriter, covered_by
from streetgrid.schemas.records import SegmentRecord, Start, Version
from streetgrid.transforms import find_events, plan_windows, sum_camera, sum_window, track_window
from streetgrid.transforms.cameras.clock import clock_columns, clocks_at
from streetgrid.transforms.counting.intervals import Interval, parse_interval, split
from streetgrid.transforms.windows.linking import LinkedVideo, link
from streetgrid.transforms.windows.planning import Recording
from streetgrid.transforms.windows.tables import boxes_table, tracks_tables, window_frames

MORNING = datetime(2024, 3, 5, 8)
SIZE = (1000, 600)
CAMERA = Camera("c", lines={"gate": ((500, 200), (500, 600))})  # walking down the picture, whose right is our left
SHAPES = {"person": (30, 80), "bicycle": (60, 45), "motorcycle": (60, 45), "car": (100, 60), "truck": (100, 60)}


def thing(label, path, y=400, score=0.8, seen=lambda t: True, shape=None):
    """`path` is (time, x) of its bottom centre at each turn. `label` and `y` may be functions of time."""
    times, xs = np.transpose(path)

    def at(t):
        name = label(t) if callable(label) else label
        (width, height), x = shape or SHAPES[name], np.interp(t, times, xs)
        bottom = y(t) if callable(y) else y
        box = (x - width / 2, bottom - height, x + width / 2, bottom)
        return [(box, score, CLASSES.index(name))] if times[0] <= t <= times[-1] and seen(t) else []

    return at


def in_view(boxes, shift):
    """As a detector gives them: clipped to the picture, if a quarter of each is in it."""
    whole = np.reshape([box for box, *_ in boxes], (-1, 4)) + np.tile(shift, 2)
    shown = np.clip(whole, 0, SIZE * 2)
    return [
        (box, *each[1:]) for box, each, is_in in zip(shown, boxes, area(shown) >= area(whole) / 4, strict=True) if is_in
    ]


def follow(things, times, camera=CAMERA, frames_each=10**6, start=None, every=1, shift=lambda t: (0, 0)):
    """The tracked windows of one video, whose frames are at these times, in segments of so many.

    The detector sees one frame in `every`. `shift` gives how far the view has moved by a time, in pixels.
    """
    version = Version("v", "/", "", key="k", width=SIZE[0], height=SIZE[1], length=len(times), step_s=times[1])
    segments, files = [], {}
    for first in range(0, len(times), frames_each):
        own, writer = times[first : first + frames_each], ObservationWriter()
        seen = np.arange(first, first + len(own)) % every == 0
        boxes = (
            in_view([box for at in things for box in at(t)] * int(s), shift(t)) for t, s in zip(own, seen, strict=True)
        )
        shifts = np.array([np.subtract(shift(t + times[1]), shift(t)) / SIZE for t in own], np.float32)
        found = [Detections.of(*zip(*each, strict=True)) if each else Detections.empty() for each in boxes]
        writer.add(
            replace(Frames.of(range(first, first + len(own)), own, [SIZE] * len(own), found), seen=seen, shifts=shifts)
        )
        segments.append(
            SegmentRecord(first, first + len(own), len(own), 0, covered_by(own, version.gap_s), own[-1] + times[1])
        )
        files[segments[-1].path("k")] = writer.finish(b"{}")
    windows, _ = plan_windows([Video(version, camera, Start(start), tuple(segments))], Settings())
    return [track_window(replace(window, files=files)) for window in windows]


def events(windows):
    return [each for window in windows for each in find_events(window).recordings]


def counts(windows):
    return Counter(f"{each.label} {each.direction}" for part in events(windows) for each in part.crossings)


def tracks(windows):
    return pa.concat_tables(table for window in windows for table in tracks_tables(window))


def jitter(start, stop, x, amount, seed=0):
    times = np.arange(start, stop, 0.04)
    return list(zip(times, x + np.random.default_rng(seed).uniform(-amount, amount, len(times)), strict=True))


ACROSS = [(0, 300), (8, 700)]
CASES = {
    "east": ([thing("car", ACROSS)], {"car left": 1}),
    "west": ([thing("car", [(0, 700), (8, 300)])], {"car right": 1}),
    "past the line's end": ([thing("car", ACROSS, y=190)], {}),
    "on the picture's edge": ([thing("car", ACROSS, y=600)], {"car left": 1}),
    "there and back": ([thing("person", [(0, 400), (4, 600), (8, 400)])], {"person left": 1, "person right": 1}),
    "a toe over the line": ([thing("person", [(0, 400), (4, 508), (8, 400)])], {}),
    "lost just past the line": ([thing("car", [(0, 300), (4, 512)])], {"car left": 1}),
    "parked on the line": ([thing("car", jitter(0, 10, 500, 12))], {}),
    "waits on the line": ([thing("car", [(0, 300), *jitter(2, 7, 500, 12), (9, 700)])], {"car left": 1}),
    "hidden at the line": ([thing("car", ACROSS, seen=lambda t: abs(t - 4) > 0.7)], {"car left": 1}),
    "a brief false positive": ([thing("car", [(4, 450), (4.25, 550)])], {}),
    "a class that wavers": ([thing(lambda t: "truck" if 3 < t < 5 else "car", ACROSS)], {"car left": 1}),
    "two boxes on one vehicle": ([thing("car", ACROSS, score=0.4), thing("truck", ACROSS)], {"truck left": 1}),
    "a cab within its truck": (
        [thing("truck", ACROSS, shape=(200, 70)), thing("car", [(1, 420), (7, 720)], score=0.5, shape=(60, 66))],
        {"truck left": 1},
    ),
    "a motorcycle, boxed with and without its rider": (
        [thing("motorcycle", ACROSS), thing("motorcycle", ACROSS, score=0.55, shape=(60, 112))],
        {"motorcycle left": 1},
    ),
    "two motorcycles abreast": ([thing("motorcycle", ACROSS, y=y) for y in (400, 428)], {"motorcycle left": 2}),
    "a car in front of a bus": (
        [thing("bus", ACROSS, shape=(300, 110)), thing("car", ACROSS, y=420)],
        {"bus left": 1, "car left": 1},
    ),
    "a second box that takes over": (
        [thing("car", ACROSS, seen=lambda t: t < 5), thing("car", [(0, 310), (8, 710)], seen=lambda t: t > 3)],
        {"car left": 1},
    ),
    "a class that flips between kinds": (
        [thing(lambda t: "motorcycle" if t * 2.5 % 3 < 1 else "car", ACROSS, shape=(70, 50))],
        {"car left": 1},
    ),
    "waits on the line, hidden for four seconds": (
        [thing("car", [(0, 300), *jitter(1.5, 8.5, 500, 4), (10, 700)], seen=lambda t: not 3 < t < 7)],
        {"car left": 1},
    ),
    "creeps over the line, hidden for four seconds": (
        [thing("car", [(0, 300), (1.5, 480), (3, 480), (7, 520), (8.5, 520), (10, 700)], seen=lambda t: not 3 < t < 7)],
        {"car left": 1},
    ),
    "lost in the distance, where another comes back": (
        [thing("car", [(0, 300), (4, 700)]), thing("car", [(4.4, 720), (8.4, 320)], y=410)],
        {"car left": 1, "car right": 1},
    ),
    "one is lost as the next appears behind it": (
        [thing("car", [(0, 300), (4, 600)], seen=lambda t: t < 3.99), thing("car", [(4, 380), (8, 680)])],
        {"car left": 2},
    ),
    "a driver": ([thing("car", ACROSS), thing("person", ACROSS, y=370, shape=(15, 25))], {"car left": 1}),
    "a rider whose motorcycle is often missed": (
        [thing("person", ACROSS, y=385), thing("motorcycle", ACROSS, seen=lambda t: t % 1 < 0.45)],
        {"motorcycle left": 1},
    ),
    "a cyclist": ([thing("person", ACROSS, y=385), thing("bicycle", ACROSS)], {"bicycle left": 1}),
    "two on a motorcycle": (
        [thing("person", ACROSS, y=385), thing("person", [(0, 285), (8, 685)], y=380), thing("motorcycle", ACROSS)],
        {"motorcycle left": 1},
    ),
    "past a parked bicycle": (
        [thing("person", [(0, 450), (2, 520), (9, 530)], y=390), thing("bicycle", [(0, 525), (10, 525)])],
        {"person left": 1},
    ),
    "people who pass each other": (
        [thing("person", ACROSS), thing("person", [(0, 700), (8, 300)])],
        {"person left": 1, "person right": 1},
    ),
    "a fast queue": ([thing("car", [(t, 50), (t + 1.6, 950)]) for t in np.arange(0, 8, 0.8)], {"car left": 10}),
}


@pytest.mark.parametrize(("fps", "every"), [(25, 1), (25, 4), (5, 1)])
@pytest.mark.parametrize("case", CASES)
def test_counts(case, fps, every):
    things, expected = CASES[case]
    assert counts(follow(things, np.arange(0, 10, 1 / fps), every=every)) == expected


@pytest.mark.parametrize(("fps", "is_doubted"), [(10, True), (1, False)])
def test_a_lone_box_is_doubted_only_if_looks_of_that_moment_miss_it(fps, is_doubted):
    (tracked,) = follow([thing("car", [(4, 500), (4.01, 500)], score=0.4)], np.arange(0, 10, 1 / fps))
    (score,) = window_frames(tracked.window, tracked, floor=0).frames.found.scores
    assert score < 0.25 if is_doubted else score == pytest.approx(0.4)


def test_a_track_that_is_lost_does_not_turn_into_an_oncoming_one():
    things, _ = CASES["lost in the distance, where another comes back"]
    (found,) = events(follow(things, np.arange(0, 10, 0.04), every=4))
    assert len({each.track_id for each in found.crossings}) == 2


@pytest.mark.parametrize(("kmh", "fps", "every"), [(80, 10, 1), (120, 25, 1), (120, 25, 2)])
def test_fast_two_wheelers(kmh, fps, every):
    """Seen from the side, at 30 pixels a metre."""
    paths = [[(t, -70), (t + 1140 / (kmh / 3.6 * 30), 1070)] for t in (0.1, 3)]
    things = [thing(label, path, y) for path in paths for label, y in (("motorcycle", 550), ("car", 300))]
    assert counts(follow(things, np.arange(0, 6, 1 / fps), every=every)) == {"motorcycle left": 2, "car left": 2}


@pytest.mark.parametrize("place", [0, 0.015, 0.5, 0.985, 1])
@pytest.mark.parametrize("is_down", [True, False])
def test_a_line_near_the_pictures_edge(place, is_down):
    (width, height), times = SIZE, np.arange(0, 6, 0.2)
    if is_down:
        car = thing("car", [(0, 500), (6, 500)], y=lambda t: np.interp(t, [1, 4.5], [-10, 670]))
        line = ((0, place * height), (width, place * height))
    else:
        car, line = thing("car", [(1, -60), (4.5, 1060)]), ((place * width, height), (place * width, 0))
    assert counts(follow([car], times, Camera("c", lines={"edge": line}))) == {"car right": 1}


def test_a_car_that_is_at_the_edge_when_the_footage_begins_has_not_come_over_it():
    camera = Camera("c", lines={"edge": ((5, 600), (5, 0))})
    assert counts(follow([thing("car", [(0, 30), (4, 500)])], np.arange(0, 6, 0.2), camera)) == {}


@pytest.mark.parametrize("takes_s", [0.4, 2])
def test_a_jolt_of_the_camera_carries_only_moving_cars_over_a_line(takes_s):
    things = [thing("car", [(0, 470), (10, 470)], y=300), thing("car", ACROSS)]
    jolt = follow(things, np.arange(0, 10, 0.1), every=2, shift=lambda t: (np.interp(t, [1, 1 + takes_s], [0, 80]), 0))
    assert counts(jolt) == {"car left": 1}


@settings(max_examples=20)
@given(st.integers(1, 6), st.floats(-60, 60), st.floats(-20, 20))
def test_the_frames_between_two_looks_get_the_true_box(every, speed, pan):
    car, times = thing("car", [(0, 500), (4, 500 + 4 * speed)]), np.arange(0, 4, 0.04)
    (tracked,) = follow([car], times, every=every, shift=lambda t: (0, pan * t))
    rows = boxes_table(window_frames(tracked.window, tracked), CLASSES).to_pydict()
    assert rows["frame_index"] == list(range(100))
    assert rows["interpolated"] == [bool(index % every) for index in range(100)]
    assert len(set(rows["track_id"])) == 1
    np.testing.assert_allclose([rows["x1"], rows["y2"]], [450 + speed * times, 400 + pan * times], atol=0.01)


BAY = {"bay": ((400, 300), (600, 300), (600, 600), (400, 600))}


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.integers(1, 60), st.integers(1, 59))
def test_neither_segments_nor_the_turn_of_the_hour_change_tracks_or_totals(seed, frames_each, frames_before):
    rng = np.random.default_rng(seed)
    paths = [zip(np.sort(rng.uniform(0, 12, 3)), rng.uniform(300, 700, 3), strict=True) for _ in range(4)]
    things = [thing(rng.choice(list(SHAPES)), list(path), y=rng.uniform(150, 600)) for path in paths]
    camera = Camera("c", lines=CAMERA.lines | {"far": ((600, 0), (600, 600))}, zones=BAY)
    times, late = np.arange(60) / 5, MORNING + timedelta(hours=1, seconds=-frames_before / 5)
    whole, cut = follow(things, times, camera, start=MORNING), follow(things, times, camera, frames_each, late)
    assert (len(whole), len(cut)) == (1, 2)

    def boxes_by_track(windows):
        rows = tracks(windows).select(["track_id", "frame_index", "x1", "y1", "label"]).to_pylist()
        ids = {row["track_id"] for row in rows}
        assert all(0 < each < 10**15 for each in ids)
        return sorted([tuple(row.values())[1:] for row in rows if row["track_id"] == each] for each in ids)

    def totals(windows):
        found = sum_camera(camera, CLASSES, (sum_window(find_events(window), 86_400) for window in windows)).per(86_400)
        names = ("tracks", "coverage_s", "crossings", "movements", "visits", "dwell_s", "presence_s")
        return {(name, key): amount for name in names for key, amount in getattr(found, name).items()}

    assert boxes_by_track(cut) == boxes_by_track(whole)
    assert totals(cut) == pytest.approx(totals(whole), abs=1e-4)


def test_a_track_breaks_at_a_gap_in_the_footage():
    times = np.arange(0, 10, 0.1)
    windows = follow([thing("car", ACROSS)], times[(times < 2.95) | (times > 5.45)])
    assert (len(set(tracks(windows)["track_id"].to_pylist())), counts(windows)) == (2, {})
    np.testing.assert_allclose(events(windows)[0].covered, [[0, 3], [5.5, 10]])


def test_a_visit_to_a_zone():
    path = [(0, 300), (2.6, 430), (3.4, 388), (4.6, 480), (7, 600), (9, 700)]  # it backs out for half a second
    (found,) = events(follow([thing("car", path, y=600)], np.arange(0, 10, 0.04), Camera("c", zones=BAY), 7))
    assert [visit[:4] for visit in found.visits] == [
        ("bay", "car", pytest.approx(2, abs=0.1), pytest.approx(7, abs=0.1))
    ]


def test_a_car_that_parks_for_hours_is_one_visit_and_each_window_holds_only_its_own_hour():
    parked = thing("car", [(100, 300), (110, 450), (9000, 450), (9010, 700)])
    camera = Camera("c", lines=CAMERA.lines, zones=BAY)
    windows = follow([parked], np.arange(0, 9100, 1.0), camera, 300, MORNING)
    assert [len(each.recordings[0].placed.frames) for each in windows] == [3720, 3840, 2020]
    totals = sum_camera(camera, CLASSES, (sum_window(find_events(window), 3600) for window in windows)).per(3600)
    assert (totals.tracks["car"], counts(windows), totals.visits.total()) == (1, {"car left": 1}, 1)
    assert totals.dwell_s == {("bay", "car", Interval(MORNING)): pytest.approx(8900, abs=1)}


def test_stored_tracks_give_the_same_rows():
    (tracked,) = follow(CASES["a cyclist"][0], np.arange(0, 10, 0.2))
    assert len(tracks([tracked]))
    assert tracks([track_window(tracked.window, tracked.packed_tracks())]).equals(tracks([tracked]))


def clip(name, after_s, duration_s=60.4, camera="c"):
    start = Start(None if after_s is None else MORNING + timedelta(seconds=after_s))
    segment = SegmentRecord(0, 604, 604, 0, ((0, duration_s - 0.1),), duration_s)
    return Video(Version(name, "/", "", key=name, length=604, step_s=0.1), Camera(camera), start, (segment,))


@pytest.mark.parametrize(
    ("clips", "expected", "overlaps"),
    [
        ([clip("b", 60), clip("a", 0), clip("c", 120)], [[("a", 0, 0), ("b", 60.4, 0), ("c", 120.8, 0)]], 0),
        ([clip("a", 0), clip("b", 70)], [[("a", 0, 0)], [("b", 0, 0)]], 0),
        ([clip("a", None), clip("b", None)], [[("a", 0, 0)], [("b", 0, 0)]], 0),
        ([clip("a", 0), clip("b", 55)], [[("a", 0, 0), ("b", 55, 5.4)]], 1),
        ([clip("a", 0), clip("b", 10, 20), clip("c", 0)], [[("c", 0, 60.4)], [("b", 0, 50.4)], [("a", 0, 0)]], 2),
    ],
)
def test_which_files_follow_each_other(clips, expected, overlaps):
    recordings, problems = link(clips)
    found = [[(v.name, (at - each[0].offset_us) / 1e6, skip / 1e6) for v, at, skip in each] for each in recordings]
    assert (found, len(problems)) == (expected, overlaps)


def digests(clips):
    return {(window.camera.name, window.name): window.tracks_digest for window in plan_windows(clips, Settings())[0]}


def test_new_and_forgotten_footage_changes_only_the_windows_near_it():
    minutes = [clip(f"{number}", 60 * number, 60.04) for number in range(40 * 60 + 30)]
    before = digests(minutes[:-1])
    assert len(before) == 41
    assert dict(digests(minutes).items() - before.items()).keys() == {("c", "2024-03-07T00")}
    assert dict(digests([*minutes[:-1], clip("x", 0, camera="d")]).items() - before.items()).keys() == {
        ("d", "2024-03-05T08")
    }
    assert max(name for (_, name), _ in digests(minutes[7:-1]).items() - before.items()) <= "2024-03-06T00"


def test_videos_with_no_time_are_gathered_into_windows_of_an_hour_or_more():
    minutes = [clip(f"{number:04}", None) for number in range(2000)]
    windows, _ = plan_windows(minutes, Settings())
    assert sum(len(window.recordings) for window in windows) == 2000
    assert sorted(len(window.recordings) for window in windows)[1] >= 60
    assert len(digests([*minutes, clip("0500a", None)]).items() - digests(minutes).items()) <= 2


@given(st.integers(0, 7200), st.sampled_from(["2024-03-31", "2024-10-27"]))
def test_columns_of_clocks_are_each_frames_own(first_s, day):
    midnight = datetime.fromisoformat(day).replace(tzinfo=UTC)
    start, times_s = Start(midnight.replace(tzinfo=None), midnight, "Europe/London"), first_s + np.arange(50) * 70.04
    clocks = [[each.replace(tzinfo=None) for each in clocks_at(start, time_s)] for time_s in times_s]
    assert clock_columns(start, times_s).T.tolist() == clocks


def coverage(start, seconds, length_s):
    covered = Counter()
    for interval, part_s in split(Recording(start, (LinkedVideo(clip("v", None), 0),)), 0, seconds, length_s):
        covered[interval] += round(part_s, 3)
    return {f"{key.interval_start:%H:%M}" if key.interval_start else key: value for key, value in covered.items()}


def test_intervals_follow_the_local_clock():
    def at(local, utc, zone):
        return Start(datetime.fromisoformat(local), datetime.fromisoformat(utc).replace(tzinfo=UTC), zone)

    assert coverage(at("2024-03-05 08:50", "2024-03-05 03:05", "Asia/Kathmandu"), 1200, 3600) == {
        "08:00": 600,
        "09:00": 600,
    }
    assert coverage(at("2024-03-31 00:50", "2024-03-31 00:50", "Europe/London"), 1200, 3600) == {
        "00:00": 600,
        "02:00": 600,
    }
    autumn = at("2024-10-27 00:50", "2024-10-26 23:50", "Europe/London")
    assert coverage(autumn, 8400, 3600) == {"00:00": 600, "01:00": 7200, "02:00": 600}
    assert coverage(Start(), 1000, 900) == {Interval(None, "v", 0): 900, Interval(None, "v", 900): 100}


@pytest.mark.parametrize(
    ("text", "seconds"), [("15min", 900), ("15 Minutes", 900), ("15m", 900), ("1H", 3600), ("0.5h", 1800), ("30s", 30)]
)
def test_interval_spellings(text, seconds):
    assert parse_interval(text) == seconds


@pytest.mark.parametrize("text", ["15", "7min", "0s", "500ms", "15ms", "2d", "soon"])
def test_bad_intervals(text):
    with pytest.raises(ValueError, match=text):
        parse_interval(text)

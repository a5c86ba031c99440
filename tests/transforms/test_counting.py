"""Tracking and counting, on boxes whose movements are known."""

import tracemalloc
from collections import Counter
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streetgrid.schemas.records import Start, Video
from streetgrid.schemas.tables import CORNERS, DETECTIONS
from streetgrid.transforms.cameras.file import Camera
from streetgrid.transforms.counting.intervals import Interval, parse_interval, split
from streetgrid.transforms.counting.passages import passages
from streetgrid.transforms.tracking.chains import Chain, Clip, link
from streetgrid.transforms.tracking.follow import Block, Follower

SIZE = (1000, 600)
CAMERA = Camera("c", lines={"gate": ((500, 200), (500, 600))})  # walking down the picture, whose right is our left
SHAPES = {"person": (30, 80), "bicycle": (60, 45), "motorcycle": (60, 45), "car": (100, 60), "truck": (100, 60)}


def thing(label, path, y=400, score=0.8, seen=lambda t: True):
    """`path` is (time, x) of its bottom centre at each turn. `label` may be a function of time."""
    times, xs = np.transpose(path)

    def at(t):
        name = label(t) if callable(label) else label
        (width, height), x = SHAPES[name], np.interp(t, times, xs)
        box = dict(zip(CORNERS, (x - width / 2, y - height, x + width / 2, y), strict=True))
        return [{"label": name, "score": score, **box}] if times[0] <= t <= times[-1] and seen(t) else []

    return at


def blocks(things, times, frames_each=10**6):
    for first in range(0, len(times), frames_each):
        frames = [
            {"video": "v", "frame_index": i, "time_s": t, "width": SIZE[0], "height": SIZE[1]}
            for i, t in enumerate(times[first : first + frames_each], start=first)
        ]
        rows = [frame | box for frame in frames for at in things for box in at(frame["time_s"])]
        yield Block(pa.Table.from_pylist(frames), pa.Table.from_pylist(rows, DETECTIONS), 0, np.inf, times[1])


def follow(things, seconds=10, fps=25, frames_each=10**6):
    return list(Follower().tracks(blocks(things, np.arange(0, seconds, 1 / fps), frames_each)))


def counts(tracks, camera=CAMERA):
    made = passages(tracks, {"v": 0}, camera, SIZE)
    return Counter(f"{each.label} {crossing.direction}" for each in made for crossing, _ in each.crossings)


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


@pytest.mark.parametrize("fps", [25, 5])
@pytest.mark.parametrize("case", CASES)
def test_counts(case, fps):
    things, expected = CASES[case]
    assert counts(follow(things, fps=fps)) == expected


@given(st.integers(0, 10**6), st.integers(1, 120))
def test_neither_tracks_nor_counts_depend_on_the_blocks(seed, frames_each):
    rng = np.random.default_rng(seed)
    paths = [zip(np.sort(rng.uniform(0, 12, 3)), rng.uniform(300, 700, 3), strict=True) for _ in range(4)]
    things = [thing(rng.choice(list(SHAPES)), list(path), y=rng.uniform(150, 600)) for path in paths]
    whole, cut = follow(things, 12, 5), follow(things, 12, 5, frames_each)
    assert pa.concat_tables(cut).equals(pa.concat_tables(whole))
    assert counts(cut) == counts(whole)


def test_a_track_breaks_at_a_gap_in_the_footage():
    follower, times = Follower(), np.arange(0, 10, 0.1)
    (tracks,) = follower.tracks(blocks([thing("car", ACROSS)], times[(times < 2.95) | (times > 5.45)]))
    assert (set(tracks["track_id"].to_pylist()), counts([tracks])) == ({1, 2}, {})
    np.testing.assert_allclose(follower.covered, [[0, 3], [5.5, 10]])


def test_a_visit_to_a_zone():
    camera = Camera("c", zones={"bay": ((400, 300), (600, 300), (600, 600), (400, 600))})
    path = [(0, 300), (2, 400), *jitter(2.04, 3, 400, 5), (3, 400), (7, 600), (9, 700)]
    (passage,) = passages(follow([thing("car", path, y=600)], frames_each=7), {"v": 0}, camera, SIZE)
    assert passage.visits == [("bay", pytest.approx(2, abs=0.1), pytest.approx(7, abs=0.1))]


def test_memory_does_not_grow_while_a_car_stays_parked_on_the_line():
    def peak(seconds):
        parked = thing("car", [(t, 500 + 9 * (-1) ** t) for t in range(seconds)])
        passing = thing("person", [(t, 100 + t % 20 * 40) for t in range(seconds)], seen=lambda t: t % 20 < 15)
        times, rows = np.arange(0, seconds, 0.5), []
        tracemalloc.start()
        tracks = Follower().tracks(blocks([parked, passing], times, 100))
        for _ in passages((rows.append(pa.total_allocated_bytes()) or each for each in tracks), {"v": 0}, CAMERA, SIZE):
            pass
        held = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return np.array([held, max(rows) - rows[0] + 50_000])

    peak(100)  # so that neither pays for imports
    assert (peak(1500) < 1.3 * peak(300)).all()


MORNING = datetime(2024, 3, 5, 8)


def clip(name, after_s, duration_s=60.4, camera="c"):
    start = Start(None if after_s is None else MORNING + timedelta(seconds=after_s))
    return Clip(Video(name, camera, "f", start), (), duration_s)


@pytest.mark.parametrize(
    ("clips", "expected", "overlaps"),
    [
        ([clip("b", 60), clip("a", 0), clip("c", 120)], [[("a", 0, 0), ("b", 60.4, 0), ("c", 120.8, 0)]], 0),
        ([clip("a", 0), clip("b", 70)], [[("a", 0, 0)], [("b", 0, 0)]], 0),
        ([clip("a", 0), clip("b", 60, camera="d")], [[("a", 0, 0)], [("b", 0, 0)]], 0),
        ([clip("a", None), clip("b", None)], [[("a", 0, 0)], [("b", 0, 0)]], 0),
        ([clip("a", 0), clip("b", 55)], [[("a", 0, 0), ("b", 55, 5.4)]], 1),
        ([clip("a", 0), clip("b", 10, 20), clip("c", 0)], [[("a", 0, 0)]], 2),
    ],
)
def test_which_files_follow_each_other(clips, expected, overlaps):
    chains, problems = link(clips)
    assert [[(c.video.name, c.offset_s, round(c.skip_s, 6)) for c in chain.clips] for chain in chains] == expected
    assert len(problems) == overlaps


def coverage(start, seconds, length_s):
    covered = Counter()
    for interval, part_s in split(Chain((Clip(Video("v", "c", "f", start), (), seconds),)), 0, seconds, length_s):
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

"""Flows, speeds, warnings, tallies and the workbook, at a junction whose traffic is known."""

import json
import shutil
import subprocess
from datetime import datetime, time
from importlib import import_module

import numpy as np
import openpyxl
import pytest

from streetgrid.models.training.arguments import Parser
from streetgrid.pipeline import count
from streetgrid.pipeline.cli import COMMANDS
from streetgrid.pipeline.runners.choice import beam_options
from streetgrid.schemas import UsageError
from streetgrid.transforms.cameras.file import read_cameras
from streetgrid.transforms.metrics.counts import CountLabels
from streetgrid.transforms.store.counted import Counts
from streetgrid.transforms.store.deriving import plan_tables
from streetgrid.transforms.store.opening import for_deriving
from support.commands import report, rows, streetgrid
from support.footage import write_labels, write_video
from support.junction import cameras_file, drive, in_frames_of, pixels
from support.tracks import Box, replace_detections, write_cameras

FPS, SIZE = 5, (640, 360)
MORNING, LATER = "20240305_075900.mp4", "20240305_083000.mp4"
# The start, the two arms, and what else `drive` takes. The quarter hour turns at 60 s.
TRAFFIC = [
    *((6 * n, "west", "east", {"kmh": 30 + 5 * n}) for n in range(5)),
    *((30 + 7 * n, "west", "north", {}) for n in range(3)),
    (62, "west", "north", {"lost_at": 0.7}),
    (72, "west", "east", {"lost_at": 0.33}),
    (82, "south", "north", {"label": "truck"}),
]


def blank_video(path, seconds, source="color=gray", fps=FPS):
    make = ["-f", "lavfi", "-i", f"{source}:s=640x360:r={fps}:d={seconds}", "-preset", "ultrafast", path]
    subprocess.run(["ffmpeg", "-v", "error", *make], check=True)


@pytest.fixture(scope="module")
def junction(tmp_path_factory, model):
    """A counted output. It has traffic in two quarter hours, no footage in the next, and then a blank picture."""
    folder = tmp_path_factory.mktemp("junction")
    blank_video(folder / MORNING, 100)
    blank_video(folder / LATER, 4, "color=black")
    out = folder / "out"
    assert streetgrid("run", folder, "--output", out, "--model", model) == 0
    boxes = [box for n, (start_s, *arms, more) in enumerate(TRAFFIC) for box in drive(n, *arms, start_s, FPS, **more)]
    replace_detections(out, in_frames_of(boxes, SIZE), MORNING)
    stop_line = f"lines.stop = {pixels([(-12, 0), (-12, 7)]).round().tolist()}"
    (folder / "c.toml").write_text(f"{cameras_file(degrees=True)}\n{stop_line}")
    count(out, cameras=folder / "c.toml", geojson=folder / "tracks.geojson")
    return out


def test_flows_pass_over_a_stop_line_and_take_in_a_broken_track(junction):
    assert rows(
        junction, "flows", "minute(interval_start), flow, label, count, inferred", "WHERE count > 0 ORDER BY ALL"
    ) == [
        (0, "south_to_north", "truck", 1, 0),
        (0, "west_to_north", "car", 1, 1),
        (45, "west_to_east", "car", 5, 0),
        (45, "west_to_north", "car", 3, 0),
    ]
    assert rows(junction, "counts", "line, heading, unfinished", "WHERE unfinished > 0") == [("west", "in", 2)]
    assert rows(junction, "crossings", "heading, count(*)", "WHERE line = 'west' GROUP BY ALL") == [("in", 10)]
    figures = report(junction)["counts"]
    assert (figures["road_users"]["car"], figures["cameras"][0]["turns"]["rows"][-1]) == (
        10,
        {"from_line": "west", "counts": [4, 5, 0, None], "unfinished": 2, "inferred": 1},
    )


def test_speeds_and_places_in_perspective(junction):
    speeds = [speed for (speed,) in rows(junction, "crossings", "speed_kmh", "WHERE line = 'east' ORDER BY time_s")]
    assert speeds == pytest.approx([30, 35, 40, 45, 50], rel=0.03)
    figures = rows(junction, "counts", "mean_speed_kmh, p85_speed_kmh", "WHERE line = 'east' AND count > 0")
    assert figures == [pytest.approx((40, 47), rel=0.01)]
    assert report(junction)["counts"]["cameras"][0]["ground"]["error_m"] < 0.05
    truck = json.loads((junction.parent / "tracks.geojson").read_text())["features"][-1]
    assert truck["properties"]["speed_kmh"] == pytest.approx(30, rel=0.03)
    metres = (np.array(truck["geometry"]["coordinates"]) - [0, 51]) * [70_198, 111_248]
    assert (metres[:, 0], metres[[0, -1], 1]) == (pytest.approx(-3, abs=0.1), pytest.approx([-28, 26], abs=2.5))


def test_the_workbook_leaves_gaps_blank_and_shows_warnings(junction):
    book = openpyxl.load_workbook(junction / "survey.xlsx")
    _, groups, header, *quarters, total = book["default"].values
    first = groups.index("west_to_east")
    assert header[first : first + 3] == ("car", "truck", "Total")
    assert [(row[1], row[first], row[-2], row[-1]) for row in quarters] == [
        (time(7, 45), 5, 8, None),
        (time(8), 0, 2, None),
        (time(8, 15), None, None, None),
        (time(8, 30), None, None, "the picture is frozen or black"),
    ]
    assert (quarters[0][0], total[-2]) == (datetime(2024, 3, 5), 10)
    assert ("west", 4, 5, 0, None, 2, 1) in [row[:7] for row in book["Summary"].values]
    assert rows(junction, "counts", "DISTINCT coverage_s, count, warning", "WHERE minute(interval_start) = 30") == [
        (0, None, "the picture is frozen or black")
    ]
    page = (junction / "report.html").read_text()
    assert all(words in page for words in ("road users crossed a line", "Turning diagram", "frozen or black"))


def compared(junction, path):
    """As `count --labels` does, without the job."""
    output = for_deriving(junction)
    labels = CountLabels.find(str(path), [MORNING, LATER], output.settings.class_list)
    return sorted(
        (each.line, each.label, each.true, each.counted)
        for each in Counts(output, plan_tables(output), 900, labels).compared
    )


EXPECTED = [("west", "car", 2, 2), ("west", "car", 7, 8)]
TALLIES = {
    "clean": "camera,line,direction,time,class,count\ndefault,west,in,07:45,car,7\ndefault,west,in,08:00,car,2",
    "titled": "\ufeffHigh Street, by J\n\nArm;Dir;Period;Cars;Total\r\n"
    "West;In;7:45 - 8:00;7;7\r\n;;8:00-8:15;2;2\r\n\r\nTotal;;;9;9",
    "tabs and dates": "Date\tFrom\tTo\tLine\tCAR\n"
    "05/03/2024\t7.45 am\t8.00 am\twest left\t7,0\n3/5/24\t0800\t0815\twest left\t2",
    "one cell": "start,line,heading,label,volume\n2024-03-05T07:45:00,west,in,van,7\n5 March 2024 8:00,west,in,Cars,2",
    "groups": ",West in,\nTime,Car,Total\n07:45,7,7\n08:00,2,2",
}


@pytest.mark.parametrize("layout", TALLIES)
def test_a_tally_as_people_type_it(junction, tmp_path, layout):
    (tmp_path / "t.CSV").write_text(TALLIES[layout], encoding="utf-8")
    assert compared(junction, tmp_path / "t.CSV") == EXPECTED


@pytest.mark.parametrize(
    ("tally", "words"),
    [
        ("line,time,car\nwset,07:45,3", "line 2: 'wset' is not one line"),
        ("line,time,car\nwest,07:45,three", "'three' is not a whole number"),
        ("line,time,car,horse\nwest,07:45,3,1", "the column 'horse' is no class"),
        ("line,time,car\nwest,07:50-07:55,3", "splits an interval"),
        ("line,time,car\nwest,11:00,3", "has no footage from 2024-03-05 11:00"),
        ("line,date,time,car\nwest,06/03/2024,07:45,3", "is not a day of the footage"),
        ("a,b\n1,2", "a tally needs a header"),
    ],
)
def test_a_tally_that_does_not_fit_is_refused_with_the_cause(junction, tmp_path, tally, words):
    (tmp_path / "t.csv").write_text(tally)
    with pytest.raises(UsageError, match=words):
        compared(junction, tmp_path / "t.csv")


def test_a_corrected_workbook_is_a_tally_and_is_never_replaced(junction, tmp_path, capsys, refusal):
    out = shutil.copytree(junction, tmp_path / "out")
    book = openpyxl.load_workbook(out / "survey.xlsx")
    column = [cell.value for cell in book["default"][2]].index("west_to_east") + 1
    book["default"].cell(4, column, 4)  # 5 were counted
    book["default"].cell(5, column, 1)  # and here none
    book.save(out / "survey.xlsx")
    assert "survey.xlsx is not as streetgrid wrote it" in refusal(streetgrid("count", out))
    assert (
        streetgrid("count", out, "--labels", (out / "survey.xlsx").rename(tmp_path / "t.xlsx"), "--interval", "1h") == 0
    )
    accuracy = report(out)["counts"]["accuracy"]
    assert [accuracy[key] for key in ("true", "counted", "volume_error", "class_error")] == [10, 10, 0.2, 0.2]
    assert "Error: 20.0% in volume" in capsys.readouterr().out
    assert rows(out, "flows", "hour(interval_start), sum(count)::int", "GROUP BY ALL ORDER BY ALL") == [(7, 8), (8, 2)]


def test_labelled_tracks(junction, tmp_path):
    boxes = in_frames_of([box for n in range(3) for box in drive(n, "west", "east", 6 * n, FPS)], SIZE)
    mot = (
        f"{frame + 1},{track},{x1 + 1},{y1 + 1},{x2 - x1},{y2 - y1},1,1,1"
        for frame, track, _, (x1, y1, x2, y2), _ in boxes
    )
    (tmp_path / MORNING).with_suffix(".txt").write_text("\n".join(mot))
    assert [each for each in compared(junction, tmp_path) if each[2]] == [
        (line, "person", 3, 0) for line in ("east", "stop", "west")
    ]
    with pytest.raises(UsageError, match="no track ids"):
        compared(junction, write_labels(tmp_path / "boxes/20240305_075900.json", range(3)))


def test_names_stay_text_in_the_workbook(run, videos, out, tmp_path):
    write_video(videos / "{=1+1}[a]/a.mp4", 30)
    cameras = write_cameras(tmp_path / "c.toml", "{=1+1}[a]", lines={"=A1": [[50, 0], [50, 96]]})
    assert run() == streetgrid("count", out, "--cameras", cameras) == 0
    cells = [cell for sheet in openpyxl.load_workbook(out / "survey.xlsx") for row in sheet.rows for cell in row]
    assert {"{=1+1}[a]", "=A1, left"} <= {cell.value for cell in cells}
    assert "f" not in {cell.data_type for cell in cells}


def test_warnings_are_of_their_own_line_and_interval(run, videos, out, tmp_path, capsys):
    """The person walks along the top, and is not detected. The car, below, is."""
    for name in ("missed", "lost", "sound"):
        write_video(videos / f"{name}/{name}.mp4", 60)
    blank_video(videos / "slow.mp4", 5, "testsrc2=alpha=255", fps=1)
    assert run("--min-score", 0.05) == 0
    replace_detections(
        out, [Box(i, 0, "car", (120 - 2 * i, 60, 160 - 2 * i, 84)) for i in range(60)], "missed/missed.mp4"
    )
    stubs = [Box(10 * n + i, n, "car", (10 + 6 * i, 60, 40 + 6 * i, 84)) for n in range(6) for i in range(7)]
    replace_detections(out, stubs, "lost/lost.mp4")
    lines = "lines.top = [[0, 25], [160, 25]]\nlines.low = [[64, 70], [64, 96]]"
    (tmp_path / "c.toml").write_text(
        "\n".join(f"[camera.{name}]\n{lines}" for name in ("missed", "lost", "sound", "default"))
    )
    capsys.readouterr()
    assert streetgrid("count", out, "--cameras", tmp_path / "c.toml") == 0
    found = {key[:2]: key[2] for key in rows(out, "counts", "DISTINCT camera, line, coalesce(warning, '')")}
    assert "misses much of what moves at top" in found["missed", "top"]
    assert "tracks begin and end at low" in found["lost", "low"]
    assert "under 4 frames a second" in found["default", "low"]
    assert found["missed", "low"] == found["sound", "top"] == found["sound", "low"] == ""
    summary = capsys.readouterr().out
    assert "missed: the detector misses" in summary
    assert "No problems" not in summary


SQUARE = [[0, 0], [100, 0], [100, 100], [0, 100]]


def ground(pixel_points, metres):
    return "ground = [{}]".format(
        ", ".join(f"{{ pixel = {a}, metres = {b} }}" for a, b in zip(pixel_points, metres, strict=False))
    )


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (ground(SQUARE[:3], SQUARE), "from 4 to 1000 points, not 3"),
        (ground([[0, 0], [50, 1], [100, 0], [0, 100]], SQUARE), "on one line in the picture"),
        (ground(SQUARE, [[0, 0], [0, 0], [9, 9], [0, 9]]), "on one line in the ground"),
        (ground(SQUARE, [SQUARE[n] for n in (1, 0, 2, 3)]), "two are swapped"),
        (ground(SQUARE, SQUARE).replace("metres", "degrees", 1), "either `metres` or `degrees`"),
        ("ground = [[1, 2]]", "write it as in ground"),
        ('lines.a = [[0, 0], [9, 9]]\nflows.f = ["a", "b"]', "flows.f: there is no line 'b'"),
        ('lines.a = { points = [[0, 0], [9, 9]], lfet = "x" }', "'lfet' is none of points, left, right"),
    ],
)
def test_mistakes_in_the_cameras_file(tmp_path, keys, words):
    (tmp_path / "c.toml").write_text(f"[camera.a]\n{keys}")
    with pytest.raises(UsageError, match=words):
        read_cameras(str(tmp_path / "c.toml"))


def test_no_command_swallows_an_option_of_another():
    """`run` and `count` pass what they don't know to Beam, and the others refuse it."""
    flags = {}
    for name in COMMANDS:
        import_module(f"streetgrid.pipeline.cli.{name}").add_options(parser := Parser())
        flags[name] = {flag for flag in parser._option_string_actions if flag.startswith("--")}
    for name in ("run", "count"):
        for flag in set().union(*flags.values()) - flags[name]:
            with pytest.raises(UsageError, match="unknown option"):
                beam_options([flag, "1"])

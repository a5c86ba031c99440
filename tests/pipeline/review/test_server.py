"""What the page is told, and who else is told nothing."""

import json
import socket
from collections import Counter

import openpyxl
import pytest

from streetgrid.pipeline import count
from streetgrid.pipeline.review import checking, sample
from streetgrid.pipeline.review.workspace import Workspace
from streetgrid.transforms.plumbing import storage
from support.commands import report, rows, streetgrid
from support.footage import write_video
from support.object_store import upload
from support.review import GATE, TOKEN, client_of

NAME = "20240305_075950.mp4"


@pytest.fixture
def ask(run, videos, out):
    """Of an output with 30 seconds of footage: two stretches, and ten crossings of `GATE`."""
    write_video(videos / NAME, 300)
    run()
    return client_of(out)


def test_strangers_get_nothing(ask):
    page, http = f"/{TOKEN}/", ask.http
    assert http.get(page).status_code == http.get(page, headers={"Host": "localhost:9"}).status_code == 200
    for path in ("/", "/output", "/page/main.js", "/tokem/output", f"/{TOKEN}x/output", "/é/"):
        assert http.get(path).status_code == 403
    assert http.get(page, headers={"Host": "elsewhere.example"}).status_code == 400
    for origin in ("http://elsewhere.example", "http://localhost:9", "null"):
        assert http.post(f"{page}count", headers={"Origin": origin}).status_code == 403
    assert ask.get("count") == {"state": "idle"}
    for path in ("run.json", "page/../server.py", "page/%2e%2e/server.py", "_streetgrid/published.json"):
        assert http.get(page + path).status_code == 404
    assert "has no video" in ask.raw("still", video="../videos/" + NAME, start_s=0).text
    assert ask.raw("still", video=NAME, start_s="nan").status_code == 400


def test_what_it_refuses_to_open(ask, out, videos, tmp_path, capsys, refusal):
    capsys.readouterr()
    assert "is not an output of streetgrid run" in refusal(streetgrid("review", videos))
    (tmp_path / "c.toml").write_text("[camera.default]\nlines = 3")
    assert "c.toml: camera.default.lines" in refusal(streetgrid("review", out, "--cameras", tmp_path / "c.toml"))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "choose another --port" in refusal(streetgrid("review", out, "--port", taken.getsockname()[1]))


def test_a_preview_is_what_count_finds_and_each_total_opens(ask, out):
    lines = [GATE, {"name": "on", "points": [[100, 0], [100, 96]]}, {"name": "sky", "points": [[0, 2], [160, 2]]}]
    drawing = {"lines": lines, "flows": [{"name": "east", "ends": ["gate", "on"]}]}
    for masks, cars in (([], {"car": 5}), ([{"name": "road", "points": [[0, 55], [160, 55], [160, 96], [0, 96]]}], {})):
        preview = ask.post("preview", drawing | {"masks": masks})
        assert preview["lines"]["gate"] == {"warning": None, "left": {"person": 5}, "right": cars}
        assert "nothing crosses" in preview["lines"]["sky"]["warning"]
        ask.save_and_count(**drawing, masks=masks)
        for row in report(out)["counts"]["lines"]:
            assert preview["lines"][row["line"]][row["direction"]] == +Counter(row["counts"])
    assert preview["flows"] == {"east": {"person": 5}}
    for selection in ({"line": "gate", "direction": "left", "label": "person"}, {"line": "gate", "to_line": "on"}):
        assert ask.post("intervals", selection) == [
            {"period": f"{start}", "count": n}
            for start, n in rows(out, "counts", "interval_start, count", "WHERE line = 'gate' AND count > 0 ORDER BY 1")
        ]
        found = ask.post("crossings", selection, period="2024-03-05 07:45:00")
        assert [row["time_s"] for row in found] == pytest.approx([3.6, 9.6], abs=0.1)


def test_long_footage_is_sampled_from_all_over(run, videos, out, monkeypatch):
    for hour in range(0, 24, 2):
        write_video(videos / f"20240305_{hour:02}0000.mp4", 120)
    run()
    monkeypatch.setattr(sample, "MOST_FRAMES", 480)
    ask = client_of(out)
    preview = ask.post("preview", {"lines": [GATE]})
    assert (preview["is_whole"], preview["coverage_s"]) == (False, pytest.approx(48))
    assert preview["lines"]["gate"] == {"warning": None, "left": {"person": 8}, "right": {"car": 8}}
    assert len({moment["video"] for moment in ask.post("sample", {})["moments"]}) >= 6
    order = [name for name, *_ in checking._stretches(Workspace(str(out)).site("default"), "1")]
    assert sorted(order) == sorted(path.name for path in videos.iterdir())
    assert {int(name[9:11]) // 8 for name in order[:5]} == {0, 1, 2}


def test_checks_outlive_a_recount_and_a_new_name_but_not_a_move(ask, run, videos, out, tmp_path, capsys):
    ask.save_and_count(lines=[GATE])
    first = ask.check("gate", ["rejected"], missed=[1, 5])
    shown = ask.get("results")
    (line,) = shown["checks"]["lines"]
    true = len(first["crossings"]) + 1
    assert (line["true"], line["missed"], line["extra"], line["share"]) == (true, 2, 1, 0.5)
    assert line["error"]["low"] < line["error"]["value"] == round(3 / true, 4) < line["error"]["high"]
    assert not shown["is_reported"]

    assert streetgrid("count", out) == 0
    assert (report(out)["counts"]["checks"], ask.get("results")["is_reported"]) == (shown["checks"], True)
    assert f"default: gate: error {300 / true:.1f}% (" in capsys.readouterr().out
    summary = [row[:9] for row in openpyxl.load_workbook(out / "survey.xlsx")["Summary"].values]
    assert ("default", "gate", 0.2, 50, true, 2, 1, 0, round(300 / true, 1)) in summary
    resaved = json.dumps(json.loads((out / "checks.json").read_text()), indent=2, sort_keys=True)
    (tmp_path / "mine.JSON").write_text(resaved, "utf-8-sig", newline="\r\n")
    accuracy = count(out, labels=tmp_path / "mine.JSON")["counts"]["accuracy"]
    assert (accuracy["true"], accuracy["counted"], accuracy["volume_error"]) == (true, true - 1, 3 / true)

    (videos / NAME).rename(videos / f"moved_{NAME}")
    run()
    assert ask.get("results") == {"is_counted": False}
    ask.save_and_count(lines=[GATE | {"name": "door"}])
    assert report(out)["counts"]["checks"]["lines"] == [line | {"line": "door"}]
    assert ask.check("door")["check"]["start_s"] != first["check"]["start_s"]
    assert ask.get("check", line="door") == {"check": None}
    assert ask.get("results")["checks"]["lines"][0]["error"] == dict.fromkeys(
        ("value", "low", "high"), round(3 / 11, 4)
    )

    ask.save_and_count(lines=[{"name": "door", "points": [[81, 0], [80, 96]]}])
    assert report(out)["counts"]["checks"] == ask.get("results")["checks"] == {"lines": [], "set_aside": 2}
    ask.save_and_count(lines=[GATE])
    assert report(out)["counts"]["checks"]["lines"][0]["stretches"] == 2


def test_a_file_of_that_name_that_holds_no_checks_is_left_alone(ask, out):
    (out / "checks.json").write_text("[]")
    ask.save_and_count(lines=[GATE])
    assert "does not hold checks" in ask.raw("check", ask.get("check", line="gate")["check"]).text
    assert (out / "checks.json").read_text() == "[]"


@pytest.mark.parametrize("name", ["a.wmv", "a.264"])
def test_a_clip_has_the_frames_of_its_moment_whatever_the_codec(run, videos, out, name):
    write_video(videos / name, 60, **({"codec": "wmv2"} if name == "a.wmv" else {"format": "h264"}))
    run()
    (ask := client_of(out)).save_and_count(lines=[GATE])

    def clip():
        return list(map(json.loads, ask.raw("clip", video=name, start_s=2.95, stop_s=3.45).text.splitlines()))

    head, *pictures = clip()
    assert [each["time_s"] for each in pictures] == pytest.approx([3, 3.1, 3.2, 3.3, 3.4])
    assert sorted(track["label"] for track in head["tracks"]) == ["car", "person"]
    write_video(videos / name, 60, seed=1, format="h264")
    assert "has changed since it was analysed" in clip()[1]["problem"]


def test_an_output_on_an_object_store(run, videos, bucket):
    upload(write_video(videos / NAME, 60).parent, f"{bucket}/videos")
    run(input=f"{bucket}/videos", output=f"{bucket}/out")
    (ask := client_of(f"{bucket}/out")).save_and_count(lines=[GATE])
    assert len(ask.check("gate")["crossings"]) == ask.get("results")["checks"]["lines"][0]["true"] == 2
    assert ask.raw("still", video=NAME, start_s=1).data.startswith(b"\xff\xd8")
    assert b"lines.gate" in storage.read(f"{bucket}/out/cameras.toml")

import json
import re
from datetime import datetime, timedelta

import numpy as np

from streetgrid.pipeline.report.compose import OutputReport
from streetgrid.pipeline.report.timeline import timelines
from streetgrid.schemas import Camera, Problem, Settings, Video
from streetgrid.schemas.records import RunStatistics, Version
from streetgrid.transforms.store.manifest import Manifest
from streetgrid.transforms.store.publishing import Contents, RunOutcome
from streetgrid.transforms.windows.tables import Activity
from support import REPOSITORY
from support.browser import browser, needs_browser
from support.commands import streetgrid
from support.footage import write_labels, write_video

MARKUP = "<img src=x onerror=alert(1)> $x^$ {{7*7}} 東"


def activity(camera, start=None):
    return Activity(camera, start, 120, 1, [[second, 10, 20, 0, 0, 5, 0, 0] for second in range(120)])


@needs_browser
def test_in_a_browser(run, videos, out):
    write_video(videos / MARKUP / "a.mp4", 20)
    (videos / f"{MARKUP}.mp4").touch()
    labels = write_labels(videos / MARKUP / "a.json", range(20), wrong=[3])
    with browser() as chromium:
        page = chromium.new_page()
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))

        def open_report(*options):
            run(*options)
            page.goto((out / "report.html").as_uri())
            assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
            assert f"{MARKUP}.mp4" in page.inner_text("body")
            assert MARKUP in page.locator("figcaption").all_inner_texts()
            pictures = page.locator('img:not([src^="data:image/svg"])').count()
            return page.locator("h2").all_inner_texts(), page.locator("img").count() - pictures, pictures

        plain = ["Detections", "Over time, by camera", "Speed", "Problems", "Settings"]
        assert open_report() == (plain, 1, 0)
        assert open_report("--labels", labels) == (["Accuracy", *plain], 6, 0)
        assert "mAP50" in page.locator(".tile").first.inner_text()
        assert open_report("--labels", labels, "--gallery")[2] == 2
    assert {url for url in requests if not url.startswith("data:")} == {(out / "report.html").as_uri()}
    assert not complaints


def test_it_stays_small_for_ten_thousand_videos(out):
    videos = [Video(Version(f"{number}.mp4", "/a", "0"), Camera(f"camera {number % 500}")) for number in range(10_000)]
    problems = [Problem(video.name, "decode", "1 frame is damaged", 0, 1) for video in videos]
    held = (videos, [activity(video.camera.name) for video in videos[:2000]], 0, 0, problems)
    files = OutputReport()(
        Contents(str(out), Manifest("/a", Settings(), ""), *held, RunOutcome(RunStatistics()), False, None, None, False)
    )
    assert len(files["report.html"]) < 600_000
    assert len(files["report.json"]) < 50_000
    assert json.loads(files["report.json"])["problems"]["total"] == 10_000


def test_a_gap_in_the_footage_is_not_an_empty_street():
    eight = datetime(2024, 3, 5, 8)
    (timeline,) = timelines([activity("a", eight + timedelta(minutes=4)), activity("a", eight)])
    assert (timeline.origin, timeline.edges_s[-1]) == (np.datetime64(eight), 360)
    np.testing.assert_array_equal(timeline.per_frame[:, 0], [2] * 40 + [np.nan] * 40 + [2] * 40)


def test_the_recipes_in_the_docs(run, videos, out, capsys):
    write_video(videos / "gate/20240305085958.mp4", 30)
    run("--min-score", 0.05)
    capsys.readouterr()
    answers = []
    for sql in re.findall(r"```sql\n(.*?)```", (REPOSITORY / "docs/output.md").read_text(), re.DOTALL):
        # The stand-in model knows no bus.
        assert streetgrid("query", out, sql.replace("'bus'", "'car'").replace("0.5", "0"), "--csv") == 0
        answers.append(capsys.readouterr().out.splitlines()[1:])
    by_hour, busiest, with_bus, not_ok = answers
    assert by_hour == [
        f"gate,2024-03-05 {hour}:00:00,{label},{boxes},1.0"
        for hour, boxes in (("08", 20), ("09", 10))
        for label in ("car", "person")
    ]
    assert busiest == ["gate,2024-03-05 08:59:00,2.0"]
    assert (len(with_bus), with_bus[1], not_ok) == (30, "gate/20240305085958.mp4,1,0.1,1", [])

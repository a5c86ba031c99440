"""`streetgrid review` in a browser. With SCREENSHOTS set to a folder, each state leaves its picture there."""

import contextlib
import os
import re
import shutil
import tomllib

from playwright.sync_api import expect

from support.browser import browser, needs_browser
from support.commands import report, spawn
from support.footage import write_video

pytestmark = needs_browser
MARKUP = '<img src=x onerror=alert(1)> "東"'
expect.set_options(timeout=60_000)


@contextlib.contextmanager
def reviewing(*arguments):
    """The page, and the command. It must ask nothing of any other place, and have no fault of its own."""
    with spawn("review", *arguments, "--no-browser") as process, browser() as chromium:
        try:
            address, requests, faults = process.stdout.readline().strip(), [], []
            assert re.fullmatch(r"http://127\.0\.0\.1:\d+/[\w-]{32}/", address)
            context = chromium.new_context(viewport={"width": 1280, "height": 680})
            context.on("request", lambda request: requests.append(request.url))
            context.on("weberror", lambda error: faults.append(error.error))
            context.on(
                "console", lambda line: "status of 4" in line.text or "ERR_" in line.text or faults.append(line.text)
            )
            (page := context.new_page()).goto(address)
            yield page, process
        finally:
            process.terminate()
    assert all(url.startswith((address, "data:", "blob:")) for url in requests)
    assert not faults


def sees(page, selector, text, state=None):
    expect(page.locator(selector).first).to_contain_text(text)
    if state and (folder := os.environ.get("SCREENSHOTS")):
        page.screenshot(path=f"{folder}/{state}.png")


def on_screen(page, x, y):
    box = page.locator("#canvas .blank").bounding_box()
    return box["x"] + box["width"] * x / 160, box["y"] + box["height"] * y / 96


def drag(page, start, end):
    page.mouse.move(*on_screen(page, *start))
    page.mouse.down()
    page.mouse.move(*on_screen(page, *end), steps=3)
    page.mouse.up()


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def test_draw_count_check_and_find_the_error_in_the_report(run, videos, out, tmp_path):
    write_video(videos / MARKUP / "20240305_080000.mp4", 80)
    run()
    (cameras := tmp_path / "c.toml").write_text(f"# ours\n[camera.'{MARKUP}']\ntimezone = 'UTC'  # the clock's\n")
    with reviewing(out, "--cameras", cameras) as (page, _):
        expect(page.locator(".picture image")).to_be_visible()
        expect(page.locator(".paths polyline")).to_have_count(4)
        sees(page, "#camera", MARKUP, "new")
        press(page, "l")
        drag(page, (30, 2), (150, 2))
        sees(page, ".card", "Nothing crosses it", "badly-placed")
        drag(page, (30, 2), (80, 1))
        drag(page, (150, 2), (80, 95))
        sees(page, ".card", "person")
        press(page, "Delete", "Control+z")
        page.get_by_label("Name of the line").fill(MARKUP)
        page.get_by_label("Name of the direction left").fill("east")
        sees(page, ".card .direction", "1person", "drawn")
        press(page, "Control+s")
        sees(page, "#status", "c.toml")
        assert cameras.read_text().startswith(f"# ours\n[camera.'{MARKUP}']\ntimezone = 'UTC'  # the clock's\n")
        saved = tomllib.loads(cameras.read_text())["camera"][MARKUP]["lines"]
        assert saved == {MARKUP: {"points": [[80, 1], [80, 95]], "left": "east"}}

        page.get_by_role("button", name="Check", exact=True).click()
        sees(page, "main", "Not counted yet", "not-counted")
        page.get_by_role("button", name="Count now").click()
        sees(page, "#prompt", "Did this car cross, right?")
        press(page, "5")
        sees(page, "#prompt", "Did this person cross, east?", "check")
        press(page, "n", "r")
        sees(page, "#prompt", "Added a missed")
        press(page, "6", "f")
        sees(page, "#prompt", "Saved")
        sees(page, "#error", "2 true: 1 missed, 1 extra, 1 of the wrong class", "checked")
        press(page, "Enter")
        sees(page, "main", "No stretch is left to check", "all-checked")

        page.get_by_role("button", name="See the counts").click()
        sees(page, ".sheet", "8 s of footage")
        expect(page.locator(".sheet .warning")).to_have_count(0)  # once the count that this sets off has ended
        with page.context.expect_page() as opened:
            page.get_by_role("link", name="Open the report").click()
        sees(opened.value, "table.checks", "100.0% (100.0 to 100.0)", "report")
        sees(opened.value, "table.checks", MARKUP)
        with page.expect_download() as download:
            page.get_by_role("link", name="Save the workbook").click()
        assert download.value.path().read_bytes() == (out / "survey.xlsx").read_bytes()
        page.locator("button.link").first.click()
        page.locator("button.crossing").click()
        sees(page, "#moment .box.current", "person")
        sees(page, "#moment", "at 3.6 s", "crossing")


def test_one_click_counts_and_the_keyboard_draws_the_rest(run, videos, out):
    write_video(videos / "a.mp4", 120)
    run()
    with reviewing(out) as (page, _):
        page.get_by_role("button", name="Suggest lines and count").click()
        sees(page, "article", "line_1", "counts")
        assert report(out)["counts"]["road_users"] == dict.fromkeys(report(out)["detections"], 0) | {
            "person": 2,
            "car": 2,
        }

        page.get_by_role("button", name="Set up").click()
        press(page, "l", "Enter", "Shift+ArrowUp", "ArrowLeft", "z", "Enter", "m", "Enter", "Shift+ArrowUp", "g")
        for point in ((20, 90), (140, 90), (110, 30), (50, 30)):
            page.mouse.click(*on_screen(page, *point))
        for number, place in enumerate(((0, 0), (8, 0), (0, 12), (8, 12)), 1):
            for axis, metres in zip("xy", place, strict=True):
                page.get_by_label(f"{axis} of ground point {number}").fill(str(metres))
        sees(page, "#fit", "whether two are swapped", "bad-ground")
        for number, metres in ((3, "8"), (4, "0")):
            page.get_by_label(f"x of ground point {number}").fill(metres)
        sees(page, "#fit", "squares are 1 m")
        page.get_by_role("button", name="Pair").click()
        page.get_by_label("Name of the line").first.fill("line_2")
        sees(page, "#sample", "Two lines are named 'line_2'", "same-name")
        page.get_by_label("Name of the line").first.fill("main")
        page.get_by_label("Colour of the tracks").select_option("direction")
        press(page, "Control+s")
        sees(page, "#status", "cameras.toml", "everything")
    saved = tomllib.loads((out / "cameras.toml").read_text())["camera"]["default"]
    assert list(saved["lines"].values())[-2:].count([[39, 38], [120, 58]]) == 1
    assert (list(saved["flows"].values()), saved["masks"]["mask_1"][0]) == ([["main", "line_2"]], [64, 18])
    assert (len(saved["zones"]), saved["ground"][2]) == (1, {"pixel": [110, 30], "metres": [8, 12]})


def test_when_things_go_wrong(run, videos, out):
    write_video(videos / "a.mp4", 60)
    run()
    shutil.rmtree(videos)
    with reviewing(out) as (page, process):
        sees(page, ".banner", "a.mp4 does not exist", "footage-gone")
        expect(page.locator(".paths polyline")).to_have_count(2)
        page.get_by_role("button", name="Counts").click()
        sees(page, "main", "No lines yet", "no-lines")
        page.locator("main button").click()

        press(page, "l", "Enter")
        (out / "cameras.toml").write_text(theirs := "[camera.default]\nlines.theirs = [[80, 0], [80, 96]]\n")
        press(page, "Control+s")
        sees(page, "#alert", "edited meanwhile", "conflict")
        assert (out / "cameras.toml").read_text() == theirs
        page.get_by_role("button", name="read the file again").click()
        expect(page.get_by_label("Name of the line")).to_have_value("theirs")

        (out / "counts.csv").write_text("mine")
        page.click("#count")
        sees(page, "#alert", "counts.csv is not as streetgrid wrote it", "count-failed")
        (out / "counts.csv").unlink()
        page.click("#count")
        page.locator("button.link").first.click()
        page.locator("button.crossing").click()
        sees(page, "#moment .box.current", "person")
        sees(page, "#moment .banner", "does not exist", "crossing-gone")
        page.get_by_role("button", name="Check this line").click()
        sees(page, "main", "has gone", "check-gone")

        process.terminate()
        process.wait()
        page.click("#count")
        sees(page, "#alert", "has stopped", "stopped")


def test_an_output_with_no_footage(run, videos, out):
    (videos / "a.mp4").touch()
    run()
    with reviewing(out) as (page, _):
        sees(page, "main", "no analysed footage", "empty")

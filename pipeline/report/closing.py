"""The summary that a command ends with."""

import os
import shlex
import shutil
import sys
from collections.abc import Iterator

from streetgrid.pipeline.report.figures import Json, class_names
from streetgrid.pipeline.report.wording import duration, estimate, length, percent, plural
from streetgrid.transforms.plumbing.text import printable
from streetgrid.transforms.store.layout import REPORT_HTML, WORKBOOK
from streetgrid.transforms.video.listing import describe_large

PROBLEMS_SHOWN, LINES_SHOWN = 5, 24
QUERY = "SELECT camera, label, count(*) FROM detections GROUP BY ALL ORDER BY ALL"


def closing_summary(report: Json, output: str) -> str:
    output = output.removeprefix(f"{os.getcwd()}/")
    lines = [*(_run(report) if "videos" in report else _comparison(report)), *_problems(report["problems"]), ""]
    if report.get("counts", {}).get("is_stale"):
        lines.append(f"The counts are out of date: repeat {_program()} count {shlex.quote(output)}")
    lines.append(f"Report: {output}/{REPORT_HTML}")
    if "videos" in report:
        lines.append(f'Try:    {_program()} query {shlex.quote(output)} "{QUERY}"')
    return "\n".join(map(printable, lines))


def closing_counts(report: Json, output: str) -> str:
    counts, output = report["counts"], output.removeprefix(f"{os.getcwd()}/")
    lines = [
        f"Followed {plural(sum(counts['tracks'].values()), 'track')} in {duration(counts['coverage_s'])} of footage"
    ]
    if counts["lines"]:
        names = [
            f"{each['camera']}: {each['line']}, {each['heading'] or each['direction']}" for each in counts["lines"]
        ]
        rows = [
            [name, *map("{:,}".format, each["counts"].values())]
            for name, each in zip(names, counts["lines"], strict=True)
        ]
        lines += table([["crossings", *counts["tracks"]], *rows[:LINES_SHOWN]])
        lines += [f"  and {len(rows) - LINES_SHOWN} more"] * (len(rows) > LINES_SHOWN)
    else:
        lines.append("No camera has a line to count at: draw one with streetgrid review, or give a file as --cameras")
    if flows := counts["flows"]:
        rows = [[f"{each['camera']}: {each['flow']}", *map("{:,}".format, each["counts"].values())] for each in flows]
        lines += table([["flows", *counts["tracks"]], *rows[:LINES_SHOWN]])
        lines += [f"  and {len(rows) - LINES_SHOWN} more"] * (len(rows) > LINES_SHOWN)
    lines += _trust(counts)
    lines += [*_problems(report["problems"], any(each["warnings"] for each in counts["cameras"])), ""]
    lines += [f"Report: {output}/{REPORT_HTML}", f"Table:  {output}/counts.csv, per {length(counts['interval_s'])}"]
    lines.append(f"Survey: {output}/{WORKBOOK}")
    return "\n".join(map(printable, lines))


def _trust(counts: Json) -> Iterator[str]:
    """What the counts' errors are known, or feared, to be."""
    for camera in counts["cameras"][:LINES_SHOWN]:
        name, entries = camera["camera"], camera["turns"]["rows"] if camera["turns"] else []
        if lost := sum(row["unfinished"] or 0 for row in entries):
            inferred = sum(row["inferred"] for row in entries)
            yield f"{name}: {lost:,} entered and were never seen to leave; the flow of {inferred:,} of them is inferred"
        if camera["ground"] and camera["ground"]["error_m"] is not None:
            yield f"{name}: the ground points fit to {camera['ground']['error_m']:.2f} m"
    if checks := counts["checks"]:
        for each in checks["lines"][:LINES_SHOWN]:
            figures = f"error {estimate(each['error'])}, bias {estimate(each['bias'], '+')}"
            yield f"{each['camera']}: {each['line']}: {figures}, from {duration(each['checked_s'])} of checks"
        if checks["set_aside"]:
            yield f"Set aside, as the line has moved or the footage has changed: {plural(checks['set_aside'], 'check')}"
    if accuracy := counts["accuracy"]:
        keys = ("camera", "line", "direction", "label")
        rows = [
            [", ".join(filter(None, map(each.get, keys))), *(f"{each[key]:,}" for key in ("true", "counted", "error"))]
            for each in accuracy["lines"]
        ]
        yield from table([["against the labels", "true", "counted", "error"], *rows[:LINES_SHOWN]])
        yield f"Error: {percent(accuracy['volume_error'])}% in volume, {percent(accuracy['class_error'])}% by class"
    warnings = [(camera["camera"], each) for camera in counts["cameras"] for each in camera["warnings"]]
    if warnings:
        yield from ("", f"{plural(len(warnings), 'warning')}, in the tables' column `warning`:")
    for name, each in warnings[:LINES_SHOWN]:
        yield f"  {name}: {each['warning']} ({plural(each['quarter_hours'], 'quarter hour')}, from {each['first']})"


def _program() -> str:
    """After `make run-local`, the environment is not on the user's PATH."""
    is_elsewhere = os.path.basename(sys.argv[0]) == "streetgrid" and not shutil.which("streetgrid")
    return shlex.quote(os.path.relpath(sys.argv[0])) if is_elsewhere else "streetgrid"


def _run(report: Json) -> Iterator[str]:
    speed, videos, accuracy = report["throughput"], report["videos"], report["accuracy"]
    if speed["frames"]:
        yield (
            f"Analysed {plural(speed['frames'], 'frame')} in {duration(speed['wall_s'])}: "
            f"{speed['fps']:.1f} FPS, {speed['real_time_factor']:.1f} times real time"
        )
        if (seen := speed["detector_frames"]) < speed["frames"]:
            yield f"The detector saw {seen:,} of them, at {speed['detector_fps']:.1f} FPS, and tracks fill the rest"
        yield "FPS of one worker by stage: " + ", ".join(
            f"{name} {s['fps']:,.0f}" for name, s in speed["stages"].items()
        )
    else:
        yield "No new frame to analyse"
    statuses = ", ".join(f"{count:,} {status}" for status, count in videos["by_status"].items())
    yield f"The output holds {plural(videos['frames'], 'frame')} of {plural(videos['total'], 'video')} ({statuses})"
    if videos["absent"]:
        yield f"Of those, {videos['absent']:,} left the archive; their rows stay until streetgrid forget"
    if videos["passed_over"]:
        yield f"Passed over {plural(videos['passed_over'], 'other file')} or folder{'s' * (videos['passed_over'] > 1)}"
    if videos["large_passed_over"]:
        yield describe_large(videos["large_passed_over"])
    rows = [["class", "boxes"], *([name, f"{count:,}"] for name, count in report["detections"].items())]
    if accuracy:
        rows[0] += ["labels", "AP50", "AP50-95"]
        for row, scores in zip(rows[1:], accuracy["classes"].values(), strict=True):
            row += [f"{scores['labels']:,}", percent(scores["ap50"]), percent(scores["ap50_95"])]
        rows.append(["mean", "", "", percent(accuracy["map50"]), percent(accuracy["map50_95"])])
        if not report["settings"]["per_frame"]:
            rows.append(
                ["detector alone", "", "", *(percent(accuracy["detector"][key]) for key in ("map50", "map50_95"))]
            )
    yield from table(rows)


def _comparison(report: Json) -> Iterator[str]:
    yield f"AP50 by class on {plural(report['throughput']['frames'], 'picture')}"
    names = class_names(report["models"])
    rows = [["model", *names, "mAP50", "mAP50-95", "FPS"]]
    for model, each in report["models"].items():
        accuracy = each["accuracy"]
        by_class = [accuracy["classes"].get(name, {}).get("ap50") for name in names]
        shares = [*by_class, accuracy["map50"], accuracy["map50_95"]]
        rows.append([model, *map(percent, shares), f"{fps:.1f}" if (fps := each["throughput"]["fps"]) else "-"])
    yield from table(rows)


def table(rows: list[list[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield ""
    for name, *cells in rows:
        yield "  ".join(["", name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])


def _problems(problems: Json, has_warned: bool = False) -> Iterator[str]:
    if not problems["total"]:
        yield from () if has_warned else ("", "No problems")
        return
    yield ""
    rest = ", more in the errors table" if problems["total"] > PROBLEMS_SHOWN else ""
    yield f"{plural(problems['total'], 'problem')}{rest}:"
    for problem in problems["first"][:PROBLEMS_SHOWN]:
        yield "  " + ": ".join(filter(None, (problem["video"], problem["message"])))

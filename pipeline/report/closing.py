"""The summary that a command ends with."""

import os
import shlex
import shutil
import sys
from collections.abc import Iterator

from streetgrid.pipeline.report.figures import Json
from streetgrid.pipeline.report.wording import duration, length, percent, plural, printable
from streetgrid.schemas.classes import CLASSES
from streetgrid.transforms.output.manifest import REPORT_HTML

PROBLEMS_SHOWN, LINES_SHOWN = 5, 24
QUERY = "SELECT camera, label, count(*) FROM detections GROUP BY ALL ORDER BY ALL"


def closing_summary(report: Json, output: str) -> str:
    output = output.removeprefix(f"{os.getcwd()}/")
    lines = [*(_run(report) if "videos" in report else _comparison(report)), *_problems(report["problems"]), ""]
    if report.get("counts", {}).get("is_stale"):
        lines.append(f"The counts are from before these frames: repeat {_program()} count {shlex.quote(output)}")
    lines.append(f"Report: {output}/{REPORT_HTML}")
    if "videos" in report:
        lines.append(f'Try:    {_program()} query {shlex.quote(output)} "{QUERY}"')
    return "\n".join(map(printable, lines))


def closing_counts(counts: Json, output: str) -> str:
    output = output.removeprefix(f"{os.getcwd()}/")
    lines = [
        f"Followed {plural(sum(counts['tracks'].values()), 'track')} in {duration(counts['coverage_s'])} of footage"
    ]
    if counts["lines"]:
        names = [f"{each['camera']}: {each['line']}, {each['direction']}" for each in counts["lines"]]
        rows = [
            [name, *map("{:,}".format, each["counts"].values())]
            for name, each in zip(names, counts["lines"], strict=True)
        ]
        lines += table([["crossings", *CLASSES], *rows[:LINES_SHOWN]])
        lines += [f"  and {len(rows) - LINES_SHOWN} more"] * (len(rows) > LINES_SHOWN)
    else:
        lines.append("No camera has a line to count at: add one to a cameras file, and give it as --cameras")
    lines += [*_problems(counts["problems"], "report"), ""]
    lines += [f"Report: {output}/{REPORT_HTML}", f"Table:  {output}/counts.csv, per {length(counts['interval_s'])}"]
    return "\n".join(map(printable, lines))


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
        yield "FPS of one worker by stage: " + ", ".join(
            f"{name} {s['fps']:,.0f}" for name, s in speed["stages"].items()
        )
    else:
        yield "No new frame to analyse"
    statuses = ", ".join(f"{count:,} {status}" for status, count in videos["by_status"].items())
    yield f"The output holds {plural(videos['frames'], 'frame')} of {plural(videos['total'], 'video')} ({statuses})"
    if videos["passed_over"]:
        yield f"Passed over {plural(videos['passed_over'], 'other file')} or folder{'s' * (videos['passed_over'] > 1)}"
    rows = [["class", "boxes"], *([name, f"{count:,}"] for name, count in report["detections"].items())]
    if accuracy:
        rows[0] += ["labels", "AP50", "AP50-95"]
        for row, scores in zip(rows[1:], accuracy["classes"].values(), strict=True):
            row += [f"{scores['labels']:,}", percent(scores["ap50"]), percent(scores["ap50_95"])]
        rows.append(["mean", "", "", percent(accuracy["map50"]), percent(accuracy["map50_95"])])
    yield from table(rows)


def _comparison(report: Json) -> Iterator[str]:
    yield f"AP50 by class on {plural(report['throughput']['frames'], 'picture')}"
    rows = [["model", *CLASSES, "mAP50", "mAP50-95", "FPS"]]
    for model, each in report["models"].items():
        accuracy = each["accuracy"]
        shares = [*(scores["ap50"] for scores in accuracy["classes"].values()), accuracy["map50"], accuracy["map50_95"]]
        rows.append([model, *map(percent, shares), f"{each['throughput']['fps']:.1f}"])
    yield from table(rows)


def table(rows: list[list[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield ""
    for name, *cells in rows:
        yield "  ".join(["", name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])


def _problems(problems: Json, place: str = "errors table") -> Iterator[str]:
    yield ""
    if not problems["total"]:
        yield "No problems"
        return
    rest = f", more in the {place}" if problems["total"] > PROBLEMS_SHOWN else ""
    yield f"{plural(problems['total'], 'problem')}{rest}:"
    for problem in problems["first"][:PROBLEMS_SHOWN]:
        yield "  " + ": ".join(filter(None, (problem["video"], problem["message"])))

"""survey.xlsx: the counts as an engineer hands them to a client."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, time, timedelta

import numpy as np
import xlsxwriter
from xlsxwriter.worksheet import Worksheet

from streetgrid.pipeline.report.figures import Json
from streetgrid.transforms.counting.intervals import Interval
from streetgrid.transforms.counting.peaks import QUARTER, QUARTER_S
from streetgrid.transforms.counting.survey import Survey
from streetgrid.transforms.counting.tally import SUMMARY_SHEET

MAX_COLUMNS, NAME_LENGTH = 16_384, 31  # Excel's
COLUMNS_A_PAGE = 18
_SHADE, _AMBER = {"bg_color": "#EEF1F4"}, {"bg_color": "#FFF0C8"}
_STYLES = {
    "title": {"bold": True, "font_size": 14},
    "heading": {"bold": True, "font_size": 12},
    "header": {"bold": True, "bottom": 1, "text_wrap": True, "valign": "bottom", "align": "right", **_SHADE},
    "text": {"align": "left", "indent": 1},
    "words": {"align": "left", "indent": 1, "bold": True, "bottom": 1, "valign": "bottom", **_SHADE},
    "group": {"bold": True, "left": 1, "align": "center", "text_wrap": True, **_SHADE},
    "date": {"num_format": "yyyy-mm-dd", "align": "left"},
    "time": {"num_format": "hh:mm", "align": "left"},
    "share": {"num_format": "0%"},
    "total": {"bold": True, "right": 1},
    "footer": {"bold": True, "top": 1},
    "warned": _AMBER,
    "warned share": {"num_format": "0%", **_AMBER},
    "warned total": {"bold": True, "right": 1, **_AMBER},
}


def survey_workbook(surveys: Sequence[Survey], figures: Json) -> bytes:
    """`figures` are the report's `counts`."""
    # Users' names stay text. With a fixed date, the same counts give the same file.
    settings = {"in_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
    with xlsxwriter.Workbook(buffer := io.BytesIO(), settings) as book:
        book.set_properties({"title": "Traffic survey", "created": datetime(2000, 1, 1)})
        writer, taken = _Writer(book), {SUMMARY_SHEET.lower(), "history"}
        writer.summary(figures)
        for survey in (each for each in surveys if each.totals.camera.lines):
            writer.quarters(_sheet_name(survey.totals.camera.name, taken), survey)
    return buffer.getvalue()


def _sheet_name(camera: str, taken: set[str]) -> str:
    plain = re.sub(r"[\[\]:*?/\\'\x00-\x1f]", "_", camera)
    names = (
        plain[: NAME_LENGTH - len(end)] + end for end in ("", *(f" {number}" for number in range(2, len(taken) + 3)))
    )
    taken.add((name := next(name for name in names if name.lower() not in taken)).lower())
    return name


def _with_gaps(intervals: Sequence[Interval]) -> Iterator[Interval]:
    """And the quarters between them that have no footage, but for whole days of those."""
    for interval, following in zip(intervals, [*intervals[1:], None], strict=False):
        yield interval
        if (start := interval.interval_start) and following and (stop := following.interval_start):
            midnights = datetime.combine(start + timedelta(days=1), time()), datetime.combine(stop, time())
            for first, last in (
                [(start + QUARTER, stop)]
                if midnights[0] >= midnights[1]
                else [(start + QUARTER, midnights[0]), (midnights[1], stop)]
            ):
                yield from (Interval(first + step * QUARTER) for step in range((last - first) // QUARTER))


class _Writer:
    def __init__(self, book: xlsxwriter.Workbook) -> None:
        self._book, self._styles, self._row = book, {name: book.add_format(each) for name, each in _STYLES.items()}, 0

    def _sheet(self, name: str, title: str) -> Worksheet:
        sheet = self._book.add_worksheet(name)
        sheet.set_landscape()
        sheet.fit_to_pages(1, 0)
        sheet.write_string(0, 0, title, self._styles["title"])
        return sheet

    def _table(self, sheet: Worksheet, title: str, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
        if not (rows := [list(row) for row in rows]):
            return
        sheet.write_string(self._row, 0, title, self._styles["heading"])
        for column, name in enumerate(header):
            is_number = any(isinstance(row[column], int | float) for row in rows)
            sheet.write_string(self._row + 1, column, name, self._styles["header" if is_number else "words"])
        for number, row in enumerate(rows, self._row + 2):
            for column, cell in enumerate(row):  # `write` would take text in braces for a formula
                if isinstance(cell, str):
                    sheet.write_string(number, column, cell, self._styles["text"])
                elif cell is not None:
                    sheet.write_number(number, column, cell)
        self._row += len(rows) + 3

    def summary(self, figures: Json) -> None:
        sheet, cameras, self._row = self._sheet(SUMMARY_SHEET, "Traffic survey"), figures["cameras"], 2
        sheet.set_column(0, 0, 22)
        sheet.set_column(1, 30, 18)
        labels = list(figures["tracks"])
        users = (
            [c["camera"], round(c["coverage_s"] / 3600, 2), *c["road_users"].values(), sum(c["road_users"].values())]
            for c in cameras
        )
        self._table(sheet, "Road users that crossed a line", ["Camera", "Hours of footage", *labels, "Total"], users)
        warnings = ([c["camera"], w["first"], w["quarter_hours"], w["warning"]] for c in cameras for w in c["warnings"])
        self._table(sheet, "Warnings", ["Camera", "First", "Quarter hours", "Why not to trust them"], warnings)
        self._checks(sheet, figures["checks"])
        checked = (row.values() for row in (figures["accuracy"] or {}).get("lines", ()))
        self._table(
            sheet,
            "Error against labels",
            ["Camera", "Line or flow", "Direction", "Class", "True", "Counted", "Error"],
            checked,
        )
        for camera in cameras:
            name, turns = camera["camera"], camera["turns"]
            header = ["Period", "From", "Volume", "Peak hour factor", "Warning"]
            self._table(sheet, f"{name}: peak hours", header, (each.values() for each in camera["peak_hours"]))
            if turns:
                header = [
                    "From",
                    *(f"To {line}" for line in turns["to_lines"]),
                    "Not seen to leave",
                    "Of those, inferred",
                ]
                rows = ([row["from_line"], *row["counts"], row["unfinished"], row["inferred"]] for row in turns["rows"])
                self._table(sheet, f"{name}: turning matrix", header, rows)
            error_m = camera["ground"] and camera["ground"]["error_m"]
            fit = "" if error_m is None else f" (the ground points fit to {error_m:.2f} m)"
            header = ["Line", "Direction", "Class", "Measured", "Mean, km/h", "85th, km/h"]
            self._table(sheet, f"{name}: speeds{fit}", header, (each.values() for each in camera["speeds"]))

    def _checks(self, sheet: Worksheet, checks: Json | None) -> None:
        ends = {"value": "%", "low": "from", "high": "to"}
        header = ["Camera", "Line", "Minutes checked", "% of the footage", "True", "Missed", "Extra", "Wrong class"]
        header += [f"{name}, {end}" for name in ("Error", "Bias") for end in ends.values()]
        rows = (
            [
                *(row["camera"], row["line"], round(row["checked_s"] / 60, 1), round(100 * row["share"], 2)),
                *(row[key] for key in ("true", "missed", "extra", "wrong_class")),
                *(row[key] and round(100 * row[key][end], 1) for key in ("error", "bias") for end in ends),
            ]
            for row in (checks["lines"] if checks else ())
        )
        self._table(sheet, "Error against checks, with 95% intervals", header, rows)

    def quarters(self, name: str, survey: Survey) -> None:
        totals, styles, (movements, counts) = survey.totals, self._styles, survey.movements
        sheet = self._sheet(
            name, f"{totals.camera.name}: road users in each 15 minutes. Blank: no footage. Amber: a warning."
        )
        shown = np.flatnonzero(counts.any(axis=(0, 1))).tolist()
        header = [*(totals.labels[each] for each in shown), "Total"]
        movements = movements[: (MAX_COLUMNS - 5) // len(header)]
        counts = np.dstack([counts[..., shown], counts.sum(axis=2)])[:, : len(movements)]
        table = np.column_stack([counts.reshape(len(counts), -1), counts[..., -1].sum(axis=1)]).astype(int)
        is_timed, last = any(each.interval_start for each in totals.intervals), 3 + table.shape[1]

        for column, text in enumerate(("Date", "Time") if is_timed else ("Video", "Minute")):
            sheet.write_string(2, column, text, styles["words"])
        for column, text in enumerate(["Footage", *header * len(movements), "Total"], 2):
            sheet.write_string(2, column, text, styles["header"])
        sheet.write_string(2, last, "Warning", styles["words"])
        for first, movement in zip(range(3, last, len(header)), [*movements, "All"], strict=False):
            if first < last - 1 and len(header) > 1:
                sheet.merge_range(1, first, 1, first + len(header) - 1, "", styles["group"])
            sheet.write_string(1, first, movement, styles["group"])

        rows, number = {interval: row for row, interval in enumerate(totals.intervals)}, 2
        plain, warned = (
            [styles.get(one)] * (len(header) - 1) + [styles[total]]
            for one, total in (("", "total"), ("warned", "warned total"))
        )
        for number, interval in enumerate(_with_gaps(totals.intervals), 3):
            if start := interval.interval_start:
                sheet.write_datetime(number, 0, start.date(), styles["date"])
                sheet.write_datetime(number, 1, start.time(), styles["time"])
            else:
                sheet.write_string(number, 0, interval.video or "")
                sheet.write_number(number, 1, (interval.offset_s or 0) / 60)
            if (row := rows.get(interval)) is None:
                continue
            share, warning = round(totals.coverage_s[interval] / QUARTER_S, 4), survey.warnings[row]
            sheet.write_number(number, 2, share, styles["warned share" if warning else "share"])
            if warning:
                sheet.write_string(number, last, warning, styles["warned"])
            formats = (warned if warning else plain) * len(movements) + (warned if warning else plain)[-1:]
            for column, count in enumerate(table[row].tolist() if totals.coverage_s[interval] else ()):
                sheet.write_number(number, 3 + column, count, formats[column])
        sheet.write_row(number + 1, 0, ["Total", None, None, *table.sum(axis=0).tolist()], styles["footer"])
        sheet.set_column(0, 0, 11 if is_timed else 30)
        for column, text in enumerate(["Minute", "Footage", *header * len(movements), "Total"], 1):
            sheet.set_column(column, column, max(6, len(text) + 1, 14 / len(header)))
        sheet.set_column(last, last, 60 if any(survey.warnings) else 10)
        sheet.freeze_panes(3, 3)
        sheet.repeat_rows(1, 2)
        per_page = max(1, COLUMNS_A_PAGE // len(header)) * len(header)
        sheet.set_print_scale(60)
        sheet.set_v_pagebreaks(list(range(3 + per_page, last - 1, per_page)))
        sheet.repeat_columns(0, 2)

"""A tally: counts that someone made by eye, in a CSV file or a workbook. docs/survey.md shows the layouts."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from streetgrid.schemas.classes import ANY_CLASS, ClassList, plain
from streetgrid.transforms.datasets.sets import LabelError
from streetgrid.transforms.datasets.syntax import read_bytes, read_text

TALLY_EXTENSIONS = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm")
MAX_UNPACKED_BYTES = 256 << 20
HEADER_WITHIN = 30  # rows
_HEADINGS = {
    word: column
    for column, words in {
        "camera": "camera site",
        "line": "line arm approach gate flow movement turn",
        "direction": "direction dir heading",
        "label": "class label type vehicle vehicletype vehicleclass mode",
        "count": "count counts volume number tally n",
        "date": "date day",
        "start": "time start from starttime period interval intervalstart timeperiod begin",
        "end": "end to endtime until",
    }.items()
    for word in words.split()
}
_TOTAL = re.compile(r"(grand|sub|hourly|hour)? ?(totals?|sum)\b|all( vehicles)?$", re.IGNORECASE)
SUMMARY_SHEET, _OURS = "Summary", ("footage", "warning")  # so that a corrected copy of survey.xlsx is a tally too
_IN_A_TALLY = {
    "lgv": "van",
    "hgv": "truck",
    "ogv": "truck",
    "ogv1": "truck",
    "ogv2": "truck",
    "psv": "bus",
    "peds": "person",
}
_IN_A_TALLY |= {"cyclist": "bicycle", "pedalcycle": "bicycle", "pcl": "bicycle", "mcl": "motorcycle", "ped": "person"}


class Entry(NamedTuple):
    """One number of a tally, and the words around it as they were typed. Those that it lacks are empty."""

    place: str  # the file or sheet, for a message
    row: int
    sheet: str
    camera: str
    line: str  # or flow, perhaps with its direction
    direction: str
    date: str
    start: str
    end: str
    label: str | None  # None for all classes together
    amount: int


def read_tally(url: str, classes: ClassList) -> list[Entry]:
    """Empty if the file has no tally's header. Raises `LabelError` for a cell that can't be read."""
    sheets = _workbook(url) if url.lower().endswith((".xlsx", ".xlsm")) else _delimited(url)
    return [entry for name, rows in sheets.items() for entry in _entries(url, name, rows, classes)]


def _workbook(url: str) -> dict[str, list[list[str]]]:
    import openpyxl

    file = io.BytesIO(read_bytes(url))
    try:
        if sum(each.file_size for each in zipfile.ZipFile(file).infolist()) > MAX_UNPACKED_BYTES:
            raise LabelError(url, None, f"it is past the limit of {MAX_UNPACKED_BYTES >> 20} MB unpacked")
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        return {
            sheet.title: [["" if cell is None else str(cell) for cell in row] for row in sheet.values]
            for sheet in book.worksheets
        }
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise LabelError(url, None, "it is not a workbook; save it as .xlsx or .csv") from error


def _delimited(url: str) -> dict[str, list[list[str]]]:
    text = read_text(url)
    lines = text[: 1 << 16].splitlines()[:HEADER_WITHIN]
    separator = max(";\t|,", key=lambda each: sum(each in line for line in lines))
    try:
        return {"": list(csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True))}
    except csv.Error as error:
        raise LabelError(url, None, str(error)) from error


def _label(name: str, classes: ClassList) -> str | None:
    spellings = (name, name.removesuffix("s"), *(_IN_A_TALLY.get(plain(name)[:end], "") for end in (None, -1)))
    numbers = (classes.number_of(each) for each in spellings if each)
    return next((classes.names[number] for number in numbers if number not in (None, ANY_CLASS)), None)


class _Header(NamedTuple):
    row: int  # from 0
    columns: dict[str, int]  # by what they hold
    labels: dict[int, str]  # the columns that are headed by a class


def _find_header(rows: list[list[str]], classes: ClassList) -> _Header | None:
    for top, cells in enumerate(rows[:HEADER_WITHIN]):
        columns = {_HEADINGS[plain(cell)]: at for at, cell in list(enumerate(cells))[::-1] if plain(cell) in _HEADINGS}
        labels = {
            at: label
            for at, cell in enumerate(cells)
            if at not in columns.values() and (label := _label(cell, classes))
        }
        if len(columns) + len(labels) > 1 and columns and ("count" in columns or labels):
            return _Header(top, columns, {} if "count" in columns else labels)
    return None


def _entries(url: str, sheet: str, rows: list[list[str]], classes: ClassList) -> Iterator[Entry]:
    place = f"{url}, sheet {sheet}" if sheet else url
    rows = [[" ".join(cell.split()).removeprefix("'") for cell in row] for row in rows]
    if sheet == SUMMARY_SHEET or not (header := _find_header(rows, classes)):
        return
    top, columns, labels = header
    body = [(number, dict(enumerate(row))) for number, row in enumerate(rows[top + 1 :], top + 2) if any(row)]
    if labels:
        _check_columns(place, top + 1, rows[top], {*columns.values(), *labels}, [row for _, row in body])
    # With no column of lines, each group of classes has its line in the row above, perhaps in merged cells.
    has_groups = top and labels and not columns.keys() & {"line", "direction"}
    above = _filled_in([*rows[top - 1], *[""] * len(rows[top])]) if has_groups else []
    words = dict.fromkeys(("camera", "line", "direction", "date", "start", "end", "label"), "")
    for number, row in body:
        if any(_TOTAL.match(row.get(at, "")) for at in (0, *columns.values())):
            continue
        words |= {key: cell for key in words if (cell := row.get(columns.get(key, -1)))}  # a blank is as above
        counted: Mapping[int, str | None] = labels or {columns["count"]: _label(words["label"], classes)}
        if not labels and words["label"] and not counted[columns["count"]]:
            raise LabelError(place, number, f"'{words['label']}' is none of the classes {', '.join(classes.names)}")
        for at, label in counted.items():
            if cell := row.get(at):
                line, when = above[at] if above else words["line"], (words["date"], words["start"], words["end"])
                yield Entry(
                    place,
                    number,
                    sheet,
                    words["camera"],
                    line,
                    words["direction"],
                    *when,
                    label,
                    _amount(place, number, cell),
                )


def _check_columns(place: str, number: int, header: list[str], known: set[int], body: Sequence[dict[int, str]]) -> None:
    """Numbers that would be left out in silence would make the count look too high."""
    for at, name in enumerate(header):
        is_known = at in known or _TOTAL.match(name) or plain(name).startswith(_OURS) or plain(name) in _HEADINGS
        if name and not is_known and any(row.get(at, "").isdigit() for row in body):
            raise LabelError(
                place, number, f"the column '{name}' is no class of the model; rename it, or add it to one that is"
            )


def _filled_in(cells: list[str]) -> list[str]:
    filled = list[str]()
    for cell in cells:
        filled.append(cell or (filled[-1] if filled else ""))
    return filled


def _amount(place: str, number: int, cell: str) -> int:
    if re.fullmatch(r"[1-9]\d{0,2}([ .,]\d{3})+", cell):
        return int(re.sub(r"\D", "", cell))
    if whole := re.fullmatch(r"(\d{1,9})([.,]0+)?|[-\u2013]", cell):
        return int(whole[1] or 0)
    raise LabelError(place, number, f"'{cell}' is not a whole number of road users")

"""Rows and XML elements of label files, with their line numbers."""

import contextlib
import csv
import io
import json
import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

from lxml import etree

from streetgrid.transforms.datasets.images import IMAGE_EXTENSIONS
from streetgrid.transforms.datasets.sets import LabelError, number
from streetgrid.transforms.plumbing import storage

MAX_LABEL_BYTES = 1 << 30
Element = etree._Element
_ERROR_CELL = re.compile(r"#(?:[A-Z][A-Z/0_]*[!?]|N/[AVD]|NV|#{2,})(?=[,;\t ]|$)")  # as spreadsheets write them
_DOUBT = " (thousands or decimals?)"
_GROUPED = re.compile(r"-?[1-9]\d?([.,])\d{3}")  # thousands, or three decimals


def read_bytes(file: str) -> bytes:
    size = (storage.info(file) or {}).get("size", 0)
    if size > MAX_LABEL_BYTES:
        raise LabelError(file, None, f"{size >> 20} MB is past the limit of {MAX_LABEL_BYTES >> 20} MB; split it")
    return storage.read(file)


def read_text(file: str) -> str:
    try:
        return read_bytes(file).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise LabelError(file, None, "it is not UTF-8 text; save it as UTF-8") from error


def read_json(file: str, object_hook: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    try:
        return json.loads(read_text(file), object_hook=object_hook)
    except json.JSONDecodeError as error:
        raise LabelError(file, error.lineno, f"broken JSON: {error.msg}") from error
    except RecursionError as error:
        raise LabelError(file, None, "the JSON is nested too deeply") from error


def is_number(text: str) -> bool:
    try:
        number(text)
    except ValueError:
        return False
    return True


def split_rows(text: str) -> Iterator[tuple[int, list[str]]]:
    """The line number and fields of each row that holds anything, whatever the separator."""
    decimal_marks = cache(partial(_decimal_marks, text))
    for line_number, line in enumerate(io.StringIO(text, newline=None), 1):
        line = line.strip()
        if line.startswith("#") and not (_ERROR_CELL.match(line) and re.search(r"\d.*\d", line)):
            continue
        separator = ";" if ";" in line else "\t" if "\t" in line else ","
        if separator == "," and re.search(r'[\d"] +[-\d"].* [-\d"]', line):  # commas are then decimal, or absent
            separator = " "
        if '"' in line:
            fields = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True))
        else:
            fields = line.split(None if separator == " " else separator)
        fields = [field.strip() for field in fields]
        if separator in ";\t" or ("," in line and (separator == " " or '"' in line)):  # as spreadsheets save them
            fields = [_ungrouped(field, separator, decimal_marks) for field in fields]
        while fields and not fields[-1]:
            fields.pop()
        if fields:
            yield line_number, fields


def _decimal_marks(text: str) -> set[str]:
    """The marks that some number of the file surely has before its decimals."""
    cells = re.findall(r'(?:^|(?<=[;\t "]))-?\d+[.,]\d+(?=[;\t "\r]|$)|(?<=,)-?\d+\.\d+(?=[,\r]|$)', text, re.MULTILINE)
    return {"," if "," in cell else "." for cell in cells if not _GROUPED.fullmatch(cell)}


def _ungrouped(field: str, separator: str, decimal_marks: Callable[[], set[str]]) -> str:
    """`1.260` and `1,260` are read as the file's other numbers show. With no such sign, they pass for no number."""
    if not (found := _GROUPED.fullmatch(field)) or found[1] in decimal_marks() or (separator, found[1]) == (",", "."):
        return field
    return field.replace(found[1], "") if decimal_marks() else field + _DOUBT


def is_spoilt(field: str) -> bool:
    """Whether a spreadsheet has left something unreadable in a number's place."""
    return bool(_ERROR_CELL.match(field)) or field.endswith(_DOUBT)


def is_data(fields: list[str]) -> bool:
    """Every format has a box on each row, so a row with fewer than two numbers may be a title or a header."""
    numbers = sum(is_number(field) or is_spoilt(field) for field in fields)
    return numbers >= 2 and (2 * numbers >= len(fields) or any(f.lower().endswith(IMAGE_EXTENSIONS) for f in fields))


def for_each_row(file: str, take: Callable[[list[str]], None]) -> None:
    """Passes over a title or a header, but no later row. A ValueError in `take` gets the file and the line."""
    started = False
    for line_number, fields in split_rows(read_text(file)):
        # A stray separator in a text splits a row wrongly, but its box still gives it away.
        holds_box = not started and sum(map(is_number, re.split("[,;\t]", ",".join(fields)))) >= 4
        if started := started or holds_box or is_data(fields):
            try:
                take(fields)
            except ValueError as error:
                raise LabelError(file, line_number, str(error)) from error


def expect_columns(fields: list[str], counts: range | tuple[int, ...], layout: str) -> None:
    if len(fields) not in counts:
        raise ValueError(f"found {len(fields)} columns where the format has {layout}")


class XmlFile:
    """Streams a file, with tags and attribute names in lower case. Entities are not fetched."""

    def __init__(self, file: str) -> None:
        self.file = file
        content = read_bytes(file).removeprefix(b"\xef\xbb\xbf")
        self._content = content.lstrip()
        self._blank_lines = content.count(b"\n", 0, len(content) - len(self._content))

    def elements(self, *tags: str) -> Iterator[Element]:
        """Each is emptied once the caller has had it."""
        try:
            for _, element in etree.iterparse(io.BytesIO(self._content), resolve_entities=False):
                element.tag = etree.QName(element).localname.lower()
                for name, value in element.items():
                    if not name.islower():
                        element.set(name.lower(), value)
                if element.tag in tags:
                    yield element
                    element.clear()
        except etree.XMLSyntaxError as error:
            cause = re.sub(r", line \d+.*", "", error.msg or "")
            raise LabelError(self.file, (error.lineno or 1) + self._blank_lines, f"broken XML: {cause}") from error

    @contextlib.contextmanager
    def at(self, element: Element) -> Iterator[None]:
        """Gives a ValueError the file and the element's line."""
        try:
            yield
        except ValueError as error:
            raise LabelError(self.file, (element.sourceline or 1) + self._blank_lines, str(error)) from error

"""Rows and XML elements of label files, with their line numbers."""

import contextlib
import csv
import io
import re
from collections.abc import Callable, Iterator

from lxml import etree

from streetgrid.transforms import storage
from streetgrid.transforms.labels.images import IMAGE_EXTENSIONS
from streetgrid.transforms.labels.sets import LabelError, number

MAX_LABEL_BYTES = 1 << 30
Element = etree._Element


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


def is_number(text: str) -> bool:
    try:
        number(text)
    except ValueError:
        return False
    return True


def split_rows(text: str) -> Iterator[tuple[int, list[str]]]:
    """The line number and fields of each row that holds anything, whatever the separator."""
    for line_number, line in enumerate(io.StringIO(text, newline=None), 1):
        line = line.strip()
        if line.startswith("#"):
            continue
        separator = ";" if ";" in line else "\t" if "\t" in line else ","
        if separator == "," and re.search(r'[\d"] +[-\d"].* [-\d"]', line):  # commas are then decimal, or absent
            separator = " "
        if '"' in line:
            fields = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True))
            if separator == ",":  # "1,291" may then be either, so it must not pass for a number
                fields = [re.sub(r"^[1-9]\d{0,2},\d{3}$", r"\g<0> (thousands or decimals?)", each) for each in fields]
        else:
            fields = line.split(None if separator == " " else separator)
        fields = [field.strip() for field in fields]
        while fields and not fields[-1]:
            fields.pop()
        if fields:
            yield line_number, fields


def is_data(fields: list[str]) -> bool:
    """Every format has a box on each row, so a row with fewer than two numbers may be a title or a header."""
    numbers = sum(map(is_number, fields))
    return numbers >= 2 and (2 * numbers >= len(fields) or any(f.lower().endswith(IMAGE_EXTENSIONS) for f in fields))


def for_each_row(file: str, take: Callable[[list[str]], None]) -> None:
    """Passes over a title or a header, but no later row. A ValueError in `take` gets the file and the line."""
    started = False
    for line_number, fields in split_rows(read_text(file)):
        if started := started or is_data(fields):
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

"""Which files are labels, and in what format."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

from streetgrid.schemas.errors import UsageError
from streetgrid.transforms.datasets.bdd import read_bdd
from streetgrid.transforms.datasets.coco import read_coco
from streetgrid.transforms.datasets.images import IMAGE_EXTENSIONS
from streetgrid.transforms.datasets.row_formats import (
    LARGEST_SHARE,
    YOLO_NAME_FILES,
    looks_like_visdrone,
    read_kitti,
    read_mot,
    read_udacity,
    read_visdrone,
    read_yolo,
)
from streetgrid.transforms.datasets.sets import LabelError, LabelOptions, LabelSet, number
from streetgrid.transforms.datasets.syntax import is_data, is_number, is_spoilt, read_bytes, read_text, split_rows
from streetgrid.transforms.datasets.xml_formats import read_cvat, read_detrac, read_nrec, read_voc
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.plumbing.names import is_system_name

HEAD_BYTES = 8192
ROWS = (".txt", ".csv", ".tsv")


@dataclass(frozen=True)
class Format:
    read: Callable[[str, Sequence[str], LabelOptions], LabelSet]
    extensions: tuple[str, ...]
    file_per_image: bool = False


FORMATS = {
    "coco": Format(read_coco, (".json",)),
    "voc": Format(read_voc, (".xml",), file_per_image=True),
    "nrec": Format(read_nrec, (".xml",), file_per_image=True),
    "kitti": Format(read_kitti, ROWS, file_per_image=True),
    "yolo": Format(read_yolo, ROWS, file_per_image=True),
    "udacity": Format(read_udacity, ROWS),
    "mot": Format(read_mot, ROWS),
    "cvat": Format(read_cvat, (".xml",)),
    "detrac": Format(read_detrac, (".xml",)),
    "visdrone": Format(read_visdrone, ROWS, file_per_image=True),
    "visdrone-video": Format(partial(read_visdrone, video=True), ROWS),
    "bdd100k": Format(read_bdd, (".json",)),
    "bdd100k-images": Format(read_bdd, (".json",), file_per_image=True),
}
LABEL_EXTENSIONS = (".json", ".xml", *ROWS)
_XML_ROOTS = {"annotation": "voc", "annotations": "cvat", "sequence": "detrac"}
_LISTS = (*YOLO_NAME_FILES, "labels.txt", "train.txt", "val.txt", "valid.txt", "test.txt", "det.txt")


@dataclass(frozen=True)
class LabelSource:
    """The files of one label set: a single file, or a folder with a file per image."""

    origin: str
    format: str
    files: tuple[str, ...]

    def read(self, options: LabelOptions) -> LabelSet:
        return FORMATS[self.format].read(self.origin, self.files, options)


def recognise(file: str) -> str | None:
    head = storage.read(file, HEAD_BYTES).decode("utf-8-sig", "replace").lstrip()
    if head.startswith(("{", "[")):
        return _json_format(read_bytes(file))
    if head.startswith("<"):
        root = re.search(r"<(?:\w+:)?(\w+)", re.sub(r"(?s)<!--.*?-->", "", head))
        return _XML_ROOTS.get(root[1].lower()) if root else None
    # Several rows, so that a broken first one gets the reader's error and does not hide the file.
    rows = [fields for _, fields in islice(split_rows(head), 20) if is_data(fields)]
    numeric = [list(map(number, fields)) for fields in rows if all(map(is_number, fields)) and len(fields) in (8, 10)]
    if numeric and looks_like_visdrone(numeric):
        return "visdrone" if len(numeric[0]) == 8 else "visdrone-video"
    return next(filter(None, map(_row_format, rows)), None)


def _json_format(content: bytes) -> str | None:
    if b'"images"' in content and re.search(b'"(categories|annotations)"', content):
        return "coco"
    if b'"category"' in content and re.search(b'"(box|poly)2d"', content):
        return "bdd100k" if b'"labels"' in content else "bdd100k-images"
    return None


def _row_format(fields: list[str]) -> str | None:
    if any(field.lower().endswith(IMAGE_EXTENSIONS) for field in fields[:5]):
        return "udacity"
    fields = ["0" if is_spoilt(field) else field for field in fields]  # the reader names such a cell, with its line
    if all(map(is_number, fields)):
        # Only the box tells, since a track id may follow it. After an id, YOLO's reader explains the mistake.
        shares = [abs(number(field)) <= LARGEST_SHARE for field in fields]
        if len(fields) == 5 or all(shares[1:5]) or all(shares[2:]):
            return "yolo" if len(fields) >= 5 else None
        return "mot" if 6 <= len(fields) <= 10 else None
    return "kitti" if len(fields) in (15, 16) and all(map(is_number, fields[1:])) else None


def find_sources(location: str, options: LabelOptions) -> list[LabelSource]:
    """The label sets in a file, or anywhere below a folder."""
    if storage.info(location) is None:
        raise UsageError(f"the labels {location} do not exist")
    if location.lower().endswith((".yaml", ".yml", ".names", ".data")):  # the index of a YOLO data set
        location = posixpath.dirname(location)
    if not storage.is_folder(location):
        if not storage.read(location, HEAD_BYTES).strip() and not options.format:
            raise LabelError(location, None, "it is empty; if it says that there are no objects, give --label-format")
        if not (name := _as_named(location, options.format) if options.format else recognise(location)):
            if location.lower().endswith(LABEL_EXTENSIONS):
                read_text(location)  # its error is the more exact one
            raise LabelError(location, None, f"it is in none of the label formats: {', '.join(FORMATS)}")
        return [LabelSource(location, name, (location,))]

    folders = defaultdict(list)
    for file in label_like_files(location):
        folders[posixpath.dirname(file)].append(file)
    sources = [source for folder, files in folders.items() for source in _sources_in(folder, files, options.format)]
    if not sources:
        raise UsageError(f"{location} holds no labels in any of the formats {', '.join(FORMATS)}")
    return sources


def label_like_files(folder: str) -> list[str]:
    def is_passed_over(path: str) -> bool:
        return is_system_name(name := posixpath.basename(path)) or name.startswith("_streetgrid")

    names = (name for name, _ in storage.walk(folder, is_passed_over) if not is_passed_over(name))
    return [f"{folder}/{name}" for name in names if name.lower().endswith(LABEL_EXTENSIONS)]


def _sources_in(folder: str, files: list[str], named: str | None) -> Iterable[LabelSource]:
    """Once a folder shows a format with a file per image, its other such files belong too, even empty or broken."""
    claimed: tuple[str, ...] = ()
    for file in files:
        if file.lower().endswith(claimed):
            continue
        is_list = posixpath.basename(file).lower() in _LISTS
        if named:
            name = _as_named(file, named) if file.lower().endswith(FORMATS[named].extensions) and not is_list else None
        else:
            name = None if is_list and posixpath.basename(folder) == "det" else recognise(file)
        if name and FORMATS[name].file_per_image:
            extension = posixpath.splitext(file)[1].lower()
            held = [f"{folder}/{each}" for each in storage.entries(folder) if _is_per_image(each, extension)]
            if name == "voc" and not named and _is_nrec(folder):
                name = "nrec"
            yield LabelSource(folder, name, tuple(held))
            claimed += (extension,)
        elif name:
            yield LabelSource(file, name, (file,))


def _as_named(file: str, named: str) -> str:
    """A data set's name stands for each of its layouts."""
    has_layouts = any(name.startswith(f"{named}-") for name in FORMATS)
    return found if has_layouts and (found := recognise(file) or "").startswith(named) else named


def _is_per_image(name: str, extension: str) -> bool:
    name = name.lower()
    return name.endswith(extension) and name not in _LISTS and not name.startswith((".", "readme", "license"))


def _is_nrec(folder: str) -> bool:
    """By NREC's two layouts, the second of which has PNG frames in `Images` where VOC has `JPEGImages`."""
    parent, name = posixpath.split(folder)
    frames = storage.entries(f"{parent}/Images") if name == "Annotations" else {}
    return name == "AnnotationsPositiveNegative" or any(frame.lower().endswith(".png") for frame in frames)

"""The XML formats: Pascal VOC, CVAT and UA-DETRAC."""

import posixpath
import re
from collections.abc import Sequence

import numpy as np

from streetgrid.schemas.classes import IGNORE
from streetgrid.transforms.labels.images import stem
from streetgrid.transforms.labels.sets import (
    EVERY_FRAME,
    Collector,
    LabelOptions,
    LabelSet,
    frame_index,
    is_true,
    number,
)
from streetgrid.transforms.labels.syntax import Element, XmlFile

MAX_CVAT_FRAMES = 50_000_000


def read_voc(origin: str, files: Sequence[str], options: LabelOptions, nrec: bool = False) -> LabelSet:
    """VOC counts pixels from 1 and includes both ends. NREC's files do neither, and count difficult people."""
    boxes = Collector(options)
    boxes.declare(["person"] if nrec else [])
    shift = 0 if nrec else 1
    for file in files:
        xml = XmlFile(file)
        for root in xml.elements("annotation"):
            if root.getparent() is not None:  # VOC has an inner tag of the same name
                continue
            # The file's own name is what stays true when a data set is renamed.
            frame = boxes.image(stem(file) + (posixpath.splitext(_text(root, "filename"))[1] or ".jpg"))
            with xml.at(root):
                boxes.size(frame, _text(root, "size/width"), _text(root, "size/height"))
            for item in root.findall("object"):
                with xml.at(item):
                    x1, y1, x2, y2 = (
                        number(_text(item, f"bndbox/{side}")) for side in ("xmin", "ymin", "xmax", "ymax")
                    )
                    difficult = is_true(_text(item, "difficult")) and not nrec
                    boxes.add(frame, _text(item, "name"), x1 - shift, y1 - shift, x2, y2, difficult)
    return boxes.finish(origin, "nrec" if nrec else "voc")


def read_nrec(origin: str, files: Sequence[str], options: LabelOptions) -> LabelSet:
    return read_voc(origin, files, options, nrec=True)


def read_cvat(origin: str, files: Sequence[str], options: LabelOptions) -> LabelSet:
    """Frames count from 0. An export lists every frame of a track, interpolated ones too."""
    boxes, xml = Collector(options), XmlFile(origin)
    covered = None
    for element in xml.elements("meta", "track", "image"):
        with xml.at(element):
            if element.tag == "meta":
                covered = _cvat_meta(element, boxes)
                continue
            if element.tag == "image":
                image = boxes.image(element.get("name", ""))
                boxes.size(image, element.get("width"), element.get("height"))
                if covered is not None:  # the frames of a video
                    boxes.frame_numbers.append(frame_index(element.get("id"), 0))
        for shape in element.iterchildren("box", "polygon"):
            with xml.at(shape):
                if not is_true(shape.get("outside")):
                    frame = image if element.tag == "image" else frame_index(shape.get("frame"), 0)
                    flags = {item.get("name", "").lower() for item in shape.iterchildren() if is_true(item.text)}
                    ignore = bool(flags & {"difficult", "crowd", "iscrowd", "is_crowd", "ignore", "ignored"})
                    boxes.add(frame, shape.get("label") or element.get("label", ""), *_cvat_box(shape), ignore)
    return boxes.finish(origin, "cvat", covered)


def _cvat_meta(meta: Element, boxes: Collector) -> np.ndarray | None:
    """Takes the class list and the size, and gives the covered frames if the task is a video."""
    if len(meta.findall(".//tasks/task")) > 1 and "interpolation" in {
        _text(task, "mode") for task in meta.iter("task")
    }:
        raise ValueError("this export holds several videos; export each task on its own")
    boxes.declare(_text(label, "name") for label in meta.iterfind(".//labels/label"))
    boxes.size(EVERY_FRAME, _text(meta, ".//original_size/width"), _text(meta, ".//original_size/height"))
    if _text(meta, ".//mode").lower() == "annotation" or not _text(meta, ".//stop_frame"):
        return None
    start, stop = (frame_index(_text(meta, f".//{end}_frame") or 0, 0) for end in ("start", "stop"))
    if stop - start > MAX_CVAT_FRAMES:
        raise ValueError(f"{stop - start} frames are past the limit of {MAX_CVAT_FRAMES}")
    step = re.search(r"step\s*=\s*([1-9]\d*)", _text(meta, ".//frame_filter"))
    return np.arange(start, stop + 1, int(step[1]) if step else 1)


def _cvat_box(shape: Element) -> tuple[float, float, float, float]:
    """The upright box round a shape."""
    if shape.tag == "polygon":
        points = np.reshape([number(value) for value in re.split("[,;]", shape.get("points", ""))], (-1, 2))
        return (*points.min(axis=0), *points.max(axis=0))
    x1, y1, x2, y2 = (number(shape.get(side)) for side in ("xtl", "ytl", "xbr", "ybr"))
    if not (angle := number(shape.get("rotation", 0))):
        return x1, y1, x2, y2
    cos, sin = abs(np.cos(np.radians(angle))), abs(np.sin(np.radians(angle)))
    width, height = (x2 - x1) * cos + (y2 - y1) * sin, (x2 - x1) * sin + (y2 - y1) * cos
    return (x1 + x2 - width) / 2, (y1 + y2 - height) / 2, (x1 + x2 + width) / 2, (y1 + y2 + height) / 2


def read_detrac(origin: str, files: Sequence[str], options: LabelOptions) -> LabelSet:
    """Frames count from 1, and the ignored regions hold for all of them."""
    boxes, xml = Collector(options), XmlFile(origin)
    boxes.declare(["car", "bus"])
    for element in xml.elements("ignored_region", "frame"):
        for box in element.iter("box"):
            with xml.at(box):
                left, top, width, height = (number(box.get(name)) for name in ("left", "top", "width", "height"))
                frame, name = EVERY_FRAME, IGNORE
                if element.tag == "frame":
                    frame, name = frame_index(element.get("num"), 1), _detrac_class(box)
                boxes.add(frame, name, left, top, left + width, top + height)
    return boxes.finish(origin, "detrac")


def _detrac_class(box: Element) -> str:
    kinds = [item.get("vehicle_type", "") for item in box.iterfind("../attribute")]
    kind = "".join(kinds[:1]).lower()
    if kind.startswith("truck"):  # the finer lists have Truck-Box-Large and so on
        return "truck"
    return {"others": IGNORE, "police": "car"}.get(kind, kind)


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()

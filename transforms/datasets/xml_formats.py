"""The XML formats: Pascal VOC, CVAT and UA-DETRAC."""

import math
import posixpath
import re
from collections.abc import Sequence

import numpy as np

from streetgrid.schemas.classes import IGNORE
from streetgrid.transforms.datasets.images import stem
from streetgrid.transforms.datasets.sets import (
    EVERY_FRAME,
    Collector,
    LabelOptions,
    LabelSet,
    frame_index,
    is_true,
    number,
)
from streetgrid.transforms.datasets.shapes import Box, about, round_outline, round_turned
from streetgrid.transforms.datasets.syntax import Element, XmlFile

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
                    difficult = is_true(_text(item, "difficult")) and not nrec
                    boxes.add(frame, _text(item, "name"), *_voc_box(item, shift), difficult)
    return boxes.finish(origin, "nrec" if nrec else "voc")


def _voc_box(item: Element, shift: int) -> Box:
    """Labelling tools add turned boxes and outlines to the format, each in its own way."""
    if item.find("robndbox") is not None:
        x, y, width, height, radians = (number(_text(item, f"robndbox/{k}")) for k in ("cx", "cy", "w", "h", "angle"))
        return round_turned(about(x, y, width, height), math.degrees(radians))
    if item.find("bndbox") is None and (outline := item.find("polygon")) is not None:
        return round_outline(each.text for each in outline.iter() if re.fullmatch(r"[xy]\d*", str(each.tag)))
    x1, y1, x2, y2 = (number(_text(item, f"bndbox/{side}")) for side in ("xmin", "ymin", "xmax", "ymax"))
    degrees = number(_text(item, "attributes/attribute[name='rotation']/value") or 0)
    return round_turned((x1 - shift, y1 - shift, x2, y2), degrees)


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
        for shape in element.iterfind("*"):
            with xml.at(shape):
                if shape.tag != "attribute" and not is_true(shape.get("outside")):
                    frame = image if element.tag == "image" else frame_index(shape.get("frame"), 0)
                    flags = {item.get("name", "").lower() for item in shape.iterchildren() if is_true(item.text)}
                    ignore = bool(flags & {"difficult", "crowd", "iscrowd", "is_crowd", "ignore", "ignored"})
                    name = shape.get("label") or element.get("label", "")
                    if box := _cvat_box(shape):
                        boxes.add(frame, name, *box, ignore, element.get("id") if element.tag == "track" else None)
                    else:
                        boxes.pass_over(name, str(shape.tag))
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


def _cvat_box(shape: Element) -> Box | None:
    """None for points, open lines, skeletons and tags."""

    def numbers(*names: str) -> list[float]:
        return [number(shape.get(name)) for name in names]

    degrees = number(shape.get("rotation", 0))
    match shape.tag:
        case "box":
            x1, y1, x2, y2 = numbers("xtl", "ytl", "xbr", "ybr")
            return round_turned((x1, y1, x2, y2), degrees)
        case "ellipse":
            x, y, across, down = numbers("cx", "cy", "rx", "ry")
            return round_turned(about(x, y, 2 * across, 2 * down), degrees, is_ellipse=True)
        case "mask":
            left, top, width, height = numbers("left", "top", "width", "height")
            return left, top, left + width, top + height
        case "polygon":
            return round_outline(re.split("[,;]", shape.get("points", "")))
        case "cuboid":
            corners = [f"{corner}{face}" for corner in ("tl", "bl", "tr", "br") for face in (1, 2)]
            return round_outline(shape.get(axis + corner) for corner in corners for axis in "xy")
    return None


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
                boxes.add(frame, name, left, top, left + width, top + height, track=box.getparent().get("id"))  # type: ignore[union-attr]
    return boxes.finish(origin, "detrac")


def _detrac_class(box: Element) -> str:
    kinds = [item.get("vehicle_type", "") for item in box.iterfind("../attribute")]
    kind = "".join(kinds[:1]).lower()
    if kind.startswith("truck"):  # the finer lists have Truck-Box-Large and so on
        return "truck"
    return {"others": IGNORE, "police": "car"}.get(kind, kind)


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()

"""The formats with a box on each row: MOT, KITTI, YOLO and Udacity."""

import posixpath
from collections.abc import Sequence
from functools import partial

import yaml

from streetgrid.transforms import storage
from streetgrid.transforms.labels.images import IMAGE_EXTENSIONS, ImageFinder, stem
from streetgrid.transforms.labels.sets import (
    Collector,
    LabelError,
    LabelOptions,
    LabelSet,
    frame_index,
    number,
)
from streetgrid.transforms.labels.syntax import expect_columns, for_each_row, read_text

MOT_PERSON = (1, -1)  # -1 stands in a column that is not used
MOT_LOOKALIKES = (2, 7, 8, 12)  # on a vehicle, static, a distractor, a reflection
KITTI_CLASSES = ("Car", "Van", "Truck", "Pedestrian", "Person_sitting", "Cyclist")
YOLO_NAME_FILES = ("data.yaml", "data.yml", "dataset.yaml", "obj.names", "classes.names", "classes.txt")


def read_mot(origin: str, files: Sequence[str], options: LabelOptions) -> LabelSet:
    """Frames and pixels count from 1. MOT15 has ten columns and no class; later years have nine."""
    boxes = Collector(options)
    names_file = f"{posixpath.dirname(origin)}/labels.txt"  # CVAT's export numbers its own classes
    own_names = _lines(names_file) if stem(origin) == "gt" and storage.info(names_file) else []
    boxes.declare(own_names or ["person"])

    def take(fields: list[str]) -> None:
        expect_columns(fields, range(6, 11), "frame, id, left, top, width, height and up to four more")
        _, _, left, top, width, height, *rest = map(number, fields)
        if len(rest) in (2, 3) and not rest[1].is_integer():
            raise ValueError(f"{rest[1]:g} is no class number; MOT15, which has no class, has ten columns")
        kind = int(rest[1]) if len(rest) in (2, 3) else 1
        if own_names:
            name, lookalike = _name_at(own_names, kind - 1), False
        else:
            lookalike = kind in MOT_LOOKALIKES
            name = "person" if lookalike or kind in MOT_PERSON else f"MOT class {kind}"
        ignore = lookalike or rest[:1] == [0]
        boxes.add(frame_index(fields[0], 1), name, left - 1, top - 1, left - 1 + width, top - 1 + height, ignore)

    for_each_row(origin, take)
    return boxes.finish(origin, "mot")


def read_kitti(origin: str, files: Sequence[str], options: LabelOptions) -> LabelSet:
    boxes = Collector(options)
    boxes.declare(KITTI_CLASSES)

    def take(frame: int, fields: list[str]) -> None:
        expect_columns(fields, (15, 16), "15")
        x1, y1, x2, y2 = map(number, fields[4:8])
        boxes.add(frame, fields[0], x1, y1, x2, y2)

    for file in files:
        for_each_row(file, partial(take, boxes.image(f"{stem(file)}.png")))
    return boxes.finish(origin, "kitti")


def read_udacity(origin: str, files: Sequence[str], options: LabelOptions) -> LabelSet:
    """Autti's rows begin with the image, and CrowdAI's with the box. Headers may be wrong, so none is read."""
    boxes = Collector(options)

    def take(fields: list[str]) -> None:
        crowdai = not fields[0].lower().endswith(IMAGE_EXTENSIONS)
        expect_columns(fields, range(6 if crowdai else 7, 100), "an image, a box and a class")
        image, name, box = (fields[4], fields[5], fields[:4]) if crowdai else (fields[0], fields[6], fields[1:5])
        x1, y1, x2, y2 = map(number, box)
        boxes.add(boxes.image(image), name, x1, y1, x2, y2)

    for_each_row(origin, take)
    return boxes.finish(origin, "udacity")


def read_yolo(origin: str, files: Sequence[str], options: LabelOptions) -> LabelSet:
    """Boxes are shares of the picture. An image with no label file has no objects."""
    boxes, finder = Collector(options), ImageFinder(origin, options.images)
    names = _yolo_names(origin)
    boxes.declare(name for name in names if name)
    images = {stem(url): url for url in finder.neighbours([stem(file) for file in files])}

    def take(frame: int, width: float, height: float, fields: list[str]) -> None:
        expect_columns(fields, (5, 6), "class, centre x, centre y, width and height")
        x, y, w, h = values = [number(field) for field in fields[1:5]]
        if max(values) > 1.5:
            raise ValueError(f"{max(values):g} is no share of the picture: YOLO's numbers run from 0 to 1")
        name = _name_at(names, number(fields[0]))
        boxes.add(frame, name, (x - w / 2) * width, (y - h / 2) * height, (x + w / 2) * width, (y + h / 2) * height)

    label_files = {stem(file): file for file in files}
    for name in sorted(images.keys() | label_files.keys()):
        frame = boxes.image(posixpath.basename(images.get(name, f"{name}.jpg")))
        size = finder.size(images[name]) if name in images else (1, 1)
        boxes.size(frame, *size)
        if name in label_files:
            for_each_row(label_files[name], partial(take, frame, *size))
    return boxes.finish(origin, "yolo")


def _yolo_names(folder: str) -> list[str]:
    """The class list in the folder or up to three above it."""
    place = folder
    for _ in range(4):
        held = {name.lower(): f"{place}/{name}" for name in storage.entries(place)}
        others = [name for name in held if name.endswith((".names", ".yaml", ".yml"))]
        for name in [*(name for name in YOLO_NAME_FILES if name in held), *others]:
            if names := _yaml_names(held[name]) if name.endswith((".yaml", ".yml")) else _lines(held[name]):
                return names
        place = posixpath.dirname(place)
    raise LabelError(folder, None, "YOLO labels need their class names, in a data.yaml, obj.names or classes.txt")


def _yaml_names(file: str) -> list[str]:
    try:
        content = yaml.safe_load(read_text(file))
        names = content.get("names", []) if isinstance(content, dict) else []
        if isinstance(names, dict):
            numbered = {int(key): name for key, name in names.items()}
            return [str(numbered.get(key, "")) for key in range(min(max(numbered), 100_000) + 1)]
        return [str(name) for name in names] if isinstance(names, list) else []
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise LabelError(file, None, f"broken YAML: {' '.join(str(error).split())}") from error


def _lines(file: str) -> list[str]:
    return [line.strip() for line in read_text(file).splitlines() if line.strip()]


def _name_at(names: list[str], position: float) -> str:
    if position not in range(len(names)):
        raise ValueError(f"the class number is not among the {len(names)} that the class list has")
    return names[int(position)]

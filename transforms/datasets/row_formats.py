"""The formats with a box on each row: MOT, VisDrone, KITTI, YOLO and Udacity."""

import operator
import posixpath
import re
from collections.abc import Sequence
from functools import cache, partial

import numpy as np
import yaml

from streetgrid.schemas.classes import IGNORE
from streetgrid.transforms.datasets.images import IMAGE_EXTENSIONS, ImageFinder, stem
from streetgrid.transforms.datasets.sets import (
    Collector,
    LabelError,
    LabelOptions,
    LabelSet,
    frame_index,
    number,
)
from streetgrid.transforms.datasets.shapes import about, round_outline
from streetgrid.transforms.datasets.syntax import (
    expect_columns,
    for_each_row,
    is_data,
    is_number,
    read_text,
    split_rows,
)
from streetgrid.transforms.plumbing import storage

MOT_PERSON = (1, -1)  # -1 stands in a column that is not used
MOT_LOOKALIKES = (2, 7, 8, 12)  # on a vehicle, static, a distractor, a reflection
KITTI_CLASSES = ("Car", "Van", "Truck", "Pedestrian", "Person_sitting", "Cyclist")
VISDRONE_CLASSES = [IGNORE, "pedestrian", "people", "bicycle", "car", "van", "truck", "tricycle"]
VISDRONE_CLASSES += ["awning-tricycle", "bus", "motor", IGNORE]
LARGEST_SHARE = 1.5  # of the picture, since a box may reach beyond its edge
YOLO_NAME_FILES = ("data.yaml", "data.yml", "dataset.yaml", "obj.names", "classes.names", "classes.txt")


def read_mot(origin: str, files: Sequence[str], options: LabelOptions) -> LabelSet:
    """Frames and pixels count from 1. MOT15 has ten columns and no class; later years have nine."""
    boxes = Collector(options)
    names_file = f"{posixpath.dirname(origin)}/labels.txt"  # CVAT's export numbers its own classes
    own_names = _lines(names_file) if stem(origin) == "gt" and storage.info(names_file) else []
    boxes.declare(own_names or ["person"])
    widths: list[int] = []

    def take(fields: list[str]) -> None:
        expect_columns(fields, range(6, 11), "frame, id, left, top, width, height and up to four more")
        _, _, left, top, width, height, *rest = map(number, fields)
        _check_mot_columns(rest)
        widths[:] = widths or [len(fields)]
        expect_columns(fields, tuple(widths), f"{widths[0]} on this file's first row")  # such as 1,260 with no quotes
        kind = int(rest[1]) if len(rest) in (2, 3) else 1
        if own_names:
            name, lookalike = _name_at(own_names, kind - 1), False
        else:
            lookalike = kind in MOT_LOOKALIKES
            name = "person" if lookalike or kind in MOT_PERSON else f"MOT class {kind}"
        ignore = lookalike or rest[:1] == [0]
        boxes.add(
            frame_index(fields[0], 1), name, left - 1, top - 1, left - 1 + width, top - 1 + height, ignore, fields[1]
        )

    for_each_row(origin, take)
    return _on_saved_frames(boxes.finish(origin, "mot"), options)


def _on_saved_frames(found: LabelSet, options: LabelOptions) -> LabelSet:
    """Moves MOT's rows to the frames that the saved images name, since CVAT's rows only count those images."""
    if stem(found.origin) != "gt" or not len(found.labels) or (options.start_frame, options.frame_step) == (0, 1):
        return found
    folder = options.images or f"{posixpath.dirname(posixpath.dirname(found.origin))}/img1"
    images = ImageFinder(found.origin, folder).numbered(options.first_frame)
    saved, rows = np.array(sorted(images)), found.labels.frames
    # With fewer images than labelled frames, some are missing. From 0 or 1 without a gap, they tell nothing new.
    if not rows[-1] < len(saved) < saved[-1]:
        return found
    # In other sequences the rows bear their images' numbers, and a gap in the names is only a lost image.
    is_cvats = all(stem(url).lower().startswith("frame_") for url in images.values())
    steps = np.unique(np.diff(saved))
    is_sampled = len(steps) == 1 and steps[0] > 1 and not np.isin(rows, saved).all()
    return found.moved_to(saved) if is_cvats or is_sampled else found


def _check_mot_columns(rest: list[float]) -> None:
    """Other data sets begin their rows as MOT does, and mean something else by the columns after the box."""
    if len(rest) in (2, 3) and not rest[1].is_integer():
        raise ValueError(f"{rest[1]:g} is no class number; MOT15, which has no class, has ten columns")
    if len(rest) == 3 and rest[2] > 1:
        raise ValueError(f"{rest[2]:g} is no visibility, which runs from 0 to 1; this may be another format than MOT")
    if len(rest) == 4 and rest[1] > 1 and rest[1].is_integer() and rest[3] == -1:
        raise ValueError(f"{rest[1]:g} looks like a class, but a MOT file with ten columns has none")


def looks_like_visdrone(rows: Sequence[Sequence[float]]) -> bool:
    """Its rows end in four small whole numbers: whether the box counts, class, truncation and occlusion."""
    ranges = (range(2), range(len(VISDRONE_CLASSES)), range(3), range(3))
    fits = all(len(row) in (8, 10) and all(map(operator.contains, ranges, row[-4:])) for row in rows)
    return fits and any(list(row[-4:]) != [1, 0, 0, 0] for row in rows)  # which is MOT15 with no world coordinates


def read_visdrone(origin: str, files: Sequence[str], options: LabelOptions, video: bool = False) -> LabelSet:
    """A file for each image, or one for a video, whose rows begin with a frame, from 1, and an id."""
    boxes = Collector(options)
    boxes.declare(VISDRONE_CLASSES)

    def take(image: int | None, fields: list[str]) -> None:
        expect_columns(fields, (10 if video else 8,), "10 for a video and 8 for an image")
        left, top, width, height, counts, kind, _, _ = map(number, fields[-8:])
        frame = frame_index(fields[0], 1) if image is None else image
        boxes.add(
            frame,
            _name_at(VISDRONE_CLASSES, kind),
            left,
            top,
            left + width,
            top + height,
            not counts,
            fields[1] if video else None,
        )

    for file in files:
        for_each_row(file, partial(take, None if video else boxes.image(f"{stem(file)}.jpg")))
    return boxes.finish(origin, "visdrone")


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
    """Boxes and outlines are shares of the picture. An image with no label file has no objects."""
    boxes, finder = Collector(options), ImageFinder(origin, options.images)
    names, keypoint_columns = _yolo_names(origin)
    plain_columns = 5 + keypoint_columns
    has_track_ids = cache(partial(_has_track_ids, files, plain_columns))
    boxes.declare(name for name in names if name)
    images = {stem(url): url for url in finder.neighbours([stem(file) for file in files])}

    def take(frame: int, width: float, height: float, fields: list[str]) -> None:
        expect_columns(fields, range(5, 10**6), "class, centre x, centre y, width and height, or an outline")
        track = None
        if len(fields) > plain_columns and (last := number(fields[-1])).is_integer() and has_track_ids():
            fields, track = fields[:-1], str(int(last))
        is_box = keypoint_columns or len(fields) <= 6
        # An outline's numbers come in pairs, so one that is left over is a score, as it is after a box.
        values = [number(field) for field in fields[1 : 5 if is_box else len(fields) - 1 + len(fields) % 2]]
        if max(values) > LARGEST_SHARE:
            rule = "YOLO's numbers run from 0 to 1, and a track id comes last"
            raise ValueError(f"{max(values):g} is no share of the picture: {rule}")
        x1, y1, x2, y2 = about(*values) if is_box else round_outline(values)
        name = _name_at(names, number(fields[0]))
        boxes.add(frame, name, x1 * width, y1 * height, x2 * width, y2 * height, track=track)

    label_files = {stem(file): file for file in files}
    for name in sorted(images.keys() | label_files.keys()):
        frame = boxes.image(posixpath.basename(images.get(name, f"{name}.jpg")))
        size = finder.size(images[name]) if name in images else (1, 1)
        boxes.size(frame, *size)
        if name in label_files:
            for_each_row(label_files[name], partial(take, frame, *size))
    return boxes.finish(origin, "yolo")


def _has_track_ids(files: Sequence[str], plain_columns: int) -> bool:
    """Tells whether the rows that are longer than a plain box end in a track id.

    A 0 or a 1 could also be a score or an outline's last point, so all the set's files decide together.
    """
    lengths: list[int] = []
    may_be_ids = True
    for file in files:
        rows = [fields for _, fields in split_rows(read_text(file)) if len(fields) > plain_columns and is_data(fields)]
        ends = [number(fields[-1]) for fields in rows if is_number(fields[-1])]
        if any(end.is_integer() and end not in (0, 1) for end in ends):  # no score or share is 2, or -1
            return True
        lengths += map(len, rows)
        may_be_ids &= all(end.is_integer() for end in ends) and len(set(ends)) == len(ends)
        may_be_ids &= plain_columns > 5 or not any(map(_is_whole_outline, rows))
    # A lone 1 after a box is more often a score, but after a score it can only be an id.
    return may_be_ids and (len(lengths) > 1 or lengths == [plain_columns + 2])


def _is_whole_outline(fields: list[str]) -> bool:
    """Tells whether a row that ends in 0 or 1 is best read as points to its end, the last on the picture's edge."""
    if len(fields) == 7 and fields[-1].isdigit() and all(map(is_number, fields)):
        # Three points take as many columns as a box, a score and an id. Such a box lies inside the picture.
        return not all(-0.01 <= edge <= 1.01 for edge in about(*map(number, fields[1:5])))
    return len(fields) % 2 == 1


def _yolo_names(folder: str) -> tuple[list[str], int]:
    """Returns the class list in the folder or up to three above it, and how many columns of keypoints it declares."""
    place = folder
    for _ in range(4):
        held = {name.lower(): f"{place}/{name}" for name in storage.entries(place)}
        others = [name for name in held if name.endswith((".names", ".yaml", ".yml"))]
        for name in [*(name for name in YOLO_NAME_FILES if name in held), *others]:
            if names := _yaml_names(held[name]) if name.endswith((".yaml", ".yml")) else _lines(held[name]):
                shape = re.search(r"kpt_shape\D+(\d+)\D+(\d+)", read_text(held[name]))
                return names, int(shape[1]) * int(shape[2]) if shape else 0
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

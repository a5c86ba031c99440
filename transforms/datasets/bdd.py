"""BDD100K's JSON, which is Scalabel's."""

from collections.abc import Sequence
from typing import Any

from streetgrid.schemas.classes import IGNORE
from streetgrid.transforms.datasets.sets import (
    Collector,
    LabelError,
    LabelOptions,
    LabelSet,
    frame_index,
    is_true,
    number,
)
from streetgrid.transforms.datasets.shapes import Box, round_outline
from streetgrid.transforms.datasets.syntax import read_json

BDD_CLASSES = ("pedestrian", "car", "truck", "bus", "motorcycle", "bicycle")
DISTRACTORS = ("other person", "other vehicle", "trailer")  # its own benchmark counts them neither way


def read_bdd(origin: str, files: Sequence[str], options: LabelOptions) -> LabelSet:
    """A list of frames or, as first released, a file for each image."""
    boxes = Collector(options)
    boxes.declare(BDD_CLASSES)
    for file in files:
        content, place = read_json(file), None
        try:
            for position, frame in enumerate(content if isinstance(content, list) else content["frames"]):
                place = f"frame {position}"
                _take(frame, frame.get("name") or f"{content['name']}.jpg", boxes)
        except KeyError as error:
            raise LabelError(file, place, f"the key {error} is missing") from error
        except (ValueError, TypeError, AttributeError) as error:
            raise LabelError(file, place, str(error)) from error
    return boxes.finish(origin, "bdd100k")


def _take(frame: dict[str, Any], name: str, boxes: Collector) -> None:
    image = boxes.image(f"{frame['videoName']}/{name}" if frame.get("videoName") else name)
    if (index := frame.get("frameIndex", frame.get("index"))) is not None:
        boxes.frame_numbers.append(frame_index(index, 0))
    for label in frame.get("labels") or frame.get("objects") or ():
        category, flags = label["category"], label.get("attributes") or {}
        if box := _box(label):
            ignore = any(is_true(value) for key, value in flags.items() if key.lower() in ("crowd", "ignored"))
            boxes.add(image, IGNORE if category in DISTRACTORS else category, *box, ignore)
        else:
            boxes.pass_over(category, "another shape")


def _box(label: dict[str, Any]) -> Box | None:
    if box := label.get("box2d"):  # both ends are included
        return number(box["x1"]), number(box["y1"]), number(box["x2"]) + 1, number(box["y2"]) + 1
    outlines = [each["vertices"] for each in label.get("poly2d") or () if isinstance(each, dict)]
    return round_outline(value for each in outlines for point in each for value in point) if outlines else None

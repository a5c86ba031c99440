"""COCO JSON."""

from collections.abc import Sequence
from typing import Any

from streetgrid.schemas.classes import ANY_CLASS, IGNORE
from streetgrid.schemas.labels import Labels
from streetgrid.transforms.datasets.sets import (
    Collector,
    LabelError,
    LabelOptions,
    LabelSet,
    frame_index,
    is_true,
    number,
)
from streetgrid.transforms.datasets.shapes import Box, round_outline, round_turned
from streetgrid.transforms.datasets.syntax import read_json


def read_coco(origin: str, files: Sequence[str], options: LabelOptions) -> LabelSet:
    content = read_json(origin, _without_needless_outlines)
    boxes, place = Collector(options), None
    try:
        names = {str(category["id"]): str(category["name"]).strip() for category in content["categories"]}
        boxes.declare(names.values())
        frames: dict[str, int] = {}
        for position, image in enumerate(content["images"]):
            place = f"images[{position}]"
            if str(image["id"]) in frames:
                raise ValueError(f"the id {image['id']} is used twice")
            frames[str(image["id"])] = frame = boxes.image(str(image.get("file_name", image["id"])))
            boxes.size(frame, image.get("width"), image.get("height"))
            if "frame_index" in image:
                boxes.frame_numbers.append(frame_index(image["frame_index"], 0))
        for position, item in enumerate(content.get("annotations", [])):
            place = f"annotations[{position}]"
            for key, known in (("image_id", frames), ("category_id", names)):
                if str(item[key]) not in known:
                    raise ValueError(f"the {key} {item[key]} is not listed")
            ignore = is_true(item.get("iscrowd")) or is_true(item.get("ignore"))
            track = None if item.get("track_id") is None else str(item["track_id"])
            boxes.add(frames[str(item["image_id"])], names[str(item["category_id"])], *_box(item), ignore, track)
    except KeyError as error:
        raise LabelError(origin, place, f"the key {error} is missing") from error
    except (ValueError, TypeError, AttributeError) as error:
        raise LabelError(origin, place, str(error)) from error
    return boxes.finish(origin, "coco")


def _without_needless_outlines(item: dict[str, Any]) -> dict[str, Any]:
    if isinstance(box := item.get("bbox"), list) and any(box):
        item.pop("segmentation", None)  # most of a COCO file
    return item


def _box(item: dict[str, Any]) -> Box:
    if outlines := item.get("segmentation"):
        if not isinstance(outlines, list):
            raise ValueError("it has a mask, but no bbox")
        return round_outline(value for outline in outlines for value in outline)
    if len(item["bbox"]) != 4:
        raise ValueError(f"the bbox {item['bbox']} is not [x, y, width, height]")
    x, y, width, height = map(number, item["bbox"])
    attributes = item.get("attributes")  # CVAT's export has the box as it was before it was turned
    return round_turned(
        (x, y, x + width, y + height), number(attributes.get("rotation", 0)) if isinstance(attributes, dict) else 0
    )


def to_coco(images: Sequence[tuple[str, tuple[int, int], Labels]], description: str) -> dict[str, object]:
    """COCO JSON for (file name, size, labels) that declare all classes. Ignore regions become crowds."""
    names = (*images[0][2].class_list.names, IGNORE)
    annotations = [
        {
            "image_id": image_id,
            "category_id": 1 + (names.index(IGNORE) if index == ANY_CLASS else index),
            "bbox": [round(value, 2) for value in (x1, y1, x2 - x1, y2 - y1)],
            "area": round((x2 - x1) * (y2 - y1), 2),
            "iscrowd": int(ignore),
        }
        for image_id, (_, _, labels) in enumerate(images, 1)
        for (x1, y1, x2, y2), index, ignore in zip(
            labels.boxes.tolist(), labels.classes.tolist(), labels.ignore.tolist(), strict=True
        )
    ]
    return {
        "info": {"description": description},
        "categories": [{"id": position, "name": name} for position, name in enumerate(names, 1)],
        "images": [
            {"id": position, "file_name": name, "width": width, "height": height}
            for position, (name, (width, height), _) in enumerate(images, 1)
        ],
        "annotations": [{"id": position, **item} for position, item in enumerate(annotations, 1)],
    }

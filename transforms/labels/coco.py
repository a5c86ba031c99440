"""COCO JSON."""

import json
from collections.abc import Sequence

from streetgrid.schemas.classes import ANY_CLASS, CLASSES, IGNORE
from streetgrid.schemas.labels import Labels
from streetgrid.transforms.labels.sets import (
    Collector,
    LabelError,
    LabelOptions,
    LabelSet,
    frame_index,
    is_true,
    number,
)
from streetgrid.transforms.labels.syntax import read_text


def read_coco(origin: str, files: Sequence[str], options: LabelOptions) -> LabelSet:
    try:
        content = json.loads(read_text(origin), object_hook=_without_outlines)
    except json.JSONDecodeError as error:
        raise LabelError(origin, error.lineno, f"broken JSON: {error.msg}") from error
    except RecursionError as error:
        raise LabelError(origin, None, "the JSON is nested too deeply") from error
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
            if len(item["bbox"]) != 4:
                raise ValueError(f"the bbox {item['bbox']} is not [x, y, width, height]")
            x, y, width, height = map(number, item["bbox"])
            ignore = is_true(item.get("iscrowd")) or is_true(item.get("ignore"))
            boxes.add(
                frames[str(item["image_id"])], names[str(item["category_id"])], x, y, x + width, y + height, ignore
            )
    except KeyError as error:
        raise LabelError(origin, place, f"the key {error} is missing") from error
    except (ValueError, TypeError, AttributeError) as error:
        raise LabelError(origin, place, str(error)) from error
    return boxes.finish(origin, "coco")


def _without_outlines(item: dict[str, object]) -> dict[str, object]:
    item.pop("segmentation", None)  # most of a COCO file
    return item


def to_coco(images: Sequence[tuple[str, tuple[int, int], Labels]], description: str) -> dict[str, object]:
    """COCO JSON for (file name, size, labels) that declare all classes. Ignore regions become crowds."""
    names = (*CLASSES, IGNORE)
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

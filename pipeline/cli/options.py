"""Options that several commands share. Their values are checked where Python's callers' are."""

import argparse
from typing import Any

from streetgrid.schemas.classes import ClassList

MODEL_HELP = "street (the default), grid-N, acf, dpm, window-cnn, a folder, FILE.onnx, hf:NAME or py:MODULE:NAME"
SIZE_HELP = (
    "the long side at which the detector sees a frame, or 'model' for its own; "
    "'auto' (the default) is that, with a closer look where objects are small"
)


def keywords(options: argparse.Namespace) -> dict[str, Any]:
    """The options that were given, for the Python function of the command's name."""
    own = ("command", "started", "extra", "flags")
    return {name: value for name, value in vars(options).items() if name not in own and value is not None}


def checked_beam_options(options: argparse.Namespace) -> list[str]:
    """Checked here too, where a mistyped flag can be compared with the command's own."""
    from streetgrid.pipeline.runners.choice import beam_options

    beam_options(options.extra, options.flags, options.command)
    return options.extra


def add_detection_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("detection").add_argument
    add("--min-score", metavar="SCORE", help="the lowest score that gets a row (default 0.25)")
    add("--size", metavar="N|auto", help=SIZE_HELP)
    add("--nms", metavar="scale|greedy|cluster", help="default: the model's own, which for street is scale")
    add("--nms-iou", metavar="IOU", help="boxes that overlap by more are rivals")
    add("--nms-vehicle-iou", metavar="IOU", help="the same, for cars, trucks and buses alone")
    add("--nms-lambda", metavar="SHARE", help="how much lower a larger box may score and still win")
    add("--device", metavar="auto|cpu|cuda")
    add("--workers", metavar="N", help="default: one per core")


def add_label_options(parser: argparse.ArgumentParser, images: bool) -> None:
    add = parser.add_argument_group("labels").add_argument
    add("--label-format", metavar="FORMAT", help="such as coco, yolo or mot (default: recognised from the files)")
    add("--map-class", action="append", default=[], metavar="NAME=CLASS", help="such as tram=bus")
    add("--first-frame", metavar="N", help="the number in the name of a video's first image")
    add("--start-frame", metavar="N", help="the video's frame, from 0, at which the labelling task began")
    add("--frame-step", metavar="N", help="for labels that number every Nth frame of the video 1, 2, 3")
    if images:
        add("--images", metavar="FOLDER", help="where the images are, if not beside the labels")


def reading_labels(options: argparse.Namespace, classes: ClassList) -> Any:
    """The `LabelOptions` of what `add_label_options` took."""
    from streetgrid.transforms.datasets.options import label_options

    names = ("label_format", "map_class", "first_frame", "images", "start_frame", "frame_step")
    return label_options(classes, **{name: getattr(options, name) for name in names})

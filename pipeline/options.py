"""Options that several commands share."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from streetgrid.models.arguments import number
from streetgrid.models.catalog import is_path
from streetgrid.models.nms import Nms
from streetgrid.schemas.classes import CLASSES, IGNORE
from streetgrid.transforms import storage
from streetgrid.transforms.labels.recognise import FORMATS
from streetgrid.transforms.labels.sets import LabelOptions

MODEL_HELP = "street (the default), grid-9, -11 or -13, acf, dpm, window-cnn, a trained folder, FILE.onnx or hf:NAME"
T = TypeVar("T")


def checked(parse: Callable[[str], T]) -> Callable[[str], T]:
    """An argument type whose ValueError's words reach the user."""

    def convert(text: str) -> T:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from error

    return convert


@checked
def location(text: str) -> str:
    if not text:  # an unset shell variable, which must not mean the working folder
        raise ValueError("the path is empty")
    return storage.canonical(text)


def model_name(text: str) -> str:
    return location(text) if is_path(text) else text


def add_detection_options(parser: argparse.ArgumentParser) -> None:
    add, share = parser.add_argument_group("detection").add_argument, number(float, least=0, most=1)
    add("--min-score", type=share, default=0.25, help="the lowest score that is stored (default 0.25)")
    add("--nms", choices=["scale", "greedy", "cluster"], help="default: the model's own, which for street is scale")
    add("--nms-iou", type=share, metavar="IOU", help="boxes that overlap by more are rivals")
    add("--nms-lambda", type=share, metavar="SHARE", help="how much lower a larger box may score and still win")
    add("--device", choices=["auto", "cpu", "cuda"], default="auto")
    add("--workers", type=number(int, least=1, most=1024), metavar="N", help="default: one per core")


def chosen_nms(default: Nms, options: argparse.Namespace) -> Nms:
    given = {"method": options.nms, "iou": options.nms_iou, "tolerance": options.nms_lambda}
    return replace(default, **{name: value for name, value in given.items() if value is not None})


def add_label_options(parser: argparse.ArgumentParser, images: bool) -> None:
    add = parser.add_argument_group("labels").add_argument
    add("--label-format", type=str.lower, choices=list(FORMATS), help="default: recognised from the files")
    add("--map-class", type=_synonym, action="append", default=[], metavar="NAME=CLASS", help="such as tram=bus")
    add("--first-frame", type=number(int, least=0), metavar="N", help="the number in the name of a video's first image")
    if images:
        add("--images", type=location, metavar="FOLDER", help="where the images are, if not beside the labels")


def label_options(options: argparse.Namespace) -> LabelOptions:
    images = getattr(options, "images", None)
    return LabelOptions(options.label_format, dict(options.map_class), options.first_frame, images)


@checked
def _synonym(text: str) -> tuple[str, str]:
    theirs, _, ours = text.rpartition("=")
    if not theirs or ours.strip().lower() not in (*CLASSES, IGNORE):
        raise ValueError(f"'{text}' is not NAME=CLASS, where CLASS is one of {', '.join(CLASSES)} or {IGNORE}")
    return theirs, ours.strip().lower()

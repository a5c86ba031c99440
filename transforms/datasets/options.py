"""Checks how a caller wants labels read."""

from collections.abc import Mapping, Sequence

from streetgrid.schemas.classes import ClassList
from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.values import number, one_of
from streetgrid.transforms.datasets.recognise import FORMATS
from streetgrid.transforms.datasets.sets import MAX_FRAME, LabelOptions
from streetgrid.transforms.observing.options import check
from streetgrid.transforms.plumbing import storage


def label_options(
    classes: ClassList,
    label_format: str | None = None,
    map_class: Mapping[str, str] | Sequence[str] = (),
    first_frame: int | None = None,
    images: storage.Location | None = None,
    start_frame: int | None = None,
    frame_step: int | None = None,
) -> LabelOptions:
    """The arguments are the options of those names. `map_class` is a mapping, or texts such as `tram=bus`."""
    texts = [map_class] if isinstance(map_class, str) else map_class
    pairs = list(texts.items()) if isinstance(texts, Mapping) else [text.rpartition("=")[::2] for text in texts]
    for theirs, ours in pairs:
        if not theirs or classes.number_of(ours) is None:
            given, known = f"{theirs}={ours}".removeprefix("="), ", ".join(classes.names)
            raise UsageError(f"--map-class '{given}' is not NAME=CLASS, where CLASS is one of {known} or ignore")
    return LabelOptions(
        check("label_format", label_format, one_of(*FORMATS)),
        {theirs: ours.strip() for theirs, ours in pairs},
        check("first_frame", first_frame, number(int, least=0)),
        None if images is None else storage.canonical(images),
        classes,
        check("start_frame", start_frame, number(int, least=0, most=MAX_FRAME)),
        check("frame_step", frame_step, number(int, least=1, most=MAX_FRAME)),
    )

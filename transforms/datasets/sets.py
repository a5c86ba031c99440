"""A label set, and the collector that every format fills."""

import math
from array import array
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from streetgrid.schemas.classes import ANY_CLASS, STREET_CLASSES, ClassList
from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.labels import Labels

EVERY_FRAME = -1
MAX_FRAME = 10**9


class LabelError(UsageError):
    def __init__(self, file: str, place: int | str | None, cause: str) -> None:
        where = "" if place is None else f", line {place}" if isinstance(place, int) else f", {place}"
        super().__init__(f"{file}{where}: {cause}")


@dataclass(frozen=True)
class LabelOptions:
    format: str | None = None  # None to recognise it
    synonyms: Mapping[str, str] = field(default_factory=dict)
    first_frame: int | None = None  # the number in the name of the image that shows a video's first frame
    images: str | None = None  # a folder, where they are not beside the labels
    classes: ClassList = STREET_CLASSES  # the model's, which the labels' names are mapped to
    start_frame: int | None = None  # the video's frame, from 0, that the labels' first frame is
    frame_step: int | None = None  # how many of the video's frames lead from one of the labels' frames to the next


@dataclass(frozen=True, eq=False)
class LabelSet:
    origin: str  # the file or folder that it came from
    format: str
    labels: Labels
    images: Mapping[int, str]  # each frame's image, as the labels name it; empty where they number a video's frames
    frame_numbers: tuple[int, ...]  # each image's frame in its video, from 0, where the labels state it
    sizes: Mapping[int, tuple[float, float]]  # by frame or for EVERY_FRAME, the picture's size, where they state it
    left_out: Mapping[str, int]  # boxes by class name, for the names that are not ours
    states_frames: bool = False  # whether its frames are surely the video's, so that no start or step applies
    is_unchecked: bool = False  # whether it may lack a start or a step, since its video could not be looked at

    def moved_to(self, frames: np.ndarray) -> "LabelSet":
        """Returns the set with each frame n replaced by the video's frame `frames[n]`. Those are in rising order."""
        old = self.labels
        moved = np.where(old.frames == EVERY_FRAME, EVERY_FRAME, frames[old.frames])
        labels = replace(old, frames=moved, covered=frames if old.covered is None else frames[old.covered])
        return replace(self, labels=labels)

    def only(self, frames: np.ndarray) -> "LabelSet":
        """The part that concerns these frames, which are sorted."""
        parts = [self.labels.between(EVERY_FRAME, 0), self.labels.between(frames[0], frames[-1] + 1)]
        keys = [EVERY_FRAME, *frames.tolist()]
        return replace(
            self,
            labels=Labels.join(parts, self.labels.declared, frames),
            images={key: self.images[key] for key in keys if key in self.images},
            frame_numbers=(),
            sizes={key: self.sizes[key] for key in keys if key in self.sizes},
        )

    def between(self, start: int, stop: int, size: tuple[int, int]) -> Labels:
        """The labels of some frames, in the pixels of pictures of the given size."""
        labels = self.labels.between(start, stop)
        if len(standing := self.labels.between(EVERY_FRAME, 0)):
            repeated = standing[np.tile(np.arange(len(standing)), stop - start)]
            repeated = replace(repeated, frames=np.arange(start, stop).repeat(len(standing)))
            labels = Labels.join([labels, repeated], labels.declared, labels.covered)
        stated = self.sizes.get(start) or self.sizes.get(EVERY_FRAME) or size
        scale = np.divide(size, stated, dtype=np.float32)
        if stated != (1, 1) and not math.isclose(scale[0], scale[1], rel_tol=0.03):
            name = self.images.get(start, "the video")
            cause = f"the labels are for {stated[0]:g}x{stated[1]:g} pixels, but {name} is {size[0]}x{size[1]}"
            raise LabelError(self.origin, None, cause)
        return replace(labels, boxes=labels.boxes * np.tile(scale, 2))


def left_out_note(label_sets: Iterable[LabelSet]) -> list[str]:
    counts, ours = Counter[str](), ""
    for each in label_sets:
        counts.update(each.left_out)
        ours = "|".join(each.labels.class_list.names)
    if not counts:
        return []
    names = ", ".join(f"{name} ({count})" for name, count in counts.most_common(100))
    return [f"boxes of these classes were left out: {names}; --map-class NAME=CLASS counts one as {ours}"]


class Collector:
    """Maps class names, checks boxes and keeps them compactly."""

    def __init__(self, options: LabelOptions) -> None:
        self.sizes: dict[int, tuple[float, float]] = {}
        self.frame_numbers: list[int] = []
        self._synonyms, self._class_list = options.synonyms, options.classes
        self._classes: dict[str, int | None] = {}
        self._images: dict[str, int] = {}
        self._tracks = array("q")
        self._track_numbers: dict[object, int] = {None: 0, "-1": 0}  # which stand for no track
        self._left_out: Counter[str] = Counter()
        self._frames, self._boxes, self._indices, self._ignore = array("q"), array("f"), array("b"), array("b")

    def declare(self, names: Iterable[str]) -> None:
        """A class that occurs is declared too."""
        for name in names:
            if name not in self._classes:
                self._classes[name] = self._class_list.number_of(name, self._synonyms)

    def image(self, name: str) -> int:
        """The frame that stands for an image, which now counts as labelled."""
        return self._images.setdefault(name.replace("\\", "/"), len(self._images))

    def size(self, frame: int, width: object, height: object) -> None:
        size = number(width or 0), number(height or 0)
        if min(size) > 0:  # some tools write 0 for unknown
            self.sizes[frame] = size

    def add(
        self,
        frame: int,
        name: str,
        x1: float,
        y1: float,
        x2: float,
        y2: float,
        ignore: bool = False,
        track: object = None,
    ) -> None:
        """Raises ValueError for a box that can't be right; the reader adds the place."""
        if x2 < x1 or y2 < y1:
            raise ValueError(f"the box ({x1:g}, {y1:g}, {x2:g}, {y2:g}) has a negative width or height")
        if not name:
            raise ValueError("the box has no class")
        self.declare([name])
        if (index := self._classes[name]) is None:
            self._left_out[name.casefold()] += 1
            return
        self._frames.append(frame)
        self._tracks.append(self._track_numbers.setdefault(track, len(self._track_numbers)))
        self._boxes.extend((x1, y1, x2, y2))
        self._indices.append(index)
        self._ignore.append(ignore or index == ANY_CLASS)

    def pass_over(self, name: str, shape: str) -> None:
        """Notes a shape that has no extent, and so gives no box."""
        self._left_out[f"{name.casefold()} as {shape}"] += 1

    def finish(self, origin: str, format_name: str, covered: Iterable[int] | None = None) -> LabelSet:
        declared = frozenset(index for index in self._classes.values() if index is not None and index != ANY_CLASS)
        frames = range(len(self._images)) if self._images else covered
        columns, tracks = (self._frames, self._boxes, self._indices, self._ignore), np.asarray(self._tracks)
        labels = Labels.of(*columns, declared, frames, self._class_list, tracks if tracks.any() else None)
        images, numbers = dict(enumerate(self._images)), tuple(self.frame_numbers)
        states_frames = bool(numbers) or covered is not None
        return LabelSet(origin, format_name, labels, images, numbers, self.sizes, dict(self._left_out), states_frames)


def number(text: object) -> float:
    """A finite number. A comma that is left in a field is a decimal one."""
    try:
        value = float(text.replace(",", ".") if isinstance(text, str) else text)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        value = math.nan
    if not abs(value) < 1e30:
        raise ValueError("a number is missing" if text in (None, "") else f"'{text}' is not a number")
    return value


def frame_index(text: object, first: int) -> int:
    value = number(text)
    if not (value.is_integer() and first <= value <= MAX_FRAME):
        raise ValueError(f"'{text}' is not a frame number: this format counts from {first}")
    return int(value) - first


def is_true(text: object) -> bool:
    return str(text).strip().casefold() in ("1", "1.0", "true", "yes")

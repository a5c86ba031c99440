"""Turns the sources of sources.toml into training shards that follow one convention.

    python recipe/gather.py DATA SHARDS

Each source gets a folder of shards. One that is already there is kept, so a second run carries on.
"""

import argparse
import io
import tomllib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from pathlib import Path
from typing import TypeVar

import numpy as np
from mending import (
    UNNAMED,
    Teachers,
    crop_letterbox,
    ignore_far_road,
    ignore_glare,
    is_crowded,
    only_riders,
    quarters,
    trim_riders,
    without_doubles,
)
from PIL import Image
from views import HeldOut, empty_views, is_night

from streetgrid.models.images import decode_image, encode_jpeg, resize
from streetgrid.schemas.classes import CLASSES, STREET_CLASSES, ClassList
from streetgrid.schemas.examples import Example, write_shards
from streetgrid.schemas.fit import Fit
from streetgrid.schemas.labels import Labels
from streetgrid.transforms.datasets.pictures import find_datasets, probe_video, read_image, video_pictures
from streetgrid.transforms.datasets.sets import Collector, LabelOptions

MOST_CLASSES = 80
QUALITY = 75  # of WebP, in which all shards take half a gigabyte, and can be sent to a rented GPU
JPEG_QUALITY = 88
COCO_ID = 12  # digits, with which a photo's name begins in every copy of COCO
WITH_UNNAMED = ClassList.of([*CLASSES, "any vehicle"])
T = TypeVar("T")
Picture = tuple[np.ndarray, Labels]
UNLABELLED = Labels.of([], [], [], [], declared=frozenset())


@dataclass(frozen=True)
class Source:
    name: str
    share: float  # of the pictures that training draws, relative to the other sources' shares
    origin: str = "see docs/model-card.md"  # the GitHub repository, its commit and the folders to copy
    licence: str = "see docs/model-card.md"  # † marks terms that are recalled, and not verified
    folder: str | None = None  # under DATA, where that is not its own name
    night: bool | None = None  # only the pictures by night, or only those by day
    least_objects: int = 0  # in a picture
    most: int | None = None  # pictures, evenly spaced; of each video, where there are videos
    only: Sequence[str] = ("*",)  # patterns of file names
    leave_out: Sequence[str] = ()  # patterns of file names
    repeats: bool = False  # a picture comes several times, under names that begin alike
    classes: Sequence[str] = ()  # of YOLO labels that come with no list, up to the last that is of use
    synonyms: dict[str, str] = field(default_factory=dict)  # the student names those that become "any vehicle"
    size: tuple[int, int] | None = None  # undoes a stretch to a square
    letterboxed: bool = False  # black bars fill the pictures out to squares
    quartered: bool = False  # the objects are so small that each quarter serves as a picture
    with_riders: bool = False  # a two-wheeler's box holds its rider
    gaps: bool = False  # some objects have no label
    far_gaps: bool = False  # the far end of the road has none
    crowd_gaps: bool = False  # crowds have none
    glare_gaps: bool = False  # vehicles behind glare have none
    only_riders: bool = False  # the cameras are fixed and no person is labelled, so a model may add only riders
    unlabelled: bool = False
    recalled: bool = False  # the student labels it in the teacher's place
    views_of: Sequence[str] = ()  # the folders of fixed cameras, whose empty views are this source's pictures

    @property
    def folders(self) -> Sequence[str]:
        return self.views_of or [self.folder or self.name]

    def suits(self, file: str | Path) -> bool:
        return self.night is None or self.night == is_night(decode_image(Path(file).read_bytes()))

    def wants(self, name: str) -> bool:
        is_asked, is_barred = (any(fnmatch(name, each) for each in some) for some in (self.only, self.leave_out))
        return is_asked and not is_barred


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("shards", type=Path)
    parser.add_argument("--student", required=True, help="an earlier street, which finds the gaps in the labels")
    parser.add_argument("--held-out", type=Path, required=True, help="a folder of images that no source may repeat")
    parser.add_argument("--only", nargs="+", metavar="SOURCE", help="gather these, and no others")
    parser.add_argument("--jpeg", action="store_true", help="larger shards, which a CPU's training decodes faster")
    parser.add_argument("--recall", action="store_true", help="the student labels the unlabelled sources, to save time")
    options = parser.parse_args()
    listed = tomllib.loads(Path(__file__).with_name("sources.toml").read_text())
    if unknown := set(options.only or ()) - set(listed):
        parser.error(f"sources.toml doesn't list {', '.join(sorted(unknown))}")
    sources = [Source(name, recalled=options.recall, **listed[name]) for name in options.only or listed]
    origins = {folder: each.origin for each in reversed(sources) for folder in each.folders}
    if missing := [f"{name} ({origin})" for name, origin in origins.items() if not (options.data / name).is_dir()]:
        parser.error(f"{options.data} lacks {'; '.join(missing)}")
    if not any(options.held_out.glob("**/*.jpg")):
        parser.error(f"{options.held_out} holds no images")

    teachers, held_out = Teachers(options.student), HeldOut(options.held_out.glob("**/*.jpg"))
    encode = _jpeg if options.jpeg else _webp
    for source in sources:
        if (folder := options.shards / source.name).exists():
            continue
        pictures = _pictures(source, options.data, options.held_out)
        pictures = (picture for picture in pictures if not held_out.holds(picture[0]))
        if source.quartered:
            pictures = (quarter for picture in pictures for quarter in quarters(*picture))
        examples = [_example(source, picture, teachers, encode) for picture in pictures]
        examples = [replace(each, weight=source.share / len(examples)) for each in examples]
        write_shards(examples, folder.with_suffix(".partial"))
        folder.with_suffix(".partial").rename(folder)
        objects = np.concatenate([each.labels.classes[~each.labels.ignore] for each in examples])
        print(source.name, len(examples), dict(zip(CLASSES, np.bincount(objects, minlength=6).tolist(), strict=True)))


def _pictures(source: Source, data: Path, held_out: Path) -> Iterator[Picture]:
    if source.views_of:
        folders = (_files(source, data / name) for name in source.views_of)
        return ((image, UNLABELLED) for files in folders for image in empty_views(files))
    if source.unlabelled:
        return _unlabelled(source, data / source.folders[0])
    # A photo of COCO serves once, in the first of these that has it.
    copies = ["coco", "coco-more", "coco-people"]
    earlier = (
        [held_out, *(data / name for name in copies[: copies.index(source.name)])] if source.name in copies else []
    )
    taken = {path.name[:COCO_ID] for folder in earlier for path in folder.glob("**/0000*.jpg")}
    return _labelled(source, data / source.folders[0], taken)


def _example(source: Source, picture: Picture, teachers: Teachers, encode: Callable[[np.ndarray], bytes]) -> Example:
    image, labels = crop_letterbox(*picture) if source.letterboxed else picture
    if source.size:
        image, labels = _resized(image, labels, source.size)
    labels = without_doubles(labels)
    if source.with_riders:
        labels = trim_riders(labels)
    if source.unlabelled:
        labels = teachers.recall(image) if source.recalled else teachers.label(image)
    if source.views_of:
        labels = teachers.label_empty(image)
    if UNNAMED in labels.declared:
        labels = teachers.name_vehicles(image, labels)
    if source.gaps or source.unlabelled or (source.crowd_gaps and is_crowded(labels)):
        labels = teachers.ignore_gaps(image, labels)
    if source.only_riders:
        labels = only_riders(labels)
    if source.glare_gaps:
        labels = ignore_glare(image, labels)
    if source.far_gaps:
        labels = ignore_far_road(labels, image.shape[1])
    if image.shape[1] > 1280 or (image.shape[1] > 800 and not source.unlabelled):
        side = 1280 if source.unlabelled else 640
        image, labels = _resized(image, labels, Fit("within", side, side).size(*image.shape[1::-1]))
    return Example(source.name, encode(image), labels)


def _jpeg(image: np.ndarray) -> bytes:
    return encode_jpeg(image, JPEG_QUALITY)


def _webp(image: np.ndarray) -> bytes:
    Image.fromarray(image).save(file := io.BytesIO(), "WEBP", quality=QUALITY, method=2)
    return file.getvalue()


def _resized(image: np.ndarray, labels: Labels, size: tuple[int, int]) -> Picture:
    scale = np.tile(np.divide(size, image.shape[1::-1], dtype=np.float32), 2)
    return resize(image, (size[0], size[1])), replace(labels, boxes=labels.boxes * scale)


def _labelled(source: Source, folder: Path, taken: set[str]) -> Iterator[Picture]:
    if source.name == "voc":
        yield from _plain_voc(folder)
        return
    if source.classes:
        others = (f"other-{number}" for number in range(len(source.classes), MOST_CLASSES))
        for labels in folder.glob("**/labels"):
            (labels / "classes.txt").write_text("\n".join([*source.classes, *others]))
    found = [
        (dataset, frame)
        for dataset in find_datasets([str(folder)], LabelOptions(synonyms=source.synonyms, classes=WITH_UNNAMED))
        for frame, url in dataset.images.items()
        if Path(url).name[:COCO_ID] not in taken and source.wants(Path(url).name)
        if (~dataset.found.labels.between(frame, frame + 1).ignore).sum() >= source.least_objects
    ]
    if source.repeats:
        found = list({Path(each[0].images[each[1]]).name.partition(".")[0]: each for each in found}.values())
    found = [(dataset, frame) for dataset, frame in found if source.suits(dataset.images[frame])]
    for dataset, frame in _evenly(found, source.most):
        image = read_image(dataset.images[frame])[1]
        boxes = dataset.labels(frame, (image.shape[1], image.shape[0]))
        yield image, replace(boxes, frames=boxes.frames * 0, covered=None, class_list=STREET_CLASSES)


def _plain_voc(folder: Path) -> Iterator[Picture]:
    """This copy of VOC has a row of class and corners for each box. Its cats are of no use."""
    for file in sorted(folder.glob("HandledText/initTxt/*.txt")):
        boxes = Collector(LabelOptions())
        boxes.declare(["person", "car", "bus"])
        rows = [row for line in file.read_text().splitlines() if len(row := line.split()) == 5]
        for name, x1, y1, x2, y2 in rows:
            boxes.add(0, name, float(x1), float(y1), float(x2), float(y2))
        if any(row[0] != "cat" for row in rows):
            yield decode_image((folder / f"JPEGImages/{file.stem}.jpg").read_bytes()), boxes.finish("", "").labels


def _files(source: Source, folder: Path) -> list[Path]:
    files = [file for file in sorted(folder.glob("**/*.jpg")) if source.wants(file.name) and source.suits(file)]
    return _evenly(files, source.most)


def _unlabelled(source: Source, folder: Path) -> Iterator[Picture]:
    for file in _files(source, folder):
        yield decode_image(file.read_bytes()), UNLABELLED
    for file in sorted(folder.glob("**/*.mp4")):
        if source.wants(file.name):
            probe = probe_video(str(file))
            frames = _evenly(range(len(probe.pts)), source.most)
            for picture in video_pictures(str(file), probe, frames, Fit("within", probe.width, probe.height)):
                yield picture.pixels, UNLABELLED


def _evenly(items: Sequence[T], most: int | None) -> list[T]:
    count = min(most or len(items), len(items))
    return [items[position * len(items) // count] for position in range(count)]


if __name__ == "__main__":
    main()

"""Turns the sources of sources.toml into training shards that follow one convention.

    python recipe/gather.py DATA SHARDS

Each source gets a folder of shards. One that is already there is kept, so a second run carries on.
"""

import argparse
import io
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from pathlib import Path
from typing import TypeVar

import numpy as np
from mending import Teachers, crop_letterbox, ignore_far_road, quarters, trim_riders, without_doubles
from PIL import Image

from streetgrid.models.images import decode_image, resize
from streetgrid.schemas.classes import CLASSES
from streetgrid.schemas.examples import Example, write_shards
from streetgrid.schemas.fit import Fit
from streetgrid.schemas.labels import Labels
from streetgrid.transforms.datasets.pictures import find_datasets, probe_video, read_image, video_pictures
from streetgrid.transforms.datasets.sets import Collector, LabelOptions

MOST_CLASSES = 80
QUALITY = 75  # of WebP, in which all shards take half a gigabyte, and can be sent to a rented GPU
T = TypeVar("T")
Picture = tuple[np.ndarray, Labels]
UNLABELLED = Labels.of([], [], [], [], declared=frozenset())


@dataclass(frozen=True)
class Source:
    name: str
    share: float  # of the pictures that training draws, in percent
    origin: str = "see docs/model-card.md"  # the GitHub repository, its commit and the folders to copy
    most: int | None = None  # pictures, evenly spaced; of each video, where there are videos
    leave_out: Sequence[str] = ()  # patterns of file names
    repeats: bool = False  # a picture comes several times, under names that begin alike
    classes: Sequence[str] = ()  # of YOLO labels that come with no list, up to the last that is of use
    synonyms: dict[str, str] = field(default_factory=dict)
    size: tuple[int, int] | None = None  # undoes a stretch to a square
    letterboxed: bool = False  # black bars fill the pictures out to squares
    quartered: bool = False  # the objects are so small that each quarter serves as a picture
    with_riders: bool = False  # a two-wheeler's box holds its rider
    any_vehicle: bool = False  # cars, trucks and buses share one label
    gaps: bool = False  # some objects have no label
    far_gaps: bool = False  # the far end of the road has none
    unlabelled: bool = False

    def wants(self, name: str) -> bool:
        return not any(fnmatch(name, pattern) for pattern in self.leave_out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("shards", type=Path)
    parser.add_argument("--student", required=True, help="an earlier street, which finds the gaps in the labels")
    parser.add_argument("--held-out", type=Path, required=True, help="a folder of images that no source may repeat")
    options = parser.parse_args()
    listed = tomllib.loads(Path(__file__).with_name("sources.toml").read_text())
    sources = [Source(name, **keys) for name, keys in listed.items()]
    if missing := [f"{each.name} ({each.origin})" for each in sources if not (options.data / each.name).is_dir()]:
        parser.error(f"{options.data} lacks {'; '.join(missing)}")
    # COCO's photos keep their names in every copy of it.
    taken = {path.name for folder in (options.held_out, options.data / "coco") for path in folder.glob("**/0000*.jpg")}
    if not any(options.held_out.glob("**/*.jpg")):
        parser.error(f"{options.held_out} holds no images")

    teachers = Teachers(options.student)
    for source in sources:
        if (folder := options.shards / source.name).exists():
            continue
        read = _unlabelled if source.unlabelled else _labelled
        pictures = read(source, options.data / source.name, taken if source.name == "coco-more" else set())
        if source.quartered:
            pictures = (quarter for picture in pictures for quarter in quarters(*picture))
        examples = [_example(source, picture, teachers) for picture in pictures]
        examples = [replace(each, weight=source.share / len(examples)) for each in examples]
        write_shards(examples, folder.with_suffix(".partial"))
        folder.with_suffix(".partial").rename(folder)
        objects = np.concatenate([each.labels.classes[~each.labels.ignore] for each in examples])
        print(source.name, len(examples), dict(zip(CLASSES, np.bincount(objects, minlength=6).tolist(), strict=True)))


def _example(source: Source, picture: Picture, teachers: Teachers) -> Example:
    image, labels = crop_letterbox(*picture) if source.letterboxed else picture
    if source.size:
        image, labels = _resized(image, labels, source.size)
    labels = without_doubles(labels)
    if source.with_riders:
        labels = trim_riders(labels)
    if source.unlabelled:
        labels = teachers.label(image)
    if source.any_vehicle:
        labels = teachers.name_vehicles(image, labels)
    if source.gaps or source.unlabelled:
        labels = teachers.ignore_gaps(image, labels)
    if source.far_gaps:
        labels = ignore_far_road(labels, image.shape[1])
    if image.shape[1] > 1280 or (image.shape[1] > 800 and not source.unlabelled):
        side = 1280 if source.unlabelled else 640
        image, labels = _resized(image, labels, Fit("within", side, side).size(*image.shape[1::-1]))
    return Example(source.name, _webp(image), labels)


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
        for dataset in find_datasets([str(folder)], LabelOptions(synonyms=source.synonyms))
        for frame, url in dataset.images.items()
        if Path(url).name not in taken and source.wants(Path(url).name)
    ]
    if source.repeats:
        found = list({Path(each[0].images[each[1]]).name.partition(".")[0]: each for each in found}.values())
    for dataset, frame in _evenly(found, source.most):
        image = read_image(dataset.images[frame])[1]
        boxes = dataset.labels(frame, (image.shape[1], image.shape[0]))
        yield image, replace(boxes, frames=boxes.frames * 0, covered=None)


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


def _unlabelled(source: Source, folder: Path, _: set[str]) -> Iterator[Picture]:
    for file in _evenly(sorted(folder.glob("**/*.jpg")), source.most):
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

"""The pictures behind labels, from image files or from a video, for training and evaluation."""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from streetgrid.models.images import decode_image, encode_jpeg, resize
from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.examples import Example
from streetgrid.schemas.fit import Fit, Sizing
from streetgrid.schemas.labels import Labels
from streetgrid.schemas.video import Probe
from streetgrid.transforms.cameras.layouts import rate_in_name
from streetgrid.transforms.datasets.frames import as_video_labels
from streetgrid.transforms.datasets.images import ImageFinder, stem, upright_size
from streetgrid.transforms.datasets.numbering import Numbering, find_numbering, unapplied_options
from streetgrid.transforms.datasets.recognise import find_sources
from streetgrid.transforms.datasets.sets import LabelError, LabelOptions, LabelSet, left_out_note
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.plumbing.names import folded
from streetgrid.transforms.video.errors import DecoderDied, Unreadable
from streetgrid.transforms.video.listing import VIDEO_EXTENSIONS
from streetgrid.transforms.video.supervisor import batches_of, supervised_probe

TRAINING_FIT = Fit("area", 768, 448)  # a little above the models' inputs, since augmentation zooms in
MAX_TRAINING_FRAMES = 2000  # per video; more would be near copies


class Picture(NamedTuple):
    frame: int
    size: tuple[int, int]  # before scaling
    pixels: np.ndarray


@dataclass(frozen=True, eq=False)
class Dataset:
    """A label set with its pictures."""

    name: str
    found: LabelSet
    frames: np.ndarray  # those that have both labels and a picture
    images: dict[int, str]  # by frame; empty for a video
    video: tuple[str, Probe] | None
    notes: tuple[str, ...]  # on labels that have no picture

    def pictures(self, frames: Sequence[int], fit: Sizing) -> Iterator[Picture]:
        if self.video:
            yield from video_pictures(*self.video, frames, fit)
            return
        for frame in frames:
            image = read_image(self.images[frame])[1]
            size = (image.shape[1], image.shape[0])
            yield Picture(frame, size, resize(image, fit.size(*size)))

    def sampled(self, fps: float | None) -> "Dataset":
        """Only the frames of a video that `run --fps` would analyse. Images have no times, so they all stay."""
        if not (self.video and fps):
            return self
        url, probe = self.video
        return replace(self, frames=np.intersect1d(self.frames, probe.segment(url, 0, len(probe.pts), fps).wanted()))

    def labels(self, frame: int, size: tuple[int, int]) -> Labels:
        return self.found.between(frame, frame + 1, size)


def read_image(url: str) -> tuple[bytes, np.ndarray]:
    content = storage.read(url)
    upright_size(url, content)
    try:
        return content, decode_image(content)
    except ValueError as error:
        raise LabelError(url, None, str(error)) from error


def probe_video(url: str) -> Probe:
    try:
        return supervised_probe(url).at_rate(rate_in_name(url))
    except (Unreadable, DecoderDied) as error:
        raise UsageError(f"{url}: {error}") from error


def video_pictures(url: str, probe: Probe, frames: Sequence[int], fit: Sizing) -> Iterator[Picture]:
    for batch in batches_of(url, probe, frames, fit):
        yield from (Picture(i, batch.size, each.copy()) for i, each in zip(batch.indices, batch.pixels, strict=True))


def find_datasets(locations: Sequence[str], options: LabelOptions) -> list[Dataset]:
    """Every label set in these files and folders, under a short name that tells it from the others."""
    sources = {s.origin: s for location in locations for s in find_sources(storage.canonical(location), options)}
    return [
        _with_pictures(name, source.read(options), options)
        for name, source in zip(_short_names(list(sources)), sources.values(), strict=True)
    ]


def notes_on(datasets: Sequence[Dataset]) -> list[str]:
    """What the user should know of labels that are not used."""
    return [*(note for each in datasets for note in each.notes), *left_out_note(each.found for each in datasets)]


def _short_names(origins: list[str]) -> list[str]:
    """The last two parts of each path, or more where those are alike."""
    depth = 2
    while len({tuple(origin.split("/")[-depth:]) for origin in origins}) < len(origins):
        depth += 1
    return ["/".join(origin.split("/")[-depth:]) for origin in origins]


def _with_pictures(name: str, found: LabelSet, options: LabelOptions) -> Dataset:
    if url := _video_beside(found.origin):
        return _with_video(name, found, url, options)

    finder, numbering, written = ImageFinder(found.origin, options.images), Numbering(), found
    if found.images:
        images = {frame: url for frame, image in found.images.items() if (url := finder.find(image))}
        missing = [image for frame, image in found.images.items() if frame not in images]
        note = f"{found.origin}: {len(missing)} labelled images are missing, such as {missing[0]}" if missing else None
    else:
        # Rows that were moved to their saved images must stay with those.
        if (images := finder.numbered(options.first_frame)) and found.labels.covered is None:
            numbering = Numbering.given(found, options)
            found = numbering.apply(found)
        note = beyond_the_end(found, max(images, default=0) + 1)
    if not images:
        # An export's folder may bear the video's name, as in a/gt/gt.txt or a/labels/train.
        parent = posixpath.dirname(found.origin)
        if url := _video_beside(parent) or _video_beside(posixpath.dirname(parent)):
            return _with_video(name, found, url, options)
        wanted = f"the image {found.images[0]}" if found.images else f"a video named {stem(found.origin)}"
        raise LabelError(found.origin, None, f"cannot find {wanted} beside it; give the pictures' folder with --images")
    frames = np.array(sorted(images))
    notes = (*filter(None, [note]), *unapplied_options(written, options, numbering))
    return Dataset(name, found, frames[found.labels.covers(frames)], images, None, notes)


def _with_video(name: str, found: LabelSet, url: str, options: LabelOptions) -> Dataset:
    found, probe = as_video_labels(found, options), probe_video(url)
    numbering, notes = find_numbering(found, url, probe, options)
    notes += unapplied_options(found, options, numbering)
    found, frames = numbering.apply(found), np.arange(len(probe.pts))
    notes += filter(None, [beyond_the_end(found, len(frames))])
    return Dataset(name, found, frames[found.labels.covers(frames)], {}, (url, probe), tuple(notes))


def _video_beside(origin: str) -> str | None:
    folder = posixpath.dirname(origin)
    stems = {folded(posixpath.basename(origin)), folded(stem(origin))}
    videos = (name for name in storage.entries(folder) if name.lower().endswith(VIDEO_EXTENSIONS))
    return next((f"{folder}/{name}" for name in videos if {folded(name), folded(stem(name))} & stems), None)


def beyond_the_end(found: LabelSet, length: int) -> str | None:
    """A message, if there are boxes on frames that the video doesn't have."""
    if not (count := np.count_nonzero(found.labels.frames >= length)):
        return None
    last = found.labels.frames[-1]
    return f"{found.origin}: {count} boxes, up to frame index {last}, lie beyond the video's {length} frames"


def training_examples(dataset: Dataset) -> Iterator[Example]:
    if dataset.video:
        step = -(-len(dataset.frames) // MAX_TRAINING_FRAMES) or 1
        for frame, size, pixels in dataset.pictures(dataset.frames[::step].tolist(), TRAINING_FIT):
            yield _example(dataset, frame, size, encode_jpeg(pixels), pixels)
        return
    for frame in dataset.frames.tolist():
        content, pixels = read_image(dataset.images[frame])
        size = (pixels.shape[1], pixels.shape[0])
        if size[0] * size[1] > TRAINING_FIT.width * TRAINING_FIT.height:
            pixels = resize(pixels, TRAINING_FIT.size(*size))
            content = encode_jpeg(pixels)
        yield _example(dataset, frame, size, content, pixels)


def _example(dataset: Dataset, frame: int, size: tuple[int, int], content: bytes, pixels: np.ndarray) -> Example:
    labels = dataset.labels(frame, size)
    boxes = labels.boxes * np.tile(np.divide(pixels.shape[1::-1], size, dtype=np.float32), 2)
    return Example(dataset.name, content, replace(labels, frames=labels.frames * 0, boxes=boxes, covered=None))

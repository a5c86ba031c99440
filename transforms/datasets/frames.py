"""Label sets as the labels of videos."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.labels import Labels
from streetgrid.transforms.datasets.images import stem
from streetgrid.transforms.datasets.recognise import LabelSource, find_sources, label_like_files
from streetgrid.transforms.datasets.sets import EVERY_FRAME, MAX_FRAME, LabelError, LabelOptions, LabelSet
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.plumbing.names import folded


def read_video_labels(source: LabelSource, options: LabelOptions) -> LabelSet:
    return as_video_labels(source.read(options), options)


def as_video_labels(found: LabelSet, options: LabelOptions) -> LabelSet:
    """The set with each of its images, if it has any, replaced by the video's frame that it shows."""
    if not found.images:
        return found
    numbers = frame_numbers(found, options.first_frame)
    if len(np.unique(numbers)) < len(numbers):
        raise LabelError(found.origin, None, "several images have the same frame number, so they are not one video's")
    old = found.labels
    labels = Labels.of(numbers[old.frames], old.boxes, old.classes, old.ignore, old.declared, numbers, old.class_list)
    labels = replace(
        labels, tracks=None if old.tracks is None else old.tracks[np.argsort(numbers[old.frames], kind="stable")]
    )
    sizes = {EVERY_FRAME: next(iter(found.sizes.values()))} if found.sizes else {}
    return replace(found, labels=labels, images={}, frame_numbers=(), sizes=sizes)


def frame_numbers(found: LabelSet, first: int | None) -> np.ndarray:
    if len(found.frame_numbers) == len(found.images):
        return np.array(found.frame_numbers)
    endings = [re.search(r"(\d+)\D*$", stem(name)) for name in found.images.values()]
    for name, ending in zip(found.images.values(), endings, strict=True):
        if not ending or int(ending[1]) > MAX_FRAME:
            raise LabelError(found.origin, None, f"the image name '{name}' does not end in a frame number")
    numbers = np.array([int(ending[1]) for ending in endings if ending])
    if first is None and numbers.min() > 1:
        cause = f"its frames begin at {numbers.min()}, so they may count from 0 or 1; give --first-frame 0 or 1"
        raise LabelError(found.origin, None, f"{cause} (CVAT counts from 0, and FFmpeg and Ultralytics from 1)")
    if first is not None and numbers.min() < first:
        raise LabelError(found.origin, None, f"it has a frame {numbers.min()}, but --first-frame is {first}")
    return numbers - (numbers.min() if first is None else first)


def pair_with_videos(
    location: str, videos: Sequence[str], options: LabelOptions
) -> tuple[dict[str, LabelSource], list[str]]:
    """Each labelled video's labels, and a message for each label file that is not used.

    A video's labels lie under its name less the extension: as a file, or as a folder with one set in it.
    """
    sources = find_sources(location, options)
    by_key: dict[str, list[str]] = {}
    for video in videos:
        for key in {video, posixpath.splitext(video)[0]}:
            by_key.setdefault(folded(key), []).append(video)

    def videos_of(origin: str) -> list[str]:
        name = folded(origin.removeprefix(location).lstrip("/"))
        keys = [name, posixpath.splitext(name)[0], *(name[: slash.start()] for slash in re.finditer("/", name))]
        return next((by_key[key] for key in keys if key in by_key), [])

    in_folder = storage.is_folder(location)
    if len(videos) == len(sources) == 1 and (not in_folder or sources[0].origin == location):
        return {videos[0]: sources[0]}, []
    if not in_folder:  # one file, for the video that shares its stem
        matching = [video for video in videos if folded(stem(video)) == folded(stem(location))]
        if len(matching) != 1:
            raise UsageError(f"{location} is one label file, for {len(videos)} videos; name it after its video")
        return {matching[0]: sources[0]}, []

    pairs: dict[str, LabelSource] = {}
    unused = []
    for source in sources:
        if not (matching := videos_of(source.origin)):
            unused.append(f"the labels {source.origin} match no video")
        for video in matching:
            if pairs.setdefault(video, source) is not source:
                raise UsageError(f"{video} has two sets of labels, {pairs[video].origin} and {source.origin}; keep one")
    if not pairs:
        wanted = f"{location}/{posixpath.splitext(videos[0])[0]}"
        raise UsageError(
            f"no labels in {location} match a video; those of {videos[0]} would be {wanted}.json, .xml or .txt"
        )
    for file in label_like_files(location):
        if any(video not in pairs for video in videos_of(file)):
            unused.append(f"{file} is named after a video, but is empty or in no known label format")
    return pairs, unused

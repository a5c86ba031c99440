"""Varied frames from an archive, for adapting a model to its cameras."""

import logging
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import NamedTuple

import cv2
import numpy as np

from streetgrid.models.images import encode_jpeg, resize
from streetgrid.schemas.errors import InternalError, StreetgridError, UsageError
from streetgrid.schemas.fit import AtMost
from streetgrid.schemas.records import VideoFile
from streetgrid.transforms.cameras.naming import CameraIndex, name_cameras
from streetgrid.transforms.datasets.pictures import TRAINING_FIT, probe_video, video_pictures
from streetgrid.transforms.video.listing import Archive

MAX_VIDEOS = 100
LOOKED_AT_PER_KEPT = 3
SAME_PICTURE = 16  # levels of 255: noise changes no pixel of a thumbnail by more, and a moving object does
HELD_OUT, GAP = 0.2, 0.05  # shares of each video: its end is held out, and what lies just before is not used

log = logging.getLogger(__name__)


class Sample(NamedTuple):
    camera: str
    video: str
    frame: int
    image: bytes
    thumbnail: np.ndarray


def sample_frames(archive: Archive, count: int, seed: int) -> tuple[list[Sample], list[Sample]]:
    """About `count` frames: those to train on, most varied first, and those held out."""
    videos = _across_cameras(archive, min(MAX_VIDEOS, count), seed)
    training: list[Sample] = []
    held: list[Sample] = []
    for camera, file in videos:
        try:
            probe = probe_video(file.url)
            length, each = len(probe.pts), -(-count // len(videos))
            boundary = int(length * (1 - HELD_OUT))
            early = _evenly(0, int(length * (1 - HELD_OUT - GAP)), LOOKED_AT_PER_KEPT * each)
            late = _evenly(boundary, length, max(1, round(HELD_OUT * each)))
            for frame, _, pixels in video_pictures(file.url, probe, early + late, AtMost(TRAINING_FIT)):
                thumbnail = resize(pixels, (48, 27)).ravel()
                (training if frame < boundary else held).append(
                    Sample(camera, file.name, frame, encode_jpeg(pixels), thumbnail)
                )
        except InternalError:
            raise
        except StreetgridError as error:
            log.warning("Passing over %s: %s", file.name, str(error).removeprefix(f"{file.url}: "))
    if not training:
        raise UsageError(f"no video in {archive.root} has frames enough to adapt to")
    random.Random(seed).shuffle(held)
    training = without_repeats(list(islice(most_varied_first(training), count)))
    return training, without_repeats(held, seen=training)


def without_repeats(samples: Sequence[Sample], seen: Sequence[Sample] = ()) -> list[Sample]:
    """Leaves out each sample that shows the same as an earlier or a `seen` one, as all of a frozen camera's do."""
    earlier, kept = defaultdict(list), []
    for sample in seen:
        earlier[sample.camera].append(sample.thumbnail)
    for sample in samples:
        others = earlier[sample.camera]
        if all(cv2.norm(sample.thumbnail, other, cv2.NORM_INF) > SAME_PICTURE for other in others):
            others.append(sample.thumbnail)
            kept.append(sample)
    return kept


def most_varied_first(samples: Sequence[Sample]) -> Iterator[Sample]:
    """Each next frame is the one least like any before it, so an empty street at night is taken once."""
    thumbnails = np.stack([sample.thumbnail for sample in samples]).astype(np.float32)
    distances = np.full(len(samples), np.inf)
    for _ in samples:
        chosen = int(distances.argmax())
        yield samples[chosen]
        distances = np.minimum(distances, np.abs(thumbnails - thumbnails[chosen]).mean(axis=1))
        distances[chosen] = -1


def _across_cameras(archive: Archive, most: int, seed: int) -> list[tuple[str, VideoFile]]:
    """Returns random videos with their cameras' names, from each camera in turn."""
    files = list(archive.videos())
    random.Random(seed).shuffle(files)
    by_camera, cameras = defaultdict(list), name_cameras([file.name for file in files], archive.root, CameraIndex(()))
    for file in files:
        by_camera[cameras[file.name]].append((cameras[file.name], file))
    return list(islice(filter(None, chain.from_iterable(zip_longest(*by_camera.values()))), most))


def _evenly(start: int, stop: int, count: int) -> list[int]:
    return np.unique(np.linspace(start, stop - 1, count).astype(int)).tolist() if stop > start else []

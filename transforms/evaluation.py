"""Scoring a model on labelled pictures, a chunk at a time."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, islice

import numpy as np

from streetgrid.models.detector import AP_FLOOR, Detector
from streetgrid.models.nms import Nms
from streetgrid.schemas.boxes import FrameDetections
from streetgrid.schemas.labels import Labels
from streetgrid.schemas.records import STAGES, Work
from streetgrid.transforms.metrics.tally import Tally, tally
from streetgrid.transforms.pictures import Footage, Picture

IMAGES_PER_CHUNK, FRAMES_PER_CHUNK = 16, 256  # a video's chunk must first decode its way from a keyframe


def chunks(footage: Footage) -> Iterator[Footage]:
    """The footage in parts that hold only their own labels, since they cross a Beam edge."""
    step, found = FRAMES_PER_CHUNK if footage.video else IMAGES_PER_CHUNK, footage.found
    for first in range(0, len(footage.frames), step):
        frames = footage.frames[first : first + step]
        images = {frame: footage.images[frame] for frame in frames.tolist() if frame in footage.images}
        yield replace(footage, found=found.only(frames), frames=frames, images=images)


def evaluate_chunk(footage: Footage, detector: Detector, nms: Nms, min_score: float) -> tuple[Tally, Work]:
    seconds, floor = dict.fromkeys(STAGES, 0.0), min(AP_FLOOR, min_score)
    frames, found, labels = [], [], []
    clock = time.perf_counter()

    def lap(stage: str) -> None:
        nonlocal clock
        before, clock = clock, time.perf_counter()
        seconds[stage] += clock - before

    for batch, pixels in batches(footage.pictures(footage.frames.tolist(), detector.fit), detector.batch_size):
        lap("decode")
        proposals = detector.detect(pixels, nms.candidate_floor(floor))
        lap("detect")
        for picture, proposed in zip(batch, proposals, strict=True):
            frames.append(picture.frame)
            found.append(nms(proposed.resized((pixels.shape[2], pixels.shape[1]), picture.size), floor))
            labels.append(footage.labels(picture.frame, picture.size))
        lap("nms")
    truth = Labels.join(labels, footage.found.labels.declared)
    part = tally(
        footage.name, footage.name, FrameDetections.stack(frames, found), truth, min_score, bool(footage.video)
    )
    return part, Work(len(frames), 0.0, seconds)


def batches(pictures: Iterator[Picture], size: int) -> Iterator[tuple[Sequence[Picture], np.ndarray]]:
    for _, alike in groupby(pictures, lambda picture: picture.pixels.shape):
        while batch := list(islice(alike, size)):
            yield batch, np.stack([picture.pixels for picture in batch])

"""Scoring a model on labelled pictures, a chunk at a time."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from streetgrid.models.detector import AP_FLOOR
from streetgrid.models.evaluation.results import MatchResult, match_frames
from streetgrid.models.predictor import Predictor
from streetgrid.schemas.boxes import Detections, FrameDetections
from streetgrid.schemas.labels import Labels
from streetgrid.schemas.records import STAGES, RunStatistics
from streetgrid.transforms.datasets.pictures import Dataset, Picture

IMAGES_PER_CHUNK, FRAMES_PER_CHUNK = 16, 256  # a video's chunk must first decode its way from a keyframe


def chunks(dataset: Dataset) -> Iterator[Dataset]:
    """The dataset in parts that hold only their own labels, since they cross a Beam edge."""
    step, found = FRAMES_PER_CHUNK if dataset.video else IMAGES_PER_CHUNK, dataset.found
    for first in range(0, len(dataset.frames), step):
        frames = dataset.frames[first : first + step]
        images = {frame: dataset.images[frame] for frame in frames.tolist() if frame in dataset.images}
        yield replace(dataset, found=found.only(frames), frames=frames, images=images)


def evaluate_chunk(dataset: Dataset, predictor: Predictor, min_score: float) -> tuple[MatchResult, RunStatistics]:
    seconds, floor = dict.fromkeys(STAGES, 0.0), min(AP_FLOOR, min_score)
    frames, found, labels = [], [], []
    candidates = proposals(predictor, dataset, dataset.frames.tolist(), predictor.nms.candidate_floor(floor), seconds)
    for picture, proposed in candidates:
        started = time.perf_counter()
        frames.append(picture.frame)
        found += predictor.suppress([proposed], [floor])
        labels.append(dataset.labels(picture.frame, picture.size))
        seconds["nms"] += time.perf_counter() - started
    return match_chunk(dataset, frames, found, labels, min_score), RunStatistics(len(frames), 0.0, seconds, len(frames))


def match_chunk(
    dataset: Dataset, frames: list[int], found: list[Detections], labels: list[Labels], min_score: float
) -> MatchResult:
    """`found` and `labels` have an entry for each of the frames."""
    truth = Labels.join(labels or [dataset.found.labels[:0]], dataset.found.labels.declared)
    return match_frames(
        dataset.name, dataset.name, FrameDetections.stack(frames, found), truth, min_score, bool(dataset.video)
    )


def proposals(
    predictor: Predictor, dataset: Dataset, frames: Sequence[int], min_score: float, seconds: dict[str, float]
) -> Iterator[tuple[Picture, Detections]]:
    """Each picture with its candidates. Adds the time that they take to `seconds`, by stage."""
    pictures = dataset.pictures(frames, predictor.useful_size)
    while True:
        started = time.perf_counter()
        if not (batch := list(islice(pictures, predictor.detector.batch_size))):
            return
        decoded = time.perf_counter()
        found = predictor.propose([each.pixels for each in batch], min_score, [each.size for each in batch])
        seconds["decode"] += decoded - started
        seconds["detect"] += time.perf_counter() - decoded
        yield from zip(batch, found, strict=True)

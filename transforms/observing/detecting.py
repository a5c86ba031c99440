"""One pass over a segment: decode, detect, NMS, and compress the result."""

import contextlib
import time
from collections.abc import Callable, Container, Generator
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from streetgrid.models.detector import AP_FLOOR
from streetgrid.models.predictor import Predictor
from streetgrid.models.tracking.colours import colour_signatures
from streetgrid.schemas.boxes import Detections
from streetgrid.schemas.errors import StreetgridError
from streetgrid.schemas.observations import WEAK_SCORE, Frames, ObservationWriter
from streetgrid.schemas.records import STAGES
from streetgrid.schemas.settings import Settings
from streetgrid.schemas.video import Damage, FrameBatch, Segment
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.video.errors import DecoderDied, Unreadable
from streetgrid.transforms.video.supervisor import borrow_decoder


@dataclass
class Attempt:
    """What one pass gave, however far it got."""

    writer: ObservationWriter = field(default_factory=ObservationWriter)
    times_s: list[float] = field(default_factory=list)  # of the frames that were analysed
    last_index: int = -1  # of the last of them
    labelled: int = 0  # how many of them are labelled
    seen: int = 0  # how many of them the detector saw
    seconds: dict[str, float] = field(default_factory=lambda: dict.fromkeys(STAGES, 0.0))
    damage: Damage | None = None
    fault: StreetgridError | None = None  # what stopped the decoder


def attempt_segment(
    segment: Segment,
    predictor: Predictor,
    settings: Settings,
    labelled: Container[int],
    read_ahead: bool,
    gpu: int | None,
    on_frames: Callable[[int], None],
) -> Attempt:
    """A fault of the decoder is returned in the attempt. Any other error is the job's, and is raised.

    Args:
        labelled: the frames whose boxes are kept down to the lowest score.
        read_ahead: whether the decoder works while this thread detects.
        gpu: the one that decodes, or None for the CPU.
        on_frames: told the number of frames in each batch that is done.
    """
    attempt = Attempt()

    def decode() -> Generator[FrameBatch, None, None]:
        try:
            with borrow_decoder() as decoder:
                batch_size = predictor.detector.batch_size
                yield from decoder.batches(segment, predictor.useful_size, batch_size, read_ahead, settings.pace, gpu)
                attempt.seconds["decode"], attempt.damage = decoder.cpu_s, decoder.damage
        except (DecoderDied, Unreadable, storage.StorageError) as fault:
            attempt.fault = fault

    with contextlib.closing(decode()) as batches:
        for batch in batches:
            frames = detect_batch(batch, predictor, settings.min_score, labelled, attempt.seconds)
            started = time.thread_time()
            attempt.writer.add(frames)
            attempt.times_s += batch.times_s
            attempt.last_index = batch.indices[-1]
            attempt.labelled += int(frames.labelled.sum())
            attempt.seen += sum(batch.seen)
            attempt.seconds["write"] += time.thread_time() - started
            on_frames(len(frames))
    return attempt


def detect_batch(
    batch: FrameBatch, predictor: Predictor, min_score: float, labelled: Container[int], seconds: dict[str, float]
) -> Frames:
    """Labels only lower a frame's floor, and never change its better boxes. Adds the time taken to `seconds`."""
    is_labelled, sizes = [index in labelled for index in batch.indices], [batch.size] * len(batch.indices)
    floors = [min(AP_FLOOR if each else WEAK_SCORE, min_score) for each in compress(is_labelled, batch.seen)]
    started, lowest = time.perf_counter(), predictor.nms.candidate_floor(min(floors, default=1))
    proposals = predictor.propose(batch.pixels, lowest, sizes[: len(floors)])
    seconds["detect"] += time.perf_counter() - started
    started = time.thread_time()
    found, nothing = iter(predictor.suppress(proposals, floors)), Detections.empty()
    seconds["nms"] += time.thread_time() - started
    frames = Frames.of(
        batch.indices, batch.times_s, sizes, [next(found) if s else nothing for s in batch.seen], is_labelled
    )
    seen, (shifts, ends_shot, change, motion) = np.array(batch.seen), zip(*batch.views, strict=True)
    shares = frames.found.boxes / (batch.size * 2)
    return replace(
        frames,
        seen=seen,
        shifts=np.array(shifts, np.float32),
        ends_shot=np.array(ends_shot),
        change=np.array(change, np.uint8),
        motion=np.array(motion, object),
        colours=colour_signatures(batch.pixels, (seen.cumsum() - 1)[frames.frame_of_box], shares),
    )

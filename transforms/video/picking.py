"""Picks the frames that the detector sees, by their pixels alone: many where things move fast, few where none do."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction

import cv2
import numpy as np
from av.video.frame import VideoFrame

from streetgrid.schemas.records import LEAST_GAP_S
from streetgrid.schemas.video import ViewChange, sample_slot
from streetgrid.transforms.video.view import View, changes, thumbnail

CHECK_S = 0.06  # frames that are closer than this to the last one checked are not worth a thumbnail
SLOW_S = 0.15  # the least time between two looks at slow traffic
STILL_S = 2.1  # the most at an empty street: just over the usual time between keyframes, which get a look anyway
LEAST_CHANGE = 3  # pixels of a thumbnail: a distant walker
LEAST_BLOB = 12  # pixels of a thumbnail; anything smaller is too far off to set the pace
LEFT_BEHIND = 0.5  # the share of a moving blob that lies outside what moved at the last look
FAST_SHARE = 0.2  # of the moving blobs, weighted by their sides
FAST_PAN = 0.01  # of the picture, between two checks
_JOINING = np.ones((5, 5), np.uint8)


@dataclass
class Decoded:
    """A frame as it leaves the decoder, and what is then made of it."""

    frame_index: int
    time_s: float
    frame: VideoFrame
    pixel_aspect: Fraction
    follows: bool  # false if the frame that was due before it is missing
    is_anchor: bool  # all choices start afresh here, so a segment may begin here too
    is_seen: bool = True
    view: ViewChange = field(default_factory=ViewChange)


def pick(frames: Iterable[Decoded], detect_fps: float | None, is_mirrored: bool = False) -> Iterator[Decoded]:
    """The same frames, each with its verdicts. `detect_fps` fixes the rate, and may be infinite."""
    held: list[Decoded] = []  # the last frame that was checked, and those since
    view = pacer = None
    for each in frames:
        if held and not _continues(held[-1], each):
            yield from held
            held = []
        each.is_seen = not held or each.is_anchor or _is_due(held[-1].time_s, each.time_s, detect_fps)
        if held and not each.is_anchor and each.time_s - held[0].time_s < CHECK_S:
            held.append(each)
            continue
        picture, is_upset = thumbnail(each.frame, is_mirrored), False
        if held and view:
            change = view.follow(picture, each.time_s)
            is_upset = change.ends_shot or (not detect_fps and math.hypot(*change.shift) > FAST_PAN)
            shift = (change.shift[0] / len(held), change.shift[1] / len(held))
            for earlier in held:
                earlier.is_seen |= is_upset
                earlier.view = change._replace(shift=shift, motion=change.motion if earlier is held[0] else None)
        if not held or each.is_anchor or is_upset or not pacer:
            each.is_seen, pacer = True, Pacer(picture, each.time_s)
            view = view if held and not each.is_anchor else View(picture, each.time_s)
        elif not detect_fps:
            each.is_seen = pacer.wants(picture, each.time_s)
        yield from held
        held = [each]
    yield from held


def _continues(before: Decoded, now: Decoded) -> bool:
    shapes = [(each.frame.width, each.frame.height, each.frame.rotation) for each in (before, now)]
    return now.follows and shapes[0] == shapes[1] and now.time_s - before.time_s <= LEAST_GAP_S


def _is_due(before_s: float, now_s: float, detect_fps: float | None) -> bool:
    if not detect_fps or math.isinf(detect_fps):
        return bool(detect_fps)
    return bool(sample_slot(now_s, detect_fps) > sample_slot(before_s, detect_fps))


class Pacer:
    """Says when the scene needs another look. It begins with a picture that got one."""

    def __init__(self, picture: np.ndarray, time_s: float) -> None:
        self._seen, self._seen_s, self._last = picture, time_s, picture
        self._moved_then: np.ndarray | None = None

    def wants(self, picture: np.ndarray, time_s: float) -> bool:
        moving = cv2.morphologyEx(changes(picture, self._last), cv2.MORPH_CLOSE, _JOINING)
        waited_s, has_changed = time_s - self._seen_s, cv2.countNonZero(changes(picture, self._seen)) >= LEAST_CHANGE
        is_wanted = waited_s >= STILL_S or (has_changed and (waited_s >= SLOW_S or self._is_fast(moving)))
        self._last = picture
        if is_wanted:
            self._seen, self._seen_s, self._moved_then = picture, time_s, moving
        return is_wanted

    def _is_fast(self, moving: np.ndarray) -> bool:
        """Whether things have left their places since the last look, and so have moved far for their size."""
        if self._moved_then is None:
            return True
        count, blobs = cv2.connectedComponents(moving)
        own = blobs[is_moving := moving.view(bool)]
        areas = np.bincount(own, minlength=count)
        stayed = np.bincount(own, self._moved_then[is_moving], count)
        sides = np.sqrt(areas) * (areas >= LEAST_BLOB)
        return bool(sides[stayed < (1 - LEFT_BEHIND) * areas].sum() > FAST_SHARE * sides.sum())

"""Scoring several NMS rules on one pass of a detector."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from streetgrid.models.curves import ranked
from streetgrid.models.detector import AP_FLOOR, Detector
from streetgrid.models.matching import Matches, match
from streetgrid.models.nms import Nms
from streetgrid.schemas.boxes import FrameDetections
from streetgrid.transforms.evaluation import batches
from streetgrid.transforms.monitor import Monitor
from streetgrid.transforms.pictures import Footage


def match_under_rules(
    detector: Detector,
    rules: Sequence[Nms],
    chosen: Iterable[tuple[Footage, Sequence[int]]],
    monitor: Monitor | None = None,
) -> dict[Nms, dict[str, Matches]]:
    """Each rule's ranked verdicts by class, on the chosen frames of some footage."""
    parts: dict[Nms, dict[str, list[Matches]]] = {rule: defaultdict(list) for rule in rules}
    floor = min(rule.candidate_floor(AP_FLOOR) for rule in rules)
    for footage, frames in chosen:
        for pictures, pixels in batches(footage.pictures(frames, detector.fit), detector.batch_size):
            for (frame, size, _), proposed in zip(pictures, detector.detect(pixels, floor), strict=True):
                proposed = proposed.resized((pixels.shape[2], pixels.shape[1]), size)
                for rule in rules:
                    found = FrameDetections.stack([frame], [rule(proposed, AP_FLOOR)])
                    for label, matches in match(found, footage.labels(frame, size)).items():
                        parts[rule][label].append(matches)
            if monitor:
                monitor.add(frames=len(pictures))
    return {rule: {label: ranked(Matches.join(each)) for label, each in parts[rule].items()} for rule in rules}

"""Scoring several NMS rules on one pass of a detector."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from streetgrid.models.detector import AP_FLOOR
from streetgrid.models.evaluation.curves import ranked
from streetgrid.models.evaluation.matching import Matches, match
from streetgrid.models.nms import Nms
from streetgrid.models.predictor import Predictor
from streetgrid.schemas.boxes import FrameDetections
from streetgrid.transforms.datasets.pictures import Dataset
from streetgrid.transforms.metrics.datasets import proposals
from streetgrid.transforms.plumbing.monitor import Monitor


def match_under_rules(
    predictor: Predictor,
    rules: Sequence[Nms],
    chosen: Iterable[tuple[Dataset, Sequence[int]]],
    monitor: Monitor | None = None,
) -> dict[Nms, dict[str, Matches]]:
    """Each rule's ranked verdicts by class, on the chosen frames of some dataset."""
    parts: dict[Nms, dict[str, list[Matches]]] = {rule: defaultdict(list) for rule in rules}
    floor = min(rule.candidate_floor(AP_FLOOR) for rule in rules)
    for dataset, frames in chosen:
        for (frame, size, _), proposed in proposals(predictor, dataset, frames, floor, defaultdict(float)):
            for rule in rules:
                found = FrameDetections.stack([frame], [rule(proposed, AP_FLOOR, predictor.classes)])
                for label, matches in match(found, dataset.labels(frame, size)).items():
                    parts[rule][label].append(matches)
            if monitor:
                monitor.add(frames=1)
    return {rule: {label: ranked(Matches.join(each)) for label, each in parts[rule].items()} for rule in rules}

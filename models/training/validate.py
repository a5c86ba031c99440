"""Running a predictor over examples."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from streetgrid.models.detector import AP_FLOOR
from streetgrid.models.evaluation.curves import Curve, ranked
from streetgrid.models.evaluation.matching import Matches, match
from streetgrid.models.images import decode_image
from streetgrid.models.predictor import Predictor
from streetgrid.schemas.boxes import Detections, FrameDetections
from streetgrid.schemas.examples import Example


def detect_examples(predictor: Predictor, examples: Sequence[Example], min_score: float) -> Iterator[Detections]:
    step = 8 * predictor.detector.batch_size  # enough to fill some batches where sizes are mixed
    for start in range(0, len(examples), step):
        yield from predictor.predict([decode_image(each.image) for each in examples[start : start + step]], min_score)


def matches_by_class(predictor: Predictor, examples: Sequence[Example]) -> dict[str, list[Matches]]:
    """Returns the verdicts on each class's detections, example by example."""
    parts = defaultdict(list)
    for example, found in zip(examples, detect_examples(predictor, examples, AP_FLOOR), strict=True):
        for name, matches in match(FrameDetections.stack([0], [found]), example.labels).items():
            parts[name].append(matches)
    return parts


def ap50_by_class(predictor: Predictor, examples: Sequence[Example]) -> dict[str, float | None]:
    parts = matches_by_class(predictor, examples)
    return {name: Curve.of(ranked(Matches.join(each)), 0.5).average_precision() for name, each in parts.items()}

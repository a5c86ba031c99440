"""Running a detector over examples."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from streetgrid.models.curves import Curve, ranked
from streetgrid.models.detector import AP_FLOOR, Detector, detect_images
from streetgrid.models.images import decode_image
from streetgrid.models.matching import Matches, match
from streetgrid.models.nms import Nms
from streetgrid.schemas.boxes import Detections, FrameDetections
from streetgrid.schemas.examples import Example


def detect_examples(
    detector: Detector, examples: Sequence[Example], nms: Nms, min_score: float
) -> Iterator[Detections]:
    step = 8 * detector.batch_size  # enough to fill some batches where sizes are mixed
    for start in range(0, len(examples), step):
        images = [decode_image(example.image) for example in examples[start : start + step]]
        yield from detect_images(detector, images, nms, min_score)


def ap50_by_class(detector: Detector, examples: Sequence[Example], nms: Nms) -> dict[str, float | None]:
    parts = defaultdict(list)
    for example, found in zip(examples, detect_examples(detector, examples, nms, AP_FLOOR), strict=True):
        for name, matches in match(FrameDetections.stack([0], [found]), example.labels).items():
            parts[name].append(matches)
    return {name: Curve.of(ranked(Matches.join(each)), 0.5).average_precision() for name, each in parts.items()}

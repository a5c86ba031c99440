"""A scanner as a detector: calibrated boxes, and scores from 0 to 1."""

from collections.abc import Callable

import numpy as np
import safetensors.numpy

from streetgrid.models.detector import MAX_CANDIDATES
from streetgrid.models.nms import Nms
from streetgrid.models.people.acf.scanner import AcfScanner
from streetgrid.models.people.cnn.scanner import CnnScanner
from streetgrid.models.people.dpm.scanner import DpmScanner
from streetgrid.models.people.windows import Scanner, Weights
from streetgrid.models.record import GRAPH_FILE, WEIGHTS_FILE
from streetgrid.models.runtimes.threads import FramePerThread
from streetgrid.schemas.boxes import Detections
from streetgrid.schemas.classes import PERSON
from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.fit import Fit

FIT = Fit("area", 640, 480)
DEFAULT_NMS = {"acf": Nms("greedy", 0.2), "dpm": Nms("greedy", 0.2), "window-cnn": Nms("cluster", 0.2)}


class PeopleDetector(FramePerThread):
    """`shape` moves a box's four sides, in its widths and heights. `logistic` turns margins into log-odds."""

    batch_size = 2

    def __init__(self, scanner: Scanner, calibration: Weights, fit: Fit, threads: int) -> None:
        super().__init__(fit, threads)
        self._scanner = scanner
        self._shape, (self._slope, self._offset) = calibration["shape"], calibration["logistic"].tolist()

    def _detect_one(self, frame: np.ndarray, min_score: float) -> Detections:
        least = np.clip(min_score, 1e-6, 1 - 1e-6)
        hits = self._scanner.scan(frame, (np.log(least / (1 - least)) - self._offset) / self._slope - 1e-3)
        best = np.argsort(-hits.margins, kind="stable")[:MAX_CANDIDATES]
        boxes = hits.boxes[best] + self._shape * np.tile(hits.boxes[best, 2:] - hits.boxes[best, :2], 2)
        scores = 1 / (1 + np.exp(-self._slope * hits.margins[best].astype(float) - self._offset))
        found = Detections.of(boxes, scores, np.full(len(best), PERSON))
        return found[found.scores >= min_score]


def make_scanner(architecture: str, weights: Weights, graph: Callable[[], bytes], origin: str) -> Scanner:
    if architecture != "window-cnn":
        return AcfScanner(weights) if architecture == "acf" else DpmScanner(weights)
    from streetgrid.models.runtimes.onnx import open_session

    session = open_session(graph(), f"{origin}/{GRAPH_FILE}")
    return CnnScanner(lambda pixels: session.run(None, {"pixels": pixels})[0])


def load_detector(
    architecture: str, read: Callable[[str], bytes], origin: str, fit: Fit, threads: int
) -> PeopleDetector:
    try:
        weights = safetensors.numpy.load(read(WEIGHTS_FILE))
        return PeopleDetector(
            make_scanner(architecture, weights, lambda: read(GRAPH_FILE), origin), weights, fit, threads
        )
    except (safetensors.SafetensorError, KeyError) as error:
        raise UsageError(f"{origin}/{WEIGHTS_FILE} does not hold this model's weights: {error}") from error

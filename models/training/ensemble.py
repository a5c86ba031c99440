"""A model as its own teacher: it sees a picture at several sizes and in a mirror, and the boxes are fused."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streetgrid.models.predictor import Predictor
from streetgrid.schemas.boxes import Detections, iou, mirror_boxes
from streetgrid.schemas.classes import ClassList

SCALES = (0.75, 1, 4 / 3)  # of the model's own input size
LEAST_SCORE = 0.05
SAME_OBJECT = 0.5  # IoU


class Ensemble:
    """Runs a predictor's detector on each picture at every one of `SCALES`, plain and mirrored."""

    def __init__(self, predictor: Predictor) -> None:
        detector, self.classes = predictor.detector, predictor.classes
        sides = (round(scale * max(detector.fit.width, detector.fit.height)) for scale in SCALES)
        self._predictors = [Predictor(detector, predictor.nms, side, self.classes) for side in sides]

    def predict(self, image: np.ndarray) -> Detections:
        """Returns the fused boxes of a (height, width, 3) uint8 RGB image."""
        mirrored, width, passes = np.ascontiguousarray(image[:, ::-1]), image.shape[1], []
        for predictor in self._predictors:
            plain, found = predictor.predict([image, mirrored], LEAST_SCORE)
            passes += [plain, replace(found, boxes=mirror_boxes(found.boxes, width))]
        return fuse(passes, self.classes)


def fuse(passes: Sequence[Detections], class_list: ClassList) -> Detections:
    """Returns one box for each object that any pass found, by weighted box fusion.

    Its corners are the mean of the passes' boxes, and its class is their vote, both weighted by score. Its score is
    the mean over all passes, so a box that few of them find is doubtful.
    """
    found = Detections.join(passes)
    pass_of, kinds = np.repeat(range(len(passes)), [len(each) for each in passes]), class_list.kinds[found.classes]
    is_free, boxes, scores, classes = np.ones(len(found), bool), [], [], []
    for best in np.argsort(-found.scores, kind="stable"):
        if not is_free[best]:
            continue
        overlaps = iou(found.boxes[best], found.boxes) * (is_free & (kinds == kinds[best]))
        rows = np.argsort(-overlaps, kind="stable")[: np.count_nonzero(overlaps > SAME_OBJECT)]
        rows = rows[np.unique(pass_of[rows], return_index=True)[1]]  # two boxes of one pass are two objects
        is_free[rows], members = False, found[rows]
        boxes.append(np.average(members.boxes, axis=0, weights=members.scores))
        scores.append(members.scores.sum() / len(passes))
        classes.append(np.bincount(members.classes, members.scores).argmax())
    return Detections.of(boxes, scores, classes)

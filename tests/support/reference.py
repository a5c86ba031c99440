"""AP by pycocotools, to check ours against."""

import contextlib
import io

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from streetgrid.schemas.classes import CLASSES


def coco_precisions(detections, labels):
    """AP by [overlap, class, size], NaN where a class has no objects."""

    def item(number, frame, index, box, **more):
        x1, y1, x2, y2 = map(float, box)
        place = {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": (x2 - x1) * (y2 - y1)}
        return {"id": number + 1, "image_id": int(frame), "category_id": int(index), **place, **more}

    found = detections.found
    truth = zip(labels.frames, labels.classes, labels.boxes, labels.ignore, strict=True)
    guesses = zip(detections.frames, found.classes, found.boxes, found.scores, strict=True)
    sets = []
    with contextlib.redirect_stdout(io.StringIO()):
        for items in (
            [item(n, *row, iscrowd=int(ignore)) for n, (*row, ignore) in enumerate(truth)],
            [item(n, *row, score=float(score)) for n, (*row, score) in enumerate(guesses)],
        ):
            sets.append(COCO())
            images = [{"id": int(frame)} for frame in detections.analysed]
            sets[-1].dataset = {
                "images": images,
                "categories": [{"id": i} for i in range(len(CLASSES))],
                "annotations": items,
            }
            sets[-1].createIndex()
        evaluation = COCOeval(*sets, "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
    precisions = evaluation.eval["precision"][..., -1].mean(axis=1)
    return np.where(precisions < 0, np.nan, precisions)

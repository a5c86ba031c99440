"""AP50 per class and FPS of each model, and scale-based against greedy NMS, as one Markdown table.

    python benchmarks/accuracy.py DATA

Each folder of DATA that holds labels is a set. A model detects once, and every NMS rule is applied to its candidates.
"""

import argparse
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from streetgrid.models.catalog import SHIPPED, load_predictor, open_model
from streetgrid.models.detector import Detector
from streetgrid.models.devices import choose_device
from streetgrid.models.evaluation.curves import Curve, mean
from streetgrid.models.nms import Nms
from streetgrid.models.predictor import Predictor
from streetgrid.models.training.teacher import DEFAULT_TEACHER
from streetgrid.pipeline.report.wording import percent
from streetgrid.schemas.values import input_size
from streetgrid.transforms.datasets.pictures import Dataset, find_datasets
from streetgrid.transforms.datasets.sets import LabelOptions
from streetgrid.transforms.metrics.study import match_under_rules

TIMED_S = 3
MOST_IMAGES = 150  # of a set, evenly spaced: a large model needs seconds for each


def rules_for(name: str, default: Nms, overlaps: list[float]) -> list[Nms]:
    if default.method == "greedy" or (name in SHIPPED and name not in ("street", "grid-13")):
        return [default]
    tolerances = dict.fromkeys((default.tolerance, 0, 0.15, 0.2))
    return [replace(default, iou=iou, tolerance=each) for iou in overlaps or [default.iou] for each in tolerances]


def ap50(predictor: Predictor, rules: list[Nms], sets: list[Dataset], step: int) -> dict[Nms, dict[str, float | None]]:
    strides = [step if each.video else -(-len(each.frames) // MOST_IMAGES) for each in sets]
    chosen = [(each, each.frames[::stride].tolist()) for each, stride in zip(sets, strides, strict=True)]
    return {
        rule: {label: Curve.of(matches, 0.5).average_precision() for label, matches in by_class.items()}
        for rule, by_class in match_under_rules(predictor, rules, chosen).items()
    }


def frames_per_second(detector: Detector) -> float:
    """Of the detector alone, on 1080p frames that are already scaled."""
    width, height = detector.fit.size(1920, 1080)
    batch = np.random.default_rng(0).integers(0, 256, (detector.batch_size, height, width, 3), np.uint8)
    detector.detect(batch, 0.25)
    frames, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < TIMED_S:
        frames += len(detector.detect(batch, 0.25))
    return frames / elapsed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", nargs="+", default=[*SHIPPED, DEFAULT_TEACHER])
    parser.add_argument("--step", type=int, default=10, help="take every so many frames of a video")
    parser.add_argument("--iou", type=float, nargs="+", default=[], help="NMS thresholds to try")
    parser.add_argument("--size", type=input_size, default="auto")
    options = parser.parse_args()

    sets = defaultdict(list)
    for dataset in find_datasets([str(options.data)], LabelOptions()):
        sets[Path(dataset.found.origin).parent.name].append(dataset)
    for number, name in enumerate(options.model):
        model = open_model(name)
        predictor = load_predictor(model, choose_device("auto", model.supports_cuda), options.size)
        rules, fps = rules_for(name, model.nms, options.iou), frames_per_second(predictor.detector)
        columns: dict[str, dict[Nms, float | None]] = {}
        for title, datasets in sets.items():
            results = ap50(predictor, rules, datasets, options.step)
            labels = [label for label in model.classes.names if results[rules[0]].get(label) is not None]
            columns |= {f"{title} {label}": {rule: results[rule][label] for rule in rules} for label in labels}
            if len(labels) > 1:
                columns[f"{title} **mean**"] = {rule: mean(results[rule].values()) for rule in rules}
        if not number:
            print(f"| Model | NMS | FPS | {' | '.join(columns)} |\n|{'---|' * (3 + len(columns))}")
        for rule in rules:
            method = f"scale {rule.tolerance}" if rule.method == "scale" and rule.tolerance else "greedy"
            cells = " | ".join(percent(column[rule]) for column in columns.values())
            print(f"| `{name}` | {method}, IoU {rule.iou} | {fps:.1f} | {cells} |", flush=True)


if __name__ == "__main__":
    main()

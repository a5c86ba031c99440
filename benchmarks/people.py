"""The time of the three person detectors on one core, and what the parts of `dpm` gain over its root.

python benchmarks/people.py LABELS
"""

import argparse
import os
import statistics
import time
from pathlib import Path

import numpy as np
import safetensors.numpy

from streetgrid.models.catalog import PEOPLE, WEIGHTS, load_predictor, open_model
from streetgrid.models.devices import count_cores
from streetgrid.models.evaluation.curves import Curve
from streetgrid.models.people.detector import FIT, PeopleDetector
from streetgrid.models.people.dpm.scanner import DpmScanner
from streetgrid.models.people.dpm.training import ALONE, MODEL
from streetgrid.models.predictor import Predictor
from streetgrid.models.record import WEIGHTS_FILE
from streetgrid.pipeline.report.wording import percent
from streetgrid.schemas.fit import Fit
from streetgrid.transforms.datasets.pictures import Dataset, find_datasets
from streetgrid.transforms.datasets.sets import LabelOptions
from streetgrid.transforms.metrics.study import match_under_rules

TIMED_FRAMES = 20
RIGID = (0, 1000, 0, 1000)  # a cost that no part will pay


def time_detectors(dataset: Dataset) -> None:
    frames = [each.pixels for each in dataset.pictures(dataset.frames[:TIMED_FRAMES], Fit("stretch", 640, 480))]
    print("| Model | Median seconds for 640x480 | Slowest |\n|---|---|---|")
    for name in PEOPLE:
        predictor, seconds = load_predictor(open_model(name)), []
        for frame in [frames[0], *frames]:
            started = time.perf_counter()
            predictor.predict([frame])
            seconds.append(time.perf_counter() - started)
        print(f"| `{name}` | {statistics.median(seconds[1:]):.3f} | {max(seconds[1:]):.3f} |", flush=True)


def compare_parts(dataset: Dataset) -> None:
    weights, nms = safetensors.numpy.load_file(WEIGHTS / "dpm" / WEIGHTS_FILE), open_model("dpm").nms
    cases = {
        "The root, trained alone": {name: weights[ALONE + name] for name in MODEL},
        "With its parts held at their anchors": weights | {"costs": np.tile(RIGID, (len(weights["costs"]), 1))},
        "With its parts free to move": weights,
    }
    print("\n| `dpm` | Log-average miss rate | AP50 |\n|---|---|---|")
    for title, each in cases.items():
        predictor = Predictor(PeopleDetector(DpmScanner(each), weights, FIT, count_cores()), nms)
        curve = Curve.of(match_under_rules(predictor, [nms], [(dataset, dataset.frames.tolist())])[nms]["person"], 0.5)
        print(
            f"| {title} | {percent(curve.log_average_miss_rate())} | {percent(curve.average_precision())} |", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    dataset = find_datasets([str(parser.parse_args().labels)], LabelOptions())[0]
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [max(cores)])
    time_detectors(dataset)
    os.sched_setaffinity(0, cores)
    compare_parts(dataset)


if __name__ == "__main__":
    main()

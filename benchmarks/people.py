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

from streetgrid.models.catalog import PEOPLE, WEIGHTS, open_model
from streetgrid.models.curves import Curve
from streetgrid.models.devices import count_cores
from streetgrid.models.people.detector import FIT, PeopleDetector
from streetgrid.models.people.dpm.scanner import DpmScanner
from streetgrid.models.people.dpm.training import ALONE, MODEL
from streetgrid.models.record import WEIGHTS_FILE
from streetgrid.pipeline.report.wording import percent
from streetgrid.schemas.fit import Fit
from streetgrid.transforms.labels.sets import LabelOptions
from streetgrid.transforms.pictures import Footage, find_footage
from streetgrid.transforms.study import match_under_rules

TIMED_FRAMES = 20
RIGID = (0, 1000, 0, 1000)  # a cost that no part will pay


def time_detectors(footage: Footage) -> None:
    frames = [each.pixels for each in footage.pictures(footage.frames[:TIMED_FRAMES], Fit("stretch", 640, 480))]
    print("| Model | Median seconds for 640x480 | Slowest |\n|---|---|---|")
    for name in PEOPLE:
        model, seconds = open_model(name), []
        detector = model.load("cpu", 1)
        for frame in [frames[0], *frames]:
            started = time.perf_counter()
            model.nms(detector.detect(frame[None], model.nms.candidate_floor(0.25))[0], 0.25)
            seconds.append(time.perf_counter() - started)
        print(f"| `{name}` | {statistics.median(seconds[1:]):.3f} | {max(seconds[1:]):.3f} |", flush=True)


def compare_parts(footage: Footage) -> None:
    weights, nms = safetensors.numpy.load_file(WEIGHTS / "dpm" / WEIGHTS_FILE), open_model("dpm").nms
    cases = {
        "The root, trained alone": {name: weights[ALONE + name] for name in MODEL},
        "With its parts held at their anchors": weights | {"costs": np.tile(RIGID, (len(weights["costs"]), 1))},
        "With its parts free to move": weights,
    }
    print("\n| `dpm` | Log-average miss rate | AP50 |\n|---|---|---|")
    for title, each in cases.items():
        detector = PeopleDetector(DpmScanner(each), weights, FIT, count_cores())
        curve = Curve.of(match_under_rules(detector, [nms], [(footage, footage.frames.tolist())])[nms]["person"], 0.5)
        print(
            f"| {title} | {percent(curve.log_average_miss_rate())} | {percent(curve.average_precision())} |", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    footage = find_footage([str(parser.parse_args().labels)], LabelOptions())[0]
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [max(cores)])
    time_detectors(footage)
    os.sched_setaffinity(0, cores)
    compare_parts(footage)


if __name__ == "__main__":
    main()

"""Scores models and unfinished runs by night and by day, as one Markdown table.

    python recipe/score.py DATA street-float32 RUN/checkpoint.safetensors

DATA is as for benchmarks/accuracy.py, and the daytime figures are the same. Its folder `night` is scored with cars,
trucks and buses as one class: their AP50, and the share that have a box that is good enough to start a track.
"""

import argparse
import json
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from safetensors import safe_open

from streetgrid.models.catalog import load_predictor, open_model, open_trained
from streetgrid.models.detector import AP_FLOOR
from streetgrid.models.evaluation.curves import Curve, mean, ranked
from streetgrid.models.evaluation.matching import Matches, criterion_bit, match
from streetgrid.models.predictor import Predictor
from streetgrid.models.training.export import save_model
from streetgrid.pipeline.report.wording import percent
from streetgrid.schemas.boxes import FrameDetections
from streetgrid.schemas.classes import CLASSES, STREET_CLASSES
from streetgrid.schemas.examples import read_shards
from streetgrid.transforms.datasets.pictures import Dataset, find_datasets, read_image
from streetgrid.transforms.datasets.sets import LabelOptions
from streetgrid.transforms.metrics.study import match_under_rules

CAR, VEHICLES = CLASSES.index("car"), STREET_CLASSES.like("car", "truck", "bus")
SURE = 0.5
VIDEO_STEP, MOST_IMAGES = 10, 150

Figures = dict[str, float | None]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", nargs="+", help="names, folders, or checkpoints of runs that began from a model")
    parser.add_argument("--calibrate", type=Path, metavar="SHARDS", help="score a checkpoint in 8 bits, from these")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the last checkpoint there, as a model")
    options = parser.parse_args()
    sets = defaultdict(list)
    for dataset in find_datasets([str(options.data)], LabelOptions()):
        sets[Path(dataset.found.origin).parent.name].append(dataset)

    columns: dict[str, Figures] = {}
    for name in options.models:
        with tempfile.TemporaryDirectory() as scratch:
            folder, title = name, name
            if name.endswith(".safetensors"):
                folder = str(options.keep or scratch)
                title = f"{name}, step {export(Path(name), Path(folder), options.calibrate)}"
            predictor = load_predictor(open_model(folder))
        columns[title] = {}
        for place, datasets in sorted(sets.items(), key=lambda item: item[0] != "night"):
            figures = by_night(predictor, datasets) if place == "night" else by_day(predictor, datasets)
            columns[title] |= {f"{place} {label}": figure for label, figure in figures.items()}
    print(f"| | {' | '.join(columns)} |\n|{'---|' * (1 + len(columns))}")
    for row in next(iter(columns.values())):
        print(f"| {row} | {' | '.join(percent(column.get(row)) for column in columns.values())} |")


def export(checkpoint: Path, folder: Path, shards: Path | None) -> int:
    """Writes a checkpoint's averaged weights as a model, and returns its step. The run may go on meanwhile."""
    with safe_open(checkpoint, "pt") as file:
        facts, keys = json.loads(file.metadata()["facts"]), file.keys()
        weights = {key.removeprefix("average/"): file.get_tensor(key) for key in keys if key.startswith("average/")}
    start = open_trained(facts["identity"]["model"])
    network = start.network()
    network.load_state_dict(weights)
    folder.mkdir(parents=True, exist_ok=True)
    save_model(network.eval(), start.record, folder, list(read_shards(shards)) if shards else [])
    return int(facts["step"])


def by_night(predictor: Predictor, datasets: list[Dataset]) -> Figures:
    parts = []
    for dataset in datasets:
        for frame, url in dataset.images.items():
            image = read_image(url)[1]
            (found,), labels = predictor.predict([image], AP_FLOOR), dataset.labels(frame, image.shape[1::-1])
            found = replace(found, classes=_as_cars(found.classes))
            labels = replace(labels, classes=_as_cars(labels.classes))
            parts.append(match(FrameDetections.stack([frame], [found]), labels)["car"])
    matches = ranked(Matches.join(parts))
    is_hit = (matches.hits & criterion_bit(0.5)) > 0
    is_right = is_hit[(matches.scores >= SURE) & ((matches.ignored & criterion_bit(0.5)) == 0)]
    return {
        f"vehicles found at {SURE}": is_right.sum() / matches.objects[0],
        f"boxes at {SURE} that match a label": is_right.mean() if len(is_right) else None,
        "vehicle AP50": Curve.of(matches, 0.5).average_precision(),
    }


def by_day(predictor: Predictor, datasets: list[Dataset]) -> Figures:
    steps = [VIDEO_STEP if each.video else -(-len(each.frames) // MOST_IMAGES) for each in datasets]
    chosen = [(each, each.frames[::step].tolist()) for each, step in zip(datasets, steps, strict=True)]
    by_class = match_under_rules(predictor, [predictor.nms], chosen)[predictor.nms]
    figures: Figures = {label: Curve.of(matches, 0.5).average_precision() for label, matches in by_class.items()}
    figures = {label: figure for label, figure in figures.items() if figure is not None}
    return figures | ({"mean": mean(figures.values())} if len(figures) > 1 else {})


def _as_cars(classes: np.ndarray) -> np.ndarray:
    return np.where(np.isin(classes, VEHICLES), CAR, classes)


if __name__ == "__main__":
    main()

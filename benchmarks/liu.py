"""Liu's protocol: fine-tune on most of a few hundred labelled frames, and test on the rest.

    python benchmarks/liu.py DATA

DATA holds labelled videos. The frames are split at random, as in the paper, so a test frame has near neighbours among
the training frames. That suits a user who labels their own cameras, and says nothing of other cameras.
The tuned models are thrown away.
"""

import argparse
import random
import tempfile
from dataclasses import replace
from pathlib import Path

from streetgrid.models.catalog import SHIPPED, load_predictor, open_model
from streetgrid.models.devices import choose_device, count_cores
from streetgrid.models.evaluation.curves import mean
from streetgrid.models.training.loop import train
from streetgrid.models.training.recipe import Budget, default_recipe
from streetgrid.models.training.validate import ap50_by_class
from streetgrid.pipeline.report.wording import percent
from streetgrid.schemas.examples import Example
from streetgrid.transforms.datasets.pictures import find_datasets, training_examples
from streetgrid.transforms.datasets.sets import LabelOptions

TRAINING_SHARE = 0.8


def split(data: Path, frames: int, seed: int) -> tuple[list[Example], list[Example]]:
    """About `frames` frames, evenly spaced over the videos."""
    videos = find_datasets([str(data)], LabelOptions())
    step = max(1, round(sum(len(video.frames) for video in videos) / frames))
    examples = [each for video in videos for each in training_examples(replace(video, frames=video.frames[::step]))]
    random.Random(seed).shuffle(examples)
    cut = round(TRAINING_SHARE * len(examples))
    return examples[:cut], examples[cut:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", nargs="+", default=SHIPPED)
    parser.add_argument("--frames", type=int, default=300)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    device, (training, test) = choose_device("auto"), split(options.data, options.frames, options.seed)
    print(f"{len(training)} frames to train on and {len(test)} to test; {count_cores()} cores\n")
    print("| Model | mAP50 before | mAP50 after | Steps | AP50 after, by class |\n|---|---|---|---|---|")
    for name in options.model:
        with tempfile.TemporaryDirectory() as tuned:
            recipe = default_recipe(name, None, device, options.seed, pictures=len(training))
            record = train(training, [], recipe, Budget(options.minutes, None), device, Path(tuned))
            before, after = (ap50_by_class(load_predictor(open_model(each), device), test) for each in (name, tuned))
        classes = ", ".join(f"{label} {percent(ap)}" for label, ap in after.items() if ap is not None)
        means = " | ".join(percent(mean(each.values())) for each in (before, after))
        print(f"| `{name}` | {means} | {record.training[-1]['steps']} | {classes} |", flush=True)


if __name__ == "__main__":
    main()

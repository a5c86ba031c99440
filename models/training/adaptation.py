"""Fine-tuning on a teacher's labels for a few cameras, without unlearning what they don't show."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from streetgrid.models.catalog import load_predictor, open_trained
from streetgrid.models.training.recipe import Recipe, default_recipe
from streetgrid.models.training.validate import ap50_by_class
from streetgrid.schemas.examples import Example

LEAST_OBJECTS = 20  # with fewer, a class counts as absent


def adaptation_recipe(model: str, device: str, seed: int) -> Recipe:
    """The backbone and the norms' statistics hold what the model knows of other scenes, so they stay as they are."""
    recipe = default_recipe(model, None, device, seed)
    return replace(recipe, backbone_rate=0, weight_decay=0, frozen_norms=True, start_share=0.3, mosaic=0.3, degrade=0.5)


def only_present_classes(examples: Sequence[Example]) -> list[Example]:
    """Declares only the classes that occur, so that no frame is a negative example for the others."""
    counts = Counter(index for each in examples for index in each.labels.classes[~each.labels.ignore].tolist())
    present = frozenset(index for index, count in counts.items() if count >= LEAST_OBJECTS)
    return [replace(example, labels=replace(example.labels, declared=present)) for example in examples]


def agreement(model: str, examples: Sequence[Example], device: str) -> dict[str, float | None]:
    """AP50 against the teacher's labels. The teacher errs too, so this is no accuracy."""
    return ap50_by_class(load_predictor(open_trained(model), device), examples)

"""Predictions that were made elsewhere, as COCO results, to score like a model's own."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from streetgrid.models.evaluation.results import MatchResult
from streetgrid.schemas.boxes import Detections
from streetgrid.schemas.errors import UsageError
from streetgrid.transforms.datasets.coco import read_coco
from streetgrid.transforms.datasets.frames import frame_numbers
from streetgrid.transforms.datasets.images import stem, upright_size
from streetgrid.transforms.datasets.pictures import Dataset
from streetgrid.transforms.datasets.sets import LabelError, LabelOptions, number
from streetgrid.transforms.datasets.syntax import read_json
from streetgrid.transforms.metrics.datasets import match_chunk
from streetgrid.transforms.plumbing import storage


def is_predictions(model: str) -> bool:
    return model.lower().endswith(".json") and posixpath.basename(model) != "model.json"


def match_predictions(
    url: str, datasets: Sequence[Dataset], options: LabelOptions, min_score: float
) -> tuple[MatchResult, list[str]]:
    """Scores them as they are, with no NMS. Also returns a note on each kind of box that was left out.

    Args:
        url: a JSON list of `image_id`, `category_id`, `bbox` and `score`, whose ids are those of the labels.
    """
    if len(datasets) != 1 or datasets[0].found.format != "coco":
        raise UsageError(f"the ids in {url} are those of one COCO file; give that file alone as the labels")
    (dataset,) = datasets
    listed = read_json(dataset.found.origin)
    names = {str(each["id"]): str(each["name"]).strip() for each in listed["categories"]}
    rows, left_out = defaultdict(list), Counter[str]()
    for frame, name, box, score in _read_results(url, _frames_by_id(dataset, listed["images"], options), names):
        if (index := options.classes.number_of(name, options.synonyms)) is None or index < 0:
            left_out[name] += 1
        else:
            rows[frame].append((box, score, index))
    frames = dataset.frames.tolist()
    found = [Detections.of(*zip(*rows[frame], strict=True)) if rows[frame] else Detections.empty() for frame in frames]
    found = [each[np.argsort(-each.scores, kind="stable")] for each in found]
    labels = [dataset.labels(frame, _size_of(dataset, frame)) for frame in frames]
    counted = ", ".join(f"{name} ({count})" for name, count in left_out.most_common(100))
    notes = [f"{url}: boxes of these classes were left out: {counted}"] if left_out else []
    return match_chunk(dataset, frames, found, labels, min_score), notes


def _frames_by_id(dataset: Dataset, images: Sequence[Mapping[str, Any]], options: LabelOptions) -> dict[str, int]:
    """Some tools give an image's name, less its extension, as its id. That serves where it is no other's id."""
    found = dataset.found
    if dataset.video:
        found = read_coco(found.origin, [found.origin], options)  # which still has its images
    frame_of_name = {name: frame for frame, name in found.images.items()}
    named = {str(image["id"]): str(image.get("file_name", image["id"])).replace("\\", "/") for image in images}
    frames = np.arange(len(frame_of_name))
    if dataset.video:  # the covered frames are the images' in order, whatever their start and step
        frames = np.asarray(dataset.found.labels.covered)[frame_numbers(found, options.first_frame).argsort().argsort()]
    by_id = {key: int(frames[frame_of_name[name]]) for key, name in named.items()}
    return {stem(name): by_id[key] for key, name in named.items()} | by_id


def _read_results(
    url: str, frames: Mapping[str, int], names: Mapping[str, str]
) -> Iterator[tuple[int, str, list[float], float]]:
    if not storage.info(url):
        raise UsageError(f"the predictions {url} do not exist")
    content = read_json(url)
    if not isinstance(results := content.get("annotations") if isinstance(content, dict) else content, list):
        raise LabelError(url, None, "it is not a list of COCO results")
    for position, item in enumerate(results):
        try:
            for key, known in (("image_id", frames), ("category_id", names)):
                if _id(item[key]) not in known:
                    raise ValueError(f"the {key} {item[key]} is not in the labels")
            if len(item["bbox"]) != 4 or min(box := list(map(number, item["bbox"]))[2:]) < 0:
                raise ValueError(f"the bbox {item['bbox']} is not [x, y, width, height]")
            (x, y), score = map(number, item["bbox"][:2]), number(item["score"])
            if not 0 <= score <= 1:
                raise ValueError(f"the score {score:g} is not from 0 to 1")
        except KeyError as error:
            raise LabelError(url, f"result {position}", f"the key {error} is missing") from error
        except (ValueError, TypeError) as error:
            raise LabelError(url, f"result {position}", str(error)) from error
        yield frames[_id(item["image_id"])], names[_id(item["category_id"])], [x, y, x + box[0], y + box[1]], score


def _id(value: object) -> str:
    """An array of results has floats for its ids too."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _size_of(dataset: Dataset, frame: int) -> tuple[int, int]:
    """Of the picture itself, which is what a detector's boxes are in."""
    if dataset.video:
        return dataset.video[1].width, dataset.video[1].height
    return upright_size(dataset.images[frame], storage.read(dataset.images[frame]))

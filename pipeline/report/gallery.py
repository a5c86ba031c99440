"""Pictures of the worst mistakes, which a report holds only on request."""

import base64
import contextlib
from collections.abc import Sequence
from functools import cache
from typing import Any

import cv2
import numpy as np

from streetgrid.models.evaluation.results import Mistake
from streetgrid.models.images import encode_jpeg, resize
from streetgrid.schemas.errors import StreetgridError
from streetgrid.schemas.fit import Fit
from streetgrid.transforms.datasets.pictures import Dataset, Picture, probe_video, video_pictures

FIT = Fit("within", 1280, 1280)
SIDE = 240
COLOUR = (255, 214, 0)
Exhibit = dict[str, Any]
"""A mistake's fields, its `place` in words, and its `image` as a data URL."""


def exhibits_of_run(root: str, mistakes: Sequence[Mistake]) -> list[Exhibit]:
    exhibits, probe = [], cache(probe_video)
    for mistake in mistakes:
        url, place = f"{root}/{mistake.source}", f"{mistake.source}, frame {mistake.frame}"
        with contextlib.suppress(StreetgridError):  # the footage may be gone, though its rows stay
            exhibits += [
                _exhibit(mistake, place, each) for each in video_pictures(url, probe(url), [mistake.frame], FIT)
            ]
    return exhibits


def exhibits_of_datasets(datasets: Sequence[Dataset], mistakes: Sequence[Mistake]) -> list[Exhibit]:
    by_name, exhibits = {each.name: each for each in datasets}, []
    for mistake in mistakes:
        source = by_name[mistake.source]
        place = source.found.images.get(mistake.frame, f"{mistake.source}, frame {mistake.frame}")
        exhibits += [_exhibit(mistake, place, each) for each in source.pictures([mistake.frame], FIT)]
    return exhibits


def _exhibit(mistake: Mistake, place: str, picture: Picture) -> Exhibit:
    """A square round the box, with some of its surroundings."""
    size = np.array(picture.pixels.shape[1::-1])
    box = np.reshape(mistake.box, (2, 2)) * size / picture.size
    extent = np.minimum(max(1.5 * np.ptp(box, axis=0).max(), SIDE / 2), size).astype(int)
    left, top = corner = np.clip(box.mean(axis=0) - extent / 2, 0, size - extent).astype(int)
    scale = SIDE / extent.max()
    width, height = np.maximum(extent * scale, 1).astype(int).tolist()
    crop = resize(picture.pixels[top : top + extent[1], left : left + extent[0]], (width, height))
    first, second = np.clip((box - corner) * scale, 0, [width - 1, height - 1]).astype(int).tolist()
    cv2.rectangle(crop, first, second, COLOUR, 2)
    image = f"data:image/jpeg;base64,{base64.b64encode(encode_jpeg(crop, 80)).decode()}"
    return mistake._asdict() | {"place": place, "image": image}

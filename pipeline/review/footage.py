"""Footage for the page, as JPEG pictures: a browser plays few of the codecs that recorders write."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from streetgrid.models.images import encode_jpeg
from streetgrid.schemas.fit import AtMost, Fit
from streetgrid.schemas.records import Version
from streetgrid.schemas.video import Probe, sample_slot
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.video.analysed import probe_analysed
from streetgrid.transforms.video.supervisor import batches_of

STILL, MOVING = AtMost(Fit("within", 1920, 1920)), AtMost(Fit("within", 1280, 960))
MOST_FPS, QUALITY = 15, 80


def still(root: str, version: Version, time_s: float) -> bytes:
    """The frame that is nearest to a time. Raises `UsageError` if the footage has gone."""
    probe = _probe(root, version)
    frame = int(abs(probe.timing.seconds(probe.pts) - time_s).argmin())
    return b"".join(
        [encode_jpeg(batch.pixels[0]) for batch in batches_of(f"{root}/{version.name}", probe, [frame], STILL)]
    )


def pictures(root: str, version: Version, start_s: float, stop_s: float) -> Iterator[tuple[float, bytes]]:
    """The frames between two times, with the time of each."""
    probe = _probe(root, version)
    times_s = probe.timing.seconds(probe.pts)
    is_shown = (start_s <= times_s) & (times_s < stop_s) & (np.diff(sample_slot(times_s, MOST_FPS), prepend=-1) > 0)
    for batch in batches_of(f"{root}/{version.name}", probe, np.flatnonzero(is_shown).tolist(), MOVING):
        yield from zip(batch.times_s, (encode_jpeg(each, QUALITY) for each in batch.pixels), strict=True)


def _probe(root: str, version: Version) -> Probe:
    return _probe_once(root, version, storage.stamp(storage.info(f"{root}/{version.name}") or {}))


@lru_cache(32)
def _probe_once(root: str, version: Version, stamp: str) -> Probe:
    """A probe reads the whole file, so it is kept until the file's `stamp` changes."""
    return probe_analysed(root, version)

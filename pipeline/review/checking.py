"""Which stretch to check next, and what the checks so far say of a camera's lines."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from streetgrid.pipeline.review.counted import crossings_of
from streetgrid.pipeline.review.sample import evenly_spread
from streetgrid.pipeline.review.workspace import Site
from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.records import digest_of
from streetgrid.schemas.spans import spans
from streetgrid.transforms.metrics.checks import Check, read_checks
from streetgrid.transforms.metrics.judging import Footage, judge_checks
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.plumbing.names import composed
from streetgrid.transforms.store.layout import CHECKS

STRETCH_S = 15
MOST_TRIES = 300  # videos that turn out to have gone, or to have a gap there


def stored_checks(site: Site) -> list[Check]:
    return read_checks(f"{site.snapshot.url}/{CHECKS}") or []


def next_check(site: Site, line: str, skipped: int = 0) -> Check | None:
    """The first stretch of the line's order that is not done, with any marks that it has. None if all are done.

    Args:
        skipped: how many to pass over, whose footage would not play.
    """
    if line not in site.camera.lines or not site.is_counted:
        raise UsageError(f"the line '{line}' has not been counted where it now lies; count first")
    stored = {check.identity: check for check in stored_checks(site)}
    done = {
        (each.content, each.start_s)
        for each in stored.values()
        if each.is_done and each.line_in(site.camera, site.size) == line
    }
    points, tries = site.camera.lines[line], 0
    for name, start_s, stop_s in _stretches(site, digest_of(site.camera.name, points)):
        if (content := site.snapshot.videos.content(name), start_s) in done:
            continue
        if (tries := tries + 1) > MOST_TRIES + skipped:
            break
        is_filmed = any(first_s < stop_s and last_s >= start_s for first_s, last_s in site.video(name).covered())
        if is_filmed and storage.info(f"{site.snapshot.manifest.root}/{name}") and (skipped := skipped - 1) < 0:
            check = Check(site.camera.name, line, (points[0], points[1]), site.size, name, content, start_s, stop_s)
            return replace(check, marks=stored.get(check.identity, check).marks)
    if tries and not done:
        raise UsageError(
            f"the footage of '{site.camera.name}' has gone from {site.snapshot.manifest.root}, or won't play"
        )
    return None


def _stretches(site: Site, seed: str) -> Iterator[tuple[str, float, float]]:
    """Every stretch once: its video, start and end. Each is as likely as any to come early, and those that do are
    spread over the hours of the day.
    """
    videos, overlaps_s = site.videos.filter(site.videos["present"]), site.snapshot.videos.overlaps_s()
    names = videos["video"].to_pylist()
    firsts_s = np.array([overlaps_s[name] for name in names])
    lengths_s = videos["duration_s"].to_numpy() - firsts_s
    counts = np.where(lengths_s > 1e-3, np.maximum(1, np.round(lengths_s / STRETCH_S)), 0).astype(int)
    rows, places = spans(np.zeros_like(counts), counts)
    steps_s = lengths_s[rows] / counts[rows]
    starts_s = firsts_s[rows] + places * steps_s
    began = videos["local_time"].fill_null(0).to_numpy().astype("datetime64[s]").astype(int)[rows]
    random = np.random.default_rng(int(seed, 16))
    by_hour = np.lexsort((random.random(len(rows)), (began + starts_s) % 86_400 // 3600))
    # The ranks of evenly spread shares name each stretch once.
    order = by_hour[np.argsort(np.argsort(evenly_spread(len(rows), random.random())))]
    return ((names[rows[each]], round(starts_s[each], 3), round(starts_s[each] + steps_s[each], 3)) for each in order)


def line_errors(site: Site) -> dict[str, Any] | None:
    """As the report's `counts.checks` would be after a count, for this camera alone."""
    names, lengths_s = (site.videos[column].to_pylist() for column in ("video", "duration_s"))
    checks = stored_checks(site)
    footage = [
        Footage(name, site.snapshot.videos.content(name), length_s, site.camera, site.size)
        for name, length_s in zip(names, lengths_s, strict=True)
        if checks
    ]
    held, checked = {video.content for video in footage}, {check.content for check in checks}
    crossings = defaultdict(list)
    for row in crossings_of(site, [video.name for video in footage if video.content in checked]):
        crossings[row["video"]].append(row)
    own = [check for check in checks if check.content in held or composed(check.camera) == site.camera.name]
    return judge_checks(own, footage, crossings.__getitem__).summary()

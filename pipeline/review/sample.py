"""A few minutes of one camera's tracks, on which a drawing is tried out by the code of `count`."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from streetgrid.pipeline.review.workspace import Site
from streetgrid.schemas.cameras import Camera
from streetgrid.transforms.cameras.clock import later_by, microseconds
from streetgrid.transforms.counting.crossings import find_events, labelled_paths
from streetgrid.transforms.counting.intervals import DAY_S
from streetgrid.transforms.counting.lines import DIRECTIONS
from streetgrid.transforms.counting.paths import Path
from streetgrid.transforms.counting.totals import over_all_time, sum_camera, sum_window
from streetgrid.transforms.counting.trust import line_shape, warnings_of, zone_shape
from streetgrid.transforms.windows.linking import LinkedVideo
from streetgrid.transforms.windows.planning import Recording, Window, plan_windows
from streetgrid.transforms.windows.tracking import TrackedWindow, track_window

MOST_FRAMES, MOST_S, MOST_VIDEOS = 6000, 600, 40  # footage within all three is its own sample
EXCERPTS, ENOUGH_BOXES = 8, 100_000  # dense traffic needs fewer excerpts, and takes longer to track
PATHS_SHOWN, PATH_POINTS = 400, 24
GOLDEN = (5**0.5 - 1) / 2


def evenly_spread(count: int, offset: float = 0.5) -> np.ndarray:
    """Shares from 0 to 1, of which any first few lie well apart, and keep in step with no hour or day."""
    return (offset + GOLDEN * np.arange(count)) % 1


class Sample:
    """Tracking depends on a camera's masks, so another mask needs another sample."""

    def __init__(self, site: Site) -> None:
        self._site, self._folder = site, f"{site.snapshot.url}/{site.snapshot.manifest.observations_path}"
        frames, lengths_s = (site.videos[name].to_numpy() for name in ("frames", "duration_s"))
        self.is_whole = bool(frames.sum() <= MOST_FRAMES and lengths_s.sum() <= MOST_S and len(frames) <= MOST_VIDEOS)
        if self.is_whole:
            videos = [site.video(name) for name in site.videos["video"].to_pylist()]
            self._tracked = [track_window(each) for each in plan_windows(videos, site.settings, self._folder)[0]]
        else:
            self._tracked = list(self._excerpts(lengths_s, min(MOST_S, MOST_FRAMES * lengths_s.sum() / frames.sum())))

    @cached_property
    def paths(self) -> list[tuple[str, Path]]:
        """Each track's label and path."""
        return [
            (label, path)
            for tracked in self._tracked
            for _, placed in tracked.recordings
            for label, _, path in labelled_paths(tracked.window, placed)
            if path.times_s[0] >= 0  # else it is the window's before
        ]

    def shown_paths(self) -> list[dict[str, Any]]:
        return [
            {"label": label, "points": path.evenly_spaced(PATH_POINTS)[:, :2].round(1).tolist()}
            for label, path in self.paths[:: len(self.paths) // PATHS_SHOWN + 1]
        ]

    def moments(self) -> list[dict[str, Any]]:
        """The video and the time of a few frames that are worth drawing on, the busiest first."""
        parts = [each.placed for tracked in self._tracked for each in tracked.recordings if len(each.placed.frames)]
        moments = [
            (placed.videos[placed.video_of_frame[row]], placed.frames.counts[row], placed.frames.times_s[row])
            for placed in parts
            for rows in np.array_split(np.arange(len(placed.frames)), max(1, EXCERPTS // len(parts)))
            for row in rows[np.argsort(-placed.frames.counts[rows])[:1]]
        ]
        moments.sort(key=lambda each: (not each[0].present, -each[1]))
        return [{"video": video.name, "time_s": float(time_s)} for video, _, time_s in moments[:EXCERPTS]]

    def count(self, camera: Camera) -> dict[str, Any]:
        """What `count` would find at a camera's shapes, and what is wrong with where they lie."""
        labels, windows = self._site.settings.classes, (self._at(tracked, camera) for tracked in self._tracked)
        totals = sum_camera(camera, labels, (sum_window(find_events(each), DAY_S) for each in windows))
        crossings, flows, visits, signs = map(
            over_all_time, (totals.crossings, totals.flows, totals.visits, totals.signs)
        )

        def by_class(sums: Counter[tuple], *key: str) -> dict[str, int]:
            return {label: sums[*key, label] for label in labels if sums[*key, label]}

        def warning(shape: str) -> str | None:
            return warnings_of({sign: amount for sign, amount in signs.items() if sign[1] == shape}, [shape])

        lines = {name: {"warning": warning(line_shape(name))} for name in camera.lines}
        for name, side in product(camera.lines, DIRECTIONS):
            lines[name][side] = by_class(crossings, name, side)  # type: ignore[assignment]
        for line in (each for each in lines.values() if not each["left"] and not each["right"]):
            line["warning"] = line["warning"] or "nothing crosses it; draw it across the tracks"
        return {
            "coverage_s": sum(totals.coverage_s.values()),
            "is_whole": self.is_whole,
            "warning": warnings_of(signs, []),
            "lines": lines,
            "flows": {name: by_class(flows, name) for name in camera.flows},
            "zones": {
                name: {"visits": by_class(visits, name), "warning": warning(zone_shape(name))} for name in camera.zones
            },
        }

    @staticmethod
    def _at(tracked: TrackedWindow, camera: Camera) -> TrackedWindow:
        return replace(tracked, window=replace(tracked.window, camera=camera))

    def _excerpts(self, lengths_s: np.ndarray, total_s: float) -> Iterator[TrackedWindow]:
        """From all over the footage, and each within one video."""
        site, length_s = self._site, total_s / EXCERPTS
        slots = np.maximum(1, lengths_s // length_s).astype(int)
        ends, wanted = slots.cumsum(), min(MOST_VIDEOS, round(total_s / min(length_s, lengths_s.mean())))
        boxes = 0
        for slot in dict.fromkeys((evenly_spread(wanted) * ends[-1]).astype(int).tolist()):
            row = int(ends.searchsorted(slot, "right"))
            video, start_s = site.video(site.videos["video"][row].as_py()), (slot - ends[row] + slots[row]) * length_s
            recording = Recording(later_by(video.start, start_s), (LinkedVideo(video, -microseconds(start_s)),))
            window = Window(site.camera, str(slot), (recording,), site.size, site.settings, self._folder)
            yield (tracked := track_window(window, reach_us=(0, microseconds(length_s))))
            if (boxes := boxes + len(tracked.recordings[0].placed.marks)) > ENOUGH_BOXES:
                return

"""The second stage over an output: which windows are out of date, and their files."""

import difflib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.records import Problem, Video
from streetgrid.schemas.tables import CROSSINGS, DETECTIONS, FRAMES, TRACKS
from streetgrid.transforms.cameras.naming import compile_glob
from streetgrid.transforms.counting.crossings import WindowEvents
from streetgrid.transforms.counting.refusals import check_rows, check_shapes
from streetgrid.transforms.counting.tables import crossings_table
from streetgrid.transforms.counting.totals import WindowTotals
from streetgrid.transforms.observing.options import check
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.plumbing.names import composed
from streetgrid.transforms.plumbing.records import to_json
from streetgrid.transforms.store.catalog import Catalog
from streetgrid.transforms.store.layout import BY_CAMERA, partition, staged_path
from streetgrid.transforms.store.output import Output
from streetgrid.transforms.video.supervisor import header_if_there
from streetgrid.transforms.windows.planning import Window, plan_windows
from streetgrid.transforms.windows.tables import (
    activity_of,
    detections_tables,
    frames_table,
    in_row_groups,
    to_parquet,
    tracks_tables,
    window_frames,
)
from streetgrid.transforms.windows.tracking import TrackedWindow, track_window


@dataclass(frozen=True)
class Plan:
    """What the public tables are to show. It is a pure function of the observations and the cameras file."""

    catalog: Catalog
    pending: list[str]  # the files of which the catalog has taken note
    videos: list[Video]
    windows: list[Window]
    count_problems: list[Problem]
    has_forgotten: bool


def plan_tables(output: Output, forget: Collection[str] = ()) -> Plan:
    catalog, pending = output.read_catalog()
    root = output.manifest.root
    catalog, videos = catalog.without(forget).placed(root, output.cameras, partial(header_if_there, root))
    return Plan(catalog, pending, videos, *plan_windows(videos, output.settings, output.observations), bool(forget))


def matching_videos(output: Output, globs: Sequence[str]) -> list[str]:
    """The names that the globs match. A name that the output holds is taken literally, and so is its whole path."""
    names, matched = {name: composed(name) for name in output.read_catalog()[0].entries}, set[str]()
    for glob in map(composed, globs):
        glob = glob.removeprefix(f"{composed(output.manifest.root)}/").removeprefix("./").rstrip("/")
        if not (found := [name for name, text in names.items() if f"{text}/".startswith(f"{glob}/")]):
            pattern = check("video", glob, compile_glob)
            found = [name for name, text in names.items() if pattern.match(text)]
        if not found:
            nearest = ", ".join(difflib.get_close_matches(glob, names, 3, 0))
            raise UsageError(f"no video of {output.url} matches '{glob}'; the nearest names are {nearest}")
        matched.update(found)
    return sorted(matched)


def check_count(output: Output, plan: Plan, interval_s: int) -> None:
    if not plan.windows:
        raise UsageError(f"{output.url} holds no analysed frames; finish streetgrid run first")
    sizes = {window.camera.name: window.size for window in plan.windows}
    check_shapes(output.cameras.listed, sizes, output.manifest.cameras_url)
    check_rows(plan.windows, interval_s)


def rows_files(window: Window) -> dict[str, str]:
    """The digests of a window's detections and frames, by path."""
    return {_path(table, window): window.rows_digest for table in ("detections", "frames")}


def count_files(window: Window) -> dict[str, str]:
    """Likewise, of its tracks and crossings."""
    return {_path("tracks", window): window.speeds_digest, _path("crossings", window): window.crossings_digest}


def activity_name(window: Window) -> str:
    """Of a private file, as are the next two."""
    return f"activity-{window.rows_digest}.json"


def tracks_name(window: Window) -> str:
    return f"tracks-{window.tracks_digest}.parquet"


def totals_name(window: Window, interval_s: int) -> str:
    return f"totals-{window.counts_digest(interval_s)}.json"


def outdated(output: Output, plan: Plan, interval_s: int | None) -> tuple[list[Window], list[Window]]:
    """The windows whose rows are to be made, and, if there is an interval, those that are to be counted."""
    published, staged, derived = output.publisher.read().files, output.publisher.staged(), output.derived_names()
    tables = BY_CAMERA if interval_s else ("detections", "frames")
    there = output.publisher.held(tables, published)

    def lacks(files: dict[str, str], name: str) -> bool:
        are_ready = (staged_path(p, d) in staged or (published.get(p) == d and p in there) for p, d in files.items())
        return name not in derived or not all(are_ready)

    to_list = [window for window in plan.windows if lacks(rows_files(window), activity_name(window))]
    return to_list, [w for w in plan.windows if interval_s and lacks(count_files(w), totals_name(w, interval_s))]


def stage_rows(output: Output, window: Window) -> None:
    placed = window_frames(window, None if window.settings.per_frame else tracked_window(output, window))
    detections = to_parquet(detections_tables(window, placed), DETECTIONS)
    frames = to_parquet((frames_table(placed[rows]) for rows in in_row_groups(placed.frames.counts)), FRAMES)
    output.publisher.stage(_path("detections", window), detections, window.rows_digest)
    output.publisher.stage(_path("frames", window), frames, window.rows_digest)
    storage.write(output.derived_url(activity_name(window)), to_json(activity_of(window, placed)))


def tracked_window(output: Output, window: Window) -> TrackedWindow:
    """Tracks a window, unless the output has done so before."""
    if storage.info(url := output.derived_url(tracks_name(window))):
        return track_window(window, storage.read(url))
    tracked = track_window(window)
    storage.write(url, tracked.packed_tracks())
    return tracked


def stage_tracks(output: Output, tracked: TrackedWindow, published: Mapping[str, str]) -> None:
    """Does nothing where only a line has moved. `published` are the digests of the public files."""
    window, path = tracked.window, _path("tracks", tracked.window)
    if published.get(path) != window.speeds_digest or not storage.info(f"{output.url}/{path}"):
        output.publisher.stage(path, to_parquet(tracks_tables(tracked), TRACKS), window.speeds_digest)


def stage_counts(output: Output, events: WindowEvents, interval_s: int, totals: WindowTotals) -> None:
    window, crossings = events.window, to_parquet([crossings_table(events)], CROSSINGS)
    output.publisher.stage(_path("crossings", window), crossings, window.crossings_digest)
    storage.write(output.derived_url(totals_name(window, interval_s)), to_json(totals))


def _path(table: str, window: Window) -> str:
    return f"{table}/{partition(window.camera.name, window.has_namesake)}/{window.name}.parquet"

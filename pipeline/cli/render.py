"""`streetgrid render`."""

import argparse
import difflib
import logging
import re
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pyarrow as pa

from streetgrid.models.training.arguments import checked, number
from streetgrid.pipeline.database import connect
from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.observations import WEAK_SCORE
from streetgrid.schemas.records import Start, Version, Video, digest_of
from streetgrid.transforms.counting.refusals import check_shapes
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.plumbing.names import composed
from streetgrid.transforms.rendering.encode import check_replaceable, require_ffmpeg, write_still, write_video
from streetgrid.transforms.rendering.excerpt import Excerpt
from streetgrid.transforms.store.opening import for_deriving, published_catalog
from streetgrid.transforms.video.analysed import probe_analysed
from streetgrid.transforms.windows.planning import usual_size
from streetgrid.transforms.windows.reading import read_between

STILLS = (".png", ".jpg", ".jpeg")
LONGEST_S, MOST_FPS = 3600, 60

log = logging.getLogger(__name__)


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("tables", type=storage.canonical, metavar="OUT", help="an output of streetgrid run")
    add("--video", help="as the videos table names it, or its path; needed if there are several")
    add("--output", type=storage.canonical, required=True, metavar="FILE", help=".mp4, or .png for a frame with a grid")
    add("--start", type=_seconds, default=0, metavar="TIME", help="into the video, such as 90 or 1:30 (default 0)")
    add("--duration", type=number(float, above=0, most=LONGEST_S), default=60, metavar="S", help="default 60")
    add("--cameras", type=storage.canonical, metavar="FILE.toml", help="lines and zones (default: the file last given)")
    add("--no-blur", action="store_true", help="show people and vehicles as they are")


@checked
def _seconds(text: str) -> float:
    if not re.fullmatch(r"(\d{1,4}:){0,2}\d{1,9}(\.\d*)?", text):
        raise ValueError(f"'{text}' is not a time such as 90 or 1:30")
    return sum(float(part) * 60**power for power, part in enumerate(reversed(text.split(":"))))


def main(options: argparse.Namespace) -> int:
    suffix = "." + options.output.rpartition(".")[2].lower()
    if suffix not in (".mp4", *STILLS):
        raise UsageError(f"--output is {options.output}; give a name that ends in .mp4, .png or .jpg")
    if suffix == ".mp4":
        require_ffmpeg()
    check_replaceable(options.output)
    excerpt = _read_excerpt(options)
    if suffix in STILLS:
        write_still(options.output, excerpt.still())
        print(
            f"Wrote {options.output}, a {'x'.join(map(str, excerpt.usual_size))} frame of '{excerpt.video.camera.name}'"
        )
    else:
        if excerpt.tracks is None:
            log.info("This excerpt has not been counted, so it gets no ids or counts; streetgrid count makes them")
        elif excerpt.crossings is None:
            log.info("These lines have not been counted at, so they get no counts; repeat streetgrid count")
        steps_s = np.diff(excerpt.frames["time_s"])
        rate = round(float(np.clip(1 / np.median(steps_s), 1, MOST_FPS)), 3) if len(steps_s) else 1
        print(f"Wrote {options.output}, {write_video(options.output, excerpt.annotated(), rate) / rate:.1f} s")
    if excerpt.blurs:
        print("Only what was detected is blurred: look for missed people before you share it")
    return 0


def _read_excerpt(options: argparse.Namespace) -> Excerpt:
    output = for_deriving(options.tables, options.cameras)
    root, entries = output.manifest.root, (catalog := published_catalog(output)).entries
    url, version = _find_video(options.video, root, {name: entry.shown for name, entry in entries.items()})
    probe = probe_analysed(root, version)  # in other footage, the blur would miss its marks
    with connect(output.url) as database:
        listed = database.sql("SELECT video, camera, local_time, recorded_at, timezone FROM videos").to_arrow_table()
        videos, by_camera = {}, defaultdict(list)
        for name, camera, *start in zip(*listed.to_pydict().values(), strict=True):
            videos[name] = Video(entries[name].shown, output.cameras.named(camera), Start(*start))
            by_camera[camera].append(videos[name])
        sizes = {camera: usual_size(own) for camera, own in by_camera.items()}
        check_shapes(output.cameras.listed, sizes, output.manifest.cameras_url)
        if not (video := videos.get(version.name)):
            raise UsageError(f"{version.name} has no rows yet; finish streetgrid run first")

        def read(table: str, margin_s: float) -> pa.Table:
            sql = f"FROM {table} WHERE camera = ? AND video = ? AND time_s >= ? AND time_s < ? ORDER BY time_s"
            times_s = [options.start - margin_s, options.start + options.duration + margin_s]
            return database.sql(sql, params=[video.camera.name, video.name, *times_s]).to_arrow_table()

        tracks = read("tracks", 0) if ("tracks",) in database.sql("SHOW TABLES").fetchall() else None
        is_counted = output.publisher.read().lines_digests.get(video.camera.name) == digest_of(video.camera.lines)
        crossings = read("crossings", 0) if is_counted else None
        frames, detections = read("frames", 0), read("detections", 1)
    if not frames:
        lasts = f"it lasts {version.duration_s or 0:g} s"
        raise UsageError(f"{video.name} has no analysed frame at {options.start:g} s; {lasts}")
    whole = replace(video, segments=catalog.segments_of(version))
    observed = read_between(output.observations, whole, options.start - 1, options.start + options.duration + 1)
    tables = (frames, detections, observed.with_boxes(observed.found.scores >= WEAK_SCORE), tracks or None, crossings)
    return Excerpt(
        video, url, probe, sizes[video.camera.name], *tables, not options.no_blur, output.settings.class_list
    )


def _find_video(given: str | None, root: str, versions: dict[str, Version]) -> tuple[str, Version]:
    """Its URL, and the version that has the rows."""
    if given is None and len(versions) != 1:
        some = ", ".join(sorted(versions)[:3])
        raise UsageError(f"the output holds {len(versions)} videos; choose one with --video: {some}")
    name = next(iter(versions)) if given is None else given
    if name not in versions:
        stored, path = {composed(each): each for each in versions}, composed(storage.canonical(name))
        name = stored.get(composed(name)) or stored.get(path.removeprefix(f"{composed(root)}/"), name)
    if name not in versions:
        alike = ", ".join(difflib.get_close_matches(given or "", versions, 3, 0))
        raise UsageError(f"the output holds no video {given}; the nearest names are {alike}")
    return f"{root}/{name}", versions[name]

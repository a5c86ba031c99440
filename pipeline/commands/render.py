"""Draw boxes, tracks, lines and counts on a stretch of a video, or a pixel grid on one frame."""

import argparse
import difflib
import logging
import re

import cv2
import numpy as np

from streetgrid.models.arguments import number
from streetgrid.pipeline import options as shared
from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.records import Video
from streetgrid.transforms import storage
from streetgrid.transforms.cameras.file import Camera, read_cameras
from streetgrid.transforms.counting.job import check_shapes, usual_sizes
from streetgrid.transforms.output.counted import last_cameras_file
from streetgrid.transforms.output.ledger import Ledger
from streetgrid.transforms.output.manifest import require_run
from streetgrid.transforms.rendering.encode import require_ffmpeg, write_video
from streetgrid.transforms.rendering.stretch import Stretch
from streetgrid.transforms.video.listing import Archive

STILLS = (".png", ".jpg", ".jpeg")
CONTEXT_S = 60  # of tracks on either side of the stretch, so that its crossings are those that `count` finds
LONGEST_S, MOST_FPS = 3600, 60

log = logging.getLogger(__name__)


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("tables", type=shared.location, metavar="OUT", help="an output of streetgrid run")
    add("--video", help="as the videos table names it, or its path; needed if there are several")
    add("--output", type=shared.location, required=True, metavar="FILE", help=".mp4, or .png for a frame with a grid")
    add("--start", type=_seconds, default=0, metavar="TIME", help="into the video, such as 90 or 1:30 (default 0)")
    add("--duration", type=number(float, above=0, most=LONGEST_S), default=60, metavar="S", help="default 60")
    add("--cameras", type=shared.location, metavar="FILE.toml", help="lines and zones (default: the file last given)")
    add("--no-blur", action="store_true", help="show people and vehicles as they are")


@shared.checked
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
    stretch = _read_stretch(options)
    if suffix in STILLS:
        storage.write(options.output, cv2.imencode(suffix, stretch.still()[..., ::-1])[1].tobytes())
        print(f"Wrote {options.output}, a {'x'.join(map(str, stretch.usual_size))} frame of '{stretch.camera.name}'")
    else:
        if stretch.tracks is None:
            log.info("This stretch has no tracks, so it gets no ids or counts; streetgrid count makes them")
        steps_s = np.diff(stretch.frames["time_s"])
        rate = round(float(np.clip(1 / np.median(steps_s), 1, MOST_FPS)), 3) if len(steps_s) else 1
        print(f"Wrote {options.output}, {write_video(options.output, stretch.annotated(), rate) / rate:.1f} s")
    if stretch.blurs:
        print("Only what was detected is blurred: look for missed people before you share it")
    return 0


def _read_stretch(options: argparse.Namespace) -> Stretch:
    from streetgrid.pipeline.database import connect

    root, videos = require_run(options.tables)["root"], Ledger(options.tables).videos()
    if any(options.output == f"{root}/{each.name}" for each in videos):
        raise UsageError(f"--output is {options.output}, which is your footage; choose another name")
    video, url = _find_video(options.video, root, videos)
    cameras_file, sizes = options.cameras or last_cameras_file(options.tables), usual_sizes(videos)
    cameras = read_cameras(cameras_file) if cameras_file else ()
    check_shapes(cameras, sizes, cameras_file)
    with connect(options.tables, "frames detections tracks") as database:

        def read(table: str, margin_s: float) -> object:
            sql = f"FROM {table} WHERE camera = ? AND video = ? AND time_s >= ? AND time_s < ? ORDER BY frame_index"
            times_s = [options.start - margin_s, options.start + options.duration + margin_s]
            return database.sql(sql, params=[video.camera, video.name, *times_s]).to_arrow_table()

        tracks = read("tracks", CONTEXT_S) if storage.is_folder(f"{options.tables}/tracks") else None
        frames, detections = read("frames", 0), read("detections", 1)
    if not frames:
        raise UsageError(
            f"{video.name} has no analysed frame at {options.start:g} s; it lasts {video.duration_s or 0:g} s"
        )
    camera = next((each for each in cameras if each.name == video.camera), Camera(video.camera))
    return Stretch(video, url, camera, sizes[video.camera], frames, detections, tracks or None, not options.no_blur)


def _find_video(given: str | None, root: str, videos: list[Video]) -> tuple[Video, str]:
    by_name = {video.name: video for video in sorted(videos, key=lambda video: video.name)}
    if given is None and len(by_name) != 1:
        raise UsageError(
            f"the output holds {len(by_name)} videos; choose one with --video: {', '.join(list(by_name)[:3])}"
        )
    name = next(iter(by_name)) if given is None else given
    name = name if name in by_name else storage.canonical(name).removeprefix(f"{root}/")
    if name not in by_name:
        alike = ", ".join(difflib.get_close_matches(given or "", by_name, 3, 0))
        raise UsageError(f"the output holds no video {given}; the nearest names are {alike}")
    if not storage.info(url := f"{root}/{name}"):
        raise UsageError(f"{url} does not exist; if the archive has moved, tell streetgrid run with --moved")
    if next(Archive(root, name).videos()).fingerprint != by_name[name].fingerprint:  # the blur would miss its marks
        raise UsageError(f"{url} has changed since it was analysed; repeat streetgrid run")
    return by_name[name], url

"""Cuts each camera's footage into windows. They depend on the footage alone, never on workers or segments."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streetgrid.schemas.cameras import Camera
from streetgrid.schemas.records import Problem, SegmentRecord, Start, Video, digest_of
from streetgrid.schemas.settings import Settings
from streetgrid.schemas.tables import DEFAULT_CAMERA
from streetgrid.transforms.cameras.clock import later_by, microseconds
from streetgrid.transforms.plumbing.names import folded
from streetgrid.transforms.windows.linking import SECOND, LinkedVideo, began_us, link

WINDOW_S = 3600
MARGIN_S = 120  # of footage on either side that tracking reads too: a long cycle of traffic lights
WINDOW, MARGIN = WINDOW_S * SECOND, MARGIN_S * SECOND
TRACKING_METHOD = 4  # raise it when tracking changes, so that stored tracks are made anew
Size = tuple[int, int]


class Recording(NamedTuple):
    """Videos that follow one another, on a clock whose 0 is the start of their window."""

    origin: Start  # what the camera's clock showed at 0, if that is known
    videos: tuple[LinkedVideo, ...]  # those in the window or its margins, with only the segments that reach there


@dataclass(frozen=True, eq=False)
class Window:
    """An hour of a camera's clock or, where no time is known, whole videos that last about that long together."""

    camera: Camera
    name: str  # of its files, among the camera's
    recordings: tuple[Recording, ...]
    size: Size  # of the picture that the camera's lines and zones were drawn on
    settings: Settings
    folder: str = ""  # where its observations are stored, unless it carries them:
    files: Mapping[str, bytes] = field(default_factory=dict)
    has_namesake: bool = False  # whether another camera's name differs from its own only in letter case

    @property
    def is_timed(self) -> bool:
        return began_us(self.recordings[0].videos[0].video) is not None

    def bare(self) -> "Window":
        """Only its name, camera and settings, to cross an edge cheaply."""
        return replace(self, recordings=(), files={})

    def paths(self) -> list[str]:
        """Of its observations."""
        videos = (each.video for recording in self.recordings for each in recording.videos)
        return [segment.path(video.version.key) for video in videos for segment in video.segments]

    @property
    def rows_digest(self) -> str:
        """Changes when its detections would. So do the digests of its tracks, its crossings and its counts."""
        return self._own_digest if self.settings.per_frame else self.tracks_digest

    @cached_property
    def _own_digest(self) -> str:
        videos = [
            (video.name, video.start, offset_us, [segment.path(video.version.key) for segment in own])
            for recording in self.recordings
            for video, offset_us, _ in recording.videos
            if (own := _reaching(video.segments, offset_us, 0))
        ]
        return digest_of(
            self.folder.rsplit("/", 2)[-2:],
            self.camera.name,
            self.name,
            self.camera.masks and (self.camera.masks, self.camera.size),
            videos,
        )

    @cached_property
    def tracks_digest(self) -> str:
        places = [[(each.video.name, each.offset_us, each.skip_us) for each in videos] for _, videos in self.recordings]
        return digest_of(TRACKING_METHOD, self._own_digest, self.paths(), places)

    @cached_property
    def speeds_digest(self) -> str:
        """Of the `tracks` table, which has positions on the ground too."""
        videos = (each.video for recording in self.recordings for each in recording.videos)
        doubted = (video.name for video in videos if video.version.is_clock_in_doubt)
        return digest_of(self.tracks_digest, self.camera.ground and (self.camera.ground, self.size), *doubted)

    @cached_property
    def crossings_digest(self) -> str:
        return digest_of(self.speeds_digest, self.camera.lines, self.camera.headings, self.size)

    def counts_digest(self, interval_s: int) -> str:
        return digest_of(self.crossings_digest, self.camera.zones, self.camera.flows, interval_s)


def plan_windows(videos: Iterable[Video], settings: Settings, folder: str = "") -> tuple[list[Window], list[Problem]]:
    """The windows that hold an analysed frame, by camera and time, and the problems that a count of them will have."""
    by_camera = defaultdict(list)
    for video in videos:
        if video.frames:
            by_camera[video.camera.name].append(video)
    windows, problems = [], []
    spellings = Counter(map(folded, {DEFAULT_CAMERA, *by_camera}))  # the default camera always has a folder
    for _, own in sorted(by_camera.items()):
        recordings, overlaps = link(own)
        camera, size = own[0].camera, usual_size(own)
        named = sorted(_cut(recordings).items())
        has_namesake = spellings[folded(camera.name)] > 1
        windows += [Window(camera, name, tuple(each), size, settings, folder, {}, has_namesake) for name, each in named]
        problems += [*overlaps, *_notes_on(own, size)]
    return windows, problems


def usual_size(videos: Sequence[Video]) -> Size:
    """The width and height that one camera's points were read in: as its file says, or those of most of its frames."""
    if size := videos[0].camera.size:
        return size
    frames = Counter[Size]()
    for version in (video.version for video in videos):
        frames[version.width or 0, version.height or 0] += version.length
    return commonest_size(frames)


def commonest_size(frames: Mapping[Size, int]) -> Size:
    """The size that has the most frames, and of several the largest."""
    return max(sorted(frames, reverse=True), key=frames.__getitem__)


def _notes_on(videos: Sequence[Video], size: Size) -> Iterator[Problem]:
    camera = videos[0].camera
    if any(video.start.recorded_at and not video.start.local_time for video in videos):
        advice = "has no time zone, so its intervals are in UTC; give it a `timezone` for local ones"
        yield Problem(None, "count", f"the camera '{camera.name}' {advice}")
    for version in (video.version for video in videos):
        if (camera.lines or camera.zones) and not camera.size and (version.width, version.height) != size:
            scaled = f"so lines and zones are scaled from the usual {size[0]}x{size[1]}"
            yield Problem(version.name, "count", f"it is {version.width}x{version.height}, {scaled}")


def _cut(recordings: Sequence[Sequence[LinkedVideo]]) -> dict[str, list[Recording]]:
    windows, untimed = defaultdict(list), []
    for linked in recordings:
        for hour, recording in _by_hour(linked):
            if began_us(first := linked[0].video) is None:
                untimed.append(recording)
            else:
                windows[f"{np.datetime64(hour, 'h')}{'Z' if first.start.recorded_at else ''}"].append(recording)
    return windows | dict(_gathered(untimed))


def _by_hour(recording: Sequence[LinkedVideo]) -> Iterator[tuple[int, Recording]]:
    """The part of a recording that each hour of its clock needs, for the hours in which it has a frame."""
    own, near = set[int](), defaultdict[int, dict[str, LinkedVideo]](dict)
    for each in recording:
        for first, last in (each.offset_us + microseconds(np.array(each.video.covered()))).tolist():
            own.update(range(first // WINDOW, last // WINDOW + 1))
            for hour in range((first - MARGIN) // WINDOW, (last + MARGIN) // WINDOW + 1):
                near[hour][each.video.name] = each
    for hour in sorted(own):
        videos = []
        for video, offset_us, skip_us in near[hour].values():
            segments = _reaching(video.segments, offset_us - hour * WINDOW, MARGIN)
            part = video if len(segments) == len(video.segments) else _with_segments(video, segments)
            videos.append(LinkedVideo(part, offset_us - hour * WINDOW, skip_us))
        since_us = hour * WINDOW - (began_us(first_video := videos[0].video) or 0)
        yield (
            hour,
            Recording(later_by(first_video.start, timedelta(microseconds=since_us).total_seconds()), tuple(videos)),
        )


def _with_segments(video: Video, segments: tuple[SegmentRecord, ...]) -> Video:
    return replace(video, segments=segments, version=replace(video.version, duration_s=video.end_s))


def _reaching(segments: Sequence[SegmentRecord], offset_us: int, margin_us: int) -> tuple[SegmentRecord, ...]:
    """Those that have a frame in the window, or within a margin of it."""
    return tuple(
        segment
        for segment in segments
        if segment.covered
        and offset_us + microseconds(segment.covered[-1][1]) >= -margin_us
        and offset_us + microseconds(segment.covered[0][0]) < WINDOW + margin_us
    )


def _gathered(recordings: Sequence[Recording]) -> Iterator[tuple[str, list[Recording]]]:
    """Videos with no time, in the order of their names, an hour or more to a window.

    A name's digest decides where a window ends, so a new video changes its own window and seldom the next.
    """
    held, held_s, name = list[Recording](), 0.0, ""
    for recording in recordings:
        video, offset_us, _ = recording.videos[0]
        digest, length_s = digest_of(video.name, offset_us), min(WINDOW_S, video.end_s + offset_us / SECOND)
        held, held_s, name = [*held, recording], held_s + length_s, name or f"untimed-{digest}"
        if held_s >= WINDOW_S and int(digest[:8], 16) / 16**8 < 2 * length_s / WINDOW_S:
            yield name, held
            held, held_s, name = [], 0.0, ""
    if held:
        yield name, held

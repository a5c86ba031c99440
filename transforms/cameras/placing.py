"""Places videos on their cameras and clocks. It needs only their names, and what a probe found."""

import posixpath
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

from streetgrid.schemas.cameras import Camera
from streetgrid.schemas.errors import InternalError, StreetgridError
from streetgrid.schemas.records import Problem, Start, Version, Video
from streetgrid.schemas.settings import Settings
from streetgrid.transforms.cameras.clock import find_start, later_by
from streetgrid.transforms.cameras.layouts import earlier_chapters
from streetgrid.transforms.cameras.naming import CameraIndex

HeaderOf = Callable[[str], tuple[str | None, float] | None]
"""From a video's name to its creation time and its length in seconds, or to None if there is no such video."""
_ALSO_OPTIONS = ("timezone", "path_timezone", "time_pattern", "rate")


class Cameras:
    """The cameras file, with the options filling in what it leaves out."""

    def __init__(self, listed: Sequence[Camera] = (), settings: Settings | None = None) -> None:
        self.listed, self.settings = tuple(listed), settings or Settings()
        self._filled: dict[str, Camera] = {}

    @cached_property
    def index(self) -> CameraIndex:
        return CameraIndex(self.listed)

    @property
    def time_patterns(self) -> tuple[str, ...]:
        patterns = {self.settings.time_pattern, *(camera.time_pattern for camera in self.listed)}
        return tuple(sorted(filter(None, patterns)))

    def named(self, name: str) -> Camera:
        if name not in self._filled:
            camera = self.index.named(name)
            keys = {key: getattr(camera, key) or getattr(self.settings, key) for key in _ALSO_OPTIONS}
            self._filled[name] = replace(camera, **keys)
        return self._filled[name]

    def place(self, version: Version, camera_name: str, header_of: HeaderOf) -> Video:
        camera = self.named(camera_name)

        def stated(name: str, created: str | None) -> tuple[Start, str | None]:
            path, created = f"{version.root}/{name}", created if self.settings.container_time else None
            return find_start(path, camera.timezone, camera.time_pattern, created, camera.path_timezone)

        start, doubt = stated(version.name, version.created)
        try:
            if lead_in_s := _lead_in_s(version.name, start, lambda *each: stated(*each)[0], header_of):
                start = later_by(start, lead_in_s)
        except InternalError:
            raise
        except StreetgridError as error:
            start, doubt = Start(zone=start.zone), f"it follows an earlier chapter whose length is unknown: {error}"
        return Video(version, camera, start, notes=(Problem(version.name, "time", doubt),) if doubt else ())


def _lead_in_s(name: str, stated: Start, start_of: Callable[[str, str | None], Start], header_of: HeaderOf) -> float:
    """How long a recording had run before this file: the length of the earlier chapters that state the same start."""
    if not (stated.local_time or stated.recorded_at):
        return 0.0
    total_s, (folder, file) = 0.0, posixpath.split(name)
    while True:
        for before, needed in earlier_chapters(file):
            path = posixpath.join(folder, before)
            if stated.source != "container" and start_of(path, None) != stated:
                continue  # which spares most files any request
            if (header := header_of(path)) and (not needed or header_of(posixpath.join(folder, needed))):
                break
        else:
            return total_s
        if start_of(path, header[0]) != stated:
            return total_s
        total_s, file = total_s + header[1], before

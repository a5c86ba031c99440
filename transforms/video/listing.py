"""Finding the videos of an input."""

import glob
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.records import VideoFile
from streetgrid.transforms.cameras.layouts import is_timed
from streetgrid.transforms.cameras.naming import compile_glob
from streetgrid.transforms.cameras.patterns import time_by_pattern
from streetgrid.transforms.plumbing import storage

VIDEO_EXTENSIONS = tuple(
    f".{extension}"
    for extension in """
        264 265 3g2 3gp asf av1 avc avi dav divx dv f4v flv h263 h264 h265 hevc ivf m1v m2t m2ts m2v m4v mjpeg mjpg mkv
        mod mov mp4 mpeg mpg mts mxf nut obu ogv ps qt rm rmvb tod trp ts vob webm wmv wtv y4m
    """.split()  # noqa: SIM905
)
SNAPSHOT_EXTENSIONS = (".jpg", ".jpeg")
_SYSTEM_FOLDERS = (
    "_streetgrid",
    "@eaDir",
    "$RECYCLE.BIN",
    "#recycle",
    "System Volume Information",
    "lost+found",
    "__MACOSX",
)


@dataclass(frozen=True)
class Archive:
    """An input: a root, and which of the files below it are meant."""

    root: str
    file: str | None = None  # this one, whatever its extension
    pattern: str | None = None
    time_patterns: tuple[str, ...] = ()  # the user's own, by which a JPEG may have a time too

    @classmethod
    def of(cls, location: str, time_patterns: tuple[str, ...] = ()) -> "Archive":
        """A name that exists is taken literally, so that `cam[1]` is not mistaken for a glob."""
        location = storage.canonical(location)
        if entry := storage.info(location):
            root, file = (location, None) if entry["type"] == "directory" else posixpath.split(location)
            return cls(root, file, None, time_patterns)
        root = posixpath.dirname(location)
        while glob.has_magic(root) and not storage.is_folder(root):
            root = posixpath.dirname(root)
        pattern = location.removeprefix(root).lstrip("/")
        if not glob.has_magic(pattern):
            raise UsageError(f"the input {location} does not exist")
        try:
            compile_glob(pattern)
        except ValueError as error:
            raise UsageError(str(error)) from error
        return cls(root, None, pattern, time_patterns)

    def files(self, output: str | None = None) -> Iterator[VideoFile | None]:
        """Each video, and None for each file or folder that is passed over.

        A JPEG with a time in its name is a video of one frame, unless it lies beside or above a video, or has its name.
        """
        if self.file:
            yield self._describe(self.file, storage.info(f"{self.root}/{self.file}") or {})
            return
        selected = compile_glob(self.pattern or "**")
        skipped: list[str] = []

        def skip(folder: str) -> bool:
            name = posixpath.basename(folder)
            if name.startswith(".") or name in _SYSTEM_FOLDERS or f"{self.root}/{folder}" == output:
                skipped.append(folder)
            return skipped[-1:] == [folder]

        stills: list[VideoFile] = []
        folders_with_video, video_stems = set[PurePosixPath](), set[str]()
        for name, entry in storage.walk(self.root, skip):
            path, is_pipe = PurePosixPath(name), entry["type"] == "other" and not entry.get("islink")
            suffix = "" if is_pipe or path.name.startswith(".") else path.suffix.lower()
            if not selected.match(name):
                continue
            if suffix in SNAPSHOT_EXTENSIONS:
                stills.append(self._describe(name, entry))
            elif suffix in VIDEO_EXTENSIONS:
                folders_with_video.update(path.parents)
                video_stems.add(path.stem)
                yield self._describe(name, entry)
            else:
                yield None
        for still in stills:
            path = PurePosixPath(still.name)
            is_apart = path.parent not in folders_with_video and path.stem not in video_stems
            yield still if is_apart and self._has_time(still.url) else None
        yield from (None for _ in skipped)

    def videos(self, output: str | None = None) -> Iterator[VideoFile]:
        """Raises a `UsageError` if there is none."""
        passed_over, found = 0, False
        for file in self.files(output):
            passed_over += file is None
            if file:
                found = True
                yield file
        if not found:
            location = f"{self.root}/{self.pattern}" if self.pattern else self.root
            raise UsageError(
                f"no video found in {location} ({passed_over} other files); "
                "looked for .mp4, .mkv, .avi and the like, and for JPEGs with a time in their names"
            )

    def _has_time(self, url: str) -> bool:
        return is_timed(url) or any(time_by_pattern(url, pattern) for pattern in self.time_patterns)

    def _describe(self, name: str, entry: dict[str, Any]) -> VideoFile:
        return VideoFile(storage.as_text(name), f"{self.root}/{name}", entry.get("size", 0), storage.stamp(entry))

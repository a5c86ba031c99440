"""Finding the videos of an input."""

import glob
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from fsspec.utils import glob_translate

from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.records import VideoFile
from streetgrid.transforms import storage

VIDEO_EXTENSIONS = tuple(
    f".{extension}"
    for extension in """
        264 265 3g2 3gp asf av1 avc avi dav divx dv f4v flv h263 h264 h265 hevc ivf m1v m2t m2ts m2v m4v mjpeg mjpg mkv
        mod mov mp4 mpeg mpg mts mxf nut obu ogv ps qt rm rmvb tod trp ts vob webm wmv wtv y4m
    """.split()  # noqa: SIM905
)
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

    @classmethod
    def of(cls, location: str) -> "Archive":
        """A name that exists is taken literally, so that `cam[1]` is not mistaken for a glob."""
        location = storage.canonical(location)
        if entry := storage.info(location):
            return cls(location) if entry["type"] == "directory" else cls(*posixpath.split(location))
        root = posixpath.dirname(location)
        while glob.has_magic(root) and not storage.is_folder(root):
            root = posixpath.dirname(root)
        pattern = location.removeprefix(root).lstrip("/")
        if not glob.has_magic(pattern):
            raise UsageError(f"the input {location} does not exist")
        return cls(root, pattern=pattern)

    def files(self, output: str | None = None) -> Iterator[VideoFile | None]:
        """Each video, and None for each file or folder that is passed over."""
        if self.file:
            yield self._describe(self.file, storage.info(f"{self.root}/{self.file}") or {})
            return
        try:
            # A glob that matches a folder means all that is in it.
            selected = re.compile(f"{glob_translate(self.pattern or '**')}|{glob_translate(f'{self.pattern}/**')}")
        except ValueError as error:
            raise UsageError(f"the glob {self.pattern} is not valid: {error}") from error
        skipped: list[str] = []

        def skip(folder: str) -> bool:
            name = posixpath.basename(folder)
            if name.startswith(".") or name in _SYSTEM_FOLDERS or f"{self.root}/{folder}" == output:
                skipped.append(folder)
            return skipped[-1:] == [folder]

        for name, entry in storage.walk(self.root, skip):
            if selected.match(name):
                is_video = name.lower().endswith(VIDEO_EXTENSIONS) and not posixpath.basename(name).startswith(".")
                is_pipe = entry["type"] == "other" and not entry.get("islink")
                yield self._describe(name, entry) if is_video and not is_pipe else None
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
                f"no video found in {location} ({passed_over} other files); looked for .mp4, .mkv, .avi and the like"
            )

    def _describe(self, name: str, entry: dict[str, Any]) -> VideoFile:
        text = name.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
        return VideoFile(text, f"{self.root}/{name}", entry.get("size", 0), storage.stamp(entry))

"""Finding the videos of an input."""

import glob
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Any

from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.records import VideoFile
from streetgrid.transforms.cameras.layouts import is_timed
from streetgrid.transforms.cameras.naming import compile_glob
from streetgrid.transforms.cameras.patterns import time_by_pattern
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.plumbing.names import composed, is_system_name

VIDEO_EXTENSIONS = tuple(
    f".{extension}"
    for extension in """
        264 265 266 3g2 3gp 3gpp asf av1 avc avi dav dhav dif divx dv dvr-ms f4v flv gxf h261 h263 h264 h265 h265x h266
        h26l h26x hevc ifv ismv ivf lvf lxf m1v m2p m2t m2ts m2v m4v mj2 mjpeg mjpg mkv mod mov mp4 mpe mpeg mpg mpv mts
        mxf mxg nsv nut nuv obu ogv ps qt rm rmvb sdr2 tod tp trp ts v264 vc1 vob vro vvc webm wmv wtv y4m
    """.split()  # noqa: SIM905
)
SNAPSHOT_EXTENSIONS = (".jpg", ".jpeg")
LARGE_BYTES = 1_000_000  # from which a file that is passed over may well be footage
EXTENSIONS_SHOWN = 8
# Recorders give these, or none, to footage, but also to indexes and logs, so a file's first bytes decide.
_SHARED_EXTENSIONS = ("", ".cgi", ".dat", ".dvr", ".media", ".nvr", ".rec", ".sec", ".v", ".vid")
_VIDEO_START = re.compile(
    rb"luo |DHAV|DAHUA|IMKH|HXV[ST]|MJPG"  # recorders' own containers
    rb"|....ftyp|RIFF....(?:AVI |CDXA)|\x1aE\xdf\xa3|FLV\x01|\x30\x26\xb2\x75"  # MP4, AVI, Matroska, FLV and ASF
    rb"|(?:G.{187}){3}"  # a transport stream
    rb"|\x00{2,3}\x01(?:[\x09\x27\x67\xa5\xb0\xb3\xba]|[\x40\x46]\x01)",  # a program stream, or a bare one
    re.DOTALL,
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
        location = storage.as_stored(storage.canonical(location))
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

    def files(self, output: str | None = None, large: Counter[str] | None = None) -> Iterator[VideoFile | None]:
        """Each video, and None for each file or folder that is passed over.

        A JPEG with a time in its name is a video of one frame, unless it lies beside or above a video, or has its name.

        Args:
            output: a folder to pass over.
            large: counts the large files that are passed over, by extension.
        """
        if self.file:
            yield self._describe(self.file, storage.info(f"{self.root}/{self.file}") or {})
            return
        selected = compile_glob(self.pattern or "**")
        named = posixpath.splitext(f"_{posixpath.basename(self.pattern or '')}")[1]  # the extension in the glob
        named = named if "*" not in named and named.strip(".?") else ""
        skipped: list[str] = []

        def skip(folder: str) -> bool:
            name = posixpath.basename(folder)
            is_output = name == "_streetgrid" or composed(f"{self.root}/{folder}") == composed(output or "")
            if is_output or is_system_name(name):
                skipped.append(folder)
            return skipped[-1:] == [folder]

        others: list[tuple[PurePosixPath, dict[str, Any]]] = []
        folders_with_video, video_stems, bare_urls = set[PurePosixPath](), set[str](), set[str]()
        for name, entry in storage.walk(self.root, skip):
            path, is_pipe = PurePosixPath(name), entry["type"] == "other" and not entry.get("islink")
            if not selected.match(composed(name)):
                continue
            suffix = path.suffix.lower()
            is_named = named and suffix not in SNAPSHOT_EXTENSIONS and fnmatchcase(path.suffix, named)
            if is_pipe or is_system_name(path.name):
                yield None
            elif is_named or suffix in VIDEO_EXTENSIONS:
                folders_with_video.update(path.parents)
                video_stems.add(path.stem)
                bare_urls.add(f"{self.root}/{name.removesuffix(path.suffix)}")
                yield self._describe(name, entry)
            else:
                others.append((path, entry))
        shared = [f"{self.root}/{path}" for path, _ in others if path.suffix.lower() in _SHARED_EXTENSIONS]
        shared = [url for url in shared if posixpath.splitext(url)[0] not in bare_urls]  # the rest describe a video
        is_video = dict(zip(shared, storage.each_of(_may_be_video, shared), strict=True))
        for path, entry in others:
            file, suffix = self._describe(str(path), entry), path.suffix.lower()
            if suffix in SNAPSHOT_EXTENSIONS:
                is_apart = path.parent not in folders_with_video and path.stem not in video_stems
                is_footage = is_apart and self._has_time(file.url)
            else:
                is_footage = is_video.get(file.url, False)
            if large is not None and not is_footage and file.size >= LARGE_BYTES:
                large[storage.as_text(path.suffix)] += 1
            yield file if is_footage else None
        yield from (None for _ in skipped)

    def videos(self, output: str | None = None) -> Iterator[VideoFile]:
        """Raises a `UsageError` if there is none."""
        passed_over, large, found = 0, Counter[str](), False
        for file in self.files(output, large):
            passed_over += file is None
            if file:
                found = True
                yield file
        if not found:
            location = f"{self.root}/{self.pattern}" if self.pattern else self.root
            raise UsageError(
                f"no video found in {location} ({passed_over} other files); "
                "looked for .mp4, .mkv, .avi and the like, and for JPEGs with a time in their names"
                + (f". {describe_large(dict(large.most_common()))}" if large else "")
            )

    def _has_time(self, url: str) -> bool:
        return is_timed(url) or any(time_by_pattern(url, pattern) for pattern in self.time_patterns)

    def _describe(self, name: str, entry: dict[str, Any]) -> VideoFile:
        return VideoFile(storage.as_text(name), f"{self.root}/{name}", entry.get("size", 0), storage.stamp(entry))


def describe_large(large: Mapping[str, int]) -> str:
    """Tells the user of the large files that were passed over, given their number for each extension."""
    kinds = [f"{count:,} {extension or 'with no extension'}" for extension, count in large.items()]
    shown = ", ".join(kinds[:EXTENSIONS_SHOWN]) + ", ..." * (len(kinds) > EXTENSIONS_SHOWN)
    return f"Large files that were passed over: {shown}. If they are video, name them with a glob: 'FOLDER/**/*.EXT'"


def _may_be_video(url: str) -> bool:
    """Tells whether a file begins as video does. One that can't be read passes, so that its probe reports why."""
    try:
        return bool(_VIDEO_START.match(storage.read(url, 1024)))
    except storage.StorageError:
        return True

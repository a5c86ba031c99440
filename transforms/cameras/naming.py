"""Which camera each video is from."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from fsspec.utils import glob_translate

from streetgrid.schemas.cameras import Camera
from streetgrid.schemas.tables import DEFAULT_CAMERA
from streetgrid.transforms.cameras.layouts import camera_folder, channel_in_name
from streetgrid.transforms.plumbing.names import composed


def compile_glob(glob: str) -> re.Pattern[str]:
    """Compiles a glob, to match `composed` names. One that matches a folder means all in it. Raises ValueError."""
    glob = composed(glob)
    try:
        return re.compile(f"{glob_translate(glob)}|{glob_translate(f'{glob}/**')}")
    except (ValueError, re.error) as error:
        raise ValueError(f"the glob {glob} is not valid: {error}") from error


class CameraIndex:
    """The cameras of a cameras file, quick to search however many there are."""

    def __init__(self, cameras: Sequence[Camera]) -> None:
        self._cameras, self._by_name = cameras, {camera.name: camera for camera in cameras}
        # A glob is tried only on the videos that hold its longest plain text.
        self._globs: dict[str, list[tuple[int, str, re.Pattern[str]]]] = defaultdict(list)
        for position, camera in enumerate(cameras):
            for glob in map(composed, camera.match):
                texts = re.split(r"[*?/]|\[!?\]?[^\]]*\]", glob)
                self._globs[max(texts, key=len)].append((position, glob, compile_glob(glob)))
        self._lengths = {len(text) for text in self._globs}

    def __contains__(self, name: str) -> bool:
        return name in self._by_name

    def named(self, name: str) -> Camera:
        return self._by_name.get(name) or Camera(name)

    def claimant(self, video: str) -> Camera | None:
        """The first camera whose `match` takes the video."""
        video = composed(video)
        texts = {video[start : start + length] for length in self._lengths for start in range(len(video))}
        tried = (entry for text in texts & self._globs.keys() for entry in self._globs[text])
        taking = [position for position, glob, pattern in tried if video == glob or pattern.match(video)]
        return self._cameras[min(taking)] if taking else None


def name_cameras(
    videos: Iterable[str], root: str, cameras: CameraIndex, earlier: Mapping[str, str] | None = None
) -> dict[str, str]:
    """The camera of each video: the one that claims it, else its folder's, and its channel where a folder has several.

    A camera's name is always `composed`, so a folder is one camera in whichever Unicode form it is stored.

    Args:
        earlier: the names that this gave to unclaimed videos before. They hold, and for those cameras' later videos
            too, until the cameras file names the channel.
    """
    claimants = {video: cameras.claimant(video) for video in videos}
    earlier = {video: composed(name) for video, name in (earlier or {}).items() if not claimants.get(video)}
    unclaimed = {*earlier, *(video for video, camera in claimants.items() if not camera)}
    root, paths = composed(root), {video: composed(video) for video in unclaimed}
    sources = {video: (camera_folder(root, path), channel_in_name(path)) for video, path in paths.items()}
    channels, known = defaultdict(set), defaultdict(set)
    for folder, channel in sources.values():
        channels[folder].add(channel)
    for video, name in earlier.items():
        known[sources[video]].add(name)

    def name_of(video: str) -> str:
        folder, channel = sources[video]
        whole, own = folder or DEFAULT_CAMERA, posixpath.join(folder, channel or "")
        if channel and own in cameras:
            return own
        if video in earlier:
            return earlier[video]
        if len(before := known.get((folder, channel), ())) == 1:
            return next(iter(before))
        return own if channel and len(channels[folder] - {None}) > 1 and whole not in cameras else whole

    return {video: camera.name if camera else name_of(video) for video, camera in claimants.items()}

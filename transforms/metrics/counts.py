"""What a count is measured against: a tally, the crossings of labelled tracks, or checks."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pyarrow as pa

from streetgrid.schemas.boxes import Detections, area
from streetgrid.schemas.cameras import is_masked
from streetgrid.schemas.classes import ClassList
from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.observations import Frames
from streetgrid.schemas.records import Video
from streetgrid.transforms.counting.comparing import Compared, compare_with_tally
from streetgrid.transforms.counting.crossings import crossings_of
from streetgrid.transforms.counting.lines import DIRECTIONS
from streetgrid.transforms.counting.paths import paths_of
from streetgrid.transforms.counting.tally import TALLY_EXTENSIONS, Entry, read_tally
from streetgrid.transforms.counting.totals import Totals
from streetgrid.transforms.datasets.numbering import unchecked_note
from streetgrid.transforms.datasets.sets import LabelError, LabelOptions, LabelSet
from streetgrid.transforms.metrics.checks import Check, read_checks
from streetgrid.transforms.metrics.segments import VideoLabels
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.windows.planning import Size, Window
from streetgrid.transforms.windows.reading import PlacedFrames

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CountLabels:
    """It has a tally, tracks or checks."""

    location: str
    tally: Sequence[Entry] = ()
    tracks: VideoLabels | None = None
    checks: Sequence[Check] | None = None

    @classmethod
    def find(
        cls,
        location: str,
        videos: Sequence[str],
        classes: ClassList,
        options: LabelOptions | None = None,
        root: str | None = None,
    ) -> "CountLabels":
        """Reads them, so that a broken file stops a count before its work. `VideoLabels.find` takes the last two."""
        if not storage.info(location):
            raise UsageError(f"the labels {location} do not exist")
        if (checks := read_checks(location)) is not None:
            return cls(location, checks=checks)
        may_be_tally = location.lower().endswith(TALLY_EXTENSIONS) and not storage.is_folder(location)
        if may_be_tally and (tally := read_tally(location, classes)):
            return cls(location, tally)
        try:
            tracks = VideoLabels.find(location, videos, options or LabelOptions(classes=classes), root)
        except UsageError as error:
            wanted = "a tally needs a header with `line` or `flow`, and `count` or the classes' names"
            raise UsageError(f"{error}; and {wanted}" if may_be_tally else str(error)) from error
        for found in map(tracks.read, tracks.sources):
            if found.labels.tracks is None:
                raise LabelError(found.origin, None, "its boxes have no track ids, so they tell of no crossings")
        return cls(location, tracks=tracks)

    def compare(
        self, cameras: Sequence[Totals], length_s: int, windows: Sequence[Window], read: Callable[[Window], pa.Table]
    ) -> list[Compared]:
        """With a tally or tracks. `cameras` are in intervals of `length_s`, and `read` gives a window's crossings."""
        if not self.tracks:
            return list(compare_with_tally(self.tally, cameras, length_s))
        videos, crossings = dict[str, tuple[Video, Size]](), []
        for window in windows:
            held = {each.video.name: each.video for _, linked in window.recordings for each in linked}
            if labelled := held.keys() & self.tracks.sources.keys():
                videos |= {name: (held[name], window.size) for name in labelled}
                crossings += read(window).to_pylist()
        return [
            each
            for name, (video, size) in sorted(videos.items())
            for each in _compare_video(
                video, size, self.tracks.read(name), [c for c in crossings if c["video"] == name]
            )
        ]


def _compare_video(video: Video, size: Size, found: LabelSet, crossings: Sequence[dict]) -> Iterator[Compared]:
    """Only between the first labelled frame and the last, and only the classes that the labels declare."""
    version, names = video.version, found.labels.class_list.names
    for note in unchecked_note(found, version.length):
        log.warning("Note: %s", note)
    frame_size = (version.width or 1, version.height or 1)
    labels = found.between(0, version.length, frame_size)
    first, last = (0, version.length) if labels.covered is None or not len(labels.covered) else labels.covered[[0, -1]]
    boxes = np.clip(labels.boxes, 0, frame_size * 2)
    kept = ~labels.ignore & (area(boxes) > 0) & ~is_masked(boxes, video.camera, np.array(frame_size))
    assert found.labels.tracks is not None
    tracks, shown = found.labels.between(0, version.length), labels[kept]
    ids = tracks.tracks[(tracks.frames >= 0) & ~tracks.ignore][kept[~labels.ignore]]  # type: ignore[index]

    indices, period_s = np.arange(first, last + 1), (version.duration_s or 0) / version.length
    frames = Frames.of(indices.tolist(), (indices * period_s).tolist(), [frame_size] * len(indices), [])
    frames = frames.holding(Detections.of(boxes[kept], np.ones(len(shown)), shown.classes), shown.frames - first)
    placed = PlacedFrames.of(frames, video)
    placed.marks["number"], placed.marks["real"] = ids, True
    true = Counter(
        (line, direction, names[np.bincount(shown.classes[own]).argmax()])
        for own, path in paths_of(placed, indices == first, size)
        for _, line, direction in crossings_of(path, video.camera)
    )
    ours = Counter((c["line"], c["direction"], c["label"]) for c in crossings if first <= c["frame_index"] <= last)
    for key in product(video.camera.lines, DIRECTIONS, (names[number] for number in sorted(labels.declared))):
        yield Compared(video.camera.name, *key, video.name, true[key], ours[key])

"""Part of one video, with what an output holds of it drawn on."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streetgrid.schemas.boxes import Detections
from streetgrid.schemas.classes import ClassList, colours_of
from streetgrid.schemas.fit import Fit
from streetgrid.schemas.observations import Frames
from streetgrid.schemas.records import Video
from streetgrid.schemas.tables import CORNERS
from streetgrid.schemas.video import Probe
from streetgrid.transforms.cameras.clock import clocks_at
from streetgrid.transforms.counting.lines import DIRECTIONS
from streetgrid.transforms.datasets.pictures import video_pictures
from streetgrid.transforms.rendering.draw import Canvas, describe_counts

LEAST_SIDE, MOST_SIDE = 960, 1920  # of a video's longer side: text needs room, and browsers a common size
IDS_SHOWN = 10_000  # an id's last four digits tell apart the objects of one picture
BLUR_HOLD_S = 0.11  # a box also blurs the frames this near, which covers a detector's flicker
OBSERVED_HOLD_S = 0.21  # from one look to the next, for what is too weak or too brief to get rows


@dataclass(frozen=True, eq=False)
class Excerpt:
    """The tables are in order of time. `detections` and `observed` reach beyond `frames`."""

    video: Video
    url: str
    probe: Probe
    usual_size: tuple[int, int]  # of the picture that the camera's shapes were drawn on
    frames: pa.Table
    detections: pa.Table
    observed: Frames  # the detector's own boxes, weak ones too
    tracks: pa.Table | None  # None if this video has not been counted
    crossings: pa.Table | None  # None unless it was counted at the camera's present lines
    blurs: bool
    classes: ClassList

    def still(self) -> np.ndarray:
        """The first frame at the size of the camera's shapes, with a grid to read their points from."""
        _, pixels = next(self._pictures(self.frames[:1], Fit("stretch", *self.usual_size)))
        canvas = Canvas(pixels, self.usual_size)
        canvas.grid()
        canvas.shapes(self.video.camera)
        return pixels

    def annotated(self) -> Iterator[tuple[float, np.ndarray]]:
        scale = np.clip(max(self.usual_size), LEAST_SIDE, MOST_SIDE) / max(self.usual_size)
        width, height = (2 * max(1, round(side * scale / 2)) for side in self.usual_size)
        shown = self.detections if self.tracks is None else self.tracks
        found, indices, names = to_detections(shown, self.classes), shown["frame_index"].to_numpy(), self._names(shown)
        counts = {key: dict.fromkeys(self.classes.names, 0) for key in product(self.video.camera.lines, DIRECTIONS)}
        due = [] if self.crossings is None else self.crossings.to_pylist()[::-1]
        colours = list(colours_of(self.classes.names).values())
        for frame, pixels in self._pictures(self.frames, Fit("stretch", width, height)):
            canvas = Canvas(pixels, (frame["width"], frame["height"]))
            for row in range(*np.searchsorted(indices, [frame["frame_index"], frame["frame_index"] + 1])):
                canvas.box(found.boxes[row], colours[found.classes[row]], names[row])
            while due and due[-1]["time_s"] <= frame["time_s"]:
                crossing = due.pop()
                counts[crossing["line"], crossing["direction"]][crossing["label"]] += 1
            canvas = Canvas(pixels, self.usual_size)
            canvas.shapes(self.video.camera)
            local = clocks_at(self.video.start, frame["time_s"])[0]
            totals = [] if self.crossings is None else [describe_counts(*key, each) for key, each in counts.items()]
            canvas.legend([f"{local:%Y-%m-%d %H:%M:%S}" if local else f"{frame['time_s']:.1f} s", *totals])
            yield frame["time_s"], pixels

    def _pictures(self, frames: pa.Table, fit: Fit) -> Iterator[tuple[dict, np.ndarray]]:
        """Only analysed frames, since nothing on the others could be blurred."""
        rows = {row["frame_index"]: row for row in frames.to_pylist()}
        held = [
            (to_detections(self.detections, self.classes).boxes, self.detections["time_s"].to_numpy(), BLUR_HOLD_S),
            (self.observed.found.boxes, self.observed.times_s[self.observed.frame_of_box], OBSERVED_HOLD_S),
        ]
        for picture in video_pictures(self.url, self.probe, list(rows), fit):
            frame = rows[picture.frame]
            if self.blurs:
                near = (
                    boxes[slice(*times_s.searchsorted([frame["time_s"] - s, frame["time_s"] + s]))]
                    for boxes, times_s, s in held
                )
                Canvas(picture.pixels, picture.size).blur(np.concatenate(list(near)))
            yield frame, picture.pixels

    def _names(self, shown: pa.Table) -> list[str]:
        labels = shown["label"].to_pylist()
        if self.tracks is None:
            return labels
        ids, riders = shown["track_id"].to_numpy() % IDS_SHOWN, shown["rider"].to_pylist()
        return [f"{'rider' if rides else label} {n}" for label, rides, n in zip(labels, riders, ids, strict=True)]


def to_detections(table: pa.Table, classes: ClassList) -> Detections:
    numbers = pc.index_in(table["label"], pa.array(classes.names))
    return Detections.of(np.column_stack([table[name] for name in CORNERS]), table["score"], numbers)

"""A stretch of one video, with what an output holds of it drawn on."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
import pyarrow as pa

from streetgrid.schemas.classes import CLASSES
from streetgrid.schemas.fit import Fit
from streetgrid.schemas.records import Video
from streetgrid.transforms.cameras.clock import clocks_at
from streetgrid.transforms.cameras.file import Camera
from streetgrid.transforms.counting.lines import DIRECTIONS
from streetgrid.transforms.counting.passages import passages
from streetgrid.transforms.pictures import probe_video, video_pictures
from streetgrid.transforms.rendering.draw import Canvas, describe_counts
from streetgrid.transforms.tracking.follow import IDS_PER_CHAIN, to_detections

LEAST_SIDE, MOST_SIDE = 960, 1920  # of a video's longer side: text needs room, and browsers a common size
BLUR_HOLD_S = 0.11  # a box also blurs the frames this near, which covers a detector's flicker


@dataclass(frozen=True, eq=False)
class Stretch:
    """The tables are in order of time. `detections` and `tracks` reach beyond `frames`."""

    video: Video
    url: str
    camera: Camera
    usual_size: tuple[int, int]  # of the picture that the camera's shapes were drawn on
    frames: pa.Table
    detections: pa.Table
    tracks: pa.Table | None  # None if this video has not been counted
    blurs: bool

    def still(self) -> np.ndarray:
        """The first frame at the size of the camera's shapes, with a grid to read their points from."""
        _, pixels = next(self._pictures(self.frames[:1], Fit("stretch", *self.usual_size)))
        canvas = Canvas(pixels, self.usual_size)
        canvas.grid()
        canvas.shapes(self.camera)
        return pixels

    def annotated(self) -> Iterator[tuple[float, np.ndarray]]:
        scale = np.clip(max(self.usual_size), LEAST_SIDE, MOST_SIDE) / max(self.usual_size)
        width, height = (2 * max(1, round(side * scale / 2)) for side in self.usual_size)
        shown = self.detections if self.tracks is None else self.tracks
        found, indices, names = to_detections(shown), shown["frame_index"].to_numpy(), self._names(shown)
        due, counts = self._crossings(), {key: Counter[str]() for key in product(self.camera.lines, DIRECTIONS)}
        for frame, pixels in self._pictures(self.frames, Fit("stretch", width, height)):
            canvas = Canvas(pixels, (frame["width"], frame["height"]))
            for row in range(*np.searchsorted(indices, [frame["frame_index"], frame["frame_index"] + 1])):
                canvas.box(found.boxes[row], found.classes[row], names[row])
            while due and due[-1][0] <= frame["time_s"]:
                _, line, direction, label = due.pop()
                counts[line, direction][label] += 1
            canvas = Canvas(pixels, self.usual_size)
            canvas.shapes(self.camera)
            local = clocks_at(self.video.start, frame["time_s"])[0]
            tallies = [] if self.tracks is None else [describe_counts(*key, each) for key, each in counts.items()]
            canvas.legend([f"{local:%Y-%m-%d %H:%M:%S}" if local else f"{frame['time_s']:.1f} s", *tallies])
            yield frame["time_s"], pixels

    def _pictures(self, frames: pa.Table, fit: Fit) -> Iterator[tuple[dict, np.ndarray]]:
        """Only analysed frames, since nothing on the others could be blurred."""
        rows = {row["frame_index"]: row for row in frames.to_pylist()}
        boxes, times_s = to_detections(self.detections).boxes, self.detections["time_s"].to_numpy()
        for picture in video_pictures(self.url, probe_video(self.url), list(rows), fit):
            frame = rows[picture.frame]
            if self.blurs:
                near = slice(*np.searchsorted(times_s, frame["time_s"] + np.array([-BLUR_HOLD_S, BLUR_HOLD_S])))
                Canvas(picture.pixels, picture.size).blur(boxes[near])
            yield frame, picture.pixels

    def _names(self, shown: pa.Table) -> list[str]:
        labels = [CLASSES[index] for index in to_detections(shown).classes]
        if self.tracks is None:
            return labels
        ids, riders = shown["track_id"].to_numpy() % IDS_PER_CHAIN, shown["rider"].to_pylist()
        return [f"{'rider' if rides else label} {n}" for label, rides, n in zip(labels, riders, ids, strict=True)]

    def _crossings(self) -> list[tuple[float, str, str, str]]:
        """Those from the stretch's start on, latest first."""
        tables, start_s = [] if self.tracks is None else [self.tracks], self.frames["time_s"][0].as_py()
        crossings = [
            (crossing.time_s, line, crossing.direction, passage.label)
            for passage in passages(tables, {self.video.name: 0}, self.camera, self.usual_size)
            for crossing, line in passage.crossings
        ]
        return sorted((each for each in crossings if each[0] >= start_s), reverse=True)

"""A chain's detections to rows of tracks, a block at a time, so that memory does not grow with its length."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streetgrid.schemas.boxes import Detections
from streetgrid.schemas.classes import CLASSES
from streetgrid.schemas.tables import CORNERS, TRACKS
from streetgrid.transforms.tracking.chains import GAP_S
from streetgrid.transforms.tracking.tracker import KIND_OF_CLASS, TWO_WHEELER, Linked, Tracker
from streetgrid.transforms.tracking.verdicts import Ballot, find_riders

IDS_PER_CHAIN = 10**9


class Block(NamedTuple):
    """Some consecutive frames of one video, and all their detections, in order."""

    frames: pa.Table
    detections: pa.Table
    offset_s: float  # of the video, in its chain's time
    end_s: float  # likewise, of the video's end
    period_s: float  # the usual time between its analysed frames


def to_detections(table: pa.Table) -> Detections:
    classes = pc.index_in(table["label"], pa.array(CLASSES))
    return Detections.of(np.column_stack([table[name] for name in CORNERS]), table["score"], classes)


def rows_by_id(ids: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    order = np.argsort(ids, kind="stable")
    distinct, firsts = np.unique(ids[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, firsts[1:]), strict=False)


class Follower:
    """Iterate `tracks`; `covered` then holds the stretches of the chain's time that had footage."""

    def __init__(self, chain_number: int = 0) -> None:
        self.covered: list[list[float]] = []
        self.frames = 0
        self._first_id = chain_number * IDS_PER_CHAIN
        self._tracker, self._last_s = Tracker(), -np.inf
        self._size: np.ndarray | None = None  # of the first frame, to which all boxes are scaled
        self._ballots: dict[int, Ballot] = defaultdict(Ballot)
        self._waiting: deque[tuple[pa.Table, np.ndarray]] = deque()

    def tracks(self, blocks: Iterable[Block]) -> Iterator[pa.Table]:
        """A block's rows wait until all its tracks have their verdict."""
        for block in blocks:
            self._take(block)
            undecided = [each for each in self._tracker.open_ids if not self._ballots[each].is_closed]
            while self._waiting and not np.isin(undecided, self._waiting[0][1]).any():
                yield self._judge(*self._waiting.popleft())
            needed = set(self._tracker.open_ids).union(*(np.unique(ids).tolist() for _, ids in self._waiting))
            for finished in self._ballots.keys() - needed:
                del self._ballots[finished]
        yield from (self._judge(*each) for each in self._waiting)

    def _take(self, block: Block) -> None:
        indices, times_s = block.frames["frame_index"].to_numpy(), block.frames["time_s"].to_numpy() + block.offset_s
        frame_of_row = np.searchsorted(indices, block.detections["frame_index"].to_numpy())
        sizes = np.column_stack([block.frames["width"], block.frames["height"]])
        self._size = sizes[0] if self._size is None else self._size
        found = to_detections(block.detections)
        found = Detections(found.boxes * np.tile(self._size / sizes, 2)[frame_of_row], found.scores, found.classes)

        linked = Linked(np.zeros(len(found), np.int64), np.zeros(len(found)), np.zeros(len(found)))
        riding, bounds = np.zeros(len(found), bool), np.searchsorted(frame_of_row, np.arange(len(indices) + 1)).tolist()
        with_cycles = set(frame_of_row[KIND_OF_CLASS[found.classes] == TWO_WHEELER].tolist())
        for frame, time_s in enumerate(times_s.tolist()):
            self._cover(time_s, block)
            rows = slice(bounds[frame], bounds[frame + 1])
            here = self._tracker.update(time_s, found.boxes[rows], found.scores[rows], found.classes[rows])
            linked.ids[rows], linked.ages_s[rows], linked.speeds[rows] = here
            if frame in with_cycles:
                riding[rows] = find_riders(found[rows], here.speeds)
        for track, members in rows_by_id(linked.ids):
            self._ballots[track].add(found, linked, riding, members)
        self.frames += len(indices)
        table = block.detections
        for name in ("width", "height"):
            table = table.append_column(name, block.frames[name].take(frame_of_row))
        self._waiting.append((table, linked.ids))

    def _cover(self, time_s: float, block: Block) -> None:
        if time_s - self._last_s > max(GAP_S, 2.5 * block.period_s):
            self._tracker.end_all()
            self.covered.append([time_s, time_s])
        self._last_s, self.covered[-1][1] = time_s, max(time_s, min(time_s + block.period_s, block.end_s))

    def _judge(self, table: pa.Table, ids: np.ndarray) -> pa.Table:
        distinct, which = np.unique(ids, return_inverse=True)
        verdicts = np.array([self._ballots[track].verdict() for track in distinct.tolist()], int).reshape(-1, 3)
        is_real, classes, is_rider = verdicts[which].T
        judged = {"label": pa.array(CLASSES).take(classes), "track_id": self._first_id + ids, "rider": is_rider > 0}
        columns = {name: table[name] for name in table.column_names} | judged
        return pa.table({name: columns[name] for name in TRACKS.names}, TRACKS).filter((is_real > 0) & (ids > 0))

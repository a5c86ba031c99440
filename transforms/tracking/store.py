"""Reading a chain's detections, and keeping its tracks, so that only new footage is tracked when a line moves."""

import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from streetgrid.schemas.errors import StreetgridError
from streetgrid.schemas.records import Video
from streetgrid.schemas.tables import DEFAULT_CAMERA, DETECTIONS, TRACKS
from streetgrid.transforms import storage
from streetgrid.transforms.monitor import Monitor
from streetgrid.transforms.output.ledger import STATE, Ledger, SegmentId, partition
from streetgrid.transforms.output.tables import to_parquet
from streetgrid.transforms.tracking.chains import Chain, Clip
from streetgrid.transforms.tracking.follow import Block, Follower

METHOD = 1  # raise it when tracking changes, so that stored tracks are made anew
BLOCK_ROWS = 100_000
_CHAIN_FILE = re.compile(r"([0-9a-f]{20})-(\d+)(?:-\d+\.parquet|\.json)")


class Tracked(NamedTuple):
    """The record that a chain's tracks are whole. It is written after them."""

    parts: int
    frames: int
    covered: list[list[float]]


class TrackStore:
    def __init__(self, output: str) -> None:
        self._output, self._ledger, self._records = output, Ledger(output), f"{output}/{STATE}/chains"

    def clips(self) -> list[Clip]:
        """Every video that has analysed frames."""
        listing = cache(lambda camera: storage.entries(f"{self._output}/detections/{partition(camera)}"))

        def clip(video: Video, segments: list[SegmentId]) -> Clip:
            files = [listing(video.camera).get(f"{segment}.parquet", {}) for segment in segments]
            stamp = repr([METHOD, *((file.get("size"), storage.stamp(file)) for file in files)])
            end_s = max(video.duration_s or 0, self._ledger.commit(segments[-1]).stop_s)
            return Clip(video, tuple(segments), end_s, stamp)

        index = {key: segments for key, segments in self._ledger.index().items() if segments}
        return self._ledger.read_each(lambda key: clip(self._ledger.video(key), index[key]), index)

    def admit(self, chains: Sequence[Chain]) -> list[Chain]:
        """Numbers the chains, and removes the tracks of all others. One that is tracked already keeps its number."""
        digests, held = [chain.digest for chain in chains], set(self._ledger.files("tracks"))
        numbers = {
            found[1]: int(found[2]) for found in map(_CHAIN_FILE.fullmatch, storage.entries(self._records)) if found
        }
        kept = {}
        for chain, digest in zip(chains, digests, strict=True):
            if digest in numbers and held.issuperset(self._parts(numbered := replace(chain, number=numbers[digest]))):
                kept[digest] = numbered
        self.clear(keep={(digest, chain.number) for digest, chain in kept.items()})
        storage.write(f"{self._output}/tracks/{partition(DEFAULT_CAMERA)}/empty.parquet", to_parquet([], TRACKS))
        taken = {chain.number for chain in kept.values()}
        free = (number for number in itertools.count() if number not in taken)
        return [kept.get(d) or replace(chain, number=next(free)) for chain, d in zip(chains, digests, strict=True)]

    def clear(self, keep: set[tuple[str, int]]) -> None:
        for url in (*self._ledger.files(f"{STATE}/chains"), *self._ledger.files("tracks")):  # records first
            if (found := _CHAIN_FILE.match(url.rpartition("/")[2])) and (
                (found[1], int(found[2])) not in keep or url.endswith(storage.PARTIAL)
            ):
                storage.remove(url)

    def track(self, chain: Chain, monitor: Monitor) -> Tracked:
        """Safe to repeat, and quick if it was done before."""
        if storage.info(self._record(chain)):
            monitor.add(frames=(tracked := Tracked(**storage.read_json(self._record(chain)))).frames)
            return tracked
        follower, parts, name = Follower(chain.number), 0, self._name(chain)

        def blocks() -> Iterator[Block]:
            for block in itertools.chain.from_iterable(map(self._blocks, chain.clips)):
                yield block
                monitor.add(frames=len(block.frames))

        for parts, table in enumerate(_gathered(follower.tracks(blocks())), start=1):
            storage.write(self._part(chain.camera, name, parts), to_parquet(table, TRACKS))
        tracked = Tracked(parts, follower.frames, follower.covered)
        storage.write_json(self._record(chain), tracked._asdict())
        return tracked

    def read(self, chain: Chain) -> Iterator[pa.Table]:
        for url in self._parts(chain):
            with _parquet(url) as file:
                yield file.read(use_threads=False)

    def _blocks(self, clip: Clip) -> Iterator[Block]:
        period_s = clip.duration_s / clip.video.length
        for segment in clip.segments:
            urls = [self._ledger.table_url(table, clip.video.camera, segment) for table in ("frames", "detections")]
            with _parquet(urls[0]) as file:
                frames = file.read(["frame_index", "time_s", "width", "height"], use_threads=False)
            period_s = float(np.median(np.diff(frames["time_s"]))) if len(frames) > 1 else period_s
            with _parquet(urls[1]) as file:
                for block in _whole_frames(frames, file.iter_batches(BLOCK_ROWS, use_threads=False)):
                    shown, detections = (table.filter(pc.field("time_s") >= clip.skip_s) for table in block)
                    if len(shown):
                        yield Block(shown, detections, clip.offset_s, clip.offset_s + clip.duration_s, period_s)

    def _name(self, chain: Chain) -> str:
        return f"{chain.digest}-{chain.number}"

    def _record(self, chain: Chain) -> str:
        return f"{self._records}/{self._name(chain)}.json"

    def _part(self, camera: str, name: str, number: int) -> str:
        return f"{self._output}/tracks/{partition(camera)}/{name}-{number:06}.parquet"

    def _parts(self, chain: Chain) -> list[str]:
        name, parts = self._name(chain), storage.read_json(self._record(chain))["parts"]
        return [self._part(chain.camera, name, number + 1) for number in range(parts)]


@contextlib.contextmanager
def _parquet(url: str) -> Iterator[pq.ParquetFile]:
    filesystem, path = storage.resolve(url)
    try:
        with filesystem.open(path) as file:
            yield pq.ParquetFile(file)
    except FileNotFoundError as error:
        raise StreetgridError(f"{url} is missing; repeat streetgrid run, which makes it again") from error
    except (OSError, pa.ArrowInvalid) as error:
        raise storage.StorageError.of("read", url, error) from error


def _whole_frames(frames: pa.Table, batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[pa.Table, pa.Table]]:
    """A batch may end in the middle of a frame, whose rows then wait for the next."""
    indices, done, rest = frames["frame_index"].to_numpy(), 0, DETECTIONS.empty_table()
    for batch in batches:
        if len(rest):
            last = rest["frame_index"][-1].as_py()
            cut, stop = np.searchsorted(rest["frame_index"], last), np.searchsorted(indices, last)
            yield frames[done:stop], rest[:cut]
            done, rest = stop, rest[cut:]
        rest = pa.concat_tables([rest, pa.table(batch).select(DETECTIONS.names).cast(DETECTIONS)])
    yield frames[done:], rest


def _gathered(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """In files of a useful size."""
    held: list[pa.Table] = []
    for table in filter(len, tables):
        held.append(table)
        if sum(map(len, held)) >= BLOCK_ROWS:
            yield pa.concat_tables(held)
            held = []
    if held:
        yield pa.concat_tables(held)

"""The one class through which an output is written."""

import contextlib
import json
import posixpath
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from streetgrid.models.loading import ModelLoader
from streetgrid.schemas.errors import StreetgridError, UsageError
from streetgrid.schemas.observations import RECORD_KEY, Observation
from streetgrid.schemas.records import SegmentRecord, Version, digest_of
from streetgrid.schemas.settings import OF_THE_DETECTOR
from streetgrid.transforms.cameras.placing import Cameras
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.plumbing.monitor import Monitor
from streetgrid.transforms.plumbing.records import find_record, from_fields, read_record, to_json
from streetgrid.transforms.store.catalog import Catalog, Listing, best_cover
from streetgrid.transforms.store.journal import Publisher, remove_empty_folders
from streetgrid.transforms.store.layout import MANIFEST, PRIVATE, PUBLISHED
from streetgrid.transforms.store.lease import Lease
from streetgrid.transforms.store.manifest import Manifest
from streetgrid.transforms.video.listing import Archive


class Output:
    """An output folder, with the settings of one command. `open_output` gives one that may be written to.

    Its private folder holds, for the present generation:

        model/            a copy of the model
        observations/     a file for each segment, below its video's key; never changed
        catalog.json      the videos, as the public tables show them
        pending/          what runs have found of the archive since
        derived/          what was worked out for each window, by digest

    Attributes:
        settings: those of the run, or the stored ones.
        archive: the input, if it was opened for a run.
        model: likewise, the model for `DetectObjects`.
    """

    def __init__(
        self,
        url: str,
        manifest: Manifest,
        stored: Manifest | None = None,
        archive: Archive | None = None,
        model: ModelLoader | None = None,
        on_cluster: bool = False,
    ) -> None:
        self.url, self.manifest, self.stored, self.archive, self.model = url, manifest, stored, archive, model
        self.settings, self.cameras = manifest.settings, Cameras(manifest.cameras(), manifest.settings)
        self.run_id, self.monitor, self.publisher = uuid.uuid4().hex, Monitor(), Publisher(url)
        self.lease = Lease(url, self.run_id, self.monitor, on_cluster)
        self._own = f"{PRIVATE}/{manifest.generation}"
        self.catalog_path, self.observations = manifest.catalog_path, f"{url}/{manifest.observations_path}"
        self._pending, self._derived = f"{url}/{self._own}/pending", f"{url}/{self._own}/derived"

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        """Round each step that writes. It fails unless this command holds the lease."""
        with self.monitor.guard(), self.lease.kept():
            yield

    # The first stage

    def record_listing(self, catalog: Catalog, spent: Sequence[str], listing: Listing) -> None:
        """Begins a run. What a killed one found, as `read_catalog` gives it, is saved first: files change again."""
        if spent:
            storage.write(saved := f"{self._pending}/catalog.json", to_json(catalog))
            storage.remove_all([url for path in spent if (url := f"{self.url}/{path}") != saved])
        storage.write(f"{self._pending}/listing.json", to_json(listing))

    def record_version(self, version: Version) -> None:
        storage.write(f"{self._pending}/versions/{digest_of(version.name)}.json", to_json(version))

    def commit(self, observation: Observation) -> None:
        if observation.planned_by != self.run_id:
            raise UsageError(f"{self.url} takes only the videos that ReadNewVideos has read for it")
        if differences := self.settings.differences(observation.settings, OF_THE_DETECTOR):
            raise UsageError(f"{self.url} takes no rows with another {differences[0]}; use DetectObjects(output)")
        self.write_observation(observation.video.version.key, observation.record, observation.parquet)

    def write_observation(self, key: str, record: SegmentRecord, parquet: bytes) -> None:
        storage.write(f"{self.observations}/{record.path(key)}", parquet)

    def read_observation(self, key: str, record: SegmentRecord) -> bytes:
        return storage.read(f"{self.observations}/{record.path(key)}")

    def read_segments(self, known: Catalog | None = None) -> dict[str, tuple[SegmentRecord, ...]]:
        """All that are committed, by key. The files of those that a catalog knows are not opened."""
        return self._read_segments(storage.names(self.observations), known or Catalog())

    def segments_of(self, key: str) -> tuple[SegmentRecord, ...]:
        """Those of a video that are committed."""
        paths = [f"{key}/{name}" for name in storage.names(f"{self.observations}/{key}")]
        return self._read_segments(paths, Catalog()).get(key, ())

    # The catalog

    def read_catalog(self) -> tuple[Catalog, list[str]]:
        """The catalog with all that runs have committed since it was published, and the pending files that say so.

        A segment whose file has been deleted stays in it, so that its rows do.
        """
        pending = [name for name in storage.names(self._pending) if name.endswith(".json")]
        base = f"{self._pending}/catalog.json" if "catalog.json" in pending else f"{self.url}/{self.catalog_path}"
        catalog = find_record(Catalog, base) or Catalog()
        segments = self.read_segments(catalog)
        for key, known in catalog.segments.items():
            if known != segments.get(key) and _length(known) > _length(segments.get(key, ())):
                segments[key] = known
        urls = [f"{self._pending}/{name}" for name in pending if name.startswith("versions/")]
        versions = storage.each_of(partial(read_record, Version), urls)
        listing = read_record(Listing, f"{self._pending}/listing.json") if "listing.json" in pending else None
        spent = [f"{self._own}/pending/{name}" for name in pending]
        return replace(catalog, segments=segments).updated(versions, listing), spent

    def _read_segments(self, paths: Iterable[str], catalog: Catalog) -> dict[str, tuple[SegmentRecord, ...]]:
        paths = [path for path in paths if path.endswith(".parquet")]
        records = {each.path(key): each for key, segments in catalog.segments.items() for each in segments}
        new = [path for path in paths if path not in records]
        records |= zip(new, storage.each_of(_read_footer, [f"{self.observations}/{path}" for path in new]), strict=True)
        by_key = defaultdict(list)
        for path in paths:
            by_key[posixpath.dirname(path)].append(records[path])
        return {key: best_cover(segments) for key, segments in by_key.items()}

    # The second stage

    def derived_names(self) -> set[str]:
        return set(storage.names(self._derived))

    def derived_url(self, name: str) -> str:
        return f"{self._derived}/{name}"

    def sweep(self, catalog: Catalog, derived: Iterable[str], published: Iterable[str]) -> None:
        """After publishing, removes each private file that nothing needs any more."""
        needed = {PUBLISHED, f"{PRIVATE}/lease", f"{PRIVATE}/heartbeat", *published}
        needed.update(f"{self._own}/derived/{name}" for name in derived)
        for key, segments in catalog.segments.items():
            needed.update(f"{self._own}/observations/{segment.path(key)}" for segment in segments)
        held = [f"{PRIVATE}/{name}" for name in storage.names(f"{self.url}/{PRIVATE}")]
        spent = [path for path in held if path not in needed and not path.startswith(f"{self._own}/model/")]
        spent += [path for path in held if path.startswith(f"{self._own}/model/") and path.endswith(storage.PARTIAL)]
        spent += [n for n in storage.entries(self.url) if n.startswith(f"{MANIFEST}.") and n.endswith(storage.PARTIAL)]
        storage.remove_all([f"{self.url}/{path}" for path in spent])
        remove_empty_folders(self.url, spent)


@contextlib.contextmanager
def working_on(output: Output | None) -> Iterator[Monitor]:
    """For a step that may or may not be part of a job on an output. It gives the monitor to tell of progress."""
    with output.working() if output else contextlib.nullcontext():
        yield output.monitor if output else Monitor()


def _length(segments: Iterable[SegmentRecord]) -> int:
    return sum(segment.stop - segment.start for segment in segments)


def _read_footer(url: str) -> SegmentRecord:
    try:
        fields = json.loads(pq.read_metadata(pa.BufferReader(storage.read(url))).metadata[RECORD_KEY.encode()])
    except (pa.ArrowException, OSError, KeyError) as error:
        raise StreetgridError(f"{url} is damaged: {error}; delete it, and its frames are analysed again") from error
    return from_fields(SegmentRecord, fields, url)

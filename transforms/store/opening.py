"""Opening an output, with every check that keeps unlike rows out of it and its own rows in."""

import contextlib
import logging
import uuid
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from streetgrid.models.catalog import SHIPPED, open_model
from streetgrid.models.devices import choose_device
from streetgrid.models.loading import ModelLoader, choose_settings
from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.settings import Settings
from streetgrid.schemas.tables import DEFAULT_CAMERA, PARTITIONED, WHOLE
from streetgrid.transforms.cameras.placing import Cameras
from streetgrid.transforms.observing.options import checked_options
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.plumbing.records import find_record
from streetgrid.transforms.store.catalog import Catalog
from streetgrid.transforms.store.journal import Published, Publisher
from streetgrid.transforms.store.layout import PRIVATE, partition, published_url
from streetgrid.transforms.store.lease import Busy
from streetgrid.transforms.store.manifest import Manifest, manifest_of_run, read_manifest, write_manifest
from streetgrid.transforms.store.migration import migrate, read_old_catalog
from streetgrid.transforms.store.model_copy import find_model, keep_model
from streetgrid.transforms.store.moved import check_moved, is_same_root
from streetgrid.transforms.store.output import Output
from streetgrid.transforms.video.listing import Archive
from streetgrid.transforms.windows.tables import to_parquet

_AFRESH = "choose another --output, or replace it with --overwrite"

log = logging.getLogger(__name__)


@contextlib.contextmanager
def open_output(output: storage.Location, input: storage.Location, **options: Any) -> Iterator[Output]:
    """Opens an output for a pipeline of your own to add to, and holds its lease until the block ends.

    Args:
        output: a new folder, or an output.
        input: a video, a folder or a glob.
        **options: `model`, `cameras`, `overwrite`, `moved`, `device`, and the settings, all as for `run`.
            `on_cluster=True` lets workers on other machines keep the lease.

    Raises:
        UsageError: if the output was made from another archive, or with other settings.
    """
    with writing(for_run(output, input, **options)) as opened:
        yield opened


def for_run(
    output: storage.Location,
    input: storage.Location,
    *,
    model: storage.Location | None = None,
    cameras: storage.Location | None = None,
    overwrite: bool = False,
    moved: bool = False,
    device: str = "auto",
    threads: int | None = None,
    is_here: bool = False,
    on_cluster: bool = False,
    **settings: Any,
) -> Output:
    """What the output would be for a run, or a refusal. Nothing is written until `writing`.

    Args:
        threads: that detect in each process, if not one for each of its cores.
        is_here: whether the workers are on this machine, whose device can then be chosen at once.
    """
    url, given = storage.canonical(output), checked_options(settings)
    archive, stored = Archive.of(storage.canonical(input)), read_manifest(url)
    has_rows = stored is not None and _has_rows(url, stored)
    has_moved = stored is not None and not is_same_root(stored.root, archive.root)
    kept = stored if stored and not overwrite and (has_rows or not has_moved) else None
    name, place = find_model(url, kept, model)
    opened = open_model(place)
    device = choose_device(device, opened.supports_cuda) if is_here else device
    chosen = choose_settings(name, opened, given if kept else _with_pace(given), kept.settings if kept else None)
    manifest = replace(kept, root=archive.root, settings=chosen) if kept else Manifest(archive.root, chosen, "")
    manifest = manifest.with_cameras(None if cameras is None else storage.canonical(cameras), for_run=True)
    archive = replace(archive, time_patterns=Cameras(manifest.cameras(), chosen).time_patterns)
    next(archive.videos(url))

    is_alike = stored is not None and not stored.settings.differences(chosen)
    if stored and has_rows:
        if has_moved and not moved:
            advice = "add --moved if that archive has moved here, or choose another --output"
            raise UsageError(f"{url} holds rows of {stored.root}, not of {archive.root}; {advice}")
        if not overwrite and not is_alike:
            raise UsageError(f"{url} was made with {_describe(stored, chosen)}, {_AFRESH}")
        if not overwrite and has_moved:
            check_moved(url, stored_catalog(Output(url, stored, stored)), archive)
    # An --overwrite that was interrupted carries on, like any other run.
    is_resumed = stored and is_alike and not has_moved and not _is_finished(url, stored)
    generation = stored.generation if stored and (is_resumed or (kept and is_alike)) else uuid.uuid4().hex[:12]
    loader = ModelLoader(place, chosen, device, threads)
    return Output(url, replace(manifest, generation=generation), stored, archive, loader, on_cluster)


def _with_pace(given: dict[str, Any]) -> dict[str, Any]:
    """A new output's rows come from tracks, unless they are too far apart for tracks to improve them."""
    return {"per_frame": given.get("fps", 1) < 1 and "detect_fps" not in given} | given


def for_deriving(output: storage.Location, cameras: storage.Location | None = None, on_cluster: bool = False) -> Output:
    """A run's output, to read, or to make tables of with no video."""
    stored = manifest_of_run(url := storage.canonical(output))
    manifest = stored.with_cameras(None if cameras is None else storage.canonical(cameras), for_run=False)
    return Output(url, manifest, stored, on_cluster=on_cluster)


@contextlib.contextmanager
def writing(output: Output, counting: bool = False, outlives_command: bool = False) -> Iterator[Output]:
    """Takes the lease, and makes the output ready: finished, migrated, and free of files that would be harmed."""
    with output.lease.held(outlives_command):
        if read_manifest(output.url) != output.stored:  # another command has come and gone since the checks
            raise Busy(output.url)
        output.publisher.finish()
        output.publisher.respell_folders(output.publisher.read().files)
        if output.stored and output.stored.format_version == 1:
            migrate(output, output.stored)
        elif output.stored:
            _check_records(output)
        output.publisher.check_ownership(counting)
        if output.stored and (output.archive or output.stored.format_version == 1):
            write_manifest(output.url, output.manifest if output.archive else output.stored)
        if output.archive:
            _begin_run(output)
        yield output


def stored_catalog(output: Output) -> Catalog:
    """The videos of an output in any format. It needs no lease."""
    if output.stored and output.stored.format_version == 1 and not output.lease.is_held:
        return read_old_catalog(output.url, output.stored)
    return output.read_catalog()[0]


def published_catalog(output: Output) -> Catalog:
    """The videos as the public tables show them, whatever an unfinished run has found since."""
    if output.manifest.format_version == 1:
        return read_old_catalog(output.url, output.manifest)
    return find_record(Catalog, published_url(output.url, output.catalog_path)) or Catalog()


def placeholders(tables: list[str]) -> dict[str, bytes]:
    """DuckDB fails on a glob that matches nothing, and reads `camera` as a number if every partition looks like one."""
    return {
        f"{table}/{partition(DEFAULT_CAMERA)}/empty.parquet": to_parquet([], PARTITIONED[table]) for table in tables
    }


def _begin_run(output: Output) -> None:
    assert output.model
    if not output.stored:
        write_manifest(output.url, output.manifest)
    keep_model(output.url, output.manifest, output.model.place)
    published = output.publisher.read()
    if not published.files:
        whole = {f"{name}/{name}.parquet": to_parquet([], schema) for name, schema in WHOLE.items()}
        files = dict[str, str]()
        for path, content in (placeholders(["detections", "frames"]) | whole).items():
            files |= output.publisher.stage(path, content)
        output.publisher.commit(Published(files))
    elif output.stored and output.stored.generation != output.manifest.generation and _holds_rows(published):
        log.info("Starting afresh. When this run ends, it replaces all rows in %s, also of deleted footage", output.url)


def _holds_rows(published: Published) -> bool:
    return any(path.startswith("frames/") and not path.endswith("/empty.parquet") for path in published.files)


def _has_rows(url: str, stored: Manifest) -> bool:
    tables = (name for name in storage.names(f"{url}/frames") if not name.endswith("/empty.parquet"))
    return any(tables) or storage.holds_any(f"{url}/{PRIVATE}/{stored.generation}/observations", ".parquet")


def _is_finished(url: str, stored: Manifest) -> bool:
    return stored.format_version == 1 or Publisher(url).read().generation == stored.generation


def _check_records(output: Output) -> None:
    """Without them, the rows of footage that has gone would be taken for leftovers."""
    files, catalog = output.publisher.read().files, output.catalog_path
    has_lost_all = not files and storage.holds_any(f"{output.url}/frames", ".parquet")
    if has_lost_all or (catalog in files and not storage.info(f"{output.url}/{catalog}")):
        raise UsageError(f"{output.url} has lost its records in {PRIVATE}; restore them, or choose another --output")


def _describe(stored: Manifest, now: Settings) -> str:
    def spell(value: object) -> str:
        return {"None": "unset", "False": "off", "True": "on"}.get(str(value), str(value))

    before = stored.settings
    if before.model_digest == now.model_digest:
        keys = before.differences(now)
        named = (f"--{k.replace('_', '-')} {spell(getattr(before, k))} (now {spell(getattr(now, k))})" for k in keys)
        return f"{', '.join(named)}; leave out what differs"
    if before.model != now.model:
        return f"--model {before.model} (now {now.model}); leave out what differs"
    step = " (the changelog says where to get them)" if stored.format_version == 1 and now.model in SHIPPED else ""
    return f"--model {before.model} (now other weights); give the earlier weights as --model{step}"

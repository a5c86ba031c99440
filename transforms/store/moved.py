"""Whether an archive in a new place is the one that an output was made from."""

from posixpath import basename

from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.records import Version, VideoFile
from streetgrid.transforms.observing.planning import probe_file
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.plumbing.names import composed, folded
from streetgrid.transforms.store.catalog import Catalog
from streetgrid.transforms.store.identity import begins_alike
from streetgrid.transforms.store.migration import is_from_format_1
from streetgrid.transforms.video.listing import Archive

SPOT_CHECKS = 5  # of the files whose sizes give no cause for doubt


def is_same_root(old: str, new: str) -> bool:
    """Tells whether two paths are one folder, though their letter case or Unicode form may differ."""
    if old == new or folded(old) != folded(new):
        return old == new
    if not (entry := storage.info(old)):
        return composed(old) == composed(new)
    return "ino" in entry and entry["ino"] == (storage.info(new) or {}).get("ino")


def check_moved(output: str, catalog: Catalog, archive: Archive) -> None:
    """Recorders reuse names, so another day's files can pass for these by all but their content."""
    versions = {n: e.latest for n, e in catalog.entries.items() if e.present and e.latest.key}
    files = list(archive.videos(output))
    fingerprints = {(basename(version.name), version.fingerprint) for version in versions.values()}
    is_proven = not versions or any((basename(file.name), file.fingerprint) in fingerprints for file in files)

    def probed(file: VideoFile) -> Version:
        return probe_file(file, archive.root, None, None)[0]

    in_any_form = {composed(name): version for name, version in versions.items()}
    namesakes = [(f, old) for f in files if (old := versions.get(f.name) or in_any_form.get(composed(f.name)))]
    changed = [
        (file, old) for file, old in namesakes if file.fingerprint != old.fingerprint and not is_from_format_1(old)
    ]
    same_size = [(file, old) for file, old in changed if file.size == old.size]
    resized = [(file, old) for file, old in changed if file.size != old.size]
    for file, old in (*resized, *same_size[:: len(same_size) // SPOT_CHECKS + 1]):
        if (new := probed(file)).key and not begins_alike(old, new):
            raise UsageError(
                f"{file.url} is other footage than the {file.name} in {output}, so this is not that archive; "
                "choose another --output"
            )
        is_proven |= bool(new.key)
    sizes, contents = ({getattr(each, key) for each in versions.values()} for key in ("size", "content"))
    renamed = [file for file in files if file.size in sizes][:SPOT_CHECKS]
    if not (is_proven or any(probed(file).content in contents for file in renamed)):
        raise UsageError(
            f"no video in {archive.root} can be told to be one of those in {output}; copy the archive with its "
            "times of change (rsync -a), or choose another --output"
        )

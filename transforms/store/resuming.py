"""What a run into an output still has to do."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from streetgrid.schemas.labels import Labels
from streetgrid.schemas.observations import read_frames
from streetgrid.schemas.records import SegmentRecord, Version, VideoFile, uncovered
from streetgrid.schemas.video import Probe
from streetgrid.transforms.observing.planning import VideoTask, labelled_frames
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.plumbing.names import folded, is_system_path
from streetgrid.transforms.store.catalog import Catalog, Listing
from streetgrid.transforms.store.migration import is_from_format_1
from streetgrid.transforms.store.output import Output
from streetgrid.transforms.video.analysed import is_read_alike
from streetgrid.transforms.video.clocks import needs_retiming
from streetgrid.transforms.video.listing import SNAPSHOT_EXTENSIONS, VIDEO_EXTENSIONS, Archive


def list_new_videos(output: Output, labelled: Collection[str]) -> list[VideoTask]:
    """Records which videos have left the archive, and returns a task for each that is new, changed or unfinished.

    Args:
        labelled: the names of the videos that have labels, whose tasks are to check for newly labelled frames.
    """
    assert output.archive
    large = Counter[str]()
    listed = list(output.archive.files(output.url, large))
    files, root = {file.name: file for file in listed if file}, output.archive.root
    catalog, spent = output.read_catalog()
    unlisted = [name for name in catalog.entries if name not in files]
    absent = _absent(output.archive, unlisted, files.values())
    output.record_listing(catalog, spent, Listing(absent, len(listed) - len(files), dict(large.most_common())))

    gone, stored = set(absent), set(storage.names(output.observations))
    known = {name: _known_version(catalog, file, stored) for name, file in files.items()}
    old = (entry.shown for entry in catalog.entries.values() if entry.shown.is_outdated)
    unprobed = {(None if each.name in gone else each.name, each.fingerprint): each for each in old}
    is_any_overruled = any(camera.trust == "rate" for camera in output.cameras.listed)
    doubtful = [
        name
        for name, version in known.items()
        if not version or not version.states_rate or version.given_trust or is_any_overruled or name in labelled
    ]
    names = [*files, *unlisted] if doubtful else []  # a camera's name may depend on any of the others
    cameras, tasks = catalog.camera_names(names, root, output.cameras), []
    for name in doubtful:
        version, file = known[name], files[name]
        if version and needs_retiming(version, output.cameras.named(cameras[name])):
            version = None
        if not version or name in labelled:
            twin = unprobed.get((name, file.fingerprint)) or unprobed.get((None, file.fingerprint))
            tasks.append(VideoTask(file, root, cameras[name], known=version or twin))
    return tasks


def _absent(archive: Archive, unlisted: Sequence[str], listed: Collection[VideoFile]) -> tuple[str, ...]:
    """Returns the unlisted videos that have left the archive. An input may also just not name them."""
    is_partial, usual = archive.file or archive.pattern, (*VIDEO_EXTENSIONS, *SNAPSHOT_EXTENSIONS)
    unsure = [name for name in unlisted if is_partial or not name.lower().endswith(usual)]
    if not unsure:
        return tuple(unlisted)
    # Some disks still find a listed file by its old spelling.
    seen = {(folded(file.name), file.size, file.stamp) for file in listed}
    there = dict(zip(unsure, storage.each_of(storage.info, [f"{archive.root}/{name}" for name in unsure]), strict=True))
    return tuple(
        name
        for name in unlisted
        if not (entry := there.get(name))
        or is_system_path(name)
        or (folded(name), entry.get("size"), storage.stamp(entry)) in seen
    )


def _known_version(catalog: Catalog, file: VideoFile, stored: set[str]) -> Version | None:
    """The catalog's, if the file is as it was then, and all of it has been observed."""
    version = catalog.entries[file.name].latest if file.name in catalog.entries else None
    if not version or version.fingerprint != file.fingerprint or version.is_outdated:
        return None
    is_there = all(segment.path(version.key) in stored for segment in catalog.segments_of(version))
    return version if is_there and catalog.is_complete(version) else None


def is_done(output: Output, known: Version | None, labels: Labels | None) -> bool:
    """Whether a task's file needs no probe, as its labels ask for nothing new."""
    if not known or known.is_outdated:
        return False
    return not _newly_labelled(output, known.key, output.segments_of(known.key), labels)


def missing_frames(
    output: Output, version: Version, probe: Probe | None, known: Version | None, labels: Labels | None
) -> tuple[list[tuple[int, int]], dict[tuple[int, int], tuple[int, ...]]]:
    """Records a probed version, and says what of it is to be observed.

    Returns:
        The ranges of frames that no segment covers. And those of the segments that must be observed again for their
        labels, each with its labelled frames, old and new.
    """
    if probe and known and known.is_outdated and _has_same_observations(known, probe):
        for segment in set(output.segments_of(known.key)).difference(output.segments_of(version.key)):
            output.write_observation(version.key, segment, output.read_observation(known.key, segment))
        if known.name != version.name:  # now that its content is known, it can be seen to have moved
            output.record_version(replace(version, name=known.name, root=known.root, problems=()))
    output.record_version(version)
    segments = [each for each in output.segments_of(version.key) if not each.is_cut_short] if version.key else []
    return uncovered(segments, version.length), _newly_labelled(output, version.key, segments, labels)


def _has_same_observations(old: Version, probe: Probe) -> bool:
    """Returns whether what an earlier release observed in an unchanged file may be kept, under the probe's key."""
    return (is_from_format_1(old) or old.content == probe.content) and is_read_alike(old, probe)


def _newly_labelled(
    output: Output, key: str, segments: Sequence[SegmentRecord], labels: Labels | None
) -> dict[tuple[int, int], tuple[int, ...]]:
    again = {}
    for segment in segments:
        if wanted := labelled_frames(labels, segment.start, segment.stop):
            frames = read_frames(output.read_observation(key, segment))
            if (is_labelled := frames.labelled | np.isin(frames.indices, wanted)).sum() > segment.labelled:
                again[segment.start, segment.stop] = tuple(frames.indices[is_labelled].tolist())
    return again

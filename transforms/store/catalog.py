"""The catalog: every video that an output knows, and which of its versions has the rows."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

from streetgrid.schemas.records import Problem, SegmentRecord, Version, Video, is_damaged, uncovered
from streetgrid.transforms.cameras.naming import name_cameras
from streetgrid.transforms.cameras.placing import Cameras, HeaderOf
from streetgrid.transforms.plumbing.names import composed, is_system_path
from streetgrid.transforms.store.identity import begins_alike, find_moves, mark_copies
from streetgrid.transforms.store.layout import MAX_NAME_BYTES, partition


@dataclass(frozen=True)
class Entry:
    latest: Version  # what the file held when it was last probed
    earlier: Version | None = None  # which keeps the rows until the latest can replace it
    present: bool = True
    folder_camera: str | None = None  # the name that its path gave it, which later files don't change
    is_remuxed: bool = False  # whether it came as another container for a video that was there before

    @property
    def shown(self) -> Version:
        return self.earlier or self.latest


@dataclass(frozen=True)
class Listing:
    """What a run's look at the archive found, apart from new versions."""

    absent: tuple[str, ...] = ()
    passed_over: int = 0
    large_passed_over: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Catalog:
    entries: dict[str, Entry] = field(default_factory=dict)  # by name
    segments: dict[str, tuple[SegmentRecord, ...]] = field(default_factory=dict)  # by key, in order
    passed_over: int = 0  # other files and folders of the archive
    large_passed_over: dict[str, int] = field(default_factory=dict)  # how many of those are large, by extension

    def segments_of(self, version: Version) -> tuple[SegmentRecord, ...]:
        return self.segments.get(version.key, ())

    def is_complete(self, version: Version) -> bool:
        return bool(version.key) and not uncovered(self.segments_of(version), version.length)

    def updated(self, versions: Iterable[Version], listing: Listing | None) -> "Catalog":
        """With what a run has found. `segments` must already hold what it has observed."""
        entries, arrived = dict(self.entries), set()
        sizes = {each.latest.content: each.latest.size for each in entries.values() if self._frames(each.latest)}
        for version in versions:
            old = entries.get(version.name, Entry(version))
            if version.name not in entries or old.latest.content != version.content:
                arrived.add(version.name)
                old = replace(old, is_remuxed=sizes.get(version.content, version.size) != version.size)
            entries[version.name] = replace(old, latest=version, earlier=self._settled(old).shown)
        absent = set(listing.absent) if listing else {name for name, entry in entries.items() if not entry.present}
        entries = {
            name: entry if entry.present == (name not in absent) else replace(entry, present=not entry.present)
            for name, entry in entries.items()
        }
        settled = {name: self._settled(entry) for name, entry in sorted(self._after_moves(entries, arrived).items())}
        kept = {name: entry for name, entry in settled.items() if entry.present or self._frames(entry.shown)}
        seen = listing or self
        updated = replace(self, entries=kept, passed_over=seen.passed_over, large_passed_over=seen.large_passed_over)
        return updated.without(())

    def without(self, names: Collection[str]) -> "Catalog":
        """Also drops the segments that no video needs."""
        entries = {name: entry for name, entry in self.entries.items() if name not in names}
        keys = {version.key for entry in entries.values() for version in (entry.latest, entry.shown)}
        return replace(
            self, entries=entries, segments={k: self.segments[k] for k in sorted(keys & self.segments.keys())}
        )

    def camera_names(self, names: Iterable[str], root: str, cameras: Cameras) -> dict[str, str]:
        earlier = {name: entry.folder_camera for name, entry in self.entries.items() if entry.folder_camera}
        return name_cameras(names, root, cameras.index, earlier)

    def placed(self, root: str, cameras: Cameras, header_of: HeaderOf) -> tuple["Catalog", list[Video]]:
        """Each video on its camera and its clock, and the catalog with the names that this gave.

        Args:
            header_of: for a recording's earlier chapters that are not in the catalog.
        """

        def known_header(name: str) -> tuple[str | None, float] | None:
            version = self.entries[name].shown if name in self.entries else None
            return (version.created, version.duration_s) if version and version.duration_s else header_of(name)

        entries, videos = dict(self.entries), []
        for name, camera in self.camera_names(entries, root, cameras).items():
            entry = entries[name]
            if entry.folder_camera != camera and not cameras.index.claimant(name):
                entries[name] = replace(entry, folder_camera=camera)
            videos.append(self._with_rows(cameras.place(entry.shown, camera, known_header), entry))
        remuxed = {name for name, entry in entries.items() if entry.is_remuxed}
        return replace(self, entries=entries), mark_copies(videos, remuxed)

    def _with_rows(self, video: Video, entry: Entry) -> Video:
        notes, segments = video.notes, self.segments_of(entry.shown)
        if entry.earlier:
            message = "the file has changed, and gives less than before, so its earlier rows are kept"
            notes += (*entry.latest.problems, Problem(video.name, "probe", message))
        if not entry.present and is_system_path(video.name):
            message = "it lies in a snapshot or a bin, so its rows may repeat others; streetgrid forget removes them"
            notes += (Problem(video.name, "copy", message),)
        if len(partition(video.camera.name).encode()) > MAX_NAME_BYTES:
            message = "its camera's name is too long for a folder; give it a shorter one in a cameras file"
            notes, segments = (*notes, Problem(video.name, "cameras", message)), ()
        return replace(video, segments=segments, notes=notes, present=entry.present)

    def _after_moves(self, entries: dict[str, Entry], arrived: set[str]) -> dict[str, Entry]:
        """Footage that has moved takes its rows along, as the earlier version of its new name."""
        gone = {name: entry.shown for name, entry in entries.items() if entry.shown.content != entry.latest.content}
        gone |= {name: self._settled(entry).shown for name, entry in entries.items() if not entry.present}
        here = [entry.latest for entry in entries.values() if entry.present and entry.latest.key]
        new, old = ([each for each in here if (each.name in arrived) == is_new] for is_new in (True, False))
        moves = find_moves(list(gone.values()), new, old)
        entries = entries | {name: replace(entries[name], earlier=None) for name in moves}
        for source, target in moves.items():
            if target in arrived:
                entries[target] = replace(entries[target], earlier=_renamed(gone[source], entries[target].latest))
                if composed(source) == composed(target):  # its folder is the same, so its camera keeps its name
                    entries[target] = replace(entries[target], folder_camera=entries[source].folder_camera)
        return {name: entry for name, entry in entries.items() if entry.present or name not in moves}

    def _settled(self, entry: Entry) -> Entry:
        """Without its earlier version, once the latest may replace that."""
        if not entry.earlier:
            return entry
        old, new = entry.earlier, entry.latest
        old_frames, new_frames = self._frames(old), self._frames(new)
        if old.key == new.key or not old_frames:
            return replace(entry, earlier=None)
        if not new_frames or not (self.is_complete(new) or (new_frames > old_frames and not self.is_complete(old))):
            return entry
        # Other footage under an old name replaces its rows. What is left of the same footage must not.
        was_harmed, is_harmed = (is_damaged(each, self.segments_of(each)) for each in (old, new))
        is_the_same = begins_alike(old, new) or (is_harmed and (old.size == new.size or not old.marks))
        is_worse = (new_frames, not is_harmed) < (old_frames, not was_harmed)
        return entry if is_the_same and is_worse and old.content != new.content else replace(entry, earlier=None)

    def _frames(self, version: Version) -> int:
        return sum(segment.frames for segment in self.segments_of(version))


def _renamed(version: Version, like: Version) -> Version:
    problems = tuple(replace(problem, video=like.name) for problem in version.problems)
    return replace(version, name=like.name, root=like.root, problems=problems)


def best_cover(segments: Sequence[SegmentRecord]) -> tuple[SegmentRecord, ...]:
    """Of segments that may overlap, those in order that cover the most frames, and then the most labelled ones."""
    best: dict[int, tuple[tuple[int, int], tuple[SegmentRecord, ...]]] = {0: ((0, 0), ())}  # by where they stop
    for segment in sorted(segments, key=lambda segment: (segment.stop, segment.start)):
        (frames, labelled), before = best[next(stop for stop in reversed(best) if stop <= segment.start)]
        with_it = ((frames + segment.stop - segment.start, labelled + segment.labelled), (*before, segment))
        best[segment.stop] = max(best[next(reversed(best))], with_it, key=lambda option: option[0])
    return best[next(reversed(best))][1]

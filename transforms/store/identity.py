"""Which files are the same footage: moved, copied, put in another container, grown or cut short."""

import contextlib
import posixpath
import re
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import islice

from streetgrid.schemas.records import Problem, Version, Video
from streetgrid.transforms.cameras.layouts import time_in_path
from streetgrid.transforms.cameras.lengths import length_in_name
from streetgrid.transforms.cameras.spellings import Ambiguous
from streetgrid.transforms.plumbing.names import composed

SURE_MARKS = 6  # 32 packets: with fewer in common, a longer file is the same footage only under the same name
MOST_TRIED = 100  # of the files that begin alike, such as a recorder's black ones


def begins_alike(one: Version, other: Version) -> bool:
    return bool(one.marks) and one.marks[:1] == other.marks[:1]


def find_moves(gone: Sequence[Version], arrived: Sequence[Version], stayed: Sequence[Version]) -> dict[str, str]:
    """Where footage that has left its file is now: from its old name to its new one.

    Args:
        gone: versions whose files are absent, or hold something else.
        arrived: those that are new under their names.
        stayed: the rest of the archive, in which a copy may have been made before the original left.
    """
    by_name, by_mark, moves = defaultdict(list), defaultdict(list), dict[str, str]()
    for version in filter(lambda version: version.marks, gone):
        by_name[version.content, _stem(version)].append(version)
        by_mark[version.marks[0]].append(version)
    waiting = [version for version in arrived if version.marks and version.marks[0] in by_mark]
    for candidates_of in (lambda new: by_name[new.content, _stem(new)], lambda new: by_mark[new.marks[0]]):
        taken = set(moves.values())
        for new in (version for version in waiting if version.name not in taken):
            free = islice((old for old in candidates_of(new) if old.name not in moves), MOST_TRIED)
            ranked = sorted(free, key=lambda old: (old.content != new.content, old.fingerprint != new.fingerprint))
            if old := next((old for old in ranked if old.name != new.name and _has_moved(old, new)), None):
                moves[old.name] = new.name
    for copy in (version for version in stayed if version.marks and version.marks[0] in by_mark):
        for old in by_name[copy.content, _stem(copy)][:MOST_TRIED]:
            if not _tell_other_times(old, copy):
                moves.setdefault(old.name, copy.name)
    return moves


def mark_copies(videos: Sequence[Video], remuxed: Container[str] = ()) -> list[Video]:
    """Leaves the rows of one camera's footage to one video, where several hold it.

    Files with the same pictures are different footage if they state different starts: a dead camera's hours are all
    alike. So are files that state none, and whose names give no sign of a copy, though that is noted.

    Args:
        remuxed: the videos that came into the archive as another container for one that had its rows already.
    """
    alike = defaultdict(list)
    for video in videos:
        alike[video.camera.name, video.version.content if video.frames else video.name].append(video)
    marked = (video for group in alike.values() for video in _with_copies(group, remuxed))
    return sorted(marked, key=lambda video: video.name)


def _with_copies(videos: list[Video], remuxed: Container[str]) -> Iterator[Video]:
    def start_of(video: Video) -> datetime | None:
        return video.start.recorded_at or video.start.local_time

    def rank(video: Video) -> tuple:
        # A name with an end goes first, as it may show the clock to be wrong, which a plainer copy would hide.
        has_end = length_in_name(f"{video.version.root}/{video.name}") is not None
        return not start_of(video), not video.present, not has_end, video.name in remuxed, len(video.name), video.name

    if len(videos) > 1:
        videos.sort(key=rank)
    first, originals = videos[0], dict[object, Video]()
    for video in videos:
        start, stem = start_of(video), _stem(video.version)
        original = originals.get(start or stem)
        if not (original or start or video is first) and (
            start_of(first) or video.name in remuxed or not video.present
        ):
            original = first if video.version.size != first.version.size else None
        if original:
            note = Problem(video.name, "copy", f"it is a copy of {original.name}, so only that one has rows")
            yield replace(video, segments=(), notes=(note,), is_copy=True)
            continue
        originals |= {start: video, stem: video}
        if not start and video is not first:
            message = f"it has the same pictures as {first.name}; if it is a copy, delete it and run streetgrid forget"
            video = replace(video, notes=(*video.notes, Problem(video.name, "copy", message)))
        yield video


def _has_moved(old: Version, new: Version) -> bool:
    if old.fingerprint != new.fingerprint and _tell_other_times(old, new):
        return False
    shared = min(len(old.marks), len(new.marks))
    whole = max(1, shared - bool(old.problems or new.problems))  # a cut may run through the last packet
    continues = old.marks[:whole] == new.marks[:whole] and (shared >= SURE_MARKS or _stem(old) == _stem(new))
    return old.content == new.content or continues


def _tell_other_times(one: Version, other: Version) -> bool:
    with contextlib.suppress(Ambiguous):
        first, second = (time_in_path(f"{each.root}/{each.name}") for each in (one, other))
        return bool(first and second and first != second)
    return False


def _stem(version: Version) -> str:
    """Its file's name, less the extension and what a file manager adds to a copy's."""
    stem = posixpath.splitext(posixpath.basename(composed(version.name)))[0]
    return re.sub(r"(?i)(?:[ _-]+copy(?: \d+)?| ?\((?:copy|\d+)\))$", "", stem)

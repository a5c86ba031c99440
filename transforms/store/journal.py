"""Changes an output's public files all at once, or not at all.

New files wait in a private folder. Writing the journal commits them. Only then is anything moved or removed, and if a
kill cuts that short, the next command finishes it.
"""

import hashlib
import posixpath
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

from streetgrid.schemas.errors import StreetgridError, UsageError
from streetgrid.schemas.records import Problem
from streetgrid.schemas.tables import COUNTED, PARTITIONED
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.plumbing.names import composed, folded
from streetgrid.transforms.plumbing.records import find_record, to_json
from streetgrid.transforms.store.layout import JOURNAL, PUBLISHED, STAGED, WORKBOOK, Staged, staged_path

_RENAMING = "+"  # ends a folder's name while it is renamed. In a camera's name it would be percent-encoded


@dataclass(frozen=True)
class Published:
    """What the public files are. Any other file in the output is the user's."""

    files: dict[str, str] = field(default_factory=dict)  # each one's digest, by path
    generation: str | None = None  # of the last run that finished
    run_problems: tuple[Problem, ...] = ()  # those that the catalog doesn't hold
    labelled: tuple[str, ...] = ()  # the videos that `metrics` is of
    labelled_digest: str | None = None
    interval_s: int | None = None  # of the last count, if there was one
    counts_digest: str | None = None
    count_problems: tuple[Problem, ...] = ()
    lines_digests: dict[str, str] = field(default_factory=dict)  # of the lines that were counted at, by camera


@dataclass(frozen=True)
class _Journal:
    after: Published
    moved: list[str]
    removed: list[str]


def content_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]


class Publisher:
    def __init__(self, output: str) -> None:
        self._output = output

    def read(self) -> Published:
        published = find_record(Published, f"{self._output}/{PUBLISHED}") or Published()
        # An older output may list two paths that its disk takes for one. With no digest, both files are made again.
        spellings = Counter(map(folded, published.files))
        if len(spellings) == len(published.files):
            return published
        return replace(published, files={p: d if spellings[folded(p)] == 1 else "" for p, d in published.files.items()})

    def stage(self, path: str, content: bytes, digest: str | None = None) -> dict[str, str]:
        """Returns its entry for `Published.files`."""
        digest = digest or content_digest(content)
        storage.write(f"{self._output}/{staged_path(path, digest)}", content)
        return {path: digest}

    def staged(self) -> Staged:
        return Staged(self._output)

    def held(self, tables: Iterable[str], ours: Collection[str]) -> set[str]:
        """Lists the files of some tables. One of `ours` is spelled as it is there, however the disk lists it."""
        listed = {f"{table}/{name}" for table in tables for name in storage.names(f"{self._output}/{table}")}
        unlisted = {folded(path): path for path in ours if path not in listed}
        for path in listed.difference(ours):
            if (own := unlisted.get(folded(path))) and storage.info(f"{self._output}/{own}"):
                listed ^= {path, own}
        return listed

    def read_file(self, path: str, digest: str) -> bytes:
        """One that is about to be published, or already is."""
        staged = f"{self._output}/{staged_path(path, digest)}"
        return storage.read(staged if storage.info(staged) else f"{self._output}/{path}")

    def commit(self, after: Published, spent: Iterable[str] = ()) -> None:
        """Publishes the staged files of `after`, and removes those that it lacks, and the private `spent` ones."""
        before, staged = self.read().files, self.staged()
        moved = [path for path, digest in after.files.items() if staged_path(path, digest) in staged]
        if missing := {path for path, digest in after.files.items() if before.get(path) != digest}.difference(moved):
            raise StreetgridError(f"{self._output}/{STAGED} has lost its {min(missing)}; repeat the command")
        removed = [path for path in before if path not in after.files and not self._is_edited(path, before)]
        storage.write(f"{self._output}/{JOURNAL}", to_json(_Journal(after, moved, [*removed, *spent])))
        self.finish()

    def finish(self) -> None:
        """Carries out the journal, if there is one. Safe to repeat."""
        if not (journal := find_record(_Journal, f"{self._output}/{JOURNAL}")):
            return
        staged, output = self.staged(), self._output
        moves = {f"{output}/{p}": s for p in journal.moved if (s := staged_path(p, journal.after.files[p])) in staged}
        # A CSV or a report repeats the tables. Gone first and back last, it never stands beside others than its own.
        repeats = [url for url in moves if not url.endswith(".parquet")]
        removed = [f"{output}/{path}" for path in journal.removed]
        storage.remove_all(repeats)
        # Once a file has moved, the removals are done. Repeated, that of `gate` could take the new file of `Gate`.
        if len(moves) == len(journal.moved):
            storage.remove_all(removed)
            self.respell_folders(journal.after.files)
        for urls in ([url for url in moves if url.endswith(".parquet")], repeats):
            storage.move_all({url: f"{output}/{moves[url]}" for url in urls})
        storage.write(f"{output}/{PUBLISHED}", to_json(journal.after))
        storage.remove(f"{output}/{JOURNAL}")
        remove_empty_folders(output, [*journal.removed, *moves.values()])

    def respell_folders(self, paths: Iterable[str]) -> None:
        """Renames each camera's folder to the letter case and Unicode form that it has in these paths.

        Readers take the camera from the folder, and a disk that ignores case would keep `gate` for `Gate`.
        """
        wanted = set(map(posixpath.dirname, paths))
        spellings = {folded(folder): folder for folder in wanted}
        for table in () if storage.is_remote(self._output) else PARTITIONED:
            listed = {f"{table}/{name}" for name in storage.entries(f"{self._output}/{table}")}
            for folder in listed - wanted:
                right = spellings.get(folded(folder.removesuffix(_RENAMING)), folder)
                old, new = f"{self._output}/{folder}", f"{self._output}/{right}"
                if right in listed or (composed(old) == composed(new) and storage.info(new)):
                    continue  # it is the user's, or the disk keeps all names in a Unicode form of its own
                storage.move(old, new + _RENAMING)  # some disks ignore a rename that changes only the case
                storage.move(new + _RENAMING, new)
                listed.add(right)

    def check_ownership(self, counting: bool) -> None:
        """Refuses to go on where a file of the user's would be replaced, or be read as rows beside their own twins."""
        ours = self.read().files
        tables = [table for table in PARTITIONED if counting or table not in ("tracks", "crossings")]
        if theirs := sorted(path for path in self.held(tables, ours) if path.endswith(".parquet") and path not in ours):
            raise UsageError(
                f"{self._output}/{theirs[0]} was not written by streetgrid, and would double rows; move it elsewhere. "
                "Any of streetgrid's own files that are missing are then made again, with no decoding"
            )
        counted = (WORKBOOK, *(path for name in COUNTED for path in (f"{name}.csv", f"{name}/{name}.parquet")))
        for path in counted if counting else ():
            if self._is_edited(path, ours) or (path not in ours and storage.info(f"{self._output}/{path}")):
                raise UsageError(f"{self._output}/{path} is not as streetgrid wrote it, and would be lost; move it")

    def _is_edited(self, path: str, ours: dict[str, str]) -> bool:
        """A CSV or the workbook is what people open and save again."""
        url = f"{self._output}/{path}"
        return (
            path.endswith((".csv", WORKBOOK))
            and bool(storage.info(url))
            and content_digest(storage.read(url)) != ours.get(path)
        )


def remove_empty_folders(output: str, paths: Iterable[str]) -> None:
    """Those that held these files, and the folders above them."""
    folders = set()
    for path in paths:
        while path := posixpath.dirname(path):
            folders.add(path)
    for folder in sorted(folders, reverse=True):
        storage.remove_if_empty(f"{output}/{folder}")

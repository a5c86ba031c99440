"""Files by URL, through fsspec. Names are never read as globs here."""

import contextlib
import glob
import io
import json
import os
import posixpath
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import filterfalse
from typing import IO, Any, TypeVar

import fsspec

from streetgrid.models import stores
from streetgrid.models.stores import RETRY_WAITS_S as RETRY_WAITS_S
from streetgrid.models.stores import StorageError as StorageError
from streetgrid.models.stores import blamed_on_storage as blamed_on_storage
from streetgrid.models.stores import info as info
from streetgrid.models.stores import is_remote as is_remote
from streetgrid.models.stores import resolve as resolve
from streetgrid.models.stores import retrying as retrying
from streetgrid.schemas.errors import StreetgridError, UsageError
from streetgrid.transforms.plumbing.names import composed, is_system_name, is_system_path

PARTIAL = ".partial"
SIDE_BY_SIDE = 16  # requests to an object store

T = TypeVar("T")
Location = str | os.PathLike[str]
"""A path, or any URL that fsspec knows."""


def canonical(location: Location) -> str:
    """An absolute path or a URL, with no slash at the end."""
    if not location:  # an unset shell variable, which must not mean the working folder
        raise UsageError("the path is empty")
    location = os.fspath(location).removeprefix("file://")
    if not is_remote(location):
        return os.path.abspath(os.path.expanduser(location))
    if "@" in location.split("/")[2] or (location.startswith("http") and "?" in location):
        raise UsageError("a URL with a password or token in it would end up in the output; use fsspec's configuration")
    return location.rstrip("/")


def as_text(path: str) -> str:
    """A path may hold bytes that are not UTF-8, which a table can't. This spells them out."""
    return path.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


def stamp(entry: dict[str, Any]) -> str:
    """What changes when the file's content does: its generation, its ETag, or the time of its last change."""
    # Google's ETag also changes with an object's metadata, such as a hold or a label. Its generation does not.
    keys = ("generation", "ETag", "etag", "mtime", "created")
    return str(next((entry[key] for key in keys if key in entry), ""))


def is_folder(url: str) -> bool:
    return (info(url) or {}).get("type") == "directory"


def as_stored(url: str) -> str:
    """Returns a path with its accents in the Unicode form that the disk has, if it exists only in that form."""
    if url.isascii() or info(url):
        return url
    folder, _, name = url.rpartition("/")
    folder = as_stored(folder)
    held = () if name.isascii() or info(f"{folder}/{name}") else entries(folder or "/")
    return f"{folder}/{next((each for each in held if composed(each) == composed(name)), name)}"


def entries(folder: str) -> dict[str, dict[str, Any]]:
    """What a folder holds, by name, sorted. A missing folder holds nothing."""

    def look(filesystem: fsspec.AbstractFileSystem, path: str) -> dict[str, dict[str, Any]]:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            listed = {entry["name"].rstrip("/"): entry for entry in filesystem.ls(path, detail=True)}
            for name in [name for name, entry in listed.items() if entry.get("islink")]:
                with contextlib.suppress(OSError):  # a dangling link is reported when it is opened
                    listed[name] = filesystem.info(name)  # a listing describes the link, not its target
            return {name.rpartition("/")[2]: listed[name] for name in sorted(listed) if name != path}
        return {}

    return stores.call("list", folder, look)


def walk(folder: str, skip: Callable[[str], bool] = lambda _: False) -> Iterator[tuple[str, dict[str, Any]]]:
    """Every file below a folder, by relative name, less the subfolders that `skip` picks. Follows links."""

    def below(prefix: str, ancestors: frozenset[int]) -> Iterator[tuple[str, dict[str, Any]]]:
        for name, entry in entries(f"{folder}/{prefix}".rstrip("/") or "/").items():
            if entry["type"] != "directory":
                yield prefix + name, entry
            elif not skip(prefix + name) and not (entry.get("islink") and entry["ino"] in ancestors):
                yield from below(f"{prefix}{name}/", ancestors | {entry.get("ino", 0)})

    return below("", frozenset({(info(folder) or {}).get("ino", 0)}))


def names(folder: str) -> list[str]:
    """Lists every file below a folder by relative name, but for hidden ones and a system's own, such as `._NAME`.

    On an object store it takes far fewer requests than `walk`.
    """

    def find(filesystem: fsspec.AbstractFileSystem, path: str) -> list[str]:
        if is_remote(folder):
            found = [name for name in filesystem.find(path) if not is_system_path(name[len(path) + 1 :])]
        else:  # fsspec would describe each file too, which takes five times as long
            found = []
            for place, folders, files in os.walk(path, onerror=_unless_gone, followlinks=True):
                folders[:] = filterfalse(is_system_name, folders)
                found += [f"{place}/{name}" for name in filterfalse(is_system_name, files)]
        return sorted(name[len(path) + 1 :] for name in found if name != path)

    return stores.call("list", folder, find)


def _unless_gone(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise error


def holds_any(folder: str, suffix: str) -> bool:
    """Tells whether any of a folder's `names` ends so. It stops at the first."""
    return any(name.endswith(suffix) and not is_system_path(name) for name, _ in walk(folder, is_system_path))


def each_of(call: Callable[[str], T], urls: Sequence[str]) -> list[T]:
    """One call for each URL: side by side on an object store, where a request mostly waits."""
    if not (urls and is_remote(urls[0])):
        return [call(url) for url in urls]
    with ThreadPoolExecutor(SIDE_BY_SIDE) as pool:
        return list(pool.map(call, urls))


def read(url: str, limit: int | None = None) -> bytes:
    """All of a file, or at most `limit` bytes from its start."""

    def head(filesystem: fsspec.AbstractFileSystem, path: str) -> bytes:
        # An open file knows its size, and so asks for no range of an empty object, which a store answers with 416.
        with filesystem.open(path, "rb", cache_type="none") as file:
            return file.read(limit)

    return stores.call("read", url, head if limit else lambda filesystem, path: filesystem.cat_file(path))


def read_json(url: str) -> Any:
    try:
        return json.loads(read(url))
    except ValueError as error:
        raise StreetgridError(f"{url} is damaged: {error}") from error


def write(url: str, content: bytes | IO[bytes]) -> None:
    """Readers see the whole file or none of it."""
    source = io.BytesIO(content) if isinstance(content, bytes) else content

    def put(filesystem: fsspec.AbstractFileSystem, path: str) -> None:
        source.seek(0)
        if is_remote(url):  # an object appears only once its upload is complete
            filesystem.pipe_file(path, source.read())
            return
        os.makedirs(os.path.dirname(path), exist_ok=True)
        partial = f"{path}.{uuid.uuid4().hex[:8]}{PARTIAL}"
        try:
            with open(partial, "wb") as target:
                shutil.copyfileobj(source, target)
                target.flush()
                os.fsync(target.fileno())
            os.replace(partial, path)
        except OSError:
            with contextlib.suppress(OSError):
                os.remove(partial)
            raise

    stores.call("write", url, put)


def write_json(url: str, value: Any, indent: int | None = None) -> None:
    write(url, json.dumps(value, indent=indent, allow_nan=False).encode() + b"\n")


def move(source: str, target: str) -> None:
    """Within one disk. Readers see the old target or the new one, whole."""

    def rename(_: fsspec.AbstractFileSystem, path: str) -> None:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        os.replace(source, path)

    stores.call("write", target, rename)


def move_all(sources: Mapping[str, str]) -> None:
    """Moves each source, given by its target, within one disk or bucket. Readers see each target old or new, whole."""

    def copy(target: str) -> None:
        stores.call("write", target, lambda filesystem, path: filesystem.cp_file(resolve(sources[target])[1], path))

    if any(map(is_remote, sources)):  # an object can't be renamed
        each_of(copy, list(sources))
        remove_all(list(sources.values()))
    else:
        for target, source in sources.items():
            move(source, target)


def remove(url: str) -> None:
    def delete(filesystem: fsspec.AbstractFileSystem, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            filesystem.rm_file(path)

    stores.call("remove", url, delete)


def remove_all(urls: Sequence[str]) -> None:
    """Files of one disk or bucket. S3 takes 1,000 in a request, and Cloud Storage 100."""

    def delete(filesystem: fsspec.AbstractFileSystem, _: str) -> None:
        with contextlib.suppress(OSError):
            filesystem.rm([glob.escape(url) for url in urls])

    if len(urls) > SIDE_BY_SIDE and is_remote(urls[0]):
        stores.call("remove", urls[0], delete)
        # A batch can fail in part, and s3fs doesn't say so. What it has left is removed singly, which gives the error.
        folders = sorted({posixpath.dirname(url) for url in urls})
        held = dict(zip(folders, each_of(entries, folders), strict=True))
        urls = [url for url in urls if posixpath.basename(url) in held[posixpath.dirname(url)]]
    each_of(remove, urls)


def remove_if_empty(folder: str) -> None:
    if not is_remote(folder):  # an object store has no empty folders
        with contextlib.suppress(OSError):
            os.rmdir(folder)

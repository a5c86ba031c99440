"""Files by URL, through fsspec. Names are never read as globs here."""

import contextlib
import errno
import io
import json
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from typing import IO, Any, TypeVar

import fsspec
from fsspec.implementations.local import LocalFileSystem

from streetgrid.schemas.errors import StreetgridError, UsageError

RETRY_WAITS_S = (0.5, 2.0, 8.0)
PARTIAL = ".partial"
_LASTING_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.ENAMETOOLONG, errno.EEXIST, errno.ELOOP)
_EXTRAS = {"s3": "s3", "gs": "gcs", "gcs": "gcs"}

T = TypeVar("T")


class StorageError(StreetgridError):
    """The storage failed, which says nothing about the data."""

    def __init__(self, message: str, lasting: bool = False) -> None:
        super().__init__(message)
        self.lasting = lasting

    @classmethod
    def of(cls, action: str, url: str, error: Exception) -> "StorageError":
        lasting = isinstance(error, FileNotFoundError | PermissionError | IsADirectoryError | NotADirectoryError)
        cause = "it does not exist" if isinstance(error, FileNotFoundError) else getattr(error, "strerror", None)
        lasting |= getattr(error, "errno", None) in _LASTING_ERRORS
        return cls(f"cannot {action} {url}: {cause or error}", lasting)


def retrying(attempt: Callable[[], T]) -> T:
    for wait_s in RETRY_WAITS_S:
        try:
            return attempt()
        except StorageError as error:
            if error.lasting:
                raise
            time.sleep(wait_s)
    return attempt()


@contextlib.contextmanager
def blamed_on_storage(action: str, url: str) -> Iterator[None]:
    try:
        yield
    except StreetgridError:
        raise
    except Exception as error:  # each store's client has errors of its own
        raise StorageError.of(action, url, error) from error


def is_remote(url: str) -> bool:
    return "://" in url


def canonical(location: str) -> str:
    """An absolute path or a URL, with no slash at the end."""
    location = location.removeprefix("file://")
    if not is_remote(location):
        return os.path.abspath(os.path.expanduser(location))
    if "@" in location.split("/")[2] or (location.startswith("http") and "?" in location):
        raise UsageError("a URL with a password or token in it would end up in the output; use fsspec's configuration")
    return location.rstrip("/")


def resolve(url: str) -> tuple[fsspec.AbstractFileSystem, str]:
    if not is_remote(url):
        return LocalFileSystem(), url
    protocol = url.partition("://")[0]
    try:
        filesystem, path = fsspec.url_to_fs(url)
    except ImportError as error:
        if extra := _EXTRAS.get(protocol):
            advice = f"needs the extra '{extra}': in a clone of streetgrid, run pip install '.[{extra}]'"
            raise UsageError(f"{protocol}:// {advice}") from error
        raise UsageError(f"{protocol}:// is not available: {error}") from error
    except ValueError as error:
        raise UsageError(f"cannot open {url}: {error}") from error
    filesystem.invalidate_cache()  # other workers write too
    return filesystem, path


def _call(action: str, url: str, operation: Callable[[fsspec.AbstractFileSystem, str], T]) -> T:
    def attempt() -> T:
        with blamed_on_storage(action, url):
            return operation(*resolve(url))

    return retrying(attempt)


def info(url: str) -> dict[str, Any] | None:
    """fsspec's `type`, `size` and so on, or None where there is nothing."""

    def look(filesystem: fsspec.AbstractFileSystem, path: str) -> dict[str, Any] | None:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            return filesystem.info(path)
        return None

    return _call("read", url, look)


def stamp(entry: dict[str, Any]) -> str:
    """What changes when the file does: its ETag, or the time of its last change."""
    return str(next((entry[key] for key in ("ETag", "etag", "mtime", "created") if key in entry), ""))


def is_folder(url: str) -> bool:
    return (info(url) or {}).get("type") == "directory"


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

    return _call("list", folder, look)


def walk(folder: str, skip: Callable[[str], bool] = lambda _: False) -> Iterator[tuple[str, dict[str, Any]]]:
    """Every file below a folder, by relative name, less the subfolders that `skip` picks. Follows links."""

    def below(prefix: str, ancestors: frozenset[int]) -> Iterator[tuple[str, dict[str, Any]]]:
        for name, entry in entries(f"{folder}/{prefix}".rstrip("/") or "/").items():
            if entry["type"] != "directory":
                yield prefix + name, entry
            elif not skip(prefix + name) and not (entry.get("islink") and entry["ino"] in ancestors):
                yield from below(f"{prefix}{name}/", ancestors | {entry.get("ino", 0)})

    return below("", frozenset({(info(folder) or {}).get("ino", 0)}))


def read(url: str, limit: int | None = None) -> bytes:
    return _call("read", url, lambda filesystem, path: filesystem.cat_file(path, end=limit))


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

    _call("write", url, put)


def write_json(url: str, value: Any, indent: int | None = None) -> None:
    write(url, json.dumps(value, indent=indent, allow_nan=False).encode() + b"\n")


def remove(url: str) -> None:
    def delete(filesystem: fsspec.AbstractFileSystem, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            filesystem.rm_file(path)

    _call("remove", url, delete)


def remove_if_empty(folder: str) -> None:
    if not is_remote(folder):  # an object store has no empty folders
        with contextlib.suppress(OSError):
            os.rmdir(folder)

"""Reaching a file system by URL, and trying again after a fault that may pass.

Models are read through this, and `transforms.plumbing.storage`, which they may not import, builds on it.
"""

import contextlib
import errno
import logging
import time
from collections.abc import Callable, Iterator
from http import HTTPStatus
from typing import Any, TypeVar

import fsspec
from fsspec.implementations.local import LocalFileSystem

from streetgrid.schemas.errors import StreetgridError, UsageError

RETRY_WAITS_S = (0.5, 2.0, 8.0)
_LASTING_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.ENAMETOOLONG, errno.EEXIST, errno.ELOOP)
_EXTRAS = {"s3": "s3", "gs": "gcs", "gcs": "gcs"}
# gcsfs's own choice of cache ignores a file's block size, and may make a request of each of FFmpeg's small reads.
_OPTIONS = {protocol: {"cache_type": "readahead"} for protocol in ("gs", "gcs")}

T = TypeVar("T")

logging.getLogger("gcsfs").setLevel(logging.CRITICAL)  # it logs a traceback for errors that it raises too


class StorageError(StreetgridError):
    """The storage failed, which says nothing about the data."""

    def __init__(self, message: str, lasting: bool = False) -> None:
        super().__init__(message)
        self.lasting = lasting

    @classmethod
    def of(cls, action: str, url: str, error: Exception) -> "StorageError":
        cause = "it does not exist" if isinstance(error, FileNotFoundError) else getattr(error, "strerror", None)
        return cls(f"cannot {action} {url}: {cause or ' '.join(str(error).splitlines())}", _is_lasting(error))


def _is_lasting(error: Exception) -> bool:
    """Whether a second try would only meet the same error."""
    return (
        isinstance(error, FileNotFoundError | PermissionError | IsADirectoryError | NotADirectoryError)
        or getattr(error, "errno", None) in _LASTING_ERRORS
        # gcsfs raises no PermissionError: its 403 is a bare OSError, and its 401 an error with the status as `code`.
        or str(error).startswith("Forbidden")
        or getattr(error, "code", None) == HTTPStatus.UNAUTHORIZED
    )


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


def resolve(url: str) -> tuple[fsspec.AbstractFileSystem, str]:
    if not is_remote(url):
        return LocalFileSystem(), url
    protocol = url.partition("://")[0]
    try:
        filesystem, path = fsspec.url_to_fs(url, **_OPTIONS.get(protocol, {}))
    except ImportError as error:
        if extra := _EXTRAS.get(protocol):
            advice = f"needs the extra '{extra}': in a clone of streetgrid, run pip install '.[{extra}]'"
            raise UsageError(f"{protocol}:// {advice}") from error
        raise UsageError(f"{protocol}:// is not available: {error}") from error
    except ValueError as error:
        raise UsageError(f"cannot open {url}: {error}") from error
    filesystem.invalidate_cache()  # other workers write too
    return filesystem, path


def call(action: str, url: str, operation: Callable[[fsspec.AbstractFileSystem, str], T]) -> T:
    """Calls `operation` with the URL's file system and path, with retries. `action` is the verb for an error."""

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

    return call("read", url, look)

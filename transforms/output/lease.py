"""One run at a time writes to an output. A killed run's lease ends by itself."""

import contextlib
import fcntl
import logging
import os
import threading
import time
import uuid
from collections.abc import Iterator

from streetgrid.schemas.errors import StreetgridError
from streetgrid.transforms import storage
from streetgrid.transforms.monitor import Monitor
from streetgrid.transforms.output.ledger import STATE

BEAT_S = 3.0
SILENT_BEATS = 5  # after which the holder counts as dead
SETTLE_S = 1.0

log = logging.getLogger(__name__)


class Busy(StreetgridError):
    def __init__(self, output: str) -> None:
        super().__init__(f"another run is writing to {output}; wait for it, or choose another --output")


def lease(output: str, monitor: Monitor) -> contextlib.AbstractContextManager[None]:
    """Raises `Busy`. A run that loses its lease is stopped through its monitor."""
    url = f"{output}/{STATE}/lease"
    return _heartbeat(url, output, monitor) if storage.is_remote(url) else _file_lock(url, output)


@contextlib.contextmanager
def _file_lock(path: str, output: str) -> Iterator[None]:
    with storage.blamed_on_storage("write to", output):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        file = open(path, "ab")  # noqa: SIM115
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise Busy(output) from error
        yield


@contextlib.contextmanager
def _heartbeat(url: str, output: str, monitor: Monitor) -> Iterator[None]:
    """An object store has no locks, so the holder keeps changing an object. No two clocks are compared."""
    owner, done = uuid.uuid4().hex.encode(), threading.Event()

    def read() -> bytes:
        return storage.read(url) if storage.info(url) else b""

    def beat() -> None:
        with contextlib.suppress(StreetgridError), monitor.guard():
            while not done.wait(BEAT_S):
                if not read().startswith(owner):
                    raise Busy(output)
                storage.write(url, owner + uuid.uuid4().hex.encode())

    if before := read():
        log.info("Waiting up to %g s to see whether the last run into this output is alive", BEAT_S * SILENT_BEATS)
        for _ in range(SILENT_BEATS):
            time.sleep(BEAT_S)
            if read() not in (before, b""):
                raise Busy(output)
    storage.write(url, owner)
    time.sleep(SETTLE_S)  # of two runs that start together, the later write wins
    if read() != owner:
        raise Busy(output)
    beating = threading.Thread(target=beat, daemon=True)
    beating.start()
    try:
        yield
    finally:
        done.set()
        beating.join()
        with contextlib.suppress(StreetgridError):
            if read().startswith(owner):
                storage.remove(url)

"""One run at a time writes to an output. A killed run's lease ends by itself."""

import contextlib
import fcntl
import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from functools import partial

from streetgrid.schemas.errors import StreetgridError, UsageError
from streetgrid.schemas.records import digest_of
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.plumbing.monitor import Monitor
from streetgrid.transforms.plumbing.processes import PerProcess
from streetgrid.transforms.store.layout import PRIVATE

BEAT_S = 3.0
SILENT_BEATS = 5  # after which the holder counts as dead
SETTLE_S = 1.0

log = logging.getLogger(__name__)


class Busy(StreetgridError):
    def __init__(self, output: str) -> None:
        super().__init__(f"another run is writing to {output}; wait for it, or choose another --output")


class Lease:
    """One command's right to write to an output. It travels to the workers inside their DoFns."""

    def __init__(self, output: str, run_id: str, monitor: Monitor, on_cluster: bool) -> None:
        self.is_held = False
        self._output, self._monitor, self._on_cluster = output, monitor, on_cluster
        self._heartbeat = PerProcess(partial(Heartbeat, output, run_id, monitor))

    @contextlib.contextmanager
    def held(self, outlives_command: bool = False) -> Iterator[None]:
        """For the command that starts a job. Raises `Busy`."""
        heartbeat, is_remote = self._heartbeat.get(), storage.is_remote(self._output)
        with contextlib.ExitStack() as stack:
            is_locked = not is_remote and stack.enter_context(_file_lock(self._output))
            # Even with the lock it beats, since another machine that mounts the share may not see the lock.
            heartbeat.take(ends_with_lock=is_locked and not self._on_cluster)
            if not self._on_cluster:  # a cluster may carry on after the command has lost touch with it
                stack.callback(heartbeat.release)
            self.is_held = True
            stack.callback(self._end)
            with heartbeat.kept():
                yield
            if not outlives_command:
                heartbeat.release()

    def kept(self) -> contextlib.AbstractContextManager:
        """For each step of a job. On a cluster the workers keep the lease, so the submitter may disconnect."""
        if not self.is_held:
            raise self._not_held()
        return self._heartbeat.get().kept() if self._on_cluster else contextlib.nullcontext()

    def _end(self) -> None:
        """Also stops the copies that a pipeline holds, should it be run only now."""
        self.is_held = False
        self._monitor.stop(self._monitor.failure or self._not_held())

    def _not_held(self) -> UsageError:
        return UsageError(f"{self._output} is not open for writing; run the pipeline within `with open_output(...)`")


@contextlib.contextmanager
def _file_lock(output: str) -> Iterator[bool]:
    """Locks an output, and yields False if its disk has no locks. Raises `Busy` if another command has the lock."""
    path, is_locked = f"{output}/{PRIVATE}/lease", True
    with storage.blamed_on_storage("write to", output):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        file = open(path, "ab")  # noqa: SIM115
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise Busy(output) from error
        except OSError:  # NFS and SMB refuse with any of several errors
            is_locked = False
        yield is_locked


class Heartbeat:
    """Not every store has locks, so the holder keeps changing a file. No two clocks are compared."""

    def __init__(self, output: str, run_id: str, monitor: Monitor) -> None:
        self._output, self._monitor = output, monitor
        self._owner = self._run_id = run_id.encode()
        self._url = f"{output}/{PRIVATE}/{'lease' if storage.is_remote(output) else 'heartbeat'}"
        self._lock, self._keepers = threading.Lock(), 0
        self._seen, self._checked = b"", -float("inf")
        self._thread: threading.Thread | None = None

    def read(self) -> bytes:
        return storage.read(self._url) if storage.info(self._url) else b""

    def take(self, ends_with_lock: bool = False) -> None:
        """Becomes the holder, unless another is alive, which raises `Busy`.

        Args:
            ends_with_lock: whether this command has the file lock, and no workers that outlive it. It then need not
                wait for a holder of the same kind on this machine, whose lock has shown that it is dead.
        """
        mark = f"locked on {digest_of(socket.gethostname())} ".encode() if ends_with_lock else b""
        self._owner = mark + self._run_id
        if (before := self.read()) and not (mark and before.startswith(mark)):
            log.info("Waiting up to %g s to see whether the last run into this output is alive", BEAT_S * SILENT_BEATS)
            for _ in range(SILENT_BEATS):
                time.sleep(BEAT_S)
                if self.read() not in (before, b""):
                    raise Busy(self._output)
        storage.write(self._url, self._owner)
        time.sleep(0 if ends_with_lock else SETTLE_S)  # of two runs that start together, the later write wins
        if self.read() != self._owner:
            raise Busy(self._output)

    def release(self) -> None:
        with self._lock, contextlib.suppress(StreetgridError):
            if self.read().startswith(self._owner):
                storage.remove(self._url)

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        """Beats while any thread is inside. A job that loses its lease is stopped through its monitor."""
        with self._lock:
            if time.monotonic() - self._checked > BEAT_S:
                self._beat()
            self._keepers += 1
            if not self._thread:
                self._thread = threading.Thread(target=self._keep_beating, daemon=True)
                self._thread.start()
        try:
            yield
        finally:
            with self._lock:
                self._keepers -= 1

    def _keep_beating(self) -> None:
        while True:
            time.sleep(BEAT_S)
            with self._lock:
                try:
                    if self._keepers:
                        self._beat()
                        continue
                except storage.StorageError:  # the job's own writes will tell if the store stays down
                    continue
                except StreetgridError as lost:
                    self._monitor.stop(lost)
                self._thread = None
                return

    def _beat(self) -> None:
        if not (content := self.read()):
            raise StreetgridError(f"a worker finds no lease in {self._output}: it can't see it, or a later run took it")
        if not content.startswith(self._owner):
            raise Busy(self._output)
        if content == self._seen:  # else another worker has just beaten, and stores limit the writes to one object
            content = self._owner + uuid.uuid4().hex.encode()
            storage.write(self._url, content)
        self._seen, self._checked = content, time.monotonic()

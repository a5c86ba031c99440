"""Decoders as supervised child processes, so that a crash or a hang in FFmpeg costs one file."""

import atexit
import contextlib
import mmap
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from multiprocessing import Pipe
from typing import IO, Any

import numpy as np

from streetgrid.schemas.errors import InternalError, StreetgridError
from streetgrid.schemas.fit import Sizing
from streetgrid.schemas.video import Damage, FrameBatch, Pace, Probe, Segment
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.video.errors import DecoderDied

SLOTS = 2  # the decoder fills one while the worker reads the other
SLOT_BYTES = 64 << 20  # only the pages that are touched take memory
SILENCE_LIMIT_S = 120.0
CHILD = (sys.executable, "-P", "-m", "streetgrid.transforms.video.child")


def slot_view(memory: mmap.mmap, slot: int, shape: tuple[int, ...]) -> np.ndarray:
    return np.ndarray(shape, np.uint8, memory, slot * SLOT_BYTES)


def _nameless_file() -> IO[bytes]:
    """Returns a file that a kill can't leave behind. It is kept in memory if this Python can, and else on disk."""
    return open(os.memfd_create("streetgrid"), "r+b") if hasattr(os, "memfd_create") else tempfile.TemporaryFile()


class Decoder:
    """One child process.

    Its methods raise `Unreadable`, `StorageError` or `DecoderDied`, which cost one video, or `InternalError`.
    """

    def __init__(self) -> None:
        self.damage: Damage | None = None  # of the last segment
        self.cpu_s = 0.0
        self._connection, theirs = Pipe()
        self._url, self._stderr = "", _nameless_file()
        with theirs, _nameless_file() as file:
            try:
                file.truncate(SLOTS * SLOT_BYTES)
            except OSError as error:  # a limit on the size of files applies to it too
                wanted = f"{SLOTS * SLOT_BYTES >> 20} MB of shared memory for a decoder"
                raise StreetgridError(f"cannot reserve {wanted}: {error.strerror}; see ulimit -f") from error
            self._memory = mmap.mmap(file.fileno(), SLOTS * SLOT_BYTES)
            handles = (theirs.fileno(), file.fileno())
            self.process = subprocess.Popen(
                [*CHILD, *map(str, handles)],
                pass_fds=handles,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=self._stderr,
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
                process_group=0,  # Ctrl-C is for the parent: here it would look like a crash
            )

    def probe(self, url: str) -> Probe:
        self._ask("probe", url)
        return self._receive()[1]

    def header(self, url: str) -> tuple[str | None, float]:
        self._ask("header", url)
        return self._receive()[1]

    def batches(
        self,
        segment: Segment,
        fit: Sizing,
        batch_size: int,
        read_ahead: bool = True,
        pace: Pace | None = None,
        gpu: int | None = None,
    ) -> Iterator[FrameBatch]:
        """A batch's pixels are overwritten once the next is asked for."""
        self.damage, self.cpu_s = None, 0.0
        self._ask("decode", segment.url, segment, fit, batch_size, SLOTS if read_ahead else 1, gpu, pace)
        while (message := self._receive())[0] == "batch":
            slot, shape, indices, times_s, size, *verdicts = message[1]
            yield FrameBatch(indices, times_s, size, slot_view(self._memory, slot, shape), *verdicts)
            self._send("free")
        self.damage, self.cpu_s = message[1]

    def close(self) -> None:
        with self.process:
            self.process.kill()
        self._connection.close()
        self._stderr.close()

    def _ask(self, request: str, url: str, *arguments: object) -> None:
        self._url = url
        self._send((request, url, *arguments))

    def _send(self, message: object) -> None:
        with contextlib.suppress(OSError):  # the next receive tells how it died
            self._connection.send(message)

    def _receive(self) -> tuple[str, Any]:
        while True:
            try:
                if not self._connection.poll(SILENCE_LIMIT_S):
                    raise DecoderDied(f"the decoder hung for {SILENCE_LIMIT_S:g} seconds")
                kind, content = self._connection.recv()
            except (EOFError, OSError) as error:
                raise self._why_it_ended() from error
            if kind == "failed":
                raise content
            if kind != "alive":
                return kind, content

    def _why_it_ended(self) -> StreetgridError:
        """Returns the error for a process that has ended: by a signal, or else by an exception that it printed."""
        if (status := self.process.wait()) < 0:
            return DecoderDied(f"the decoder crashed ({signal.strsignal(-status)})")
        self._stderr.seek(0)
        printed = self._stderr.read().decode(errors="replace").strip() or f"exit status {status}"
        error = InternalError(
            f"the decoder failed on {self._url}, by a fault of streetgrid or of its installation: "
            + printed.splitlines()[-1]
        )
        error.add_note(printed)  # Python shows it under the traceback
        return error


_idle: list[Decoder] = []
_lock = threading.Lock()


@contextlib.contextmanager
def borrow_decoder() -> Iterator[Decoder]:
    """A decoder of this process's pool. After any error it may be mid-request, so it is not reused."""
    with _lock:
        decoder = _idle.pop() if _idle else Decoder()
    try:
        yield decoder
    except BaseException:
        decoder.close()
        raise
    _idle.append(decoder)


def supervised_probe(url: str) -> Probe:
    with borrow_decoder() as decoder:
        return decoder.probe(url)


def batches_of(url: str, probe: Probe, frames: Sequence[int], fit: Sizing) -> Iterator[FrameBatch]:
    """Some frames of a video, by their indices. A batch's pixels are overwritten once the next is asked for."""
    if len(frames):
        start = int(probe.keyframes[probe.keyframes <= min(frames)][-1])
        with borrow_decoder() as decoder:
            yield from decoder.batches(probe.segment(url, start, max(frames) + 1, only=tuple(frames)), fit, 8)


def header_if_there(root: str, name: str) -> tuple[str | None, float] | None:
    """A video's creation time and its length in seconds, or None if there is no such file."""
    if not storage.info(url := f"{root}/{name}"):
        return None
    with borrow_decoder() as decoder:
        return decoder.header(url)


def start_decoders(count: int) -> None:
    """Lets them load while the caller does."""
    _idle.extend(Decoder() for _ in range(count - len(_idle)))


@atexit.register
def close_decoders() -> None:
    while _idle:
        _idle.pop().close()

"""The decoder's own process: serves one request after another, and leaves frames in shared memory.

It imports no Beam, so that it starts in a fraction of a second.
"""

import mmap
import os
import sys
import threading
import time
from multiprocessing.connection import Connection

from streetgrid.schemas.errors import StreetgridError
from streetgrid.schemas.fit import Fit
from streetgrid.schemas.video import Span
from streetgrid.transforms.video.decode import Frame, SpanDecoder
from streetgrid.transforms.video.errors import Unreadable
from streetgrid.transforms.video.probe import probe
from streetgrid.transforms.video.supervisor import SLOT_BYTES, SLOTS, slot_view

NICENESS = 6  # a decoder that interrupts the detector slows both; much more, and other programs could starve it


class Server:
    def __init__(self, connection: Connection, memory: mmap.mmap) -> None:
        self._connection, self._memory = connection, memory
        self._last_heartbeat = 0.0

    def serve(self) -> None:
        while True:
            request, *arguments = self._connection.recv()
            try:
                result = probe(arguments[0], self._heartbeat) if request == "probe" else self._decode(*arguments)
                self._connection.send(("done", result))
            except StreetgridError as error:
                self._connection.send(("failed", error))
            except Exception as error:  # a damaged file can upset FFmpeg's bindings in many ways
                self._connection.send(("failed", Unreadable(f"decoding failed: {error}")))

    def _decode(self, span: Span, fit: Fit, batch_size: int, slots: int, gpu: int | None) -> object:
        started = time.process_time()
        decoder = SpanDecoder(span, fit, self._heartbeat, gpu)
        batch: list[Frame] = []
        sent = 0

        def send() -> None:
            nonlocal sent
            indices, times = [frame.frame_index for frame in batch], [frame.time_s for frame in batch]
            shape = (len(batch), *batch[0].pixels.shape)
            self._connection.send(("batch", (sent % slots, shape, indices, times, batch[0].size)))
            batch.clear()
            sent += 1
            if sent >= slots:
                self._connection.recv()  # the worker has finished with the next slot

        for frame in decoder:
            if batch and (frame.size, frame.pixels.shape) != (batch[0].size, batch[0].pixels.shape):
                send()
            slot_view(self._memory, sent % slots, (len(batch) + 1, *frame.pixels.shape))[-1] = frame.pixels
            batch.append(frame)
            if len(batch) == batch_size or (len(batch) + 1) * frame.pixels.nbytes > SLOT_BYTES:
                send()
        if batch:
            send()
        for _ in range(min(sent, slots - 1)):
            self._connection.recv()
        return decoder.damage, time.process_time() - started

    def _heartbeat(self) -> None:
        if (now := time.monotonic()) - self._last_heartbeat > 1:
            self._last_heartbeat = now
            self._connection.send(("alive", None))


def _exit_with_parent() -> None:
    """The parent holds our standard input open for as long as it lives, however it ends."""
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    os.nice(NICENESS)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    Server(Connection(int(sys.argv[1])), mmap.mmap(int(sys.argv[2]), SLOTS * SLOT_BYTES)).serve()

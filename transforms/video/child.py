"""The decoder's own process: serves one request after another, and leaves frames in shared memory.

It imports no Beam, so that it starts in a fraction of a second.
"""

import math
import mmap
import os
import sys
import threading
import time
from multiprocessing.connection import Connection

import av
import cv2

from streetgrid.schemas.errors import StreetgridError
from streetgrid.schemas.fit import Sizing
from streetgrid.schemas.video import Pace, Segment
from streetgrid.transforms.video.decode import Frame, SegmentDecoder
from streetgrid.transforms.video.errors import DecoderDied, Unreadable
from streetgrid.transforms.video.probe import header, probe
from streetgrid.transforms.video.supervisor import SLOT_BYTES, SLOTS, slot_view

LOOKS = {"probe": probe, "header": header}
NICENESS = 6  # a decoder that interrupts the detector slows both; much more, and other programs could starve it


class Server:
    def __init__(self, connection: Connection, memory: mmap.mmap) -> None:
        self._connection, self._memory = connection, memory
        self._last_heartbeat = 0.0

    def serve(self) -> None:
        """Answers requests for ever. A fault of our own ends the process, and so the run: it is not the video's."""
        while True:
            request, url, *arguments = self._connection.recv()
            try:
                result = self._decode(*arguments) if request == "decode" else LOOKS[request](url, self._heartbeat)
                self._connection.send(("done", result))
            except StreetgridError as error:
                self._connection.send(("failed", error))
            except av.FFmpegError as error:
                self._connection.send(("failed", Unreadable(f"decoding failed: {error}")))
            except MemoryError:
                self._connection.send(("failed", DecoderDied("the decoder ran out of memory")))

    def _decode(
        self, segment: Segment, fit: Sizing, batch_size: int, slots: int, gpu: int | None, pace: Pace | None
    ) -> object:
        started = time.process_time()
        decoder = SegmentDecoder(segment, fit, self._heartbeat, gpu, pace)
        batch: list[Frame] = []
        shape, seen, sent = (0, 0, 3), 0, 0

        def send() -> None:
            nonlocal seen, sent
            indices, times_s, sizes, pixels, views = map(list, zip(*batch, strict=True))
            facts = (indices, times_s, sizes[0], [each is not None for each in pixels], views)
            self._connection.send(("batch", (sent % slots, (seen, *shape), *facts)))
            batch.clear()
            seen, sent = 0, sent + 1
            if sent >= slots:
                self._connection.recv()  # the worker has finished with the next slot

        for frame in decoder:
            is_reshaped = seen and frame.pixels is not None and frame.pixels.shape != shape
            if batch and (frame.size != batch[0].size or is_reshaped):
                send()
            if frame.pixels is not None:
                shape, seen = frame.pixels.shape, seen + 1
                slot_view(self._memory, sent % slots, (seen, *shape))[-1] = frame.pixels
            batch.append(frame)
            if seen == batch_size or (seen + 1) * math.prod(shape) > SLOT_BYTES:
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
    cv2.setNumThreads(0)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    Server(Connection(int(sys.argv[1])), mmap.mmap(int(sys.argv[2]), SLOTS * SLOT_BYTES)).serve()

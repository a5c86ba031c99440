"""Opening a video so that it can reach no other file, and so that a storage fault never passes for damage."""

import contextlib
import os
import posixpath
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import IO, Any

import av
from av.codec.hwaccel import HWAccel
from av.container import InputContainer
from av.stream import Stream
from av.video.frame import VideoFrame
from av.video.stream import VideoStream

from streetgrid.schemas.video import MAX_PIXELS, PAST_THE_LIMIT
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.video.errors import Unreadable
from streetgrid.transforms.video.fields import whole_frames

BLOCK_BYTES = 4 << 20  # of a remote file, per request
DEFAULT_STREAM_PIXELS = 5_000_000  # what FFmpeg counts in favour of a stream that is marked as the default
MAX_FAILED_READS = 8  # in a row
_PLAYLISTS = (b"#EXTM3U", b"ffconcat", b"<MPD", b"v=0")
# PyAV 18, the last for Python 3.11, refuses a file whose tags are not UTF-8 unless it is told not to. Later ones don't.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}


class _Source:
    """A file for FFmpeg to read, which keeps a fault that FFmpeg would take for the end."""

    def __init__(self, file: IO[bytes], url: str, heartbeat: Callable[[], None]) -> None:
        self.name = "video" + posixpath.splitext(url)[1].encode("ascii", "ignore").decode()  # a hint at the format
        self.fault: Exception | None = None
        self._file, self._heartbeat = file, heartbeat
        self.tell = file.tell

    def read(self, size: int) -> bytes:
        self._heartbeat()
        try:
            return b"" if self.fault else self._file.read(size)
        except Exception as error:
            self.fault = error
            return b""

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        try:
            return self._file.seek(offset, whence)
        except (OSError, ValueError):  # a damaged index can point anywhere
            return -1


@contextlib.contextmanager
def open_video(
    url: str, heartbeat: Callable[[], None], gpu: int | None = None
) -> Iterator[tuple[InputContainer, VideoStream]]:
    """Raises `Unreadable` or `StorageError`. `heartbeat` is called at each read. A `gpu` decodes with NVDEC."""
    with storage.blamed_on_storage("read", url):
        filesystem, path = storage.resolve(url)
        options: dict[str, Any] = {"block_size": BLOCK_BYTES} if storage.is_remote(url) else {}
        file = filesystem.open(path, "rb", **options)
    source = _Source(file, url, heartbeat)
    try:
        with file, _open_container(source, gpu) as container:
            if not (streams := video_streams(container)):
                raise Unreadable("the file has no video stream")
            stream = streams[0]
            if (decoder := stream.codec_context) is None:
                raise Unreadable("FFmpeg has no decoder for this file's codec")
            if decoder.width * decoder.height > MAX_PIXELS:
                raise Unreadable(f"{decoder.width}x{decoder.height} is {PAST_THE_LIMIT}")
            # Segments already run side by side, and one thread conceals damage the same way every time.
            decoder.thread_count = 1
            decoder.options = {"max_pixels": str(MAX_PIXELS)}
            yield container, stream
    finally:
        if source.fault:
            raise storage.StorageError.of("read", url, source.fault)


def video_streams(container: InputContainer) -> list[VideoStream]:
    """All but cover pictures. The first is the one that the `ffmpeg` program would take."""

    def merit(stream: VideoStream) -> int:
        pixels = decoder.width * decoder.height if (decoder := stream.codec_context) else 0
        return pixels + DEFAULT_STREAM_PIXELS * bool(pixels and stream.disposition & stream.disposition.default)

    streams = [each for each in container.streams.video if not each.disposition & each.disposition.attached_pic]
    return sorted(streams, key=merit, reverse=True)


def read_packets(
    container: InputContainer, *streams: Stream, on_error: Callable[[av.FFmpegError], None] = lambda _: None
) -> Iterator[av.Packet]:
    """Carries on past damage, where the format lets FFmpeg find its place again."""
    failures = 0
    while failures < MAX_FAILED_READS:
        try:
            for packet in container.demux(*streams):
                if packet.size:
                    failures = 0
                    yield packet
            return
        except av.FFmpegError as error:
            failures += 1
            on_error(error)
        except IndexError:  # PyAV 18 may raise it after the last packet, if a new stream has turned up on the way
            return


def frame_packets(container: InputContainer, stream: VideoStream) -> Iterator[av.Packet]:
    """Yields a packet for each frame of a video stream, from where the container now stands."""
    return whole_frames(read_packets(container, stream), stream)


def decode_or_skip(stream: VideoStream, packet: av.Packet | None) -> list[VideoFrame]:
    """The frames that a packet releases, or none if it is damaged. No packet drains the decoder."""
    try:
        return stream.codec_context.decode(packet)
    except av.FFmpegError:
        return []


def fraction_of(ratio: Any) -> Fraction | None:
    """Returns one of FFmpeg's ratios as a `Fraction`, or None if it is unset. Each PyAV has its own type for them."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio else None


def _open_container(source: _Source, gpu: int | None) -> InputContainer:
    limits = {"protocol_whitelist": "none"}  # so that playlists and concat scripts can open nothing
    try:
        return av.open(
            source,
            "r",
            container_options=limits,
            options={"max_pixels": str(MAX_PIXELS)},
            hwaccel=None if gpu is None else HWAccel("cuda", str(gpu)),
            **_ANY_TAGS,
        )
    except av.FFmpegError as error:
        source.seek(0)
        raise Unreadable(_why_unreadable(source.read(1024))) from error


def _why_unreadable(head: bytes) -> str:
    if not head:
        return "the file is empty"
    if head[4:8] == b"ftyp":
        return "the MP4 index (moov atom) is missing or damaged; the recording was probably cut off"
    if head.lstrip().startswith(_PLAYLISTS):
        return "the file is a playlist or a script that names other files, which are not followed"
    return "the file is not in a video format that FFmpeg can read"

"""What the benchmarks share: longer videos, and timing a whole command."""

import contextlib
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import av

PROGRAM = str(Path(sys.executable).with_name("streetgrid"))


class Cost(NamedTuple):
    wall_s: float
    peak_mb: float  # of the process and its children together, with shared pages counted once


def loop_video(clip: Path, target: Path, least_frames: int, exactly: bool = False) -> int:
    """Repeats a clip without encoding it again, and returns the number of frames."""
    frames = offset = 0
    with av.open(target, "w") as output:
        while frames < least_frames:
            with av.open(clip) as source:
                stream = output.streams[0] if frames else output.add_stream_from_template(source.streams.video[0])
                length = 0
                for packet in source.demux(video=0):
                    if exactly and frames == least_frames:
                        break
                    if packet.size and packet.pts is not None and packet.dts is not None:
                        length += packet.duration or 1
                        packet.pts, packet.dts, packet.stream = packet.pts + offset, packet.dts + offset, stream
                        output.mux(packet)
                        frames += 1
                offset += length
    return frames


def cost_of(*command: object, watch_memory: bool = False) -> Cost:
    started, peak_mb = time.perf_counter(), 0.0
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        while True:
            with contextlib.suppress(subprocess.TimeoutExpired):
                message = process.communicate(timeout=0.2 if watch_memory else None)[1]
                break
            peak_mb = max(peak_mb, _memory_mb(process.pid))
    if process.returncode:
        sys.exit(f"{command} failed: {message.decode()}")
    return Cost(time.perf_counter() - started, peak_mb)


def _memory_mb(parent: int) -> float:
    total_kb = 0
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            if parent in (int(folder.name), int((folder / "stat").read_text().rpartition(")")[2].split()[1])):
                total_kb += int((folder / "smaps_rollup").read_text().partition("Pss:")[2].split()[0])
        except (OSError, IndexError):  # it has just ended
            continue
    return total_kb / 1024

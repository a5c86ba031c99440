"""Checks a video's own clock against the length that its name or its sound states, and mends it by a given rate.

A time-lapse, or a recorder that stamps its pictures too fast, plays without a fault, and yet makes every speed wrong.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from streetgrid.schemas.cameras import Camera
from streetgrid.schemas.records import Problem, Version, Video
from streetgrid.schemas.video import Probe
from streetgrid.transforms.cameras.layouts import rate_in_name
from streetgrid.transforms.cameras.lengths import length_in_name

TOLERANCE = 0.05  # the share by which two lengths may differ, on top of their own precision
SOUND_PRECISION_S = 1.0


class _Length(NamedTuple):
    """How long a recording lasted, by something other than its pictures' timestamps."""

    source: str
    seconds: float
    precision_s: float

    def allows(self, probe: Probe) -> bool:
        slack_s = self.precision_s + TOLERANCE * self.seconds + probe.timing.period_s
        # What is left of a damaged file is shorter than its name says.
        return abs(probe.clock_s - self.seconds) <= slack_s or bool(probe.damage and probe.clock_s < self.seconds)


def checked_clock(stated: Probe, path: str, rate: float | None, force_rate: bool = False) -> tuple[Probe, str | None]:
    """Returns the probe with the best times that can be had, and the reason if those are still in doubt.

    A camera's `rate` may be meant for some of its files only. So unless it is forced, it overrules a stream's
    own clock only where that is contradicted, and the rate puts it right.
    """
    if len(stated.pts) == 1:
        return stated, None
    if rate and force_rate:
        return stated.retimed(rate), None
    probe, length = stated.at_rate(rate or rate_in_name(path)), _other_length(stated, path)
    if length and not length.allows(probe):
        if rate and length.allows(mended := stated.retimed(rate)):
            return mended, None
        return probe, (
            f"its pictures last {probe.clock_s:.1f} s at {probe.rate:.4g} frames a second, but its {length.source} "
            f"says {length.seconds:.1f} s, so it gives no speeds; if it is sped up or slowed down, give its camera "
            f"`rate = {probe.rate * probe.clock_s / length.seconds:.4g}`, and if its pace is right, "
            f"`rate = {probe.rate:.4g}` and `force_rate = true`"
        )
    if probe.has_rate or length:
        return probe, None
    return probe, (
        f"it states no frame rate, so {probe.rate:g} frames a second is a guess, and it gives no speeds; "
        "give --rate, or `rate` in the cameras file"
    )


def needs_retiming(version: Version, camera: Camera) -> bool:
    """Returns whether a camera's rate has changed since a video was probed, in a way that may bear on its times."""
    is_heeded = camera.force_rate or not version.states_rate
    return is_heeded and (version.given_rate, version.rate_was_forced) != (camera.rate, camera.force_rate)


def unapplied_rates(videos: Sequence[Video], option: float | None) -> Iterator[Problem]:
    """Yields a note for each camera with videos whose times don't follow the rate that it was given.

    Args:
        option: the value of `--rate`. It is for any camera, so it needs no note once it has a use.
    """
    has_use, names = any(not video.version.states_rate for video in videos), defaultdict(list)
    for video in videos:
        version, camera = video.version, video.camera
        if not (camera.rate and video.present and version.duration_s and version.length > 1):
            continue
        differs = abs(camera.rate * version.duration_s / version.length - 1) > TOLERANCE
        if needs_retiming(version, camera):
            names[camera.name, camera.rate, "until you repeat streetgrid run"].append(video.name)
        elif differs and version.states_rate and not (camera.rate == option and has_use):
            reason = "since nothing contradicts their own clocks; if those are wrong, give it `force_rate = true`"
            names[camera.name, camera.rate, reason].append(video.name)
    for (name, rate, reason), own in names.items():
        some = f"{len(own)} of the videos of the camera '{name}', such as {own[0]}"
        yield Problem(None, "cameras", f"the rate of {rate:g} is not applied to {some}, {reason}")


def _other_length(probe: Probe, path: str) -> _Length | None:
    """Returns the name's length before the sound's, since a name comes from the recorder's clock of the day."""
    if named := length_in_name(path):
        return _Length("name", *named)
    return _Length("sound", probe.sound_s, SOUND_PRECISION_S) if probe.sound_s else None

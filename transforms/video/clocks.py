"""Checks a video's own clock against the length that its name or its sound states, and mends it by a given rate.

A time-lapse, or a recorder that stamps its pictures too fast, plays without a fault, and yet makes every speed wrong.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from streetgrid.schemas.cameras import Camera, Trust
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
        """Returns whether the pictures last about that long."""
        return abs(probe.clock_s - self.seconds) <= self.precision_s + TOLERANCE * self.seconds + probe.timing.period_s


def checked_clock(stated: Probe, path: str, rate: float | None, trust: Trust | None = None) -> tuple[Probe, str | None]:
    """Returns the probe with the best times that can be had, and the reason if those are still in doubt.

    A camera's `rate` may be meant for some of its files only. So unless the camera says what to `trust`, the rate
    overrules a stream's own clock only where that is contradicted, and the rate puts it right.
    """
    if len(stated.pts) == 1:
        return stated, None
    if rate and trust == "rate":
        return stated.retimed(rate), None
    probe, length = stated.at_rate(rate or rate_in_name(path)), None if trust else _other_length(stated, path)
    if length and not length.allows(probe):
        if rate and length.allows(mended := stated.retimed(rate)):
            return mended, None
        tried = f", which the rate of {rate:g} doesn't explain" if rate else ""
        return probe, (
            f"its pictures last {probe.clock_s:.1f} s at {probe.rate:.4g} frames a second, but its {length.source} "
            f"says {length.seconds:.1f} s{tried}, so it gives no speeds; if it is sped up or slowed down, give its "
            f"camera `rate = {probe.rate * probe.clock_s / length.seconds:.4g}`, and if that camera's videos all "
            'play at the right pace, `trust = "timestamps"`'
        )
    if probe.has_rate or length:
        return probe, None
    return probe, (
        f"it states no frame rate, so {probe.rate:g} frames a second is a guess, and it gives no speeds; "
        "give --rate, or `rate` in the cameras file"
    )


def needs_retiming(version: Version, camera: Camera) -> bool:
    """Returns whether a camera's keys have changed since a video was probed, in a way that may bear on its times."""
    if version.states_rate:  # so it was left alone, and still is unless it is to be overruled or checked after all
        return camera.trust == "rate" or (version.given_trust is not None and camera.trust is None)
    return (version.given_rate, version.given_trust) != (camera.rate, camera.trust)


def unapplied_rates(videos: Sequence[Video], option: float | None) -> Iterator[Problem]:
    """Yields a note for each camera with videos whose times don't follow what it says of their clocks.

    Args:
        option: the value of `--rate`. It is for any camera, so it needs no note once it has a use.
    """
    has_use, names = any(not video.version.states_rate for video in videos), defaultdict(list)
    for video in videos:
        version, camera = video.version, video.camera
        if not (video.present and version.duration_s and version.length > 1):
            continue
        is_meant = camera.rate and not camera.trust and not (camera.rate == option and has_use)
        differs = abs((camera.rate or 0) * version.duration_s / version.length - 1) > TOLERANCE
        if needs_retiming(version, camera):
            names[camera.name, "a new `rate` or `trust` takes effect only in streetgrid run"].append(video.name)
        elif is_meant and differs and version.states_rate:
            reason = f'nothing contradicts them; to apply the rate of {camera.rate:g} anyway, add `trust = "rate"`'
            names[camera.name, reason].append(video.name)
    for (name, reason), own in names.items():
        some = own[0] + f" and {len(own) - 1:,} more" * (len(own) > 1)
        yield Problem(None, "cameras", f"the camera '{name}' keeps the times of {some}, since {reason}")


def _other_length(probe: Probe, path: str) -> _Length | None:
    """Returns the name's length, since that comes from the recorder's clock of the day, or else the sound's.

    In a file that was cut short, the sound was cut too, and so tells more than the name of the whole recording.
    """
    if (named := length_in_name(path)) and not (probe.sound_s and probe.share_left < 1):
        return _Length("name", named.seconds * probe.share_left, named.precision_s)
    return _Length("sound", probe.sound_s, SOUND_PRECISION_S) if probe.sound_s else None

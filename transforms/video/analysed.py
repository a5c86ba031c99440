"""Going back to a video that an output has rows of."""

from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.records import Version
from streetgrid.schemas.video import Probe
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.video.clocks import checked_clock
from streetgrid.transforms.video.errors import DecoderDied, Unreadable
from streetgrid.transforms.video.listing import Archive
from streetgrid.transforms.video.supervisor import supervised_probe


def probe_analysed(root: str, version: Version) -> Probe:
    """Raises `UsageError` unless the archive's file still holds the version that was analysed."""
    if not storage.info(url := f"{root}/{version.name}"):
        raise UsageError(f"{url} does not exist; if the archive has moved, tell streetgrid run with --moved")
    changed = f"{url} has changed since it was analysed; repeat streetgrid run"
    try:
        probe, _ = checked_clock(supervised_probe(url), url, version.given_rate, version.given_trust)
    except (Unreadable, DecoderDied) as error:
        raise UsageError(f"{changed} ({error})") from error
    # An output of format 1 knows its videos by their fingerprints alone.
    if (
        probe.content != version.content
        and next(Archive(root, version.name).videos()).fingerprint != version.fingerprint
    ):
        raise UsageError(changed)
    if version.is_outdated and not is_read_alike(version, probe):
        raise UsageError(f"{url} was misread by an earlier version of streetgrid; repeat streetgrid run")
    if not version.is_outdated and probe.display.name != version.display:
        raise UsageError(changed)
    return probe


def is_read_alike(old: Version, probe: Probe) -> bool:
    """Returns whether an earlier release read the same frames from a file as a probe of it now does.

    It may have taken another rate or another stream, counted fields as frames, or not mirrored the picture.
    """
    same_frames = (old.length, old.width, old.height) == (len(probe.pts), probe.width, probe.height)
    needs_later_release = probe.display.is_mirrored or probe.is_overruled
    return same_frames and abs((old.duration_s or 0) - probe.duration_s) < 1e-3 and not needs_later_release

"""Going back to a video that an output has rows of."""

from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.records import Version
from streetgrid.schemas.video import Probe
from streetgrid.transforms.cameras.layouts import rate_in_name
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.video.errors import DecoderDied, Unreadable
from streetgrid.transforms.video.listing import Archive
from streetgrid.transforms.video.supervisor import supervised_probe


def probe_analysed(root: str, version: Version) -> Probe:
    """Raises `UsageError` unless the archive's file still holds the version that was analysed."""
    if not storage.info(url := f"{root}/{version.name}"):
        raise UsageError(f"{url} does not exist; if the archive has moved, tell streetgrid run with --moved")
    changed = f"{url} has changed since it was analysed; repeat streetgrid run"
    try:
        probe = supervised_probe(url)
    except (Unreadable, DecoderDied) as error:
        raise UsageError(f"{changed} ({error})") from error
    # An output of format 1 knows its videos by their fingerprints alone.
    if (
        probe.content != version.content
        and next(Archive(root, version.name).videos()).fingerprint != version.fingerprint
    ):
        raise UsageError(changed)
    return probe.at_rate(version.given_rate or rate_in_name(version.name))

"""Faults that cost one video, never the job."""

from streetgrid.schemas.errors import StreetgridError


class Unreadable(StreetgridError):
    """The file's content gives no frames."""


class DecoderDied(StreetgridError):
    """The decoder's process crashed or hung."""

"""Errors that reach the user as one line, with no traceback."""


class StreetgridError(Exception):
    """The command could not finish."""

    exit_status = 1


class InternalError(StreetgridError):
    """A fault of streetgrid or of its installation. It ends the command, and is never put down to an input."""


class UsageError(StreetgridError):
    """A mistake in the command or in a file that it names."""

    exit_status = 2

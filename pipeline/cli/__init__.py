"""The `streetgrid` command."""

import errno
import logging
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Sequence
from importlib import import_module

from streetgrid.models.training.arguments import Parser
from streetgrid.schemas.errors import StreetgridError
from streetgrid.transforms.plumbing.text import printable

COMMANDS = {
    "run": "Detect objects in video, and write Parquet tables and a report.",
    "query": "Run SQL over an output, in DuckDB, with a view for each table.",
    "count": "Track the stored detections, and count them at lines and in zones. Runs no detector.",
    "review": "Draw lines on the picture, count, and check the counts against the video, in a browser.",
    "forget": "Remove some videos' rows from an output.",
    "render": "Draw boxes, tracks, lines and counts on part of a video, or a pixel grid on one frame.",
    "evaluate": "Score one or more models on labelled images or video.",
    "study": "Compare person detectors at overlaps 0.5, 0.3 and 0.1, as Tabor et al. (2015) did.",
    "train": "Train or fine-tune a detector on labelled images or video.",
    "adapt": "Fit a detector to your cameras, with no labels: it labels sampled frames itself, and trains on them.",
}
"""Each is a module beside this one. Only the one that is asked for is imported, so that a query starts at once."""


def execute(arguments: Sequence[str]) -> int:
    """Runs a command line, and returns its exit status."""
    started = time.time()
    parser = Parser(prog="streetgrid", description="Street-camera video in, Parquet detections out.")
    parser.add_argument("--version", action="version", version=_version() if "--version" in arguments else "")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name == next((word for word in arguments if word in COMMANDS), None):
            (module := import_module(f"{__name__}.{name}")).add_options(command)
    try:
        options, extra = parser.parse_known_args(arguments)
        options.started, options.extra = started, extra
        options.flags = list(commands.choices[options.command]._option_string_actions)
        if extra and options.command not in ("run", "count"):
            commands.choices[options.command].error(f"unrecognized arguments: {' '.join(extra)}")
        return module.main(options)
    except StreetgridError as error:
        print(f"streetgrid: {printable(str(error))}", file=sys.stderr)
        return error.exit_status
    except OSError as error:  # libraries write temporary files of their own, at any step
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) and "temporary directory" not in str(error):
            raise
        place = error.filename or f"a temporary file in {os.environ.get('TMPDIR', '/tmp')}, or the output"
        print(f"streetgrid: cannot write {printable(str(place))}: {error.strerror or error}", file=sys.stderr)
        return StreetgridError.exit_status


def _version() -> str:
    return import_module("importlib.metadata").version("streetgrid")


def main() -> None:
    logging.basicConfig(format="%(message)s", level=logging.ERROR)  # Beam warns of cloud libraries that it lacks
    logging.getLogger("streetgrid").setLevel(logging.INFO)
    signal.signal(signal.SIGINT, _interrupted)
    try:
        status = execute(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os._exit(128 + signal.SIGPIPE)
    sys.exit(status)


def _interrupted(*_: object) -> None:
    """Every command survives a kill, and decoders end with their parent, so there is nothing to wait for."""
    clear = "\r\033[K" if sys.stderr.isatty() else ""
    if multiprocessing.parent_process() is None:  # a trainer's forked loaders hear Ctrl-C too
        os.write(2, f"{clear}streetgrid: interrupted; the same command carries on from here\n".encode())
    os._exit(128 + signal.SIGINT)

"""The `streetgrid` command."""

import gc
import logging
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Sequence
from importlib.metadata import version

from streetgrid.models.arguments import Parser
from streetgrid.pipeline.commands import adapt, count, evaluate, query, render, run, study, train
from streetgrid.pipeline.report.wording import printable
from streetgrid.schemas.errors import StreetgridError

COMMANDS = {
    "run": run,
    "query": query,
    "count": count,
    "render": render,
    "evaluate": evaluate,
    "study": study,
    "train": train,
    "adapt": adapt,
}


def execute(arguments: Sequence[str]) -> int:
    """Runs a command line, and returns its exit status."""
    started = time.time()
    parser = Parser(prog="streetgrid", description="Street-camera video in, Parquet detections out.")
    parser.add_argument("--version", action="version", version=version("streetgrid"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        module.add_options(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    try:
        options, extra = parser.parse_known_args(arguments)
        options.started, options.extra = started, extra
        options.flags = list(commands.choices[options.command]._option_string_actions)
        if extra and options.command not in ("run", "count"):
            commands.choices[options.command].error(f"unrecognized arguments: {' '.join(extra)}")
        return COMMANDS[options.command].main(options)
    except StreetgridError as error:
        print(f"streetgrid: {printable(str(error))}", file=sys.stderr)
        return error.exit_status


def main() -> None:
    gc.set_threshold(50_000)  # at the default of 700, imports set off search after search that frees nothing
    logging.basicConfig(format="%(message)s", level=logging.ERROR)  # Beam warns of cloud libraries that it lacks
    logging.getLogger("streetgrid").setLevel(logging.INFO)
    signal.signal(signal.SIGINT, _interrupted)
    try:
        status = execute(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os._exit(128 + signal.SIGPIPE)
    if "torch" not in sys.modules:  # whose companions report objects that were never freed as leaks
        gc.freeze()  # spares the exit a search of all that Beam and Matplotlib made, a tenth of a short run
    sys.exit(status)


def _interrupted(*_: object) -> None:
    """Every command survives a kill, and decoders end with their parent, so there is nothing to wait for."""
    clear = "\r\033[K" if sys.stderr.isatty() else ""
    if multiprocessing.parent_process() is None:  # a trainer's forked loaders hear Ctrl-C too
        os.write(2, f"{clear}streetgrid: interrupted; the same command carries on from here\n".encode())
    os._exit(128 + signal.SIGINT)

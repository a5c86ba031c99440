"""`streetgrid review`."""

import argparse
import threading
import webbrowser

from streetgrid.models.training.arguments import number
from streetgrid.transforms.plumbing import storage


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("output", type=storage.canonical, metavar="OUT", help="an output of streetgrid run")
    add(
        "--cameras",
        type=storage.canonical,
        metavar="FILE.toml",
        help="the file to edit or begin (default: the one last given, or else OUT/cameras.toml)",
    )
    add("--port", type=number(int, least=0, most=65535), default=0, metavar="N", help="default: any that is free")
    add("--no-browser", action="store_true", help="only print the address")


def main(options: argparse.Namespace) -> int:
    from streetgrid.pipeline.review.server import listen
    from streetgrid.pipeline.review.workspace import Workspace

    server, address = listen(Workspace(options.output, options.cameras), options.port)
    print(f"{address}\nAnyone on this machine who has that address can see the footage. Ctrl-C ends it.", flush=True)
    if not options.no_browser:  # opening one may not return until it is closed
        threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
    server.run()
    return 0

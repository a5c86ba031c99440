"""`streetgrid forget`."""

import argparse

from streetgrid.pipeline.report.wording import plural
from streetgrid.transforms.plumbing.text import printable

NAMES_SHOWN = 5


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("output", metavar="OUT", help="an output of streetgrid run")
    add("--video", required=True, action="extend", nargs="+", metavar="GLOB", help="as the videos table names them")


def main(options: argparse.Namespace) -> int:
    from streetgrid.pipeline.jobs import forget

    in_archive = forget(options.output, options.video, progress=True)
    more = ", ..." * (len(in_archive) > NAMES_SHOWN)
    print(printable(f"Forgot {plural(len(in_archive), 'video')}: {', '.join(list(in_archive)[:NAMES_SHOWN])}{more}"))
    if staying := sum(in_archive.values()):
        print(f"The archive still holds {staying:,} of them, which the next run will analyse again")
    return 0

"""`streetgrid evaluate`."""

import argparse

from streetgrid.pipeline.cli import options as shared
from streetgrid.transforms.plumbing import storage


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("labels", nargs="+", metavar="LABELS", help="label files, or folders that hold some")
    add("--output", required=True, metavar="OUT", help="a folder for the report")
    add("--model", action="extend", nargs="+", metavar="NAME", help=f"{shared.MODEL_HELP}; or COCO results, FILE.json")
    add("--fps", metavar="N", help="score N frames a second of each video, not all")
    add("--gallery", action="store_true", help="show the worst mistakes in the report, as pictures")
    shared.add_detection_options(parser)
    shared.add_label_options(parser, images=True)


def main(options: argparse.Namespace) -> int:
    from streetgrid.pipeline.evaluation import evaluate
    from streetgrid.pipeline.report.closing import closing_summary

    print(closing_summary(evaluate(**shared.keywords(options), progress=True), storage.canonical(options.output)))
    return 0

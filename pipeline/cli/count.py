"""`streetgrid count`."""

import argparse

from streetgrid.pipeline.cli import options as shared
from streetgrid.transforms.plumbing import storage


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Beam's own options, such as --runner=FlinkRunner, may follow."
    add = parser.add_argument
    add("output", metavar="OUT", help="an output of streetgrid run")
    add("--cameras", metavar="FILE.toml", help="lines, zones and the rest (default: the file last given)")
    add("--interval", help="such as 5min or 1h (default 15min)")
    add(
        "--labels",
        metavar="PATH",
        help="a tally (.csv or .xlsx), labelled tracks or checks.json, to measure the error by",
    )
    add("--geojson", metavar="FILE", help="save the tracks for a map; needs ground points with degrees")
    add("--workers", metavar="N", help="default: one per core")
    shared.add_label_options(parser, images=False)


def main(options: argparse.Namespace) -> int:
    from streetgrid.pipeline.jobs import count
    from streetgrid.pipeline.report.closing import closing_counts

    report = count(**shared.keywords(options), beam_options=shared.checked_beam_options(options), progress=True)
    output = storage.canonical(options.output)
    print(closing_counts(report, output) if report else f"Submitted. See {output} when it ends")
    return 0

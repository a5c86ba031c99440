"""`streetgrid run`."""

import argparse

from streetgrid.models.devices import count_cores
from streetgrid.pipeline.cli import options as shared
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.video.supervisor import start_decoders

SOME_VIDEO_UNREAD = 3


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "The model, the settings and the cameras file that are left out are those that OUT has stored. "
        "Beam's own options, such as --runner=FlinkRunner, may follow."
    )
    add = parser.add_argument
    add("input", metavar="INPUT", help="a video, a folder or a glob; local or an fsspec URL")
    add("--output", required=True, metavar="OUT", help="a new folder, or an output to add to")
    add("--labels", metavar="PATH", help="a folder that mirrors INPUT, or one video's label file")
    add("--model", metavar="NAME", help=shared.MODEL_HELP)
    add("--fps", metavar="N", help="give rows to N frames a second, not all")
    add("--detect-fps", metavar="N", help="how often the detector runs; tracks fill the rest (default: as needed)")
    add("--per-frame", action="store_true", default=None, help="the detector alone on each frame, with no tracks")
    add("--segment-seconds", metavar="S", help="the unit of work (default: up to 300)")
    add("--overwrite", action="store_true", help="analyse everything afresh, and then replace OUT's rows")
    add("--moved", action="store_true", help="INPUT is the archive that OUT was made from, in a new place")
    add("--gallery", action="store_true", help="show the worst mistakes in the report, as pictures")
    add("--nvdec", action=argparse.BooleanOptionalAction, default=False, help="decode on the GPU, which hides damage")
    add = parser.add_argument_group(
        "when and where", "These may change from run to run; 'none' unsets one."
    ).add_argument
    add("--cameras", metavar="FILE.toml", help="cameras' videos, time zones and masks")
    add("--timezone", metavar="ZONE", help="of the street: Europe/London")
    add("--path-timezone", metavar="ZONE", help="of the times in paths, if another")
    add("--rate", metavar="N", help="the frame rate of streams that state none")
    add("--time-pattern", metavar="PATTERN", help="how paths spell the time: %%d-%%m-%%Y_%%H%%M%%S")
    add("--container-time", action=argparse.BooleanOptionalAction, help="use it where the path has no time")
    shared.add_detection_options(parser)
    shared.add_label_options(parser, images=False)


def main(options: argparse.Namespace) -> int:
    if not options.extra:  # a local run, whose decoders can load while Beam does
        start_decoders(1 if options.workers == "1" else count_cores())
    from streetgrid.pipeline.jobs import run
    from streetgrid.pipeline.report.closing import closing_summary

    flags, output = shared.checked_beam_options(options), storage.canonical(options.output)
    if not (report := run(**shared.keywords(options), beam_options=flags, progress=True, started=options.started)):
        print(f"Submitted. The job ends by writing {output}/report.html")
        return 0
    print(closing_summary(report, output))
    return SOME_VIDEO_UNREAD if report["videos"]["unfinished"] else 0

"""Beam's options, and running a graph."""

import argparse
import difflib
import logging
from collections.abc import Callable, Sequence

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from streetgrid.models.arguments import Parser
from streetgrid.schemas.errors import UsageError
from streetgrid.transforms.monitor import Monitor

# DirectRunner would try to download Prism, so that users would get different engines.
_LOCAL_RUNNERS = ("", "direct", "directrunner", "fnapirunner")


def beam_options(flags: Sequence[str], own_flags: Sequence[str]) -> PipelineOptions:
    """Beam would ignore a flag that it doesn't know, or complete it to one that it does."""
    if flags:
        parser = Parser(prog="streetgrid run", add_help=False)
        known = _add_beam_arguments(parser)
        for flag in (flag.partition("=")[0] for flag in flags if flag.startswith("--")):
            if flag not in known:
                alike = difflib.get_close_matches(flag, [*own_flags, *known], 1, 0.75)
                raise UsageError(f"unknown option {flag}; " + (f"did you mean {alike[0]}?" if alike else "see --help"))
        parser.parse_args(flags)
    options = PipelineOptions(list(flags))
    if not is_local(options):
        try:
            beam.runners.create_runner(options.view_as(StandardOptions).runner)
        except (ValueError, ImportError) as error:
            raise UsageError(f"--runner: {str(error).splitlines()[0]}") from error
    return options


def _add_beam_arguments(parser: argparse.ArgumentParser) -> list[str]:
    parser.add_value_provider_argument = parser.add_argument  # type: ignore[attr-defined]
    for group in {group.__name__: group for group in PipelineOptions.__subclasses__()}.values():
        group._add_argparse_args(parser)
    return list(parser._option_string_actions)


def is_local(options: PipelineOptions) -> bool:
    return (options.view_as(StandardOptions).runner or "").lower() in _LOCAL_RUNNERS


def execute(build: Callable[[beam.Pipeline], object], options: PipelineOptions, workers: int, monitor: Monitor) -> None:
    """Builds the graph and waits for it. Raises a local worker's error as it was raised."""
    if is_local(options):
        # Threads in this process. The other modes open a port on all interfaces, and hang if a worker dies.
        local = {"direct_running_mode": "in_memory", "direct_num_workers": workers}
        logging.getLogger("apache_beam").setLevel(logging.CRITICAL)
        pipeline = beam.Pipeline(FnApiRunner(), PipelineOptions([], **local))
        monitor.is_watched = True
    else:
        logging.getLogger("apache_beam.runners").setLevel(logging.INFO)  # the only word of a remote job's progress
        pipeline = beam.Pipeline(options=options)
    build(pipeline)
    try:
        pipeline.run().wait_until_finish()
    except Exception:
        if monitor.failure:
            raise monitor.failure from None
        raise

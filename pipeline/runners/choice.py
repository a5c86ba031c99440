"""From Beam's options to a runner."""

import argparse
import difflib
from collections.abc import Sequence

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions

from streetgrid.models.training.arguments import Parser
from streetgrid.pipeline.runners.base import LocalRunner, Runner, checked_workers
from streetgrid.schemas.errors import UsageError

# DirectRunner would try to download Prism, so that users would get different engines.
_LOCAL_RUNNERS = ("", "direct", "fnapi")


def choose_runner(flags: Sequence[str], workers: int | None = None, device: str = "cpu") -> Runner:
    """`flags` are Beam's own options, as on a command line."""
    given, workers = beam_options(flags), checked_workers(workers)
    spelled = given.view_as(StandardOptions).runner or ""
    name = spelled.lower().removesuffix("runner")
    if name in _LOCAL_RUNNERS:
        return LocalRunner(workers)
    if name == "flink":
        from streetgrid.pipeline.runners.flink.runner import FlinkRunner

        return FlinkRunner(given, workers, device)
    if name == "dataflow":
        from streetgrid.pipeline.runners.dataflow import DataflowRunner

        return DataflowRunner(given, workers, device)
    try:
        beam.runners.create_runner(spelled)
    except (ValueError, ImportError) as error:
        raise UsageError(f"--runner: {str(error).splitlines()[0]}") from error
    return Runner(given, workers, device)


def beam_options(flags: Sequence[str], own_flags: Sequence[str] = (), command: str = "run") -> PipelineOptions:
    """Beam would ignore a flag that it doesn't know, or complete it to one that it does.

    `own_flags` are those of the command, which a mistyped one may have been meant for.
    """
    if flags:
        parser = Parser(prog=f"streetgrid {command}", add_help=False)
        known = _add_beam_arguments(parser)
        for flag in (flag.partition("=")[0] for flag in flags if flag.startswith("--")):
            if flag not in known:
                alike = difflib.get_close_matches(flag, [*own_flags, *known], 1, 0.75)
                raise UsageError(f"unknown option {flag}; " + (f"did you mean {alike[0]}?" if alike else "see --help"))
        parser.parse_args(flags)
    return PipelineOptions(list(flags))


def _add_beam_arguments(parser: argparse.ArgumentParser) -> list[str]:
    parser.add_value_provider_argument = parser.add_argument  # type: ignore[attr-defined]
    for group in {group.__name__: group for group in PipelineOptions.__subclasses__()}.values():
        group._add_argparse_args(parser)
    return list(parser._option_string_actions)

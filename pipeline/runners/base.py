"""A runner on other machines, and the one in this process."""

import contextlib
import logging
import re
from collections.abc import Callable, Iterator, Mapping

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from streetgrid.models.devices import count_cores
from streetgrid.schemas.errors import StreetgridError
from streetgrid.schemas.values import number
from streetgrid.transforms.observing.options import check
from streetgrid.transforms.plumbing.monitor import Monitor

Build = Callable[[beam.Pipeline], object]
_OUR_ERROR = re.compile(r"^streetgrid\.[\w.]+: (.*?)(?: \[while running .*)?$", re.MULTILINE)
_ROOT_CAUSE = re.compile(r"^(?:Caused by: )?[\w.]+(?:Error|Exception)\b.*$", re.MULTILINE)


def checked_workers(workers: int | None) -> int | None:
    return check("workers", workers, number(int, least=1, most=1024))


class Runner:
    """Any of Beam's runners, with the options as the user gave them."""

    is_local = False  # in this process
    is_on_this_machine = False

    def __init__(self, options: PipelineOptions, workers: int | None = None, device: str = "cpu") -> None:
        self.options, self.workers, self.device = options, workers or count_cores(), device

    @property
    def waits(self) -> bool:
        return self.is_local or not self.options.view_as(StandardOptions).no_wait_until_finish

    def check_places(self, places: Mapping[str, str | None]) -> None:
        """Refuses what the workers could not reach. `places` are paths and URLs, by the option that gave them."""

    @contextlib.contextmanager
    def pipeline(self) -> Iterator[beam.Pipeline]:
        yield beam.Pipeline(options=self.options)

    def run(self, build: Build, monitor: Monitor) -> None:
        logging.getLogger("apache_beam.runners").setLevel(logging.INFO)  # the only word of a remote job's progress
        logging.getLogger("apache_beam.utils.retry").setLevel(logging.WARNING)  # it may retry an upload for an hour
        logging.getLogger("apache_beam.runners.portability.portable_runner").addFilter(_is_news)
        with self.pipeline() as pipeline:
            build(pipeline)
            try:
                result = pipeline.run()
                state = result.wait_until_finish() if self.waits else None
            except Exception as error:  # each runner has errors of its own
                raise monitor.failure or StreetgridError(f"the job failed: {cause_of(error)}") from error
        if state not in (None, beam.runners.PipelineState.DONE):
            raise StreetgridError(f"the job ended as {state}; the same command carries on from there")


def _is_news(record: logging.LogRecord) -> bool:
    """A job server calls a job that has yet to start STOPPED."""
    return record.args != (beam.runners.PipelineState.STOPPED,)


def cause_of(error: Exception) -> str:
    """The line that matters, of a cluster's nested Java and Python tracebacks."""
    text = re.sub(r"^Pipeline \S+ failed in state \w+: ", "", str(error).strip())
    return (_OUR_ERROR.findall(text) or _ROOT_CAUSE.findall(text) or text.splitlines() or [repr(error)])[-1]


class LocalRunner(Runner):
    """Threads in this process. Beam's other local modes open a port on all interfaces, and hang if a worker dies."""

    is_local = is_on_this_machine = True

    def __init__(self, workers: int | None = None) -> None:
        super().__init__(PipelineOptions([]), checked_workers(workers))

    def run(self, build: Build, monitor: Monitor) -> None:
        """Raises a worker's error as it was raised."""
        logging.getLogger("apache_beam").setLevel(logging.CRITICAL)
        options = PipelineOptions([], direct_running_mode="in_memory", direct_num_workers=self.workers)
        pipeline = beam.Pipeline(FnApiRunner(), options)
        monitor.stop_at_first_failure()
        build(pipeline)
        try:
            pipeline.run().wait_until_finish()
        except Exception:
            if monitor.failure:
                raise monitor.failure from None
            raise

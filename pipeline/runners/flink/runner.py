"""Submitting to the user's Flink cluster, or to one that is started for the job."""

import contextlib
import logging
import math
from collections.abc import Iterator
from urllib.parse import urlsplit

import apache_beam as beam
from apache_beam.options.pipeline_options import FlinkRunnerOptions, PipelineOptions, PortableOptions, SetupOptions

from streetgrid.pipeline.runners.base import Runner
from streetgrid.pipeline.runners.flink.cluster import TASK_MANAGERS, ask, start_cluster, start_pool
from streetgrid.pipeline.runners.flink.jars import FLINK_VERSION, fetch_jars, java_command, not_in_flink
from streetgrid.pipeline.runners.flink.pool import DEFAULT_PORT
from streetgrid.pipeline.runners.flink.services import HOST, Services, free_port, is_listening
from streetgrid.schemas.errors import StreetgridError, UsageError

KEEP_WORKERS_MS = 10_000  # else each stage would start Python anew
LONGEST_JOB_S = 90 * 86_400  # Beam gives up on a job's status after its timeout

log = logging.getLogger(__name__)


class FlinkRunner(Runner):
    """`workers` is the job's parallelism: by default one per core here, or every slot of the user's cluster."""

    def __init__(self, options: PipelineOptions, workers: int | None, device: str) -> None:
        flink = options.view_as(FlinkRunnerOptions)
        self._master = None if flink.flink_master in ("", "[auto]", "[local]") else flink.flink_master.rstrip("/")
        # Whoever names a job server has chosen to leave it to Beam.
        self._has_job_server = bool(flink.flink_job_server_jar or options.view_as(PortableOptions).job_endpoint)
        slots = self._inspect(self._master) if self._master and not self._has_job_server else None
        super().__init__(options, workers or max(flink.parallelism, 0) or slots, device)
        self.is_on_this_machine = not self._master
        if not self.waits:
            raise UsageError("--no_wait_until_finish is not for Flink; once the job runs there, you may press Ctrl-C")
        if slots and self.workers > slots:
            raise UsageError(f"the job asks for {self.workers} slots, and Flink at {self._master} has {slots}")

    @staticmethod
    def _inspect(master: str) -> int:
        try:
            overview = ask(master, "overview")
            version, slots = overview["flink-version"], overview["slots-total"]
        except (OSError, KeyError, TypeError) as error:
            raise UsageError(f"no Flink answers at {master}; give its REST address, such as host:8081") from error
        if not version.startswith(f"{FLINK_VERSION}."):
            raise UsageError(
                f"Flink at {master} is {version}, not {FLINK_VERSION}; give Beam's job server for it as "
                "--flink_job_server_jar"
            )
        return slots  # none yet, where TaskManagers start on demand

    @contextlib.contextmanager
    def pipeline(self) -> Iterator[beam.Pipeline]:
        with Services() as services:
            portable, flags = self.options.view_as(PortableOptions), {"parallelism": self.workers}
            portable.job_server_timeout = LONGEST_JOB_S
            self.options.view_as(SetupOptions).sdk_location = "container"
            if not portable.environment_type:
                portable.environment_type, portable.environment_config = "EXTERNAL", self._find_pool(services)
            if not self._has_job_server:
                portable.job_endpoint = self._start_job_server(services, flags)
            self.options._all_options |= flags
            try:
                yield beam.Pipeline(options=self.options)
            except StreetgridError as error:
                raise StreetgridError(f"{error}; the logs are in {services.keep_logs()}") from error

    def _find_pool(self, services: Services) -> str:
        """Each TaskManager looks for it on its own machine."""
        port = DEFAULT_PORT if self._master else free_port()
        host = urlsplit(f"//{self._master.rpartition('://')[2]}").hostname if self._master else HOST
        if host in (HOST, "localhost") and not is_listening(port):
            start_pool(services, port)
        return f"{HOST}:{port}"

    def _start_job_server(self, services: Services, flags: dict) -> str:
        jars, master, port = fetch_jars(), self._master, free_port()
        if not master:
            log.info("Starting a Flink cluster with %d TaskManagers on this machine", TASK_MANAGERS)
            master = start_cluster(services, jars, math.ceil(self.workers / TASK_MANAGERS))
        self.options.view_as(FlinkRunnerOptions).flink_master = master
        flags |= {
            "files_to_stage": list(map(str, not_in_flink(jars) if self._master else jars[:1])),
            "environment_cache_millis": KEEP_WORKERS_MS,
        }
        server = [*java_command(jars, "-Xmx1g"), "org.apache.beam.runners.flink.FlinkJobServerDriver"]
        ports = ["--job-port", str(port), "--artifact-port", "0", "--expansion-port", "-1"]
        places = ["--flink-master", master, "--artifacts-dir", str(services.folder)]
        services.start("job server", [*server, *ports, *places])
        services.wait_until(lambda: is_listening(port), "Beam's job server")
        log.info("Submitting to Flink at %s, with a parallelism of %d", master, self.workers)
        return f"{HOST}:{port}"

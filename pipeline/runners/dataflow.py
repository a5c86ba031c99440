"""Google Cloud Dataflow: the options that this job needs there, and what it refuses before it submits."""

import time
import uuid
from collections.abc import Mapping

from apache_beam.options.pipeline_options import (
    DebugOptions,
    GoogleCloudOptions,
    PipelineOptions,
    SetupOptions,
    WorkerOptions,
)

from streetgrid.pipeline.runners.base import Runner
from streetgrid.schemas.errors import UsageError
from streetgrid.transforms.plumbing import storage

CORES = 8
MACHINES = {"cpu": f"n2d-standard-{CORES}", "cuda": f"g2-standard-{CORES}"}
# Google decides which driver `latest` is, so the image's torch must suit any: see `dataflow-torch` in pyproject.toml.
ACCELERATOR = "worker_accelerator=type:nvidia-l4;count:1;install-nvidia-driver:latest"
DISK_GB = 60  # the GPU image and its driver need 50
MAX_MACHINES = 20  # Dataflow's own ceiling is 1,000, which is no safe default for a bill


class DataflowRunner(Runner):
    """`workers` is the number of segments that one machine works on at a time."""

    def __init__(self, options: PipelineOptions, workers: int | None, device: str) -> None:
        cloud, machine = options.view_as(GoogleCloudOptions), options.view_as(WorkerOptions)
        _check_settings(cloud, machine)
        on_gpu = device == "cuda"
        cloud.job_name = cloud.job_name or time.strftime(f"streetgrid-%Y%m%d-%H%M%S-{uuid.uuid4().hex[:4]}")
        cloud.staging_location = cloud.staging_location or cloud.temp_location
        machine.machine_type = machine.machine_type or MACHINES["cuda" if on_gpu else "cpu"]
        machine.disk_size_gb = machine.disk_size_gb or DISK_GB
        machine.max_num_workers = machine.max_num_workers or max(MAX_MACHINES, machine.num_workers or 0)
        services = cloud.dataflow_service_options or []
        if on_gpu and not any(each.startswith("worker_accelerator") for each in services):
            cloud.dataflow_service_options = [*services, ACCELERATOR]
        if options.view_as(SetupOptions).sdk_location == "default":
            options.view_as(SetupOptions).sdk_location = "container"
        # One process on a machine, and so one copy of the model, which all its decoders feed.
        debug = options.view_as(DebugOptions)
        debug.add_experiment("no_use_multiple_sdk_containers")
        debug.number_of_worker_harness_threads = debug.number_of_worker_harness_threads or workers or CORES
        super().__init__(options, debug.number_of_worker_harness_threads * machine.max_num_workers, device)

    def check_places(self, places: Mapping[str, str | None]) -> None:
        for option, place in places.items():
            if place and not storage.is_remote(place):
                raise UsageError(f"{option} is {place}, which Dataflow's workers cannot reach; give a gs:// URL")
        try:
            import apache_beam.runners.dataflow.internal.apiclient  # noqa: F401
        except ImportError as error:
            raise UsageError(
                "Dataflow needs the extra 'dataflow': in a clone of streetgrid, run pip install '.[dataflow]'"
            ) from error


def _check_settings(cloud: GoogleCloudOptions, machine: WorkerOptions) -> None:
    """Left to Beam, a missing region would run gcloud, and a missing bucket would be created."""
    needed = {
        "--project": cloud.project,
        "--region": cloud.region,
        "--temp_location": cloud.temp_location,
        "--sdk_container_image": machine.sdk_container_image,
    }
    if missing := [name for name, value in needed.items() if not value]:
        raise UsageError(f"Dataflow needs {', '.join(missing)}; docs/deployment.md has an example")
    for name, place in (("--temp_location", cloud.temp_location), ("--staging_location", cloud.staging_location)):
        bucket, _, folder = (place or "").removeprefix("gs://").partition("/")
        if place and not (place.startswith("gs://") and bucket and folder):
            raise UsageError(f"{name} is {place}; give a folder in a bucket, such as gs://my-bucket/temp")

"""`make run-dataflow`, with Beam's real client, against servers on loopback. `make test-dataflow` runs these."""

import json
import os
import re
import shutil
import subprocess

import pytest

from streetgrid.transforms.plumbing import storage
from support import REPOSITORY
from support.commands import all_rows, analysed, report
from support.footage import write_labels, write_video
from support.gateway import Gateway
from support.object_store import download, upload

pytestmark = pytest.mark.dataflow
IMAGE = "registry.invalid/streetgrid:1"
# Loaded by every Python that the command starts, so that a mistake here can't reach Google.
ONLY_LOOPBACK = """
import os, sys
def refuse(event, arguments):
    if event in ("socket.getaddrinfo", "socket.connect"):
        address = arguments[0] if event == "socket.getaddrinfo" else arguments[1][0]
        if address not in ("127.0.0.1", "::1", "localhost"):
            os.write(2, f"tried to reach {address}".encode())
            os._exit(99)
sys.addaudithook(refuse)
"""
SUBMITTER = REPOSITORY / ".venv-dataflow"
# Beam's portable runner, with its own process in the container's place: to reach another, it listens on all interfaces.
WORKER = """
import sys
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability import python_urns
from apache_beam.portability.api import beam_runner_api_pb2
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

graph = beam_runner_api_pb2.Pipeline.FromString(sys.stdin.buffer.read())
for environment in graph.components.environments.values():
    environment.urn, environment.payload = python_urns.EMBEDDED_PYTHON, b""
FnApiRunner().run_via_runner_api(graph, PipelineOptions([])).wait_until_finish()
print(sys.modules["streetgrid.transforms"].__file__)
"""


@pytest.fixture
def store():
    return "gs"


def answer_as_dataflow(request):
    """It accepts any job, and says, if asked, that the job has failed."""
    if request.method == "POST":
        reply = {"id": "job-1"}
    elif "/messages" in request.path:
        reply = {"jobMessages": [{"messageText": "Quota exceeded", "messageImportance": "JOB_MESSAGE_ERROR"}]}
    else:
        reply = {"id": "job-1", "currentState": "JOB_STATE_FAILED"}
    return 200, json.dumps(reply).encode()


@pytest.fixture
def dataflow(gs_server):
    with Gateway(gs_server) as server:
        server.intercept = answer_as_dataflow
        yield server


@pytest.fixture
def environment(bucket, tmp_path):
    (tmp_path / "guard").mkdir()
    (tmp_path / "guard/sitecustomize.py").write_text(ONLY_LOOPBACK)
    # The make that runs these tests exports its default for OUTPUT_DIR.
    return os.environ | {"PYTHONPATH": str(tmp_path / "guard"), "NO_PROXY": "*", "OUTPUT_DIR": ""}


@pytest.fixture
def submit(dataflow, bucket, environment, videos):
    write_labels(write_video(videos / "gate/a.mp4", 30).with_suffix(".json"), range(30), wrong=[3])
    upload(videos, f"{bucket}/in")
    endpoint = f"http://localhost:{dataflow.server_port}"  # Beam knows an endpoint as local only by this name

    def submit(*variables, flags=""):
        settings = ["PROJECT=city", "REGION=europe-west2", f"BUCKET={bucket}", f"IMAGE={IMAGE}", *variables]
        arguments = f"ARGS=--no_auth --dataflow_endpoint={endpoint} {flags}"
        command = ["timeout", "120", "make", "run-dataflow", f"VIDEO_DIR={bucket}/in", *settings, arguments]
        return subprocess.run(command, cwd=REPOSITORY, env=environment, capture_output=True, text=True)

    return submit


def created_job(dataflow):
    (request,) = (each for each in dataflow.requests if each.method == "POST")
    assert request.path.partition("?")[0] == "/v1b3/projects/city/locations/europe-west2/jobs"
    return json.loads(request.body)


@pytest.fixture
def image(tmp_path):
    """A Python environment as the Dockerfile makes it: streetgrid is installed from only the files that it copies.

    The libraries are the submitter's own, since `make image` pins the image to those.
    """
    context, image = tmp_path / "context", tmp_path / "image"
    context.mkdir()
    for line in re.findall(r"(?m)^COPY (?!--from)(.*)", (REPOSITORY / "deploy/Dockerfile").read_text()):
        *sources, target = line.split()
        for source in (REPOSITORY / name for name in sources if name != "build/constraints.txt"):
            (shutil.copytree if source.is_dir() else shutil.copy)(source, context / target)
    python = SUBMITTER / "bin/python"
    subprocess.run([python, "-m", "venv", "--without-pip", image], check=True)
    subprocess.run([python, "-m", "pip", "--python", image, "install", "--quiet", "--no-deps", context], check=True)
    shutil.rmtree(context)
    # Python reads no .pth file in a folder that is added so. That leaves out the submitter's link to this checkout.
    ((packages,), (libraries,)) = (list(each.glob("lib/*/site-packages")) for each in (image, SUBMITTER))
    (packages / "libraries.pth").write_text(str(libraries))
    return image


@pytest.mark.parametrize(
    ("device", "machine", "services"),
    [
        ("cpu", "n2d-standard-8", []),
        ("cuda", "g2-standard-8", ["worker_accelerator=type:nvidia-l4;count:1;install-nvidia-driver:latest"]),
    ],
)
def test_the_create_job_request(submit, dataflow, bucket, device, machine, services):
    done = submit(f"DEVICE={device}", flags="--no_wait_until_finish")
    assert done.returncode == 0, done.stderr
    assert f"{bucket}/out/report.html" in done.stdout
    assert storage.read(f"{bucket}/out/_streetgrid/lease")  # left for the workers

    job = created_job(dataflow)
    environment, (pool,) = job["environment"], job["environment"]["workerPools"]
    assert job["name"].startswith("streetgrid-")
    assert environment["tempStoragePrefix"].startswith(f"storage.googleapis.com/{bucket.removeprefix('gs://')}/temp")
    assert environment.get("serviceOptions", []) == services
    assert {"use_runner_v2", "no_use_multiple_sdk_containers"} <= set(environment["experiments"])
    assert environment["sdkPipelineOptions"]["options"]["number_of_worker_harness_threads"] == 8
    assert (pool["machineType"], pool["diskSizeGb"], pool["autoscalingSettings"]["maxNumWorkers"]) == (machine, 60, 20)
    assert [each["containerImage"] for each in pool["sdkHarnessContainerImages"]] == [IMAGE]


def test_the_submitted_graph_runs_in_the_image(
    submit, dataflow, bucket, image, environment, run, model, videos, out, tmp_path
):
    upload(model, f"{bucket}/model")
    done = submit(f"LABELS={bucket}/in", flags=f"--no_wait_until_finish --segment-seconds 1 --model {bucket}/model")
    assert done.returncode == 0, done.stderr
    graph = storage.read(created_job(dataflow)["environment"]["sdkPipelineOptions"]["options"]["pipelineUrl"])

    command = [image / "bin/python", "-c", WORKER]
    done = subprocess.run(command, input=graph, cwd=image, env=environment, capture_output=True, timeout=180)
    assert done.returncode == 0, done.stderr.decode()
    assert done.stdout.decode().startswith(str(image))

    remote = download(f"{bucket}/out", tmp_path / "remote")
    assert run("--labels", videos) == 0
    assert analysed(remote) == analysed(out) > 0
    assert all_rows(remote) | {"metrics": None} == all_rows(out) | {"metrics": None}  # which names the model's place
    assert report(remote)["accuracy"] == report(out)["accuracy"]
    assert (remote / "report.html").exists()


def test_a_failed_job_is_reported(submit):
    done = submit()
    assert done.returncode != 0
    assert "streetgrid: the job failed: Quota exceeded" in done.stderr
    assert "Traceback" not in done.stderr

"""`make run-dataflow`, with Beam's real client, against a server on loopback. `make test-dataflow` runs these."""

import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from apache_beam.portability.api import beam_runner_api_pb2

from streetgrid.transforms import storage
from support.footage import write_video
from support.object_store import upload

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


class Google(BaseHTTPRequestHandler):
    """Just enough of Cloud Storage's resumable uploads and of Dataflow's jobs."""

    def answer(self):
        body, path = self.rfile.read(int(self.headers["Content-Length"] or 0)), self.path.partition("?")[0]
        status, reply = 200, {"name": "bucket"}
        if path.startswith("/v1b3") and self.command == "POST":
            self.server.created.append((path, json.loads(body)))
            reply = {"id": "job-1"}
        elif path.startswith("/v1b3"):
            failed = {"jobMessages": [{"messageText": "Quota exceeded", "messageImportance": "JOB_MESSAGE_ERROR"}]}
            reply = failed if path.endswith("messages") else {"id": "job-1", "currentState": "JOB_STATE_FAILED"}
        elif self.command == "PUT":
            self.server.staged.append(body)
            reply["crc32c"] = self.headers.get("x-goog-hash", "").removeprefix("crc32c=")
        elif self.command == "GET" and "/o/" in path:
            status = 404
        self.send_response(status)
        self.send_header("Location", f"http://localhost:{self.server.server_port}/upload")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_GET = do_POST = do_PUT = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def google():
    with ThreadingHTTPServer(("127.0.0.1", 0), Google) as server:
        server.created, server.staged = [], []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def submit(google, bucket, videos, tmp_path):
    upload(write_video(videos / "a.mp4", 5).parent, f"{bucket}/in")
    (tmp_path / "sitecustomize.py").write_text(ONLY_LOOPBACK)
    url = f"http://localhost:{google.server_port}"
    environment = os.environ | {"STORAGE_EMULATOR_HOST": url, "PYTHONPATH": str(tmp_path), "NO_PROXY": "*"}

    def submit(*variables, flags=""):
        settings = ["PROJECT=city", "REGION=europe-west2", "BUCKET=scratch", f"IMAGE={IMAGE}", *variables]
        places = [f"VIDEO_DIR={bucket}/in", f"OUTPUT_DIR={bucket}/out"]
        command = [
            "timeout",
            "120",
            "make",
            "run-dataflow",
            *settings,
            *places,
            f"ARGS=--no_auth --dataflow_endpoint={url} {flags}",
        ]
        root = Path(__file__).parents[3]
        return subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)

    return submit


@pytest.mark.parametrize(
    ("device", "machine", "services"),
    [
        ("cpu", "n2d-standard-8", []),
        ("cuda", "g2-standard-8", ["worker_accelerator=type:nvidia-l4;count:1;install-nvidia-driver"]),
    ],
)
def test_the_create_job_request(submit, google, bucket, device, machine, services):
    done = submit(f"DEVICE={device}", flags="--no_wait_until_finish")
    assert done.returncode == 0, done.stderr
    assert f"{bucket}/out/report.html" in done.stdout
    assert storage.read(f"{bucket}/out/_streetgrid/lease")  # left for the workers

    ((path, job),) = google.created
    environment, (pool,) = job["environment"], job["environment"]["workerPools"]
    assert path == "/v1b3/projects/city/locations/europe-west2/jobs"
    assert job["name"].startswith("streetgrid-")
    assert environment["tempStoragePrefix"].startswith("storage.googleapis.com/scratch/temp")
    assert environment.get("serviceOptions", []) == services
    assert {"use_runner_v2", "no_use_multiple_sdk_containers"} <= set(environment["experiments"])
    assert environment["sdkPipelineOptions"]["options"]["number_of_worker_harness_threads"] == 8
    assert (pool["machineType"], pool["diskSizeGb"], pool["autoscalingSettings"]["maxNumWorkers"]) == (machine, 60, 20)
    assert [each["containerImage"] for each in pool["sdkHarnessContainerImages"]] == [IMAGE]

    steps = beam_runner_api_pb2.Pipeline.FromString(google.staged[-1]).components.transforms.values()
    names = {step.unique_name for step in steps}
    assert {f"ParDo({name})" for name in ("ListVideos", "PlanSegments", "DetectSegments", "WriteReport")} <= names


def test_a_failed_job_is_reported(submit):
    done = submit()
    assert done.returncode != 0
    assert "streetgrid: the job failed: Quota exceeded" in done.stderr
    assert "Traceback" not in done.stderr

"""Starts Python workers for the TaskManagers of this machine.

    python -m streetgrid.pipeline.runners.flink.pool [PORT]

Beam's own pool listens on every interface, where anyone could have it run code, and leaves its workers' output in a
pipe that nobody reads.
"""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
from apache_beam.portability.api import beam_fn_api_pb2 as messages
from apache_beam.portability.api import beam_fn_api_pb2_grpc as service

from streetgrid.pipeline.runners.flink.services import HOST

DEFAULT_PORT = 50000
# A worker whose TaskManager has gone must stop at once: its segment has been given to another.
_WORKER = """
import logging, os, sys, traceback
logging.basicConfig(level=logging.ERROR)
logging.getLogger("streetgrid").setLevel(logging.INFO)
from apache_beam.runners.worker.sdk_worker import SdkHarness
try:
    SdkHarness(sys.argv[1], worker_id=sys.argv[2]).run()
except Exception:
    traceback.print_exc()
os._exit(0)
"""


class WorkerPool(service.BeamFnExternalWorkerPoolServicer):
    def __init__(self) -> None:
        self._workers: list[subprocess.Popen] = []

    def StartWorker(self, request: messages.StartWorkerRequest, _: object) -> messages.StartWorkerResponse:
        command = [sys.executable, "-P", "-c", _WORKER, request.control_endpoint.url, request.worker_id]
        self._workers = [*(worker for worker in self._workers if worker.poll() is None), subprocess.Popen(command)]
        return messages.StartWorkerResponse()

    def StopWorker(self, request: messages.StopWorkerRequest, _: object) -> messages.StopWorkerResponse:
        """A worker ends with its connection. Its id can't be trusted here: every TaskManager counts from 1."""
        return messages.StopWorkerResponse()


if __name__ == "__main__":
    server = grpc.server(ThreadPoolExecutor(1))
    service.add_BeamFnExternalWorkerPoolServicer_to_server(WorkerPool(), server)
    server.add_insecure_port(f"{HOST}:{sys.argv[1] if sys.argv[1:] else DEFAULT_PORT}")
    server.start()
    server.wait_for_termination()

"""A Flink cluster on this machine's loopback interface, and asking any cluster about itself."""

import contextlib
import sys
from pathlib import Path
from typing import Any

import requests
import yaml

from streetgrid.pipeline.runners.flink.jars import java_command
from streetgrid.pipeline.runners.flink.services import HOST, Services, free_port, is_listening

TASK_MANAGERS = 2
# Flink's start-up scripts would work these out; records are small, so little of each will do.
_MEMORY = {
    "framework.heap.size": "128m",
    "framework.off-heap.size": "128m",
    "task.heap.size": "1g",
    "task.off-heap.size": "256m",
    "managed.size": "512m",
    "jvm-metaspace.size": "256m",
    "jvm-overhead.min": "192m",
    "jvm-overhead.max": "192m",
}


def ask(master: str, path: str) -> Any:
    """From the REST interface. Raises `OSError`."""
    with requests.Session() as session:
        session.trust_env = False  # Flink's own client takes no proxy either
        response = session.get(f"{master if '://' in master else f'http://{master}'}/{path}", timeout=20)
    response.raise_for_status()
    return response.json()


def start_cluster(services: Services, jars: list[Path], slots_each: int) -> str:
    """Returns the master's address, once every TaskManager has joined."""
    rest_port = free_port()
    network = f"{64 + 16 * slots_each + slots_each**2}m"  # each pair of slots has channels of its own
    settings = {
        **dict.fromkeys(("jobmanager.rpc.address", "jobmanager.bind-host", "rest.address", "rest.bind-address"), HOST),
        **dict.fromkeys(("taskmanager.host", "taskmanager.bind-host"), HOST),
        **{f"taskmanager.memory.{name}": size for name, size in _MEMORY.items()},
        **dict.fromkeys(("taskmanager.memory.network.min", "taskmanager.memory.network.max"), network),
        **dict.fromkeys(("taskmanager.numberOfTaskSlots", "taskmanager.cpu.cores"), slots_each),
        **dict.fromkeys(("io.tmp.dirs", "web.tmpdir"), str(services.folder)),
        "jobmanager.rpc.port": free_port(),
        "rest.port": rest_port,
        "taskmanager.network.sort-shuffle.min-buffers": 32,
        "web.submit.enable": False,
        "heartbeat.interval": "2 s",
    }
    (services.folder / "config.yaml").write_text(yaml.safe_dump(settings))

    def start(name: str, main: str) -> None:
        java = java_command(jars, "-Xmx1200m", f"-Djava.io.tmpdir={services.folder}")
        services.start(name, [*java, f"org.apache.flink.runtime.{main}", "--configDir", str(services.folder)])

    def has_all_slots() -> bool:
        with contextlib.suppress(OSError):
            return ask(master, "overview")["slots-total"] == TASK_MANAGERS * slots_each
        return False

    master = f"{HOST}:{rest_port}"
    start("JobManager", "entrypoint.StandaloneSessionClusterEntrypoint")
    services.wait_until(lambda: is_listening(rest_port), "Flink")  # a TaskManager that comes early backs off for long
    for number in range(1, TASK_MANAGERS + 1):
        start(f"TaskManager {number}", "taskexecutor.TaskManagerRunner")
    services.wait_until(has_all_slots, "Flink")
    return master


def start_pool(services: Services, port: int) -> None:
    services.start("worker pool", [sys.executable, "-P", "-m", "streetgrid.pipeline.runners.flink.pool", str(port)])
    services.wait_until(lambda: is_listening(port), "the worker pool")

"""Helper processes that never outlive the command, however it ends."""

import contextlib
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from streetgrid.schemas.errors import StreetgridError

HOST = "127.0.0.1"
START_LIMIT_S = 300
# We hold their standard input open for as long as we live. At its end, a service's whole process group goes.
_UNTIL_INPUT_ENDS = 'exec 3<&0; (read -r _ <&3; kill -9 0) & exec "$@" </dev/null 3<&-'
_REMOVE_AFTERWARDS = 'read -r _; sleep 1; rm -rf -- "$1"'


def free_port() -> int:
    with socket.create_server((HOST, 0)) as server:
        return server.getsockname()[1]


def is_listening(port: int) -> bool:
    with contextlib.suppress(OSError), socket.create_connection((HOST, port)):
        return True
    return False


class Services(contextlib.ExitStack):
    """Each has a log in `folder`, which is removed at the end."""

    def __init__(self) -> None:
        super().__init__()
        self.folder = Path(tempfile.mkdtemp(prefix="streetgrid-flink-"))
        self.processes: dict[str, subprocess.Popen] = {}
        self._shell(_REMOVE_AFTERWARDS, [str(self.folder)], "clean-up")

    def start(self, name: str, command: Sequence[str]) -> None:
        self.processes[name] = self._shell(_UNTIL_INPUT_ENDS, command, name)

    def log(self, name: str) -> str:
        return (self.folder / f"{name}.log").read_text(errors="replace")

    def keep_logs(self) -> str:
        kept = tempfile.mkdtemp(prefix="streetgrid-logs-")
        for path in self.folder.glob("*.log"):
            shutil.copy(path, kept)
        return kept

    def wait_until(self, is_ready: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + START_LIMIT_S
        while not is_ready():
            for name, process in self.processes.items():
                if process.poll() is not None:
                    raise StreetgridError(f"the {name} stopped; its log ends:\n{self.log(name)[-1500:]}")
            if time.monotonic() > deadline:
                raise StreetgridError(f"{what} did not start in {START_LIMIT_S} seconds")
            time.sleep(0.2)

    def _shell(self, script: str, arguments: Sequence[str], name: str) -> subprocess.Popen:
        with (self.folder / f"{name}.log").open("w") as log:
            command = ["sh", "-c", script, name, *arguments]
            return self.enter_context(
                subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log, process_group=0)
            )

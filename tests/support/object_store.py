"""An S3 server on loopback."""

import contextlib
import socket
import subprocess
import sys
import uuid

import fsspec
import pytest
import s3fs

from streetgrid.transforms import storage
from streetgrid.transforms.output import lease as leases
from streetgrid.transforms.video import supervisor
from support.commands import wait_until

SECRET = "dummy-secret-key"


@pytest.fixture(scope="session")
def endpoint():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def is_up():
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(is_up)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


@pytest.fixture
def bucket(endpoint, monkeypatch):
    settings = {
        "ENDPOINT_URL": endpoint,
        "ACCESS_KEY_ID": "dummy",
        "SECRET_ACCESS_KEY": SECRET,
        "DEFAULT_REGION": "us-east-1",
    }
    for name, value in (settings | {"EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(leases, "BEAT_S", 0.3)
    monkeypatch.setattr(leases, "SETTLE_S", 0)
    supervisor.close_decoders()  # the next ones inherit these settings
    s3fs.S3FileSystem.clear_instance_cache()
    url = f"s3://{uuid.uuid4().hex}"
    fsspec.filesystem("s3").mkdir(url)
    yield url
    supervisor.close_decoders()


def upload(folder, url):
    for path in folder.rglob("*.*"):
        storage.write(f"{url}/{path.relative_to(folder)}", path.read_bytes())


def download(url, folder):
    for name, _ in storage.walk(url):
        storage.write(f"{folder}/{name}", storage.read(f"{url}/{name}"))
    return folder

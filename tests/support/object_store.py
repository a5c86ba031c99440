"""An S3 server and an emulator of Cloud Storage on loopback, and a bucket on either."""

import contextlib
import os
import socket
import subprocess
import sys
import uuid

import fsspec
import pytest

from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.store import lease as leases
from streetgrid.transforms.video import supervisor
from support import REPOSITORY
from support.commands import wait_until
from support.gateway import Gateway

SECRET = "dummy-secret-key"
ENDPOINT_VARIABLES = {"s3": "AWS_ENDPOINT_URL", "gs": "STORAGE_EMULATOR_HOST"}
# With these and an endpoint, no client looks for real credentials.
CLIENT_SETTINGS = {
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": SECRET,
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "FSSPEC_GS_TOKEN": "anon",
    "NO_GCE_CHECK": "true",
    "NO_PROXY": "127.0.0.1,localhost",
}
GCS = pytest.param("gs", marks=pytest.mark.gcs)
on_both_stores = pytest.mark.parametrize("store", ["s3", GCS])
on_gcs = pytest.mark.parametrize("store", [GCS])


@contextlib.contextmanager
def serving(*command):
    """Runs a server whose command ends with its option for a port. Yields its URL."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def is_up():
        assert server.poll() is None, f"{command} has ended"
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen([*command, str(port)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(is_up)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


@pytest.fixture(scope="session")
def s3_server():
    with serving(sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p") as url:
        yield url


@pytest.fixture(scope="session")
def gs_server():
    program = REPOSITORY / "build/bin/fake-gcs-server"  # which `make test-gcs` builds
    with serving(program, "-scheme", "http", "-backend", "memory", "-host", "127.0.0.1", "-port") as url:
        yield url


@pytest.fixture
def store():
    """The protocol of `bucket`, unless a test is marked `on_both_stores` or `on_gcs`."""
    return "s3"


def point_clients_at(endpoint, store, monkeypatch):
    monkeypatch.setenv(ENDPOINT_VARIABLES[store], endpoint)
    supervisor.close_decoders()  # the next ones inherit these settings
    fsspec.get_filesystem_class(store).clear_instance_cache()


@pytest.fixture
def bucket(store, request, monkeypatch):
    for name, value in CLIENT_SETTINGS.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setitem(fsspec.config.conf, "gs", {"token": "anon"})  # this process has read its variables already
    monkeypatch.setattr(leases, "BEAT_S", 0.3)
    monkeypatch.setattr(leases, "SETTLE_S", 0)
    point_clients_at(request.getfixturevalue(f"{store}_server"), store, monkeypatch)
    url = f"{store}://{uuid.uuid4().hex}"
    fsspec.filesystem(store).mkdir(url)
    yield url
    supervisor.close_decoders()


@pytest.fixture
def gateway(bucket, store, monkeypatch):
    """All requests for `bucket` pass through this, from every process."""
    with Gateway(os.environ[ENDPOINT_VARIABLES[store]]) as gateway:
        point_clients_at(gateway.url, store, monkeypatch)
        yield gateway


def upload(folder, url):
    for path in folder.rglob("*.*"):
        storage.write(f"{url}/{path.relative_to(folder)}", path.read_bytes())


def download(url, folder):
    for name in storage.names(url):
        storage.write(f"{folder}/{name}", storage.read(f"{url}/{name}"))
    return folder

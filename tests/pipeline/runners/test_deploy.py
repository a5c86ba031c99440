"""What can be checked of the image and of the Compose file without Docker."""

import subprocess
import tomllib
from itertools import chain

import pytest
import yaml
from packaging.requirements import Requirement

from support import REPOSITORY

SETTINGS = ["VIDEO_DIR=gs://city/in", "PROJECT=city", "REGION=europe-west2", "BUCKET=city", "IMAGE=streetgrid:1"]
LAST_FOR_CUDA_12 = "torch==2.10.0"


def commands_of(*arguments):
    command = ["make", "--dry-run", "--always-make", *arguments, *SETTINGS]
    return subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(
    ("choice", "submitter", "image"),
    [
        ("DEVICE=cpu", "dataflow", "dataflow"),
        ("DEVICE=cuda", "dataflow", "dataflow-torch"),
        ("ARGS=--model hf:facebook/detr-resnet-50", "dataflow-torch", "dataflow-torch"),
    ],
)
def test_torch_is_installed_where_it_is_needed(choice, submitter, image):
    assert f"--editable '.[{submitter}]'" in commands_of("run-dataflow", choice)
    building = commands_of("image", choice)
    assert f"--editable '.[{image}]'" in building  # whose versions the image takes
    assert f"EXTRAS={image} " in building


@pytest.mark.parametrize("target", ["run-local", "install", "run-dataflow", "image", "test-gcs"])
def test_every_install_takes_the_locked_versions(target):
    installs = [line for line in commands_of(target).splitlines() if "pip install" in line]
    assert installs
    assert all("--constraint constraints.txt" in line for line in installs)


def test_the_lock_pins_every_dependency_within_its_bounds():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    lines = (line for line in (REPOSITORY / "constraints.txt").read_text().splitlines() if not line.startswith("#"))
    locked = {pin.name: next(iter(pin.specifier)).version for pin in map(Requirement, lines)}
    for wanted in map(Requirement, chain(project["dependencies"], *project["optional-dependencies"].values())):
        if wanted.name != "streetgrid":
            assert locked[wanted.name.lower()] in wanted.specifier, "run make lock"


def test_the_images_torch_needs_no_later_driver_than_dataflows_default():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    assert LAST_FOR_CUDA_12 in project["optional-dependencies"]["dataflow-torch"]


@pytest.mark.parametrize("number", [1, 2])
def test_a_taskmanager_and_its_workers_share_a_network_that_outlasts_both(number):
    services = yaml.safe_load((REPOSITORY / "deploy/flink/compose.yaml").read_text())["services"]
    (shared,) = {services[f"{name}-{number}"]["network_mode"] for name in ("taskmanager", "workers")}
    assert services[shared.removeprefix("service:")]["entrypoint"] == ["sleep", "infinity"]

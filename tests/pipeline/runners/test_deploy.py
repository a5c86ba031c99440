"""What can be checked of the image and of the Compose file without Docker."""

import subprocess
import tomllib

import pytest
import yaml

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


def test_the_images_torch_needs_no_later_driver_than_dataflows_default():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    assert LAST_FOR_CUDA_12 in project["optional-dependencies"]["dataflow-torch"]


@pytest.mark.parametrize("number", [1, 2])
def test_a_taskmanager_and_its_workers_share_a_network_that_outlasts_both(number):
    services = yaml.safe_load((REPOSITORY / "deploy/flink/compose.yaml").read_text())["services"]
    (shared,) = {services[f"{name}-{number}"]["network_mode"] for name in ("taskmanager", "workers")}
    assert services[shared.removeprefix("service:")]["entrypoint"] == ["sleep", "infinity"]

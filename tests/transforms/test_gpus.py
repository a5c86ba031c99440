"""How work reaches several GPUs, with stand-ins for them."""

import logging
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from unittest.mock import Mock

import av
import numpy as np
import pytest

from streetgrid.models import devices, loading
from streetgrid.models.catalog import TrainedModel, open_model
from streetgrid.models.runtimes.replicas import Replicas
from streetgrid.schemas import Fit, Settings, UsageError
from streetgrid.transforms import DetectSegments, ListVideos, PlanSegments
from streetgrid.transforms.observing.planning import Sharding
from streetgrid.transforms.video.scale import Scaler
from streetgrid.transforms.video.supervisor import Decoder
from support.blobs import BlobDetector
from support.commands import wait_until
from support.footage import picture, write_video


def test_a_busy_gpu_is_passed_over():
    all_busy, served = threading.Barrier(3, timeout=60), []

    class Gpu(BlobDetector):
        def detect(self, frames, min_score):
            served.append(self)
            all_busy.wait()
            return super().detect(frames, min_score)

    replicas = Replicas([Gpu(), Gpu(), Gpu()])
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda index: replicas.detect(np.array([picture(index)]), 0)[0], range(3)))
    assert len(set(served)) == 3
    assert [each.boxes[0, 0] for each in found] == [0, 2, 4]


def test_short_batches_that_wait_for_a_gpu_become_one():
    is_free, sizes = threading.Event(), []

    class Gpu(BlobDetector):
        def detect(self, frames, min_score):
            sizes.append(len(frames))
            assert is_free.wait(60)
            return super().detect(frames, min_score)

    replicas, floors = Replicas([Gpu()]), [0, 0, 0, 0.5, 0, 0.95]
    with ThreadPoolExecutor(6) as pool:
        results = pool.map(lambda i: replicas.detect(np.array([picture(i)]), floors[i])[0], range(6))
        wait_until(lambda: len(replicas._waiting) == 4)
        is_free.set()
    assert sizes == [1, 1, 4]
    for index, found in enumerate(results):
        assert found.boxes.tolist() == BlobDetector().detect([picture(index)], floors[index])[0].boxes.tolist()


@pytest.mark.parametrize("error", [RuntimeError("no kernel image is available\nmore"), AssertionError("Not compiled")])
def test_a_gpu_that_torch_cannot_use_is_passed_over_with_the_reason(monkeypatch, caplog, error):
    monkeypatch.setattr(devices, "count_gpus", lambda: 1)
    monkeypatch.setattr("torch.ones", Mock(side_effect=error))
    monkeypatch.setattr(logging.getLogger("streetgrid"), "propagate", True)
    cause = str(error).splitlines()[0]
    assert devices.choose_device("auto") == "cpu"
    assert cause in caplog.text
    with pytest.raises(UsageError, match=cause):
        devices.choose_device("cuda")


@pytest.mark.parametrize(("missing", "needed"), [("transformers", False), ("onnxscript", False), ("timm", True)])
def test_a_gpu_needs_only_what_inference_does(monkeypatch, missing, needed):
    monkeypatch.setattr(devices, "count_gpus", lambda: 1)
    monkeypatch.setattr(devices, "_try_gpus", lambda: None)
    monkeypatch.setattr("streetgrid.models.extras.find_spec", lambda name: name != missing)
    assert devices.choose_device("auto") == ("cpu" if needed else "cuda")


@pytest.mark.skipif(sys.platform != "linux", reason="control groups")
@pytest.mark.parametrize(
    ("own", "files", "cores", "is_limited"),
    [
        ("0::/", {"cpu.max": "400000 100000", "memory.max": "1000"}, 4, True),
        (
            "0::/pod/a",
            {"pod/a/cpu.max": "max 100000", "pod/cpu.max": "150000 100000", "pod/memory.max": "1000"},
            2,
            True,
        ),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, 96, False),
        (
            "4:cpu,cpuacct:/docker/a\n3:memory:/docker/a",
            {
                "cpu/cpu.cfs_quota_us": "50000",
                "cpu/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": "1000",
            },
            1,
            True,
        ),
    ],
)
def test_a_container_has_only_its_own_cores_and_memory(monkeypatch, tmp_path, own, files, cores, is_limited):
    for name, content in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(devices, "CGROUPS", tmp_path)
    monkeypatch.setattr(devices, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(96))
    assert (devices.count_cores(), devices.memory_bytes() == 1000) == (cores, is_limited)


def test_nvdecs_frames_scale_to_the_same_pixels():
    planar, scale = (
        av.VideoFrame.from_ndarray(picture(3), "rgb24").reformat(format="yuv420p"),
        Scaler(Fit("stretch", 96, 64)),
    )
    np.testing.assert_array_equal(scale(planar.reformat(format="nv12"), Fraction(1)), scale(planar, Fraction(1)))


def test_the_model_loads_once_on_each_gpu(monkeypatch):
    loaded = []
    monkeypatch.setattr(loading, "choose_device", lambda *_: "cuda")
    monkeypatch.setattr(loading, "count_gpus", lambda: 2)
    monkeypatch.setattr(TrainedModel, "load", lambda _, device, threads: loaded.append(device) or BlobDetector())
    assert isinstance(
        loading.ModelLoader("street", Settings("street", open_model("street").digest), "auto", 4)(), Replicas
    )
    assert loaded == ["cuda:0", "cuda:1"]


@pytest.mark.parametrize(("nvdec", "expected"), [(True, [98, None, 99, None]), (False, [None, None])])
def test_the_cpu_decodes_what_nvdec_cannot(videos, monkeypatch, nvdec, expected):
    write_video(videos / "a.mp4", 20)
    asked, batches = [], Decoder.batches
    monkeypatch.setattr(Decoder, "batches", lambda *arguments: asked.append(arguments[-1]) or batches(*arguments))
    replicas = Replicas([BlobDetector()])
    replicas.next_gpu = iter([98, 99]).__next__  # which no machine has
    tasks = PlanSegments(sharding=Sharding(segment_seconds=1)).process(*ListVideos(videos).process(None))
    detect = DetectSegments(lambda: replicas, nvdec=nvdec)
    commits = [each.record for task in tasks for each in detect.process(task)]
    assert asked == expected
    assert [(commit.frames, commit.problems) for commit in commits] == [(10, ())] * 2

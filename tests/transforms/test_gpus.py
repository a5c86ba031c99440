"""How work reaches several GPUs, with stand-ins for them."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from streetgrid.models.catalog import TrainedModel, open_model
from streetgrid.models.runtimes.replicas import Replicas
from streetgrid.transforms import loading
from streetgrid.transforms.detect import process_segment
from streetgrid.transforms.plan import list_tasks, plan_video
from streetgrid.transforms.video.supervisor import Decoder
from support.blobs import BlobDetector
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


def test_the_model_loads_once_on_each_gpu(monkeypatch):
    devices = []
    monkeypatch.setattr(loading, "choose_device", lambda *_: "cuda")
    monkeypatch.setattr(loading, "count_gpus", lambda: 2)
    monkeypatch.setattr(TrainedModel, "load", lambda _, device, threads: devices.append(device) or BlobDetector())
    assert isinstance(loading.ModelLoader("street", open_model("street").digest, "auto", 4)(), Replicas)
    assert devices == ["cuda:0", "cuda:1"]


@pytest.mark.parametrize(("nvdec", "expected"), [(True, [98, None, 99, None]), (False, [None, None])])
def test_the_cpu_decodes_what_nvdec_cannot(job, videos, monkeypatch, nvdec, expected):
    write_video(videos / "a.mp4", 20)
    job, asked, batches = replace(job, segment_seconds=1, nvdec=nvdec), [], Decoder.batches
    monkeypatch.setattr(Decoder, "batches", lambda *arguments: asked.append(arguments[-1]) or batches(*arguments))
    replicas = Replicas([BlobDetector()])
    replicas.next_gpu = iter([98, 99]).__next__  # which no machine has
    commits = [process_segment(job, segment, replicas) for segment in plan_video(job, list_tasks(job)[0][0])]
    assert asked == expected
    assert [(commit.frames, commit.problems) for commit in commits] == [(10, ())] * 2

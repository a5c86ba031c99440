"""What is refused before anything is submitted."""

import pytest

from streetgrid.pipeline.runners.base import cause_of
from streetgrid.pipeline.runners.flink.services import HOST, free_port
from support.footage import write_video

DATAFLOW = ["--runner=dataflow", "--project=p", "--region=r", "--temp_location=gs://b/t", "--sdk_container_image=r/i"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (DATAFLOW[:1], "needs --project, --region, --temp_location, --sdk_container_image"),
        (DATAFLOW[:-1], "needs --sdk_container_image;"),
        ([*DATAFLOW, "--temp_location=/tmp/t"], "--temp_location is /tmp/t; give a folder in a bucket"),
        ([*DATAFLOW, "--staging_location=gs://b"], "--staging_location is gs://b; give a folder"),
        (DATAFLOW, "videos, which Dataflow's workers cannot reach"),
        (["--runner=FlinkRunner", "--no_wait_until_finish"], "is not for Flink"),
        (["--runner=FlinkRunner", f"--flink_master={HOST}:{free_port()}"], "no Flink answers at"),
    ],
)
def test_refusals(run, videos, out, refusal, flags, words):
    write_video(videos / "a.mp4", 2)
    assert words in refusal(run(*flags))
    assert not out.exists()


@pytest.mark.parametrize(("option", "place"), [("--output", "/out"), ("--labels", "/labels"), ("--model", "/model")])
def test_dataflow_refuses_each_local_path(run, refusal, option, place):
    remote = ["--model", "street", option, place]
    assert f"{option} is {place}, which" in refusal(run(*DATAFLOW, *remote, input="memory://in", output="memory://out"))


@pytest.mark.parametrize(
    ("overview", "words"),
    [
        ({"flink-version": "2.2.1", "slots-total": 8}, "is 2.2.1, not 1.20"),
        ({"flink-version": "1.20.1", "slots-total": 2}, "asks for 3 slots"),
    ],
)
def test_an_unfit_cluster(run, refusal, monkeypatch, overview, words):
    monkeypatch.setattr("streetgrid.pipeline.runners.flink.runner.ask", lambda *_: overview)
    assert words in refusal(run("--runner=FlinkRunner", f"--flink_master={HOST}:1", "--workers", 3))


def test_the_cause_is_taken_from_a_clusters_traceback():
    nested = (
        "Pipeline x failed in state FAILED: java.lang.RuntimeException: Error received from SDK harness\n"
        "Traceback (most recent call last):\n  File 'a.py'\n{} [while running 'ParDo(X)']\n\tat org.apache.Y"
    )
    assert cause_of(RuntimeError(nested.format("streetgrid.schemas.errors.UsageError: no GPU"))) == "no GPU"
    assert cause_of(RuntimeError(nested.format("KeyError: 3"))).startswith("KeyError: 3")

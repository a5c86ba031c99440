"""Whole commands and the lease on object stores. `make test` runs these on S3, and `make test-gcs` on Cloud Storage."""

import contextlib
import copy
import signal
import uuid

import pytest

from streetgrid.transforms.datasets.recognise import recognise
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.plumbing.monitor import Monitor
from streetgrid.transforms.store import lease as leases
from streetgrid.transforms.video.errors import Unreadable
from streetgrid.transforms.video.probe import probe
from support.commands import all_rows, analysed, report, spawn, streetgrid, wait_until
from support.footage import write_labels, write_video
from support.object_store import GCS, SECRET, download, on_both_stores, on_gcs, upload


@on_both_stores
def test_input_labels_model_and_output(bucket, run, model, videos, out, tmp_path, capsys):
    write_video(videos / "gate é/a [1] 5%.mp4", 30)
    write_labels(videos / "gate é/a [1] 5%.json", range(30), wrong=[3])
    upload(videos, f"{bucket}/in")
    upload(model, f"{bucket}/model")
    options = ("--labels", f"{bucket}/in", "--model", f"{bucket}/model", "--segment-seconds", 1)
    for _ in range(2):
        assert run(*options, input=f"{bucket}/in", output=f"{bucket}/out") == 0
    assert streetgrid("count", f"{bucket}/out") == 0
    assert streetgrid("query", f"{bucket}/out", "SELECT camera, count(*) FROM frames GROUP BY ALL", "--csv") == 0
    printed = capsys.readouterr()
    assert printed.out.endswith("gate é,30\n")

    fetched = tmp_path / "copy"
    for name, _ in storage.walk(f"{bucket}/out"):
        content = storage.read(f"{bucket}/out/{name}")
        assert SECRET.encode() not in content + "".join(printed).encode()
        storage.write(f"{fetched}/{name}", content)
    assert run("--labels", videos) == 0
    assert not [name for name in storage.names(f"{bucket}/out") if "staged" in name or "pending" in name]
    assert all_rows(fetched) | {"metrics": None} == all_rows(out) | {"metrics": None}  # which names the model's place
    assert (report(fetched)["accuracy"], report(fetched)["throughput"]["frames"]) == (report(out)["accuracy"], 0)


@on_both_stores
def test_empty_files(bucket):
    """A store answers 416 to a request for any range of one."""
    for name, content in {"labels/a.txt": b"", "labels/b.txt": b"0 0.5 0.5 0.1 0.1\n", "c.mp4": b""}.items():
        storage.write(f"{bucket}/{name}", content)
    assert [recognise(f"{bucket}/labels/{name}") for name in ("a.txt", "b.txt")] == [None, "yolo"]
    assert storage.read(f"{bucket}/labels/b.txt", 5) == b"0 0.5"
    with pytest.raises(Unreadable, match="the file is empty"):
        probe(f"{bucket}/c.mp4")


@on_gcs
def test_a_killed_run_is_resumed(bucket, gateway, run, model, videos, out, tmp_path):
    write_video(videos / "a.mp4", 100)
    upload(videos, f"{bucket}/in")
    places = {"input": f"{bucket}/in", "output": f"{bucket}/out"}
    options = ("--model", model, "--segment-seconds", 1, "--workers", 1)
    with spawn("run", places["input"], "--output", places["output"], *options) as process:

        def kill_after_three_segments(_):
            uploads = [each for each in gateway.requests if each.method == "POST"]
            if sum(b"/observations/" in each.body for each in uploads) > 3:
                process.kill()

        gateway.intercept = kill_after_three_segments
        process.communicate(timeout=120)
    assert process.returncode == -signal.SIGKILL
    assert storage.read(f"{bucket}/out/_streetgrid/lease")
    assert run(*options, **places) == run() == 0
    resumed = download(places["output"], tmp_path / "resumed")
    assert 0 < analysed(resumed) < analysed(out)
    assert all_rows(resumed) == all_rows(out)


def lease_of(output, on_cluster=False):
    monitor = Monitor()
    return leases.Lease(str(output), uuid.uuid4().hex, monitor, on_cluster), monitor


@on_both_stores
def test_a_live_lease_turns_a_run_away_and_a_dead_one_does_not(bucket):
    (first, _), (second, _), (third, monitor) = (lease_of(bucket) for _ in range(3))
    with first.held(), pytest.raises(leases.Busy), second.held():
        pass
    storage.write(url := f"{bucket}/_streetgrid/lease", b"a killed run")
    with third.held():
        assert storage.read(url) != b"a killed run"
        wait_until(lambda: storage.write(url, b"a usurper") or monitor.failure)
    assert isinstance(monitor.failure, leases.Busy)


@pytest.mark.parametrize(("store", "remote"), [("s3", True), ("s3", False), pytest.param("gs", True, marks=GCS.marks)])
def test_workers_keep_the_lease_for_a_submitter_that_has_gone(bucket, out, remote):
    (submitted, _), (later, _) = (lease_of(bucket if remote else out, on_cluster) for on_cluster in (True, False))
    with contextlib.suppress(ConnectionError), submitted.held():
        workers = copy.copy(submitted)
        raise ConnectionError
    with workers.kept(), pytest.raises(leases.Busy), later.held():
        pass
    with later.held(), pytest.raises(leases.Busy), workers.kept():  # an idle job can be displaced
        pass


def test_a_url_with_a_password_is_refused_without_repeating_it(run, refusal):
    assert SECRET not in refusal(run(input=f"s3://key:{SECRET}@bucket/in"))

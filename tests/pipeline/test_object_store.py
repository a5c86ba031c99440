"""Everything on an S3 server that the tests start on loopback."""

import uuid
from dataclasses import replace

import numpy as np
import pytest
import s3fs

from streetgrid.schemas.errors import StreetgridError
from streetgrid.transforms import storage
from streetgrid.transforms.monitor import monitor_of
from streetgrid.transforms.output import lease as leases
from streetgrid.transforms.video import container
from streetgrid.transforms.video.decode import SpanDecoder
from streetgrid.transforms.video.probe import probe
from support.blobs import FIT
from support.commands import all_rows, report, streetgrid, wait_until
from support.footage import write_labels, write_video
from support.object_store import SECRET, upload


def test_input_labels_model_and_output(bucket, run, model, videos, out, tmp_path, capsys):
    write_video(videos / "gate é/a [1] 5%.mp4", 30)
    write_labels(videos / "gate é/a [1] 5%.json", range(30), wrong=[3])
    upload(videos, f"{bucket}/in")
    upload(model, f"{bucket}/model")
    options = ("--labels", f"{bucket}/in", "--model", f"{bucket}/model", "--segment-seconds", 1)
    for _ in range(2):
        assert run(*options, input=f"{bucket}/in", output=f"{bucket}/out") == 0
    assert streetgrid("query", f"{bucket}/out", "SELECT camera, count(*) FROM frames GROUP BY ALL", "--csv") == 0
    printed = capsys.readouterr()
    assert printed.out.endswith("gate é,30\n")

    copy = tmp_path / "copy"
    for name, _ in storage.walk(f"{bucket}/out"):
        content = storage.read(f"{bucket}/out/{name}")
        assert SECRET.encode() not in content + "".join(printed).encode()
        storage.write(f"{copy}/{name}", content)
    assert run("--labels", videos) == 0
    assert all_rows(copy) | {"metrics": None} == all_rows(out) | {"metrics": None}  # which names the model's place
    assert (report(copy)["accuracy"], report(copy)["throughput"]["frames"]) == (report(out)["accuracy"], 0)


def test_a_segment_reads_only_its_own_bytes(bucket, videos, monkeypatch):
    content = write_video(videos / "a.mp4", 1000, options={"crf": "1", "g": "10", "preset": "ultrafast"}).read_bytes()
    storage.write(f"{bucket}/a.mp4", content)
    span = probe(f"{bucket}/a.mp4").span(f"{bucket}/a.mp4", 500, 520)
    fetched, fetch = [], s3fs.S3File._fetch_range
    monkeypatch.setattr(container, "BLOCK_BYTES", 64 << 10)
    monkeypatch.setattr(s3fs.S3File, "_fetch_range", lambda file, *ends: fetched.append(ends) or fetch(file, *ends))
    assert [frame.frame_index for frame in SpanDecoder(span, FIT)] == list(range(500, 520))
    assert 0 < np.diff(fetched).sum() < len(content) / 8


def test_a_live_lease_turns_a_run_away_and_a_dead_one_does_not(bucket, job):
    first, second, third = (replace(job, output=bucket, run_id=uuid.uuid4().hex) for _ in range(3))
    with leases.lease(first), pytest.raises(leases.Busy), leases.lease(second):
        pass
    url, monitor = f"{bucket}/_streetgrid/lease", monitor_of(third.run_id)
    storage.write(url, b"a killed run")
    with leases.lease(third):
        assert storage.read(url) != b"a killed run"
        wait_until(lambda: storage.write(url, b"a usurper") or monitor.failure)
    assert isinstance(monitor.failure, leases.Busy)


@pytest.mark.parametrize("remote", [True, False])
def test_workers_keep_the_lease_for_a_submitter_that_has_gone(bucket, job, remote):
    job = replace(job, output=bucket if remote else job.output, on_cluster=True)
    later = replace(job, run_id=uuid.uuid4().hex, on_cluster=False)
    with pytest.raises(ConnectionError), leases.lease(job):
        raise ConnectionError
    with leases.working_on(job), pytest.raises(leases.Busy), leases.lease(later):
        pass
    with leases.lease(later), pytest.raises(leases.Busy), leases.working_on(job):  # an idle job can be displaced
        pass


def test_passing_errors_are_retried(bucket, monkeypatch):
    failures, pipe = [ConnectionError("reset")] * 2, s3fs.S3FileSystem._pipe_file

    async def flaky(*arguments, **settings):
        if failures:
            raise failures.pop()
        return await pipe(*arguments, **settings)

    monkeypatch.setattr(s3fs.S3FileSystem, "_pipe_file", flaky)
    s3fs.S3FileSystem.clear_instance_cache()
    storage.write(f"{bucket}/a", b"kept")
    assert (storage.read(f"{bucket}/a"), failures) == (b"kept", [])
    failures += [ConnectionError("reset")] * 9
    with pytest.raises(StreetgridError, match=f"cannot write {bucket}/a: reset"):
        storage.write(f"{bucket}/a", b"lost")


def test_a_url_with_a_password_is_refused_without_repeating_it(run, refusal):
    assert SECRET not in refusal(run(input=f"s3://key:{SECRET}@bucket/in"))

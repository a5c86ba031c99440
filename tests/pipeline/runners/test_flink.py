"""The job on a real Flink cluster of two TaskManagers, on loopback. `make test-flink` runs these."""

import contextlib
import os
import signal
from dataclasses import dataclass

import psutil
import pytest

from streetgrid.pipeline.runners.flink.cluster import ask, start_cluster, start_pool
from streetgrid.pipeline.runners.flink.jars import fetch_jars
from streetgrid.pipeline.runners.flink.services import HOST, Services, free_port
from support.commands import all_rows, observed, report, rows, spawn, streetgrid, wait_until
from support.footage import write_labels, write_video
from support.object_store import download, upload

pytestmark = pytest.mark.flink


@dataclass
class Cluster:
    services: Services
    master: str
    flags: list[str]

    def python_workers(self):
        return psutil.Process(self.services.processes["worker pool"].pid).children()

    def last_job(self):
        newest = max(ask(self.master, "jobs/overview")["jobs"], key=lambda job: job["start-time"])
        return ask(self.master, f"jobs/{newest['jid']}")

    def detecting(self):
        """Each parallel task of the step that detects."""
        job = self.last_job()
        (vertex,) = (each for each in job["vertices"] if "DetectObjects" in each["name"])
        return ask(self.master, f"jobs/{job['jid']}/vertices/{vertex['id']}")["subtasks"]


@pytest.fixture(scope="module")
def cluster():
    with Services() as services:
        master, port = start_cluster(services, fetch_jars(), slots_each=2), free_port()
        start_pool(services, port)
        pool = ["--environment_type=EXTERNAL", f"--environment_config={HOST}:{port}"]
        yield Cluster(services, master, ["--runner=FlinkRunner", f"--flink_master={master}", *pool])


def write_archive(videos, frames):
    for name in ("north/20240305_080000", "south/b"):
        write_video(videos / f"{name}.mp4", frames)
        write_labels(videos / f"{name}.json", range(60), wrong=range(0, 60, 7))
    return ["--labels", videos, "--segment-seconds", frames / 100]


def assert_same(output, local):
    assert all_rows(output) == all_rows(local)
    assert report(output)["accuracy"] == report(local)["accuracy"]
    assert 0 < report(output)["accuracy"]["map50"] < 1


def test_with_no_cluster_given_one_is_started_on_loopback_and_stopped(bucket, run, model, videos, out, tmp_path):
    """Input and output are on S3, so no disk is shared."""
    options = write_archive(videos, 60)
    upload(videos, f"{bucket}/in")
    places = [f"{bucket}/in", "--labels", f"{bucket}/in", "--output", f"{bucket}/out", "--model", model]
    started, hosts = set(), set()
    with spawn("run", *places, "--runner=FlinkRunner", "--workers", 2) as command:
        while command.poll() is None:
            with contextlib.suppress(psutil.Error):
                started |= set(psutil.Process(command.pid).children(recursive=True))
                listening = [each for each in psutil.net_connections() if each.status == psutil.CONN_LISTEN]
                hosts |= {each.laddr.ip for each in listening if each.pid in {process.pid for process in started}}
                psutil.Process(command.pid).wait(1)
        assert command.returncode == 0, command.stderr.read()
    assert {host.removeprefix("::ffff:") for host in hosts} == {HOST}
    wait_until(lambda: not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in started), 30)
    assert run(*options) == 0
    assert_same(download(f"{bucket}/out", tmp_path / "copy"), out)


def test_rows_and_map_equal_a_local_runs_and_both_task_managers_work(cluster, run, videos, out, tmp_path):
    options = write_archive(videos, 100)
    assert run(*options, *cluster.flags) == run(*options, output=tmp_path / "local") == 0
    assert_same(out, tmp_path / "local")
    assert report(out)["throughput"]["frames"] == 200
    tasks = cluster.detecting()
    assert min(task["metrics"]["read-records"] for task in tasks) >= 4  # of 20 segments, from fewer videos than slots
    assert (len(tasks), len({task["taskmanager-id"] for task in tasks})) == (4, 2)


def test_counts_equal_a_local_runs(cluster, run, videos, out, tmp_path):
    write_archive(videos, 100)
    (cameras := tmp_path / "cameras.toml").write_text("[camera.north]\nlines.middle = [[80, 0], [80, 96]]")
    assert run("--min-score", 0.05) == streetgrid("count", out, "--cameras", cameras) == 0
    local = rows(out, "counts"), rows(out, "tracks")
    assert run("--min-score", 0.05, "--overwrite") == 0  # so that the cluster has it all to do
    assert streetgrid("count", out, "--cameras", cameras, *cluster.flags) == 0
    assert (rows(out, "counts"), rows(out, "tracks")) == local
    assert rows(out, "counts", "sum(count)::int", "") == [(4,)]


def test_a_workers_error_reaches_the_user(cluster, run, videos, out, capsys):
    write_video(videos / "a.mp4", 5)
    assert run() == 0
    (catalog,) = out.glob("_streetgrid/*/catalog.json")
    catalog.write_text("{")
    assert run(*cluster.flags) == 1
    assert f"streetgrid: the job failed: {catalog} is damaged" in capsys.readouterr().err


@pytest.mark.parametrize("victim", ["Python worker", "submitter", "TaskManager"])  # the last leaves half a cluster
def test_a_kill_mid_job_loses_and_doubles_nothing(cluster, victim, run, model, videos, out, tmp_path):
    options = write_archive(videos, 2000)
    with spawn("run", videos, "--output", out, "--model", model, *options, *cluster.flags, "--workers", 2) as command:
        wait_until(lambda: observed(out) or command.poll() is not None, 300)
        began = psutil.Process(command.pid).create_time()  # an earlier job's workers may linger
        workers = [each for each in cluster.python_workers() if each.create_time() > began and each.children()]
        for worker in workers:
            worker.suspend()  # so that the job is surely unfinished when the kill lands
        assert 0 < observed(out) < 20
        if victim == "TaskManager":
            names = [name for name in cluster.services.processes if name.startswith(victim)]
            managers = [psutil.Process(cluster.services.processes[name].pid) for name in names]
            ports = {each.raddr.port for each in workers[0].net_connections() if each.raddr}
            (target,) = (each for each in managers if ports & {c.laddr.port for c in each.net_connections()})
        else:
            target = command if victim == "submitter" else workers[0]
        os.kill(target.pid, signal.SIGKILL)
        for worker in workers:
            worker.resume()
        errors = command.communicate()[1]
    if victim == "submitter":
        wait_until(lambda: cluster.last_job()["state"] == "FINISHED", 300)
    else:
        assert command.returncode == 0, errors
        assert any(task["attempt"] for task in cluster.detecting())
    assert run(*options, output=tmp_path / "local") == 0
    assert_same(out, tmp_path / "local")

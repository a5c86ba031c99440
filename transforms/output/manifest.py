"""run.json: what an output was made from and with. It keeps unlike rows out of one output."""

import json
from dataclasses import asdict, replace
from importlib.metadata import version
from typing import Any

from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.tables import DEFAULT_CAMERA, FORMAT_VERSION, PARTITIONED, WHOLE
from streetgrid.transforms import storage
from streetgrid.transforms.cameras.file import Camera
from streetgrid.transforms.job import Job
from streetgrid.transforms.output.counted import clear_counts
from streetgrid.transforms.output.ledger import STATE, Ledger, partition
from streetgrid.transforms.output.tables import to_parquet, write_whole

MANIFEST, REPORT_JSON, REPORT_HTML = "run.json", "report.json", "report.html"
_MEND = "choose another --output, or replace it with --overwrite"


def read_manifest(output: str) -> dict[str, Any] | None:
    url = f"{output}/{MANIFEST}"
    if not storage.info(url):
        return None
    manifest = storage.read_json(url)
    if not isinstance(manifest, dict) or "streetgrid" not in manifest:
        raise UsageError(f"{url} was not written by streetgrid; choose another --output")
    if manifest["format_version"] > FORMAT_VERSION:
        raise UsageError(f"{output} was written by streetgrid {manifest['streetgrid']}; upgrade to open it")
    return manifest


def require_run(output: str) -> dict[str, Any]:
    manifest = read_manifest(output)
    if not manifest or manifest["command"] != "run":
        raise UsageError(f"{output} is not an output of streetgrid run")
    return manifest


def write_manifest(output: str, command: str, **facts: Any) -> None:
    header = {"streetgrid": version("streetgrid"), "format_version": FORMAT_VERSION, "command": command}
    storage.write_json(f"{output}/{MANIFEST}", header | facts, indent=2)


def claim(output: str, command: str) -> dict[str, Any] | None:
    """The output's manifest, if it has one. Refuses a place where this command would replace what isn't its own."""
    if (storage.info(output) or {}).get("type") == "file":
        raise UsageError(f"{output} is a file; --output needs a folder")
    if manifest := read_manifest(output):
        if manifest["command"] != command:
            raise UsageError(f"{output} holds the output of streetgrid {manifest['command']}; choose another --output")
        return manifest
    held = [name for name in storage.entries(output) if name in (REPORT_JSON, REPORT_HTML)]
    for table in (*PARTITIONED, *WHOLE):
        held += [f"{table}/{name}" for name, _ in storage.walk(f"{output}/{table}") if name.endswith(".parquet")][:1]
    if held:
        raise UsageError(f"{output} holds {held[0]}, but no {MANIFEST} of streetgrid's; choose another --output")
    return None


def prepare_output(job: Job, overwrite: bool, moved: bool) -> None:
    """Makes the output fit for this job, or refuses. Needs the lease."""
    manifest, ledger = claim(job.output, "run"), Ledger(job.output)
    index = ledger.index()
    if manifest and not overwrite and not index and ledger.holds_tables():  # which a sweep would take for leftovers
        raise UsageError(
            f"{job.output} has lost its records in {STATE}, so it can't be added to; restore them, {_MEND}"
        )
    if manifest and (overwrite or not any(index.values())):  # with no rows yet there is nothing to mix
        for name in (REPORT_JSON, REPORT_HTML):
            storage.remove(f"{job.output}/{name}")
        clear_counts(job.output)
        ledger.clear()
        manifest = None
    if manifest:
        _check_settings(job, manifest, moved)
        _check_cameras(job, manifest, ledger)
    cameras = [asdict(camera) for camera in job.cameras]
    write_manifest(job.output, "run", root=job.archive.root, settings=job.settings.to_json(), cameras=cameras)
    # DuckDB fails on a glob that matches nothing, and reads `camera` as a number if every partition looks like one.
    for table, schema in PARTITIONED.items():
        storage.write(f"{job.output}/{table}/{partition(DEFAULT_CAMERA)}/empty.parquet", to_parquet([], schema))
    for table in WHOLE:
        if not manifest or not storage.entries(f"{job.output}/{table}"):
            write_whole(job.output, table, [])


def _check_settings(job: Job, manifest: dict[str, Any], moved: bool) -> None:
    if manifest["root"] != job.archive.root and not moved:
        raise UsageError(
            f"{job.output} holds rows of {manifest['root']}, not of {job.archive.root}; "
            f"add --moved if that archive has moved here, or {_MEND}"
        )
    before, now = manifest["settings"], job.settings.to_json()
    differences = [
        f"--{key.replace('_', '-')} {_spell(before.get(key))} (now {_spell(value)})"
        for key, value in now.items()
        if not key.startswith("model") and before.get(key) != value
    ]
    if before["model_digest"] != now["model_digest"]:
        current = "other weights" if before["model"] == now["model"] else now["model"]
        differences.insert(0, f"--model {before['model']} (now {current})")
    if differences:
        raise UsageError(f"{job.output} was made with {', '.join(differences)}; use the same settings, {_MEND}")


def _check_cameras(job: Job, manifest: dict[str, Any], ledger: Ledger) -> None:
    """The cameras file may change, so long as it says the same of the videos that are in the output."""
    if json.dumps(manifest["cameras"]) == json.dumps([asdict(camera) for camera in job.cameras]):
        return
    earlier = replace(job, cameras=tuple(Camera(**fields) for fields in manifest["cameras"]))
    for video in ledger.videos():
        before, now = (asdict(each.camera_of(video.name)) for each in (earlier, job))
        for key in ("name", "timezone", "time_pattern", "masks"):
            if (old := json.dumps(before[key])) != (new := json.dumps(now[key])):
                raise UsageError(
                    f"in {job.output}, the camera of {video.name} has the {key} {old} (now {new}); "
                    f"give the same --cameras, {_MEND}"
                )


def _spell(value: object) -> str:
    return "unset" if value is None or value is False else "set" if value is True else str(value)

"""run.json: what an output is made from, and with."""

import json
import logging
from dataclasses import dataclass, fields, replace
from importlib.metadata import version
from typing import Any

from streetgrid.schemas.cameras import Camera
from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.settings import Settings
from streetgrid.schemas.tables import PARTITIONED, WHOLE
from streetgrid.transforms.cameras.file import read_cameras
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.plumbing.names import composed
from streetgrid.transforms.plumbing.records import from_fields, to_json
from streetgrid.transforms.store.journal import Publisher
from streetgrid.transforms.store.layout import FORMAT_VERSION, MANIFEST, PRIVATE, REPORT_HTML, REPORT_JSON, read_header

FORMAT_1 = "migrated"  # the generation that an output of format 1 becomes

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CamerasFile:
    """It is read again at each command, so that editing it is enough. The copy serves if it is gone."""

    url: str | None
    cameras: tuple[Camera, ...] = ()

    def by_name(self) -> dict[str, Camera]:
        """Returns the cameras by their `composed` names, which the copy in an older output may not have."""
        return {composed(camera.name): replace(camera, name=composed(camera.name)) for camera in self.cameras}

    @classmethod
    def read(cls, url: str) -> "CamerasFile":
        return cls(url, read_cameras(url))

    def read_again(self) -> "CamerasFile":
        if self.url and not storage.info(self.url):
            log.info("The cameras file %s is gone, so what it last said is used", self.url)
            return self
        return self.read(self.url) if self.url else self


@dataclass(frozen=True)
class Manifest:
    root: str
    settings: Settings
    generation: str
    """Names the private folder of the observations. `--overwrite` begins a new one, beside the old."""
    run_cameras: CamerasFile | None = None
    count_cameras: CamerasFile | None = None  # another file, which `count` was given later
    format_version: int = FORMAT_VERSION

    @property
    def cameras_url(self) -> str | None:
        return next((file.url for file in (self.count_cameras, self.run_cameras) if file), None)

    @property
    def catalog_path(self) -> str:
        return f"{PRIVATE}/{self.generation}/catalog.json"

    @property
    def observations_path(self) -> str:
        return f"{PRIVATE}/{self.generation}/observations"

    def cameras(self) -> tuple[Camera, ...]:
        """A count's file gives what is counted. Of the other keys, those that it leaves out are the run's."""
        of_run = self.run_cameras.by_name() if self.run_cameras else {}
        if not self.count_cameras:
            return tuple(of_run.values())
        merged = {
            name: replace(camera, lines={}, zones={}, headings={}, flows={}, ground=())
            for name, camera in of_run.items()
        }
        for camera in self.count_cameras.by_name().values():
            given = {field.name: value for field in fields(camera) if (value := getattr(camera, field.name))}
            merged[camera.name] = replace(merged.get(camera.name, camera), **given)
        return tuple(merged.values())

    def with_cameras(self, url: str | None, for_run: bool) -> "Manifest":
        """With the file that a command was given or, if none, with those of before as they are now."""
        if url:
            return self.with_file(CamerasFile.read(url), for_run)
        of_run, of_count = (file and file.read_again() for file in (self.run_cameras, self.count_cameras))
        return replace(self, run_cameras=of_run, count_cameras=of_count)

    def with_file(self, file: CamerasFile, for_run: bool = False) -> "Manifest":
        if for_run or (self.run_cameras and file.url == self.run_cameras.url):
            return replace(self, run_cameras=file, count_cameras=None)
        return replace(self, run_cameras=self.run_cameras and self.run_cameras.read_again(), count_cameras=file)


def read_manifest(output: str) -> Manifest | None:
    """Of a run's output, in any format. Refuses a place where a run would replace what isn't its own."""
    if not (header := claim(output, "run")):
        return None
    if header["format_version"] == 1:
        settings = {"size": "model", "nms_vehicle_iou": header["settings"]["nms_iou"]} | header["settings"]
        last_given = storage.read_json(url) if storage.info(url := f"{output}/{PRIVATE}/cameras-file.json") else None
        cameras = {"url": None, "cameras": header["cameras"]}
        header |= {"settings": settings, "generation": FORMAT_1, "run_cameras": cameras}
        header["count_cameras"] = last_given and cameras | {"url": last_given}
    return from_fields(Manifest, header, f"{output}/{MANIFEST}")


def manifest_of_run(output: str) -> Manifest:
    """For a command that works from a run's output. Refuses any other, and one that is half overwritten."""
    if (read_header(output) or {}).get("command") != "run" or not (stored := read_manifest(output)):
        raise UsageError(f"{output} is not an output of streetgrid run")
    if stored.format_version != 1 and Publisher(output).read().generation not in (None, stored.generation):
        raise UsageError(f"{output} is being overwritten; repeat streetgrid run, to finish that first")
    return stored


def write_manifest(output: str, manifest: Manifest) -> None:
    write_header(output, "run", **json.loads(to_json(replace(manifest, format_version=FORMAT_VERSION))))


def write_header(output: str, command: str, **facts: Any) -> None:
    header = {"streetgrid": version("streetgrid"), "format_version": FORMAT_VERSION, "command": command}
    storage.write_json(f"{output}/{MANIFEST}", header | facts, indent=2)


def claim(output: str, command: str) -> dict[str, Any] | None:
    """The output's run.json, if it has one. Refuses a place where this command would replace what isn't its own."""
    if (storage.info(output) or {}).get("type") == "file":
        raise UsageError(f"{output} is a file; --output needs a folder")
    if header := read_header(output):
        if header["command"] != command:
            raise UsageError(f"{output} holds the output of streetgrid {header['command']}; choose another --output")
        return header
    held = [name for name in storage.entries(output) if name in (REPORT_JSON, REPORT_HTML)]
    for table in (*PARTITIONED, *WHOLE):
        held += [f"{table}/{name}" for name in storage.names(f"{output}/{table}") if name.endswith(".parquet")][:1]
    if held:
        raise UsageError(f"{output} holds {held[0]}, but no {MANIFEST} of streetgrid's; choose another --output")
    return None

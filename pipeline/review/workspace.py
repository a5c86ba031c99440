"""The output and the cameras file that a review works on. Other commands may change both meanwhile."""

import logging
import threading
from collections import Counter
from dataclasses import replace
from functools import cached_property
from typing import Any

import pyarrow as pa

from streetgrid.schemas.cameras import Camera
from streetgrid.schemas.errors import UsageError
from streetgrid.schemas.records import Video, digest_of
from streetgrid.transforms.cameras.drawing import Drawing
from streetgrid.transforms.cameras.editing import CamerasText
from streetgrid.transforms.cameras.placing import Cameras
from streetgrid.transforms.counting.refusals import check_shapes
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.plumbing.names import composed
from streetgrid.transforms.store.journal import Publisher
from streetgrid.transforms.store.layout import CAMERAS, PUBLISHED, REPORT_JSON
from streetgrid.transforms.store.manifest import CamerasFile, manifest_of_run
from streetgrid.transforms.store.published import PublishedVideos
from streetgrid.transforms.windows.planning import Size, commonest_size

log = logging.getLogger(__name__)


class Snapshot:
    """An output as one command left it. Each part is read at its first use."""

    def __init__(self, url: str) -> None:
        self.url, self.manifest, self.published = url, manifest_of_run(url), Publisher(url).read()
        self.videos = PublishedVideos(url, self.manifest)

    @cached_property
    def counts(self) -> dict[str, Any] | None:
        """The report's."""
        url = f"{self.url}/{REPORT_JSON}"
        return storage.read_json(url).get("counts") if storage.info(url) else None

    @cached_property
    def sizes(self) -> dict[str, Size]:
        """For each camera, that of most of its frames."""
        frames = dict[str, Counter[Size]]()
        for row in self.videos.table.group_by(["camera", "width", "height"]).aggregate([("frames", "sum")]).to_pylist():
            frames.setdefault(row["camera"], Counter())[row["width"], row["height"]] = row["frames_sum"]
        return {camera: commonest_size(own) for camera, own in sorted(frames.items())}


class Site:
    """One camera of a snapshot, with the keys that a count would give it."""

    def __init__(self, snapshot: Snapshot, camera: Camera) -> None:
        self.snapshot, self.camera, self.settings = snapshot, camera, snapshot.manifest.settings
        self.size = camera.size or snapshot.sizes[camera.name]

    @cached_property
    def videos(self) -> pa.Table:
        """Its rows of `videos`, in order of time."""
        return self.snapshot.videos.of_camera(self.camera.name)

    def video(self, name: str) -> Video:
        if name not in self.videos["video"].to_pylist():
            raise UsageError(f"the camera '{self.camera.name}' has no video {name}")
        return self.snapshot.videos.video(name, self.camera)

    @property
    def is_counted(self) -> bool:
        """Whether the stored crossings are those of its present lines and footage."""
        counts, digests = self.snapshot.counts, self.snapshot.published.lines_digests
        return bool(counts and not counts["is_stale"] and digests.get(self.camera.name) == digest_of(self.camera.lines))


class Workspace:
    """Raises `UsageError` unless `output` is that of a run, and the cameras file is valid or new."""

    def __init__(self, output: str, cameras: str | None = None) -> None:
        self.url, manifest = output, manifest_of_run(output)
        self._lock, self._snapshots = threading.Lock(), dict[str, Snapshot]()
        if manifest.format_version == 1 or any(name != composed(name) for name in self.snapshot().sizes):
            from streetgrid.pipeline.jobs import upgrade

            log.info("Migrating %s, as the next run or count would", output)
            upgrade(output)
        self.cameras_url = cameras or manifest.cameras_url or f"{output}/{CAMERAS}"
        self.saving = threading.Lock()  # round each change to the user's files
        self.cameras_text()

    def snapshot(self) -> Snapshot:
        """The same one until a command publishes again."""
        stamp = storage.stamp(storage.info(f"{self.url}/{PUBLISHED}") or {})
        with self._lock:
            if stamp not in self._snapshots:
                self._snapshots = {stamp: Snapshot(self.url)}
            return self._snapshots[stamp]

    def cameras_text(self) -> CamerasText:
        manifest = self.snapshot().manifest
        files = (file for file in (manifest.count_cameras, manifest.run_cameras) if file)
        return CamerasText(self.cameras_url, next((f.cameras for f in files if f.url == self.cameras_url), ()))

    def site(self, name: str, drawing: Drawing | None = None) -> Site:
        """As the cameras file has it or, with a drawing, as it would once that is saved."""
        name, snapshot, text = composed(name), self.snapshot(), self.cameras_text()
        if name not in snapshot.sizes:
            raise UsageError(f"the output has no footage of the camera '{name}'")
        listed = tuple((text.drawn(name, drawing) if drawing else text.cameras).values())
        manifest = snapshot.manifest.with_file(CamerasFile(self.cameras_url, listed))
        site = Site(snapshot, Cameras(manifest.cameras(), manifest.settings).named(name))
        if drawing:
            site.camera = replace(site.camera, size=site.size)
            check_shapes([site.camera], {name: site.size}, self.cameras_url)
        return site

    def save(self, name: str, drawing: Drawing, base: Drawing) -> Drawing:
        """Returns the drawing as the file now has it."""
        with self.saving:
            site = self.site(name, drawing)
            self.cameras_text().save(site.camera.name, drawing, base, site.size)
            return self.cameras_text().drawing(site.camera.name)

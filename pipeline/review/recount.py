"""A count that runs beside the page."""

import logging
import threading
from typing import Any

from streetgrid.pipeline.review.workspace import Workspace
from streetgrid.schemas.errors import StreetgridError
from streetgrid.transforms.plumbing import storage

log = logging.getLogger(__name__)


class Recount:
    """`status` has `state`, which is idle, running, done or failed, and while running the progress."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._lock = workspace, threading.Lock()
        self.status: dict[str, Any] = {"state": "idle"}

    def start(self) -> None:
        """Does nothing while one is running."""
        with self._lock:
            if self.status["state"] != "running":
                self.status = {"state": "running"}
                threading.Thread(target=self._count, daemon=True).start()

    def _count(self) -> None:
        try:
            from streetgrid.pipeline.jobs import count  # and with it Beam, which the page opens without

            url, interval_s = self._workspace.cameras_url, self._workspace.snapshot().published.interval_s
            options = {"cameras": url if storage.info(url) else None, "interval": f"{interval_s or 900}s"}
            count(self._workspace.url, **options, progress=self._show)  # type: ignore[arg-type]
            self.status = {"state": "done"}
        except Exception as error:  # or the page would wait for ever
            if not isinstance(error, StreetgridError):
                log.exception("The count failed")
            self.status = {"state": "failed", "message": str(error)}

    def _show(self, phase: Any) -> None:
        self.status = {"state": "running", **phase._asdict()}

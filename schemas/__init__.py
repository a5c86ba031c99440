"""Arrow schemas and small records: detections, classes, cameras, settings and tables."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streetgrid.schemas.boxes import Detections
    from streetgrid.schemas.cameras import Camera
    from streetgrid.schemas.classes import ClassList
    from streetgrid.schemas.errors import StreetgridError, UsageError
    from streetgrid.schemas.fit import Fit
    from streetgrid.schemas.records import Problem, Video
    from streetgrid.schemas.settings import Settings

__all__ = ["Camera", "ClassList", "Detections", "Fit", "Problem", "Settings", "StreetgridError", "UsageError", "Video"]


def __getattr__(name: str) -> object:
    """Imports at first use, since a query starts without numpy. Not by lazy_loader, which packed training lacks."""
    if name not in __all__:
        raise AttributeError(name)
    modules = (import_module(f"{__name__}.{each}") for each in ("errors", "boxes", "fit", "settings", "records"))
    return next(getattr(module, name) for module in modules if hasattr(module, name))

"""What a count refuses before it starts."""

import difflib
from collections.abc import Mapping, Sequence

from streetgrid.schemas.cameras import Camera
from streetgrid.schemas.errors import UsageError
from streetgrid.transforms.windows.planning import WINDOW_S, Size, Window

MAX_ROWS = 50_000_000
LEAST_FPS, ADVISED_FPS = 2, 5


def check_shapes(cameras: Sequence[Camera], sizes: Mapping[str, Size], origin: str | None) -> None:
    """Each camera that has lines or zones must have footage, whose picture holds them. `origin` is their file."""
    for camera in (camera for camera in cameras if camera.lines or camera.zones or camera.ground):
        if camera.name not in sizes:
            known = ", ".join(difflib.get_close_matches(camera.name, sizes, 8, 0))
            raise UsageError(f"{origin}: the output has no footage of the camera '{camera.name}'; it has {known}")
        width, height = sizes[camera.name]
        ground = {str(number): (point.pixel,) for number, point in enumerate(camera.ground, 1)}
        for kind, shapes in (("lines", camera.lines), ("zones", camera.zones), ("ground", ground)):
            for name, points in shapes.items():
                place = f"{origin}: camera.{camera.name}.{kind}.{name}"
                for x, y in points:
                    if x > width or y > height:
                        raise UsageError(f"{place}: the point [{x:g}, {y:g}] is outside the {width}x{height} picture")
                if kind == "lines" and (len(points) != 2 or points[0] == points[1]):
                    raise UsageError(f"{place}: a line is two different points")


def check_rows(windows: Sequence[Window], interval_s: int) -> None:
    rows = 0.0
    for window in windows:
        per_interval = len(window.settings.classes) * max(
            2 * len(window.camera.lines), len(window.camera.zones), len(window.camera.flows), 1
        )
        for _, videos in window.recordings:
            rows += (min(WINDOW_S, sum(each.video.end_s for each in videos)) / interval_s + 1) * per_interval
    if rows > MAX_ROWS:
        raise UsageError(f"that would be {rows:,.0f} rows, past the limit of {MAX_ROWS:,}; choose a longer --interval")

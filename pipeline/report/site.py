"""What the plan of a site and its turning diagram show, in the units of their SVG. Neither has any footage."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streetgrid.pipeline.report.figures import Json
from streetgrid.schemas.cameras import Camera
from streetgrid.transforms.windows.planning import Size
from streetgrid.transforms.windows.reading import rows_by_number

WIDTH = 600
MOST_PATHS, PATH_POINTS = 200, 16
DIAGRAM, RADIUS, LANE, THICKEST = (600, 440), 140, 0.14, 14  # a lane is an angle, in radians


def site_plan(camera: Camera, size: Size, tracks: pa.Table) -> Json:
    scale = WIDTH / size[0]

    def shapes(named: dict) -> list[Json]:
        return [
            {
                "name": name,
                "points": _points(points),
                "at": np.clip(points.mean(axis=0), 20, np.multiply(size, scale) - 10).round().tolist(),
            }
            for name, points in ((name, np.multiply(each, scale)) for name, each in named.items())
        ]

    paths = list(_paths(tracks.filter(~pc.field("rider")), np.multiply(size, scale)))
    return {
        "height": round(size[1] * scale),
        "paths": paths,
        "lines": shapes(camera.lines),
        "zones": shapes(camera.zones),
    }


def _paths(tracks: pa.Table, size: np.ndarray) -> Iterator[Json]:
    x1, x2, y2, width, height, ids = (
        tracks[name].to_numpy() for name in ("x1", "x2", "y2", "width", "height", "track_id")
    )
    feet, by_track = np.column_stack([(x1 + x2) / 2 / width, y2 / height]) * size, list(rows_by_number(ids))
    for _, rows in by_track[:: len(by_track) // MOST_PATHS + 1]:
        points = feet[rows[np.linspace(0, len(rows) - 1, PATH_POINTS).astype(int)]]
        yield {"label": tracks["label"][rows[0]].as_py(), "points": _points(points)}


def turning_diagram(camera: Camera, turns: Json) -> Json:
    """The arms stand evenly round a circle, in their order in the picture, and an arrow joins each pair."""
    counts = {
        (row["from_line"], to): n
        for row in turns["rows"]
        for to, n in zip(turns["to_lines"], row["counts"], strict=True)
        if n
    }
    arms = list(dict.fromkeys([*(row["from_line"] for row in turns["rows"]), *turns["to_lines"]]))
    middles = np.array([np.mean(camera.lines[arm], axis=0) for arm in arms])
    seen = np.arctan2(*(middles - middles.mean(axis=0)).T[::-1])
    even = 2 * np.pi * np.argsort(np.argsort(seen)) / len(arms)
    turn = np.angle(np.exp(1j * (seen - even)).sum())
    angles = dict(zip(arms, even + np.pi / 2 * np.round(turn / (np.pi / 2)), strict=True))

    def at(angle: float, radius: float) -> np.ndarray:
        return (np.divide(DIAGRAM, 2) + radius * np.array([np.cos(angle), np.sin(angle)])).round()

    arrows = []
    for (first, last), count in counts.items():
        # The nearest turn takes the outermost lane, so that no two arrows of one arm cross.
        lane = len(arms) - round((angles[last] - angles[first]) / (2 * np.pi) * len(arms)) % len(arms)
        start, end = angles[first] + LANE * lane, angles[last] - LANE * lane
        inward = [(at(angles[arm], 0) - at(angles[arm], RADIUS)) / 2 for arm in (first, last)]
        bends = [at(start, RADIUS) + inward[0], at(end, RADIUS) + inward[1]]
        arrows.append(
            {
                "curve": f"M{_points([at(start, RADIUS)])} C{_points([*bends, at(end, RADIUS)])}",
                "width": round(1.5 + THICKEST * count / max(counts.values()), 1),
                "arm": arms.index(first),
                "count": count,
                "at": at(start, RADIUS + (40 if lane % 2 == 0 else 20)).tolist(),  # staggered, as lanes are close
            }
        )
    names = [{"name": arm, "at": at(angle, RADIUS + 66).tolist()} for arm, angle in angles.items()]
    return {"arrows": arrows, "arms": names}


def _points(points: object) -> str:
    return " ".join(f"{x:.0f},{y:.0f}" for x, y in np.asarray(points))

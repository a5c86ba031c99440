"""Tracks as lines on a map."""

import json

import numpy as np

from streetgrid.schemas.errors import UsageError
from streetgrid.transforms.cameras.ground import Ground
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.store.output import Output

MAX_TRACKS = 1_000_000
_OPENING = b'{"type": "FeatureCollection", "generator": "streetgrid", "features": ['
_TRACKS = """
    SELECT track_id, any_value(label) AS label, bool_or(rider) AS rider, min(local_time)::VARCHAR AS local_time,
        arg_min(video, place) AS video, round(avg(speed_kmh), 1) AS speed_kmh,
        list([ground_x_m, ground_y_m] ORDER BY place) AS metres
    FROM (
        SELECT *, (local_time, recorded_at, video, time_s) AS place FROM tracks WHERE camera = ? AND ground_x_m NOT NULL
        QUALIFY row_number() OVER (PARTITION BY track_id, video, floor(2 * time_s) ORDER BY time_s) = 1
    )
    GROUP BY track_id HAVING count(*) > 1 ORDER BY min(place), track_id
"""


def check_geojson(url: str, output: Output) -> None:
    if not any(camera.ground and camera.ground[0].degrees for camera in output.cameras.listed):
        raise UsageError("--geojson needs a camera whose `ground` points have `degrees`")
    if (entry := storage.info(url)) and (entry["type"] == "directory" or not storage.read(url).startswith(_OPENING)):
        raise UsageError(f"{url} exists, and count did not write it; choose another name for --geojson")


def write_geojson(url: str, output: Output) -> None:
    """A line for each track, with a point every half second, of the cameras whose ground points have degrees."""
    from streetgrid.pipeline.database import connect  # which a run has no need of

    features = []
    with connect(output.url) as database:
        for camera in (each for each in output.cameras.listed if each.ground and each.ground[0].degrees):
            ground = Ground.fit(camera.ground)
            for batch in database.sql(_TRACKS, params=[camera.name]).to_arrow_reader(10_000):
                for row in batch.to_pylist():
                    line = {
                        "type": "LineString",
                        "coordinates": ground.degrees(np.array(row.pop("metres"))).round(7).tolist(),
                    }
                    features.append(
                        json.dumps({"type": "Feature", "geometry": line, "properties": {"camera": camera.name, **row}})
                    )
                if len(features) > MAX_TRACKS:
                    raise UsageError(
                        f"the tracks are past the limit of {MAX_TRACKS:,} for --geojson; the counts are done"
                    )
    storage.write(url, _OPENING + ",\n".join(features).encode() + b"]}\n")

"""What the last count stored of one camera: from a total down to its crossings, and the tracks around each."""

from typing import Any

from pydantic import BaseModel

from streetgrid.pipeline.database import connect
from streetgrid.pipeline.review.workspace import Site

Rows = list[dict[str, Any]]
_CLOCK = "coalesce(local_time, recorded_at::TIMESTAMP)"
_INTERVAL = f"""coalesce(
    strftime(time_bucket(to_seconds($interval_s), {_CLOCK}, TIMESTAMP '2000-01-01'), '%Y-%m-%d %H:%M:%S'),
    video || ', from ' || (floor(time_s / $interval_s) * $interval_s)::BIGINT || ' s')"""
# A flow's crossings are those of its first line after which, of its two lines, the track next crossed the last.
_SELECTED = f"""(
    SELECT *, {_INTERVAL} AS period, coalesce(recorded_at::TIMESTAMP, local_time) AS moment
    FROM crossings WHERE camera = $camera AND line IN ($line, $to_line) AND ($label IS NULL OR label = $label)
    QUALIFY line = $line AND ($direction IS NULL OR direction = $direction)
        AND ($to_line IS NULL OR lead(line) OVER (PARTITION BY track_id ORDER BY moment, time_s) = $to_line))"""


class Selection(BaseModel, extra="forbid"):
    """One of the totals. None stands for any."""

    line: str
    direction: str | None = None
    label: str | None = None
    to_line: str | None = None  # for a flow


def intervals(site: Site, selection: Selection) -> Rows:
    """The intervals in which a total has any crossing, and how many."""
    sql = f"""SELECT period, count(*) AS count FROM {_SELECTED}
        GROUP BY period ORDER BY min({_CLOCK}), min(video), min(time_s)"""
    return _rows(site, sql, interval_s=site.snapshot.published.interval_s, **selection.model_dump())


def crossings_in(site: Site, selection: Selection, period: str) -> Rows:
    columns = f"video, time_s, line, direction, label, track_id, speed_kmh, strftime({_CLOCK}, '%H:%M:%S') AS clock"
    sql = f"SELECT {columns} FROM {_SELECTED} WHERE period = $period ORDER BY moment, time_s"
    return _rows(site, sql, interval_s=site.snapshot.published.interval_s, period=period, **selection.model_dump())


def crossings_of(site: Site, videos: list[str]) -> Rows:
    sql = """SELECT video, time_s, line, direction, label, track_id FROM crossings
        WHERE camera = $camera AND video IN $videos ORDER BY time_s, track_id"""
    return _rows(site, sql, videos=videos) if videos else []


def tracks_between(site: Site, video: str, start_s: float, stop_s: float) -> Rows:
    """For each track its label, and its boxes as rows of the time and the corners, in shares of the picture."""
    box = "[time_s, round(x1 / width, 4), round(y1 / height, 4), round(x2 / width, 4), round(y2 / height, 4)]"
    sql = f"""SELECT track_id, label, list({box} ORDER BY time_s) AS boxes FROM tracks
        WHERE camera = $camera AND video = $video AND time_s BETWEEN $start_s AND $stop_s AND NOT rider GROUP BY ALL"""
    return _rows(site, sql, video=video, start_s=start_s, stop_s=stop_s)


def _rows(site: Site, sql: str, **parameters: object) -> Rows:
    with connect(site.snapshot.url, [table for table in ("tracks", "crossings") if f"FROM {table}" in sql]) as database:
        return database.sql(sql, params=parameters | {"camera": site.camera.name}).to_arrow_table().to_pylist()

"""Asking `streetgrid review` what its page would."""

from streetgrid.pipeline.review.server import make_app
from streetgrid.pipeline.review.workspace import Workspace
from support.commands import wait_until

TOKEN = "token"
GATE = {"name": "gate", "points": [[80, 0], [80, 96]]}  # which the person and the car each cross every 6 seconds


class Client:
    def __init__(self, app, camera):
        self.http, self._camera = app.test_client(), camera

    def raw(self, path, body=None, **query):
        method = "GET" if body is None else "POST"
        return self.http.open(
            f"/{TOKEN}/{path}", method=method, json=body, query_string={"camera": self._camera, **query}
        )

    def post(self, path, body, **query):
        response = self.raw(path, body, **query)
        assert response.status_code == 200, response.text
        return response.json

    def get(self, path, **query):
        return self.post(path, None, **query)

    def save_and_count(self, **drawing):
        self.post("drawing", {"drawing": drawing, "base": self.get("drawing")["drawing"]})
        self.post("count", {})
        wait_until(lambda: self.get("count")["state"] != "running")
        assert self.get("count") == {"state": "done"}

    def check(self, line, verdicts=(), missed=()):
        """Checks the next stretch. Its crossings get the `verdicts` in turn, and the rest are confirmed."""
        stretch, verdicts = self.get("check", line=line), iter(verdicts)
        marks = [
            {key: row[key] for key in ("time_s", "direction", "label")} | {"verdict": next(verdicts, "confirmed")}
            for row in stretch["crossings"]
        ]
        start_s = stretch["check"]["start_s"]
        marks += [{"time_s": start_s + s, "direction": "left", "label": "bus", "verdict": "missed"} for s in missed]
        self.post("check", stretch["check"] | {"marks": marks, "is_done": True})
        return stretch


def client_of(output, camera="default", cameras=None):
    return Client(make_app(Workspace(str(output), cameras and str(cameras)), TOKEN), camera)

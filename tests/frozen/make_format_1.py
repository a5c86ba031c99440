"""Wrote format-1.tar.gz. Run it with the package and the test helpers of commit c6d78a8 first on the path."""

import json
import os
import sys
import tarfile
import tempfile
from pathlib import Path

from streetgrid.pipeline.cli import execute
from support import blobs
from support.footage import write_labels, write_video

ROOT = "/archive"  # the tests put it back where they unpack it

with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    videos = Path("videos")
    lengths = {"gate/20240305_080000": 60, "gate/20240305_080006": 55, "gate/20240305_090000": 52, "untimed": 51}
    for number, (name, frames) in enumerate(lengths.items()):
        path = write_video(videos / f"{name}.mp4", frames, options={"crf": str(24 + number), "g": "10"})
        os.utime(path, (1_709_625_600 + number,) * 2)
    (videos / "empty.mp4").touch()
    write_labels(videos / "untimed.json", range(0, 50, 2), wrong=[4])
    Path("cameras.toml").write_text('[camera.gate]\ntimezone = "Europe/Paris"\nlines.west = [[50, 0], [50, 96]]\n')
    blobs.write_model(Path("model"))
    run = "run videos --output out --model model --cameras cameras.toml --labels videos --segment-seconds 3"
    assert execute(run.split()) == 3
    assert execute(["count", "out"]) == 0
    (videos / "gate/20240305_090000.mp4").unlink()

    manifest = json.loads(Path("out/run.json").read_text()) | {"streetgrid": "0.3.0"}
    Path("out/run.json").write_text(json.dumps(manifest))
    for path in (*Path("out").rglob("*.json"), Path("out/report.html")):
        path.write_text(path.read_text().replace(folder, ROOT))
    with tarfile.open(sys.argv[1], "w:gz") as archive:
        for name in sorted(os.listdir()):
            archive.add(name, filter=lambda member: member.replace(uid=0, gid=0, uname="", gname="", deep=False))

"""What the tests of real disks share, with a stand-in for a disk that ignores letter case and Unicode form."""

import builtins
import os
import unicodedata

from streetgrid.pipeline import connect
from streetgrid.transforms.video.listing import Archive

LISTDIR = os.listdir
CAFE = "café"
MONDAY, TUESDAY = "20240304_080000.mp4", "20240305_080000.mp4"
LINE = "lines.west = [[20, 0], [20, 96]]"


def per_camera(out, table="frames"):
    with connect(out) as database:
        return dict(database.sql(f"SELECT camera, count(*) FROM {table} GROUP BY ALL").fetchall())


def write_toml(out, text):
    (path := out.parent / "cameras.toml").write_text(text)
    return path


def listed(location):
    return sorted(file.name for file in Archive.of(str(location)).videos())


def nfd(name):
    return unicodedata.normalize("NFD", name)


def loosen(top, monkeypatch, stored_as=str):
    """From now on, this process finds a file below `top` by any spelling. A new name is stored as `stored_as(name)`."""

    def on_disk(path):
        if isinstance(path, int) or not os.fsdecode(path).startswith(f"{top}/"):
            return path
        found = str(top)
        for part in os.fsdecode(path).removeprefix(f"{top}/").split("/"):
            try:
                held = {nfd(name).casefold(): name for name in LISTDIR(found)}
            except OSError:
                held = {}
            found += "/" + held.get(nfd(part).casefold(), stored_as(part))
        return found

    def loosened(call, paths):
        return lambda *given, **options: call(*map(on_disk, given[:paths]), *given[paths:], **options)

    for name in ("stat", "lstat", "scandir", "listdir", "mkdir", "rmdir", "remove", "replace"):
        monkeypatch.setattr(os, name, loosened(getattr(os, name), 2 if name == "replace" else 1))
    monkeypatch.setattr(builtins, "open", loosened(open, 1))

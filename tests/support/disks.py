"""A stand-in for a disk that ignores letter case and Unicode form, as those of a Mac and many shares do."""

import builtins
import os
import unicodedata

LISTDIR = os.listdir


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

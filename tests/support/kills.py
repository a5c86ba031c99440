"""A kill at a chosen write, within this process. Every write to an output is whole or absent, so that is any kill."""

import contextlib

import pytest

from streetgrid.transforms.plumbing import storage


class Killed(Exception):
    pass


@contextlib.contextmanager
def killed_at(is_time):
    """From the first change to a URL for which `is_time` holds, none succeeds. Yields a list that then has it."""
    killed = []

    def mortal(change):
        def changed(url, *rest):
            if killed or is_time(url):
                killed.append(url)
                raise Killed
            return change(url, *rest)

        return changed

    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(Killed):
        for name in ("write", "move", "remove"):
            patch.setattr(storage, name, mortal(getattr(storage, name)))
        yield killed


def killed_after(changes):
    left = iter(range(changes))
    return killed_at(lambda _: next(left, None) is None)

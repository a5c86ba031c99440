"""Saves drawings in a cameras file, and leaves its comments, its layout and all its other keys as they are."""

import contextlib
import difflib
import os
import re
import stat
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Comment, InlineTable, Table, Whitespace

from streetgrid.schemas.cameras import Camera
from streetgrid.schemas.errors import UsageError
from streetgrid.transforms.cameras.drawing import NAMED_KINDS, Drawing, Shape
from streetgrid.transforms.cameras.file import BOM, camera_of, parse_cameras, read_text, sections_of
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.plumbing.names import composed


class Conflict(UsageError):
    """Somebody else has changed what was about to be saved."""


class CamerasText:
    """A cameras file as it is now. It need not exist yet.

    Args:
        last_said: the cameras that an output remembers of it, which stand in for it if it is gone.
    """

    def __init__(self, url: str, last_said: Sequence[Camera] = ()) -> None:
        self.url, self._text = url, read_text(url) if storage.info(url) else _as_text(last_said)
        self._sections = dict(sections_of(self._text, url))
        self.cameras = {name: camera_of(name, section, url) for name, section in self._sections.items()}

    def drawing(self, name: str) -> Drawing:
        return Drawing.of(self.cameras.get(name, Camera(name)), list(self._section(name).get("masks", ())))

    def drawn(self, name: str, drawing: Drawing) -> dict[str, Camera]:
        """Its cameras, as they would be with a drawing for one of them."""
        return self.cameras | {name: camera_of(name, self._section(name) | drawing.keys(), self.url)}

    def save(self, name: str, drawing: Drawing, base: Drawing, size: tuple[int, int]) -> None:
        """Raises `Conflict` unless the camera's drawing is still `base`. `size` is that of the picture drawn on."""
        if self.drawing(name).keys() != base.keys():
            raise Conflict(f"The shapes of '{name}' in {self.url} have been edited meanwhile, so nothing was saved")
        wanted = self.drawn(name, drawing)
        wanted[name] = replace(wanted[name], size=size)
        try:
            text = _edited(self._text.removeprefix(BOM).replace("\r\n", "\n"), name, drawing, base, size)
            is_right = {each.name: _unordered(each) for each in parse_cameras(text, self.url)} == {
                key: _unordered(each) for key, each in wanted.items()
            }
        except (TOMLKitError, UsageError):
            is_right = False
        if not is_right:
            raise UsageError(f"{self.url} can't be edited safely; gather the camera's keys under [camera.{name}]")
        text = text.replace("\n", "\r\n") if "\r\n" in self._text else text
        _write(self.url, (BOM * self._text.startswith(BOM) + text).encode())

    def _section(self, name: str) -> dict[str, Any]:
        return {key.lower(): value for key, value in self._sections.get(name, {}).items()}


def _unordered(camera: Camera) -> Camera:
    return replace(camera, masks=tuple(sorted(camera.masks)))


def _write(url: str, content: bytes) -> None:
    """A link stays a link, and a private file private."""
    is_there = not storage.is_remote(url) and os.path.exists(url)
    mode = stat.S_IMODE(os.stat(url := os.path.realpath(url)).st_mode) if is_there else None
    storage.write(url, content)
    if mode is not None:
        os.chmod(url, mode)


def _as_text(cameras: Sequence[Camera]) -> str:
    def section(camera: Camera) -> dict[str, Any]:
        keys = {key: value for key, value in asdict(camera).items() if key not in ("name", "headings")}
        return {key: value for key, value in (keys | Drawing.of(camera).keys()).items() if value}

    return tomlkit.dumps({"camera": {each.name: section(each) for each in cameras}}) if cameras else ""


def _edited(text: str, name: str, drawing: Drawing, base: Drawing, size: tuple[int, int]) -> str:
    if name not in dict(sections_of(text, "")):
        header = f"[camera.{tomlkit.key(name).as_string()}]\n"
        text = f"{text.rstrip()}\n\n{header}" if text.strip() else header
    document = tomlkit.parse(text if text.endswith("\n") else f"{text}\n")
    section = next(cameras[key] for cameras in document.values() for key in cameras if composed(key) == name)
    with _above_last_comments(section):
        if _key(section, "size") not in section:
            section["size"] = list(size)
        for kind in NAMED_KINDS:
            _edit_shapes(section, _key(section, kind), getattr(drawing, kind), base.keys()[kind])
        _edit_ground(section, drawing.keys()["ground"], base.keys()["ground"])
    return _with_comments_of(text, document.as_string())


def _with_comments_of(old: str, new: str) -> str:
    """tomlkit removes a table with the comments that follow it, which are about the next one."""
    lines = difflib.ndiff(old.split("\n"), new.split("\n"), charjunk=None)
    is_lost = re.compile(r"- \s*#").match
    return "\n".join(line[2:] for line in lines if line[0] in " +" or (is_lost(line) and line[2:] not in new))


def _key(table: Any, wanted: str) -> str:
    """As the file spells it."""
    return next((key for key in table if key.lower() == wanted), wanted)


@contextlib.contextmanager
def _above_last_comments(table: Any) -> Iterator[None]:
    """tomlkit adds a key after the comments that end a table, which belong to the next one."""
    body, last = table.value.body if isinstance(table, Table) else [], list[Any]()
    while body and isinstance(body[-1][1], Comment | Whitespace):
        last.insert(0, body.pop())
    yield
    body += last


def _inline(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return tomlkit.value(
        f"{{ {', '.join(f'{key} = {tomlkit.item(each).as_string()}' for key, each in value.items())} }}"
    )


def _edit_shapes(section: Any, kind: str, shapes: Sequence[Shape], before: dict[str, Any]) -> None:
    renamed = {each.name: section[kind][each.was] for each in shapes if each.was in before and each.was != each.name}
    for shape in (each for each in shapes if each.value() != before.get(each.name)):
        if kind in section:
            _set_shape(section[kind], shape)
        elif not isinstance(section, Table):  # tomlkit garbles a dotted key anywhere else
            section[kind] = tomlkit.inline_table().append(shape.name, _inline(shape.value()))
        else:
            section[tomlkit.key([kind, shape.name])] = _inline(shape.value())
        if comment := getattr(getattr(renamed.get(shape.name), "trivia", None), "comment", ""):
            section[kind][shape.name].comment(comment)
    for name in before.keys() - {shape.name for shape in shapes}:
        del section[kind][name]


def _set_shape(shapes: Any, shape: Shape) -> None:
    if not isinstance(old := shapes.get(shape.name), dict) or isinstance(old, InlineTable):
        with _above_last_comments(shapes):
            shapes[shape.name] = _inline(shape.value())
        return
    # A line that is a table of its own stays one.
    for key, value in (("points", list(map(list, shape.points))), ("left", shape.left), ("right", shape.right)):
        if not value:
            old.pop(_key(old, key), None)
        elif old.get(_key(old, key)) != value:
            old[_key(old, key)] = value


def _edit_ground(section: Any, points: list[dict], before: list[dict]) -> None:
    """Point by point, so that each one keeps its comment."""
    key = _key(section, "ground")
    if not points:
        section.pop(key, None)
        return
    if not before:
        section[key] = tomlkit.array().multiline(not isinstance(section, InlineTable))
    listed, kept = section[key], list(before)
    for place in reversed(
        [place for place, each in enumerate(before) if each not in points][: max(0, len(before) - len(points))]
    ):
        del listed[place], kept[place]
    for place, point in enumerate(points):
        if place >= len(kept):
            listed.append(_inline(point) if isinstance(listed, tomlkit.items.Array) else point)
        elif point != kept[place] and isinstance(listed[place], InlineTable):
            listed[place] = _inline(point)
        elif point != kept[place]:
            for stale in listed[place].keys() - point.keys():
                del listed[place][stale]
            listed[place].update(point)

"""The cameras file."""

import tomllib
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import AfterValidator, AliasChoices, BaseModel, BeforeValidator, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from streetgrid.schemas.cameras import Camera, GroundPoint, Trust
from streetgrid.schemas.errors import UsageError
from streetgrid.transforms.cameras.clock import zone_name
from streetgrid.transforms.cameras.ground import Ground
from streetgrid.transforms.cameras.naming import compile_glob
from streetgrid.transforms.cameras.patterns import compile_pattern
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.plumbing.names import composed

MAX_BYTES = 16 << 20
MAX_RATE = 1000
BOM = "\ufeff"
_EXAMPLES = {
    "size": "size = [1920, 1080]",
    "trust": 'trust = "rate", or trust = "timestamps"',
    "flows": 'flows.north_to_east = ["north", "east"]',
    "ground": "ground = [{ pixel = [100, 400], metres = [0, 0] }, ...], or with degrees = [latitude, longitude]",
}


def _passing(check: Callable[[str], object]) -> AfterValidator:
    return AfterValidator(lambda text: check(text) and text)


Text = Annotated[str, Field(min_length=1)]
Zone = Annotated[Text, AfterValidator(zone_name)]
Glob = Annotated[
    Text, AfterValidator(lambda glob: glob.replace("\\", "/").removeprefix("./").rstrip("/")), _passing(compile_glob)
]
Pixel = Annotated[float, Field(ge=0, lt=1e6, strict=True)]
Points = tuple[tuple[Pixel, Pixel], ...]
Number = Annotated[float, Field(gt=-1e8, lt=1e8, strict=True)]
Side = Annotated[int, Field(gt=0, le=1 << 15, strict=True)]


class _Keys(BaseModel, extra="forbid"):
    @model_validator(mode="before")
    @classmethod
    def _in_any_case(cls, keys: Any) -> Any:
        return {key.lower(): value for key, value in keys.items()} if isinstance(keys, dict) else keys


class _Line(_Keys):
    points: Annotated[Points, Field(min_length=2)]
    left: Text | None = None
    right: Text | None = None


class _GroundPoint(_Keys):
    pixel: tuple[Pixel, Pixel]
    metres: tuple[Number, Number] | None = Field(None, validation_alias=AliasChoices("metres", "meters"))
    degrees: tuple[Annotated[Number, Field(ge=-89, le=89)], Annotated[Number, Field(ge=-180, le=180)]] | None = None


class _Section(_Keys):
    match: Annotated[
        tuple[Glob, ...], BeforeValidator(lambda given: given if isinstance(given, list) else [given])
    ] = ()
    timezone: Zone | None = None
    path_timezone: Zone | None = None
    time_pattern: Annotated[Text, _passing(compile_pattern)] | None = None
    rate: Annotated[float, Field(gt=0, le=MAX_RATE, strict=True)] | None = None
    trust: Annotated[Trust, BeforeValidator(lambda given: str(given).lower())] | None = None
    masks: dict[str, Annotated[Points, Field(min_length=3)]] = {}
    lines: dict[
        str, Annotated[_Line, BeforeValidator(lambda line: line if isinstance(line, dict) else {"points": line})]
    ] = {}
    zones: dict[str, Annotated[Points, Field(min_length=3)]] = {}
    flows: dict[str, tuple[Text, Text]] = {}
    ground: tuple[_GroundPoint, ...] = ()
    size: tuple[Side, Side] | None = None


def read_cameras(url: str) -> tuple[Camera, ...]:
    """Raises a `UsageError` that names the file and the key of the first mistake."""
    return parse_cameras(read_text(url), url)


def read_text(url: str) -> str:
    """As it is stored, with any byte order mark."""
    if (entry := storage.info(url)) is None or entry["type"] == "directory":
        raise UsageError(f"the cameras file {url} does not exist")
    if entry["size"] > MAX_BYTES:
        raise UsageError(f"{url} is past the limit of {MAX_BYTES >> 20} MB for a cameras file")
    try:
        return storage.read(url).decode()
    except UnicodeDecodeError as error:
        raise UsageError(f"{url} is not UTF-8 text; save it as UTF-8") from error


def parse_cameras(text: str, url: str) -> tuple[Camera, ...]:
    return tuple(camera_of(name, section, url) for name, section in sections_of(text, url))


def sections_of(text: str, url: str) -> list[tuple[str, Any]]:
    """Returns each camera's `composed` name and its keys, which are not yet checked."""
    try:
        content = tomllib.loads(text.removeprefix(BOM))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{url} is not valid TOML: {error}") from error
    for key, sections in content.items():
        if key.lower() != "camera" or not isinstance(sections, dict):
            raise UsageError(f"{url}: '{key}' is not a section of the form [camera.NAME]")
    found = dict[str, Any]()
    for name, section in (each for sections in content.values() for each in sections.items()):
        if found.setdefault(composed(name), section) != section:
            raise UsageError(f"{url}: camera.{name} has two sections, perhaps with its accents in two forms; keep one")
    return list(found.items())


def camera_of(name: str, section: Any, url: str) -> Camera:
    if not name or not isinstance(section, dict):
        raise UsageError(f"{url}: camera.{name} is not a section of the form [camera.NAME]")
    try:
        keys = _Section.model_validate(section).model_dump()
    except ValidationError as error:
        mistake = error.errors()[0]
        raise UsageError(f"{url}: camera.{name}.{mistake['loc'][0]}: {_explain(mistake)}") from error
    lines, place = keys.pop("lines"), f"{url}: camera.{name}"
    keys |= {"masks": tuple(keys["masks"].values()), "ground": tuple(GroundPoint(**each) for each in keys["ground"])}
    headings = {line: {side: each[side] for side in ("left", "right") if each[side]} for line, each in lines.items()}
    for flow, ends in keys["flows"].items():
        if unknown := [line for line in ends if line not in lines]:
            raise UsageError(
                f"{place}.flows.{flow}: there is no line '{unknown[0]}'; there are {', '.join(lines) or 'none'}"
            )
    if keys["trust"] == "rate" and not keys["rate"]:
        raise UsageError(f"{place}.trust: give the `rate` that is to be trusted too")
    try:
        if keys["ground"]:
            Ground.fit(keys["ground"])
    except ValueError as error:
        raise UsageError(f"{place}.ground: {error}") from error
    points = {line: each["points"] for line, each in lines.items()}
    return Camera(name, lines=points, headings={line: each for line, each in headings.items() if each}, **keys)


def _explain(mistake: ErrorDetails) -> str:
    """In the words of the manual, where pydantic's would be those of Python."""
    key, *within = mistake["loc"]
    if mistake["type"] == "extra_forbidden" and within:
        known = ", ".join((_Line if key == "lines" else _GroundPoint).model_fields)
        return f"'{within[-1]}' is none of {known}"
    if mistake["type"] == "extra_forbidden":
        return f"no such key; a camera has {', '.join(_Section.model_fields)}"
    if mistake["type"] == "value_error":
        return str(mistake["ctx"]["error"])
    if key in _EXAMPLES:
        return f"write it as in {_EXAMPLES[str(key)]}"
    if within[1:] in (["left"], ["right"]):
        return f"{within[0]}.{within[1]} is not a name in quotes"
    if key in ("masks", "lines", "zones"):
        if not within:
            return "each shape needs a name, as in masks.sky = [[0, 0], [1920, 0], [1920, 200]]"
        return f"{within[0]} is not {2 if key == 'lines' else 3} or more [x, y] points in the picture"
    wanted = f"a number of frames a second, up to {MAX_RATE}" if key == "rate" else "text in quotes"
    return f"{mistake['input']!r} is not {wanted}"

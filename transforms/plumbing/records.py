"""Records to JSON and back, checked by pydantic."""

import json
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from streetgrid.schemas.errors import StreetgridError
from streetgrid.transforms.plumbing import storage

T = TypeVar("T")
_adapter: Any = cache(TypeAdapter)


def to_json(record: object, indent: int | None = None) -> bytes:
    plain = _adapter(type(record)).dump_python(record)
    return json.dumps(plain, indent=indent, default=str).encode()  # pydantic's own refuses paths that are not UTF-8


def from_fields(kind: type[T], fields: Any, origin: str) -> T:
    try:
        return _adapter(kind).validate_python(fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise StreetgridError(f"{origin} is damaged: {'.'.join(map(str, first['loc']))}: {first['msg']}") from error


def read_record(kind: type[T], url: str) -> T:
    return from_fields(kind, storage.read_json(url), url)


def find_record(kind: type[T], url: str) -> T | None:
    """None where there is no such file."""
    return read_record(kind, url) if storage.info(url) else None

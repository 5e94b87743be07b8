"""Versioned JSON files, read into and written from typed dataclasses and named tuples."""

import json
import os
from dataclasses import is_dataclass
from functools import cache
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from ...dialects.diagnostics import Diagnostic, Position

MAX_DOCUMENT_BYTES = 256 << 20
"""The most steps that a trace may have fill two thirds of this."""

_JSON_NAMES = {dict: "an object", list: "a list", str: "a string", int: "an integer"}


def plain(value: Any) -> Any:
    """As the types that JSON has."""
    if is_dataclass(value):
        return plain(vars(value))
    if hasattr(value, "_asdict"):
        return plain(value._asdict())
    if hasattr(value, "items"):
        return {key: plain(each) for key, each in value.items()}
    return [plain(each) for each in value] if type(value) in (tuple, list) else value


def to_json(format: str, version: int, fields: dict[str, Any]) -> str:
    return json.dumps({"format": format, "version": version, **fields}, indent=1) + "\n"


def read_json[Document](
    path: str | os.PathLike[str], format: str, version: int, kind: type[Document]
) -> tuple[Document, dict[str, Any]]:
    """Gives the document, and the JSON that it came from."""
    name = os.fspath(path)
    try:
        with open(path, "rb") as file:
            # A pipe has no size until it is read.
            is_too_large = os.fstat(file.fileno()).st_size > MAX_DOCUMENT_BYTES
            if is_too_large or len(data := file.read(MAX_DOCUMENT_BYTES + 1)) > MAX_DOCUMENT_BYTES:
                raise Diagnostic(f"expected at most {MAX_DOCUMENT_BYTES >> 20} MiB, found more")
        fields = json.loads(data)
        if (found := _expect(dict, fields, "the file").get("format")) != format:
            raise Diagnostic(f"expected the format {format!r}, found {found!r:.40}")
        if (found := fields.get("version")) != version:
            raise Diagnostic(f"expected version {version} of {format}, found {found!r:.40}")
        return _typed(kind, fields, "the file"), fields
    except OSError as error:
        raise Diagnostic(f"cannot read {name}: {error.strerror}") from None
    except json.JSONDecodeError as error:
        position = Position(name, error.lineno, error.colno)
        raise Diagnostic(f"expected JSON, found an error: {error.msg}", position) from None
    except ValueError, RecursionError:
        raise Diagnostic("expected JSON, found other bytes", Position(name, 1, 1)) from None
    except Diagnostic as error:
        raise Diagnostic(error.message, Position(name, 1, 1)) from None


def _expect(kind: type, value: Any, place: str) -> Any:
    if type(value) is not kind:
        expected = _JSON_NAMES.get(kind, "true or false")
        raise Diagnostic(f"expected {expected} for {place}, found {json.dumps(value):.40}")
    return value


def _typed(kind: Any, value: Any, place: str) -> Any:
    origin, inner = get_origin(kind), get_args(kind)
    if origin in (UnionType, Union):
        return None if value is None else _typed(inner[0], value, place)
    if origin is tuple:
        return tuple(_typed(inner[0], each, place) for each in _expect(list, value, place))
    if origin is dict:
        items = _expect(dict, value, place).items()
        return {key: _typed(inner[1], each, repr(key)) for key, each in items}
    if kind in (str, int, bool):
        return _expect(kind, value, place)
    given, fields = _expect(dict, value, place), _fields_of(kind).items()
    return kind(**{name: _typed(hint, given.get(name), repr(name)) for name, hint in fields})


_fields_of = cache(get_type_hints)

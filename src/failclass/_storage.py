"""Values to and from pickles, and plain JSON data that their type annotations describe."""

from __future__ import annotations

import binascii
import enum
import functools
import types
from collections.abc import Mapping
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import attrs

from ._text import clean

FORMAT = 1
_Value = TypeVar("_Value", bound="Stored")
_hints = functools.cache(get_type_hints)


def sane(number: float | None) -> float | None:
    """Give None for a time or an amount that no sum could be done with: infinite, NaN or absurd."""
    return number if number is not None and abs(number) < 1e300 else None


class Picklable:
    """Lets a pickle open after its class gains a field. Pass `getstate_setstate=False` to attrs."""

    __slots__ = ()

    def __getstate__(self: Any) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in attrs.fields(type(self))}

    def __setstate__(self: Any, state: dict[str, Any]) -> None:
        fields = attrs.fields(type(self))
        self.__init__(**{field.name: state[field.name] for field in fields if field.name in state})


class Stored(Picklable):
    """Gives a value `to_dict` and `from_dict`."""

    __slots__ = ()

    def to_dict(self) -> dict[str, Any]:
        """Give plain JSON data, with a format version."""
        return {"format": FORMAT, **to_plain(self)}

    @classmethod
    def from_dict(cls: type[_Value], data: Mapping[str, Any]) -> _Value:
        """Read what `to_dict` gave. Unknown fields are passed over; damage is a `ValueError`."""
        value: _Value = _from_plain(cls, data, cls.__name__)
        return value


def to_plain(value: Any) -> Any:
    if isinstance(value, enum.Enum):
        return value.value
    if attrs.has(type(value)):
        fields = attrs.fields(type(value))
        return {field.name: to_plain(getattr(value, field.name)) for field in fields}
    if isinstance(value, bytes):
        return {"base64": binascii.b2a_base64(value, newline=False).decode()}
    if isinstance(value, Mapping):
        return {to_plain(key): to_plain(item) for key, item in value.items()}
    if isinstance(value, (tuple, list)):
        return [to_plain(item) for item in value]
    return value


def _from_plain(kind: Any, data: Any, where: str) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is types.UnionType:
        if type(data) is int and sane(data) is None and types.NoneType in arguments:
            return None  # The rest of the record is still evidence.
        faults = []
        for option in arguments:
            try:
                return _from_plain(option, data, where)
            except ValueError as fault:
                faults.append(fault)
        raise faults[0]
    if origin is tuple:
        if isinstance(data, (list, tuple)):
            return tuple(_from_plain(arguments[0], item, where) for item in data)
    elif origin is not None:
        if isinstance(data, Mapping):
            return {key: _from_plain(arguments[1], item, where) for key, item in data.items()}
    elif attrs.has(kind):
        if isinstance(data, Mapping):
            return _build(kind, data, where)
    elif issubclass(kind, enum.Enum):
        if data in list(kind):
            return kind(data)
    elif kind is bytes:
        if isinstance(data, Mapping) and isinstance(data.get("base64"), str):
            return binascii.a2b_base64(data["base64"])
    elif kind in (int, float):
        if type(data) in (int, kind) and sane(data) is not None:
            return data
    elif type(data) is kind:
        return data
    shown = clean(f"{data!r:.400}", 40)
    raise ValueError(f"{where}: expected {(origin or kind).__name__}, not {shown}")


def _build(kind: Any, data: Mapping[str, Any], where: str) -> Any:
    values = {}
    for field in attrs.fields(kind):
        inner = f"{where}.{field.name}"
        if field.name in data:
            values[field.name] = _from_plain(_hints(kind)[field.name], data[field.name], inner)
        elif field.default is attrs.NOTHING or field.metadata.get("required"):
            raise ValueError(f"{inner} is missing")
    return kind(**values)

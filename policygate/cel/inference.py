"""Static types from Python annotations and values."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NotRequired, Required, Union, get_args, get_origin, get_type_hints

from .types import (
    BOOL,
    BYTES,
    DOUBLE,
    DURATION,
    DYN,
    INT,
    NULL,
    STRING,
    TIMESTAMP,
    Enum,
    Given,
    ListOf,
    MapOf,
    Record,
    Type,
    join_all,
)

_SCALARS: dict[object, Type] = {
    bool: BOOL,
    int: INT,
    float: DOUBLE,
    str: STRING,
    bytes: BYTES,
    datetime: TIMESTAMP,
    timedelta: DURATION,
    NoneType: NULL,
}


def type_of_annotation(annotation: Any, overrides: Mapping[str, Type] = {}) -> Type:
    """The type of values so annotated. `overrides` replaces any field of that name, at any depth."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Annotated, NotRequired, Required):
        return type_of_annotation(arguments[0], overrides)
    if origin is Literal:
        if all(isinstance(value, str) for value in arguments):
            return Enum(arguments)
        return join_all(map(type_of_value, arguments))
    if origin in (Union, UnionType):
        return join_all(type_of_annotation(each, overrides) for each in arguments if each is not NoneType)
    if origin in (list, Sequence, tuple):
        return ListOf(join_all(type_of_annotation(each, overrides) for each in arguments if each is not ...))
    if origin in (dict, Mapping):
        return MapOf(*(type_of_annotation(each, overrides) for each in arguments))
    # typing.is_typeddict does not recognise the TypedDict of typing_extensions.
    if hasattr(annotation, "__required_keys__"):
        fields = {
            name: overrides[name] if name in overrides else type_of_annotation(hint, overrides)
            for name, hint in get_type_hints(annotation).items()
        }
        return Record(annotation.__name__, fields)
    if annotation in (Any, object):
        return DYN
    if annotation in _SCALARS:
        return _SCALARS[annotation]
    raise TypeError(f"no CEL type for {annotation!r}")


def type_of_value(value: object) -> Type:
    """The type of a scalar or a list of scalars. Ints listed among doubles count as doubles."""
    if isinstance(value, str):
        return Given((value,))
    if isinstance(value, list | tuple):
        if value and all(isinstance(item, str) for item in value):
            return ListOf(Given(tuple(value)))
        items = [type_of_value(item) for item in value]
        return ListOf(DOUBLE if set(items) == {INT, DOUBLE} else join_all(items))
    return next((_SCALARS[base] for base in type(value).__mro__ if base in _SCALARS), DYN)

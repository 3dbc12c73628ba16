"""Typed settings. A dataclass field's annotation states its range; this module enforces it."""

import dataclasses
import functools
import typing
from typing import Annotated, Any

from pydantic import AfterValidator, ConfigDict, Field, TypeAdapter, ValidationError

LARGEST, SMALLEST, NEAREST_ONE = 1e30, 1e-30, 0.9999999  # settings become float32


def _above_zero(value: float) -> float:
    if value < SMALLEST:
        raise ValueError(f"should be at least {SMALLEST:g}")
    return value


Real = Annotated[float, Field(ge=-LARGEST, le=LARGEST)]
Positive = Annotated[float, Field(gt=0, le=LARGEST), AfterValidator(_above_zero)]
NonNegative = Annotated[float, Field(ge=0, le=LARGEST)]
Probability = Annotated[float, Field(ge=0, le=1)]
OpenProbability = Annotated[float, Field(gt=0, le=NEAREST_ONE), AfterValidator(_above_zero)]
Count = Annotated[int, Field(ge=1, le=10**9)]
Whole = Annotated[int, Field(ge=0, le=10**9)]
Size = Annotated[int, Field(ge=1, le=2**16)]
Horizon = Annotated[int, Field(ge=1, le=10**5)]  # an evaluation plays this long, uninterrupted
Layers = Annotated[tuple[Size, ...], Field(min_length=1, max_length=16)]


@functools.cache
def setting_types(cls: Any) -> dict[str, Any]:
    """The annotation of each setting. A field marked `setting=False` is not one."""
    hints = typing.get_type_hints(cls, include_extras=True)
    return {
        field.name: hints[field.name]
        for field in dataclasses.fields(cls)
        if field.metadata.get("setting", True)
    }


def base_type(hint: Any) -> Any:
    """An annotation without its constraints."""
    return typing.get_args(hint)[0] if typing.get_origin(hint) is Annotated else hint


def settings_of(component: Any) -> dict[str, Any]:
    return {key: getattr(component, key) for key in setting_types(component.__class__)}


def parse_setting(component: Any, key: str, value: Any) -> Any:
    """`value` as the setting's own type. It may be text: `3`, `1e4`, `none`, `50x50`."""
    read = value
    if isinstance(value, str):
        read = _read(value.strip())
    if typing.get_origin(base_type(setting_types(component.__class__)[key])) is tuple:
        if isinstance(read, str):
            read = [_read(part) for part in read.split("x")]
        elif isinstance(read, int | float):
            read = [read]
    try:
        return _adapter(component.__class__, key).validate_python(read)
    except ValidationError as error:
        reasons = dict.fromkeys(
            e["msg"].removeprefix("Input ").removeprefix("Value error, ") for e in error.errors()
        )
        raise ValueError(f"{component.name}.{key}={value}: {' or '.join(reasons)}") from None


def parsed_settings(component: Any) -> dict[str, Any]:
    return {k: parse_setting(component, k, v) for k, v in settings_of(component).items()}


@functools.cache
def _adapter(cls: Any, key: str) -> TypeAdapter[Any]:
    config = ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True)
    return TypeAdapter(setting_types(cls)[key], config=config)


def _read(text: str) -> Any:
    if text.lower() == "none":
        return None
    try:
        number = float(text)
    except ValueError:
        return text
    return int(number) if number.is_integer() else number

"""Declare settings. Each field gives a flag, a TOML key, a Python keyword and a row in the docs."""

import os
import tomllib
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from caretrail.errors import InputError, format_setting, raise_input_errors, suggest_name

Item = TypeVar("Item")


def _split_items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip() and text != "none"]


def parse_list(value: object) -> object:
    """Convert the text or the single number that was given for a `CommaList` to a list."""
    if isinstance(value, str):
        return _split_items(value)
    return [value] if isinstance(value, int | float) else value


def _parse_mapping(value: object) -> object:
    return dict(item.partition("=")[::2] for item in _split_items(value)) if isinstance(value, str) else value


def _reject_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("Input should be a number")
    return value


def _parse_path(value: object) -> object:
    if isinstance(value, str) and not value.strip():  # an unset shell variable, not the working directory
        raise ValueError("Input should be a path")
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _parse_toml(value: object) -> object:
    return tomllib.loads(f"table = {{{value}}}")["table"] if isinstance(value, str) else value


IS_TOML = BeforeValidator(_parse_toml)
"""Marks a table, which the command line takes as the content of a TOML inline table."""
IS_PATH = BeforeValidator(_parse_path)
PathSetting = Annotated[str | None, IS_PATH]
Integer = Annotated[int, BeforeValidator(_reject_boolean)]
Float = Annotated[float, BeforeValidator(_reject_boolean)]
CommaList = Annotated[tuple[Item, ...], BeforeValidator(parse_list)]
"""A list, written `a,b,c` or `none` on the command line."""
IntegerKeyMap = Annotated[dict[int, Item], BeforeValidator(_parse_mapping)]
"""A mapping, written `3=20,4=15` on the command line."""


class Settings(BaseModel):
    """A frozen group of settings."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,  # a command needs few of the validators, and `--help` none
    )

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> Self:
        """Validate `values`, and raise one `InputError` with every problem."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise_input_errors([cls._format_error(details) for details in error.errors()])
            raise

    @classmethod
    def _format_error(cls, details: Mapping[str, Any]) -> str:
        rule = details["msg"].removeprefix("Value error, ")
        if not details["loc"]:
            return rule
        name = str(details["loc"][0])
        if len(details["loc"]) > 1 and IS_TOML in cls.model_fields[name].metadata:
            rule = (
                "There is no such key"
                if details["type"] == "extra_forbidden"
                else rule.replace("Input", "It", 1)
            )
            return f"{name}, {', '.join(map(repr, details['loc'][1:3]))}: {rule}."
        if details["type"] == "extra_forbidden":
            return f"There is no setting {name!r}.{suggest_name(name, cls.model_fields)}"
        if details["type"] == "missing":
            return f"{format_setting(name)} is needed."
        return f"{format_setting(name)} is {details['input']!r}. {rule.replace('Input', 'It', 1)}."

    def check_order(self, lower_name: str, upper_name: str) -> None:
        """Raise `ValueError`, for a model validator, if both settings are set and out of order."""
        lower = getattr(self, lower_name)
        upper = getattr(self, upper_name)
        if lower is not None and upper is not None and lower > upper:
            raise ValueError(f"{lower_name} ({lower}) must not exceed {upper_name} ({upper}).")

    def get_input_paths(self) -> dict[str, str | None]:
        """Return the path settings that name something to read."""
        return {
            name: getattr(self, name)
            for name, field in type(self).model_fields.items()
            if IS_PATH in field.metadata and name not in ("out", "scratch")
        }

    def require_value(self, name: str) -> Any:
        """Return the value of an optional setting, or raise `InputError` if it is not set."""
        if not getattr(self, name):
            raise InputError(f"{format_setting(name)} is needed.")
        return getattr(self, name)


class RunSettings(Settings):
    """Running"""

    out: PathSetting = Field(None, description="Directory or URI for the result.")
    caption: str | None = Field(
        None, description="A line under the report's title, such as the study's name."
    )
    small_count: Integer = Field(
        5,
        ge=1,
        description="Reports redact counts under this or under 8, whichever is larger, and round the others "
        "to the nearest 5. 1 masks nothing.",
    )
    master: str | None = Field(
        None, description="Spark master URL. By default, the existing session, or else all local cores."
    )
    scratch: PathSetting = Field(
        None,
        description="Directory or URI for intermediates, shared by all executors. By default, beside out.",
    )
    partitions: Integer | None = Field(
        None, ge=1, le=65_536, description="Tasks per stage. By default, from the cores and the input's size."
    )
    executors: Literal["auto", "always"] = Field(
        "auto", description="auto runs work that is smaller than a Spark query's overhead in the driver."
    )
    quiet: bool = Field(False, description="Show no progress.")
    verbose: bool = Field(False, description="Show Spark's log, and tracebacks of unexpected errors.")

"""Command-line options, generated from the settings classes."""

from collections.abc import Collection, Iterator, Sequence
from datetime import date
from itertools import chain
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import click
from pydantic.fields import FieldInfo

from caretrail.config.settings import IS_PATH, IS_TOML, Settings

_METAVARS: dict[Any, str] = {int: "N", float: "X", str: "TEXT", tuple: "A,B", dict: "K=V,K=V", date: "DATE"}


def iter_setting_groups(settings_class: type[Settings]) -> Iterator[tuple[str, dict[str, FieldInfo]]]:
    """Yield each group's title, which is the docstring of the class that declares it, and its fields."""
    for group in reversed(settings_class.__mro__):
        if issubclass(group, Settings) and group.__bases__ == (Settings,):
            yield (
                group.__doc__ or "",
                {name: settings_class.model_fields[name] for name in group.model_fields},
            )


def get_metavar(field: FieldInfo) -> str:
    """Return the placeholder for the setting's value, which is empty for a switch."""
    if IS_TOML in field.metadata:
        return "TOML"
    annotation: Any = field.annotation
    while get_origin(annotation) in (Annotated, Union, UnionType):
        annotation = next(option for option in get_args(annotation) if option is not NoneType)
    if get_origin(annotation) is Literal:
        return "|".join(get_args(annotation))
    return "PATH" if IS_PATH in field.metadata else _METAVARS.get(get_origin(annotation) or annotation, "")


def format_default(field: FieldInfo) -> str:
    if field.is_required() or field.default is None or field.default is False or field.default == {}:
        return ""
    if isinstance(field.default, tuple):
        return ", ".join(map(str, field.default))
    return "on" if field.default is True else str(field.default)


def _join_items(context: click.Context, option: click.Parameter, values: Sequence[str] | None) -> str | None:
    return ",".join(values) if values else None


class SettingOption(click.Option):
    """Its value is text or None, so that the settings class parses it and supplies the default."""

    def __init__(self, name: str, field: FieldInfo, group: str) -> None:
        flag = name.replace("_", "-")
        metavar = get_metavar(field)
        default = format_default(field)
        help_text = f"{field.description}  [default: {default}]" if default else field.description
        declaration = f"--{flag}" if metavar else f"--{flag}/--no-{flag}"
        # A repeated list option adds its items. By default, click would keep only the last.
        is_list = metavar == _METAVARS[tuple]
        super().__init__(
            [name, declaration],
            default=None,
            metavar=metavar or None,
            help=help_text,
            multiple=is_list,
            callback=_join_items if is_list else None,
        )
        self.group = group


class SettingsCommand(click.Command):
    """A command with an option for each field of the `settings` classes, listed by group in its help."""

    def __init__(
        self, *args: Any, settings: Sequence[type[Settings]], skip: Collection[str] = (), **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        for title, fields in chain.from_iterable(map(iter_setting_groups, settings)):
            excluded_names = {*skip, *(parameter.name for parameter in self.params)}
            self.params += [
                SettingOption(name, field, title)
                for name, field in fields.items()
                if name not in excluded_names
            ]
        self.params.append(
            click.Option(["--config"], metavar="PATH", help="A study file in TOML. Flags override it.")
        )

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx)):
                sections.setdefault(getattr(option, "group", "Other"), []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)

"""Study files: settings in TOML."""

import os
import tomllib
from collections.abc import Mapping
from typing import Any, TypeVar

from caretrail.config.settings import IS_PATH, Settings
from caretrail.errors import InputError, suggest_name
from caretrail.storage.path import PathLike, StoragePath

ANALYSIS_SECTIONS: set[str] = set()
"""Filled by `register_analysis`."""
_COMMAND_SECTIONS = {"refresh", "simulate", "predict", "compare"}
_SHARED_INPUTS = {"events", "patients"}
_VARIANTS_SECTION = "sensitivity"
"""Named tables of settings. Only an analysis with a setting of this name reads them."""
SettingsT = TypeVar("SettingsT", bound=Settings)


def read_toml(path: PathLike) -> dict[str, Any]:
    try:
        return tomllib.loads(StoragePath.from_path(path).require_exists().read_bytes().decode("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, OSError) as error:
        raise InputError(f"{path} cannot be read as TOML in UTF-8: {error}") from None


def resolve_settings(
    settings_class: type[SettingsT], section: str, config: PathLike | None, overrides: Mapping[str, object]
) -> SettingsT:
    """Merge the study file's top level, then its `[section]`, then the `overrides` that are not None."""
    values = {} if config is None else _read_section(settings_class, section, config)
    values |= {name: value for name, value in overrides.items() if value is not None}
    return settings_class.from_values(values)


def _read_section(settings_class: type[Settings], section: str, config: PathLike) -> dict[str, Any]:
    """Return the file's values for one command, with paths resolved against the file's directory."""
    fields = settings_class.model_fields
    values = read_toml(config)
    if _VARIANTS_SECTION not in fields or section in _COMMAND_SECTIONS:
        values.pop(_VARIANTS_SECTION, None)
    known_sections = ANALYSIS_SECTIONS | _COMMAND_SECTIONS
    table_names = {name for name, value in values.items() if isinstance(value, dict)}
    unknown_names = table_names - known_sections - fields.keys()
    if unknown_names and section not in ("simulate", "refresh"):  # it may be a setting of an analysis
        name = min(unknown_names)
        raise InputError(
            f"{config} has an unknown section [{name}].{suggest_name(name, [*known_sections, *fields])}"
        )
    sections = {name: values.pop(name) for name in table_names & known_sections}
    if section in _COMMAND_SECTIONS - {"refresh"} and sections:
        values = {}  # the top level's `patients` and `out` belong to the analyses
    # The top level may hold keys that only other analyses take. Those of a refresh validate it themselves.
    ignorable_names = values.keys() if section == "refresh" else _SHARED_INPUTS
    values = {name: value for name, value in values.items() if name in fields or name not in ignorable_names}
    values |= sections.get(section, {})
    _resolve_paths(values, settings_class, config)
    if isinstance(variants := values.get(_VARIANTS_SECTION), dict):
        for variant in variants.values():
            if isinstance(variant, dict):
                _resolve_paths(variant, settings_class, config)
    return values


def _resolve_paths(values: dict[str, Any], settings_class: type[Settings], config: PathLike) -> None:
    """Join each path setting in `values` to the directory of `config`, in place."""
    for name, field in settings_class.model_fields.items():
        path = values.get(name)
        if IS_PATH in field.metadata and isinstance(path, str) and "://" not in path:
            values[name] = os.path.join(os.path.dirname(config), os.path.expanduser(path))

"""The settings of negative controls and sensitivity analyses, and the settings of each variant."""

from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator
from pydantic_core import to_jsonable_python

from caretrail.config.settings import IS_TOML, CommaList, RunSettings, Settings
from caretrail.errors import InputError, suggest_name

MAIN_ANALYSIS = "main"
"""The name under which the tables list the analysis that the variants modify."""
_UNSET_KEY = "unset"  # TOML has no null
_MAX_VARIANTS = 20
_MAX_NAME_LENGTH = 40
_DISABLED_STAGES = {
    "sensitivity": {},
    "negative_controls": (),
    "null_runs": 0,
    "stability_runs": 0,
    "sweep": (),
    "write_matrix": False,
    "review": None,
}
_CLUSTERING_SETTINGS = ("threshold", "cost", "costs", "other_cost")
_REJECTION_REASONS = {
    **dict.fromkeys(RunSettings.model_fields, "it controls how the whole study is run or reported"),
    **dict.fromkeys(_DISABLED_STAGES, "a variant skips that stage"),
    **dict.fromkeys(
        _CLUSTERING_SETTINGS,
        "it changes only clusters, which variants do not compare. To compare thresholds, use sweep",
    ),
}


def _convert_array(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise ValueError(f"A variant takes values and paths, and no {type(value).__name__}")
    return value.tolist()


def _normalize_variants(variants: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """Convert the values to those of JSON, and replace `unset` by a None for each setting that it lists."""
    normalized = {}
    for name, overrides in to_jsonable_python(variants, fallback=_convert_array).items():
        unset_names = overrides.pop(_UNSET_KEY, [])
        unset_names = unset_names if isinstance(unset_names, list) else [unset_names]
        normalized[name] = dict.fromkeys(map(str, unset_names)) | overrides
    return normalized


class RobustnessSettings(Settings):
    """Robustness"""

    negative_controls: CommaList[str] = Field(
        (),
        description="Outcomes that no exposure causes, such as 366,680-686, on which to calibrate p-values.",
    )
    sensitivity: Annotated[dict[str, dict[str, Any]], IS_TOML, AfterValidator(_normalize_variants)] = Field(
        {}, description="Named variants of the settings to compare, such as washout={washout_days=365}."
    )

    @model_validator(mode="after")
    def _check_variants(self) -> Self:
        if len(self.sensitivity) > _MAX_VARIANTS:
            raise ValueError(
                f"sensitivity has {len(self.sensitivity)} variants. The limit is {_MAX_VARIANTS}."
            )
        errors = [
            format_variant_error(name, message)
            for name in self.sensitivity
            for message in self._iter_variant_errors(name)
        ]
        if errors:
            raise ValueError("\n".join(errors))
        return self

    def _iter_variant_errors(self, name: str) -> Iterator[str]:
        fields = type(self).model_fields
        overrides = self.sensitivity[name]
        if name.strip().lower() in ("", MAIN_ANALYSIS) or len(name) > _MAX_NAME_LENGTH:
            yield f"Its name must have 1 to {_MAX_NAME_LENGTH} characters, and not be {MAIN_ANALYSIS!r}."
        if not overrides:
            yield "It has no settings."
        for key in overrides:
            if key not in fields:
                yield f"There is no setting {key!r}.{suggest_name(key, fields)}"
            elif key in _REJECTION_REASONS:
                yield f"It cannot set {key}, since {_REJECTION_REASONS[key]}."
        try:
            self.build_variant(name)
        except InputError as error:
            yield from error.faults

    def build_variant(self, name: str) -> Self:
        """Return the settings of a variant, with the stages that no finding depends on disabled."""
        overrides = {
            key: value for key, value in self.sensitivity[name].items() if key in type(self).model_fields
        }
        reset_names = set(overrides)
        if reset_names & {"code_system", "groups"}:  # the costs and their threshold are for other categories
            reset_names.update(_CLUSTERING_SETTINGS)
        values = self.model_dump(exclude_unset=True, exclude=reset_names)
        values |= {key: value for key, value in overrides.items() if value is not None}
        return self.from_values(values | _DISABLED_STAGES)

    def get_input_paths(self) -> dict[str, str | None]:
        """Also return each path that a variant sets, under the name `sensitivity.VARIANT.SETTING`."""
        paths = super().get_input_paths()
        return paths | {
            f"sensitivity.{name}.{key}": path
            for name, overrides in self.sensitivity.items()
            for key, path in overrides.items()
            if key in paths
        }


def format_variant_error(name: str, message: str) -> str:
    return f"In the sensitivity variant {name!r}: {message}"

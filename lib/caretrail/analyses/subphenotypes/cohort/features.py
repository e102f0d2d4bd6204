"""Derive features and their levels from the rules, and from the variables that need no rule."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from caretrail.analyses.subphenotypes.rules import MAX_LEVELS, Rule
from caretrail.analyses.subphenotypes.sequences import Sequences, find_unique_rows
from caretrail.analyses.subphenotypes.settings import SubphenotypeSettings
from caretrail.arrays import Array
from caretrail.errors import InputError, format_setting, raise_input_errors, suggest_name
from caretrail.ingest.description import format_truncated_list
from caretrail.ingest.parsers.labels import normalize_label
from caretrail.ingest.parsers.measurements import Measurements, VariableSummary
from caretrail.ingest.parsers.numbers import parse_values

_MAX_FEATURES = 100
_MAX_INFERRED_LEVELS = 15


@dataclass(frozen=True)
class Feature:
    """A slot with no value has the first of `levels`. A nominal feature's last level is for unseen labels."""

    name: str
    kind: Literal["binary", "ordinal", "nominal"]
    rule: Rule
    levels: list[str]

    @property
    def indicator_names(self) -> list[str]:
        if self.kind == "binary":
            return [self.name]
        return [f"{self.name}: {level}" for level in self.levels[1:]]


def get_variable_keys(features: list[Feature]) -> set[str]:
    """Return the normalised names of the variables that `features` read."""
    return {normalize_label(name) for feature in features for name in feature.rule.input_names}


def find_level_indices(levels: Sequence[str], numbers: Array, labels: Array) -> Array:
    """Return each parsed value's index in `levels`, or -1. The values 1, 1.0 and yes are equal."""
    indices = np.full(len(numbers), -1)
    for index, (number, label) in enumerate(zip(*parse_values(list(levels)), strict=True)):
        indices[(labels == label) if label else (numbers == number)] = index
    return indices


def _build_feature(name: str, rule: Rule, summary: VariableSummary) -> Feature | None:
    """Build the feature, inferring from `summary` a kind that `rule` omits. Return None if that fails."""
    if rule.bounds or rule.equals:
        return Feature(name, "binary", rule, ["absent", "present"])
    if rule.cuts:
        templates = ["under {:g}", "{:g} or more"]
        lowest, higher = templates if rule.cuts[0] <= rule.cuts[-1] else templates[::-1]
        return Feature(name, "ordinal", rule, [lowest.format(rule.cuts[0]), *map(higher.format, rule.cuts)])
    if rule.levels:
        return Feature(name, "ordinal", rule, [rule.levels[0], *map("{} or more".format, rule.levels[1:])])
    values = [f"{number:.15g}" for number in summary.numbers] + summary.labels
    if rule.nominal or (summary.labels and not summary.numbers and len(values) <= _MAX_INFERRED_LEVELS):
        nominal_rule = rule.model_copy(update={"nominal": True})
        return Feature(name, "nominal", nominal_rule, ["(none)", *values, "(other)"])
    if summary.is_binary:
        return _build_feature(name, rule.model_copy(update={"at_least": 1}), summary)
    has_small_integers = set(summary.numbers) <= set(range(_MAX_INFERRED_LEVELS + 1))
    if has_small_integers and not summary.labels and 1 < len(values) <= _MAX_INFERRED_LEVELS:
        return _build_feature(name, rule.model_copy(update={"cuts": tuple(summary.numbers[1:])}), summary)
    return None


def _merge_summaries(rule: Rule, observations: Measurements) -> VariableSummary:
    summary = VariableSummary(rule.variable[0])
    for key in set(map(normalize_label, rule.variable)) & observations.variables.keys():
        summary.merge_summary(observations.variables[key])
    return summary


def find_unlisted_values(feature: Feature, observations: Measurements) -> tuple[list[str], int]:
    """Return the distinct values that a feature's list of levels lacks, and the number of distinct values."""
    summary = _merge_summaries(feature.rule, observations)
    texts = [f"{number:g}" for number in summary.numbers] + summary.labels
    if feature.kind != "nominal" and not feature.rule.levels:
        return [], len(texts)
    numbers = np.append(summary.numbers, [np.nan] * len(summary.labels))
    labels = np.array([""] * len(summary.numbers) + summary.labels, str)
    indices = find_level_indices(feature.rule.levels or feature.levels[1:-1], numbers, labels)
    return [texts[index] for index in np.flatnonzero(indices < 0)], len(texts)


def build_features(observations: Measurements, settings: SubphenotypeSettings) -> list[Feature]:
    """Build a feature per rule and per unused binary variable or, if there are no rules, per variable."""
    rules = dict(settings.features)
    used_names = [name for rule in rules.values() for name in (*rule.variable, rule.per or "")]
    excluded_keys = set(map(normalize_label, (*used_names, *settings.ignore, *settings.fixed_keys, *rules)))
    for key, variable in observations.variables.items():
        if (
            key not in excluded_keys
            and variable.value_count
            and (variable.is_binary or not settings.features)
        ):
            rules[variable.name] = Rule.from_values({"variable": [variable.name]})
    features = {
        name: _build_feature(name, rule, _merge_summaries(rule, observations)) for name, rule in rules.items()
    }
    if failed_names := [name for name, feature in features.items() if not feature]:
        raise InputError(
            "These variables have too many values to be features without a rule: "
            f"{format_truncated_list(failed_names)}. Add rules to {format_setting('features')}, such as "
            f'high = {{variable = "{rules[failed_names[0]].variable[0]}", above = 100}}, or list them in '
            f"{format_setting('ignore')}."
        )
    if not 0 < len(features) <= _MAX_FEATURES:
        raise InputError(
            f"There are {len(features)} features, and there must be 1 to {_MAX_FEATURES}. Check "
            f"{format_setting('features')} and {format_setting('ignore')}."
        )
    return [feature for feature in features.values() if feature]


def _iter_feature_errors(feature: Feature, observations: Measurements, allow_absent: bool) -> Iterator[str]:
    table_label = observations.source.label
    keys = list(map(normalize_label, feature.rule.input_names))
    for name, key in zip(feature.rule.input_names, keys, strict=True):
        if key not in observations.variables and not allow_absent:
            hint = suggest_name(name, (variable.name for variable in observations.variables.values()))
            yield f"{table_label} has no variable {name!r}, which {feature.name!r} needs.{hint}"
    for key in keys:
        if feature.rule.is_numeric and key in observations.variables:
            yield from observations.list_numeric_errors(key)
    if len(feature.levels) > MAX_LEVELS:
        yield f"{feature.name!r} has over {MAX_LEVELS - 2} categories. Use one equals rule per group."
    unlisted, value_count = find_unlisted_values(feature, observations)
    if feature.rule.levels and unlisted:
        yield f"{table_label} has {unlisted[0]!r} for {feature.name!r}, which is not among its levels."
    elif 2 * len(unlisted) > value_count:
        yield f"Most values of {feature.name!r} are new. Use the same labels as the result in assign_to."


def check_features(features: list[Feature], observations: Measurements, *, allow_absent: bool) -> None:
    """Check `observations` against `features`. Use `allow_absent` if they may lack a rare variable."""
    raise_input_errors(
        [error for feature in features for error in _iter_feature_errors(feature, observations, allow_absent)]
    )
    if get_variable_keys(features).isdisjoint(observations.variables):
        raise InputError(f"{observations.source.label} has none of the variables that the features need.")


def encode_indicators(slots: Array, features: list[Feature]) -> Array:
    """Return [slot, indicator]: whether each level above 0 is reached or, if nominal, is the slot's level."""
    columns = []
    for index, feature in enumerate(features):
        compare = np.equal if feature.kind == "nominal" else np.greater_equal
        columns.append(compare(slots[:, [index]], np.arange(1, len(feature.levels))))
    return np.hstack(columns).astype(np.uint8)


def binarize_sequences(sequences: Sequences, features: list[Feature]) -> Sequences:
    """Replace the features by their indicators, for LDDR and MedAl. All-zero indicators are dropped."""
    columns = encode_indicators(sequences.slots, features)
    columns = columns[:, columns.any(axis=0)] if columns.any() else columns[:, :1]
    slots, new_symbols = find_unique_rows(columns)
    return Sequences(slots, new_symbols[sequences.symbols])

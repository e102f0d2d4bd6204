"""Read the histories to predict from, with the codes and strata of the saved result."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from caretrail.analyses.context import RunContext
from caretrail.analyses.trajectories.cohort.rules import CohortRules
from caretrail.analyses.trajectories.cohort.selection import read_diagnosis_registry
from caretrail.analyses.trajectories.metadata import is_icd9_mapped
from caretrail.analyses.trajectories.method_files import load_method_files, read_method_files
from caretrail.analyses.trajectories.prediction.settings import PredictionSettings
from caretrail.analyses.trajectories.result import TrajectoryResult
from caretrail.analyses.trajectories.settings import TrajectorySettings
from caretrail.codes.catalogue import SYSTEM_DESCRIPTIONS
from caretrail.errors import InputError, format_setting
from caretrail.ingest.diagnoses import ValueMappings
from caretrail.ingest.encoding import SUPPLEMENTARY_CODE, split_qualified_code
from caretrail.ingest.parsers.labels import normalize_label
from caretrail.ingest.reading import Registry

_INHERITED_SETTINGS = ("atc_level", "groups", "strata_column", "diagnoses", "min_gap_days", "max_gap_days")
_HISTORY_START = np.datetime64("1901-01-01")
_MAX_HISTORY_DAYS = 100_000


def build_history_table(settings: PredictionSettings, saved: TrajectoryResult) -> pd.DataFrame:
    """Convert `history` to events. Its steps are `min_gap_days` apart, which satisfies any gap limits."""
    strata = saved.run["strata"]
    matches = [name for name in strata if normalize_label(name) == normalize_label(settings.stratum or name)]
    if len(matches) != 1:
        raise InputError(f"{format_setting('stratum')} must be one of: {'; '.join(strata)}.")
    stratum = matches[0]
    if stratum not in saved.read_arrow("next_steps")["stratum"].to_numpy():
        raise InputError(f"The result has no patient with two steps in the stratum {stratum}.")
    known_labels = set(map(normalize_label, saved.diseases["code"]))

    def split_codes(text: str, separator: str) -> list[str]:
        """Split `text`, unless it is a code that contains the separator."""
        return [text] if normalize_label(text) in known_labels else re.split(separator, text)

    steps = [step for text in settings.history for step in split_codes(text, "[>→]")]
    gap_days = saved.settings["min_gap_days"]
    if len(steps) * gap_days > _MAX_HISTORY_DAYS:
        raise InputError(
            f"With the result's min_gap_days of {gap_days:,}, {format_setting('history')} spans over "
            f"{_MAX_HISTORY_DAYS:,} days."
        )
    rows = [
        (_HISTORY_START + np.timedelta64(index * gap_days, "D"), code.strip())
        for index, step in enumerate(steps)
        for code in split_codes(step, r"\+")
    ]
    events = pd.DataFrame(rows, columns=["date", "code"])
    return events.assign(patient_id="history", sex=strata[stratum]["sex"], strata=strata[stratum]["level_of"])


def _inherit_settings(settings: PredictionSettings, saved: TrajectoryResult) -> TrajectorySettings:
    values = {name: saved.settings[name] for name in (*_INHERITED_SETTINGS, "code_system")}
    # A few codes are not enough to detect their system.
    if not values["code_system"] and saved.run["code_system"] != "groups":
        values["code_system"] = "icd" if is_icd9_mapped(saved.run) else saved.run["code_system"]
    overridable = set(TrajectorySettings.model_fields)
    if settings.history:
        values["strata_column"] = values["strata_column"] and "strata"
        overridable = {"groups", "code_system", "zeros_kept"}
    values |= settings.model_dump(include=overridable, exclude_unset=True)
    by_sex = any(stratum["sex"] for stratum in saved.run["strata"].values())
    return TrajectorySettings.from_values(values | {"min_visits": 1, "by_sex": by_sex})


def read_histories(
    context: RunContext[PredictionSettings], saved: TrajectoryResult
) -> tuple[Registry[ValueMappings], CohortRules]:
    """Return the registry, and rules that assign its patients to the strata of `saved`."""
    settings = _inherit_settings(context.settings, saved)
    method_files = read_method_files(settings, load_method_files(saved, context.settings.model_fields_set))
    reading_context = RunContext(settings, context.inputs, context.executor, context.progress)
    saved_system = saved.run["code_system"]
    try:
        registry = read_diagnosis_registry(reading_context, method_files.get("groups"))
    except InputError:
        if not context.settings.history:
            raise
        raise InputError(
            f"{format_setting('history')} cannot be read as the result's codes, which are "
            f"{SYSTEM_DESCRIPTIONS[saved_system]}."
        ) from None
    rules = CohortRules.from_settings(registry, settings)
    if settings.by_sex and not rules.by_sex:
        raise InputError(
            f"The result is stratified by sex, but the input has no sex. Set {format_setting('patients')}."
        )
    if registry.mappings.system[:5] != saved_system[:5]:  # the variants of ICD-10 share this prefix
        raise InputError(
            f"The codes were read as {SYSTEM_DESCRIPTIONS[registry.mappings.system]}, but the result has "
            f"{SYSTEM_DESCRIPTIONS[saved_system]}. Check {format_setting('code_system')} and "
            f"{format_setting('groups')}."
        )
    return registry, _apply_saved_levels(rules, saved)


def _apply_saved_levels(rules: CohortRules, saved: TrajectoryResult) -> CohortRules:
    """Match the levels of `strata_column` by name. Level i has bit i in the lookup, and any other has 0."""
    levels = list(dict.fromkeys(filter(None, (entry["level_of"] for entry in saved.run["strata"].values()))))
    saved_bits = {normalize_label(level): 1 << index for index, level in enumerate(levels)}
    bits = {1 << index: saved_bits.get(normalize_label(level), 0) for index, level in enumerate(rules.levels)}
    lookup = np.array([bits.get(bit, 0) for bit in rules.lookups["strata"].tolist()], np.int32)
    return replace(rules, levels=levels, lookups=rules.lookups | {"strata": lookup})


def apply_saved_categories(rules: CohortRules, saved: TrajectoryResult, codes: list[str]) -> CohortRules:
    """Map each code that occurs in `saved` to the category that it has there, as an index into `codes`.

    Parsing it again could differ: the mapping between ICD revisions depends on the registry's other codes.
    """
    code_values = saved.code_values.drop_duplicates("value", keep=False)
    saved_index = pd.Series(pd.Index(codes).get_indexer(pd.Index(code_values["code"])), code_values["value"])
    values = [split_qualified_code(value)[1] for value in rules.lookups["code_values"]]
    new_index = saved_index.reindex(values, fill_value=-1).to_numpy()
    is_replaced = (new_index >= 0) & (rules.lookups["code"] != SUPPLEMENTARY_CODE)
    code_lookup = np.where(is_replaced, new_index, rules.lookups["code"]).astype(np.int32)
    return replace(rules, lookups=rules.lookups | {"code": code_lookup})

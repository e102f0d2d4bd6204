"""The tables and the entries of `run.json` that describe the cohort."""

from dataclasses import asdict

import numpy as np
import pandas as pd
import pyarrow as pa

from caretrail.analyses.trajectories import schema
from caretrail.analyses.trajectories.cohort.characteristics import iter_characteristic_rows
from caretrail.analyses.trajectories.cohort.selection import Cohort
from caretrail.analyses.trajectories.metadata import StratumMetadata, TrajectoryMetadata
from caretrail.analyses.trajectories.mining.pairs import compute_significance_level
from caretrail.analyses.trajectories.risks.design import has_known_time_at_risk
from caretrail.analyses.trajectories.settings import TrajectorySettings
from caretrail.ingest.diagnoses import ValueMappings
from caretrail.ingest.reading import Registry
from caretrail.results.schema import ArrowTables, build_table


def build_cohort_tables(cohort: Cohort, registry: Registry[ValueMappings]) -> ArrowTables:
    stratum, code = np.nonzero(cohort.prevalence)
    prevalence = {
        "stratum": np.array(cohort.strata, object)[stratum],
        "code": cohort.codes[code],
        "patients": cohort.prevalence[stratum, code],
        "share": cohort.prevalence[stratum, code] / cohort.patient_counts[stratum],
    }
    code_values = pd.DataFrame(registry.mappings.code_values, columns=schema.CODE_VALUES.arrow_schema.names)
    return (
        build_table(schema.PREVALENCE, prevalence)
        | build_table(schema.DISEASES, [asdict(cohort.categories[index]) for index in np.unique(code)])
        | build_table(schema.CODE_VALUES, code_values)
        | _tabulate_characteristics(cohort)
        | _tabulate_transitions(cohort)
        | _tabulate_years(cohort)
    )


def _tabulate_years(cohort: Cohort) -> ArrowTables:
    if cohort.year_counts is None:
        return {}
    years = np.flatnonzero(cohort.year_counts)
    return build_table(schema.DIAGNOSIS_YEARS, {"year": years, "patients": cohort.year_counts[years]})


def _tabulate_characteristics(cohort: Cohort) -> ArrowTables:
    follow_up = cohort.rules.follow_up
    roles = set(follow_up.known_roles)
    if not has_known_time_at_risk(follow_up):
        roles.discard("death_date")
    elif roles:
        roles.add("follow_up")
    if cohort.rules.lookups["sex"].any() and not cohort.rules.by_sex:
        roles.add("sex")
    has_index = cohort.rules.index_codes is not None
    rows: list[dict[str, object]] = []
    for index, stratum in enumerate(cohort.strata):
        rows += iter_characteristic_rows(cohort.histograms[:, index], stratum, roles, has_index)
    return build_table(schema.CHARACTERISTICS, rows)


def _tabulate_transitions(cohort: Cohort) -> ArrowTables:
    stratum, code, next_code = np.nonzero(cohort.transition_counts)
    patient_counts = cohort.transition_counts[stratum, code, next_code]
    codes = pa.array(cohort.codes, pa.string())
    table = schema.NEXT_STEPS.convert_columns(
        pa.array(cohort.strata, pa.string()).take(stratum),
        codes.take(code),
        codes.take(next_code),
        patient_counts,
        cohort.transition_day_sums[stratum, code, next_code] / patient_counts,
    )
    return {schema.NEXT_STEPS.name: table}


def build_cohort_metadata(
    cohort: Cohort, registry: Registry[ValueMappings], pairs: list[pd.DataFrame], settings: TrajectorySettings
) -> TrajectoryMetadata:
    """Describe the input and the cohort. `pairs` has each stratum's comorbidity pairs."""
    strata: dict[str, StratumMetadata] = {}
    for index, (sex, level) in enumerate(cohort.rules.stratum_keys):
        code_count = int(np.count_nonzero(cohort.prevalence[index]))
        strata[cohort.strata[index]] = {
            "patients": int(cohort.patient_counts[index]),
            "codes": code_count,
            "level": compute_significance_level(pairs[index], code_count, settings),
            "sex": sex,
            "level_of": level,
        }
    return {
        "inputs": registry.fingerprints,
        "settings": settings.model_dump(mode="json"),
        "code_system": registry.mappings.system,
        "icd9_mapped": registry.mappings.is_icd9_mapped,
        "primary_only": registry.mappings.has_primary_marker and settings.diagnoses == "primary",
        "notes": registry.mappings.notes,
        "cohort_flow": cohort.flow,
        "impossible_dates": cohort.impossible_dates,
        "date_faults": cohort.rules.follow_up.errors,
        "strata": strata,
    }

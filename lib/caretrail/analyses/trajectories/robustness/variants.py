"""Run each sensitivity variant, and reduce each analysis to its estimates."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from caretrail.analyses.context import RunContext, open_run_context
from caretrail.analyses.trajectories.metadata import StratumMetadata
from caretrail.analyses.trajectories.method_files import read_method_files
from caretrail.analyses.trajectories.robustness import schema
from caretrail.analyses.trajectories.robustness.estimates import read_estimates, read_table
from caretrail.analyses.trajectories.robustness.settings import MAIN_ANALYSIS, format_variant_error
from caretrail.analyses.trajectories.settings import TrajectorySettings
from caretrail.analyses.trajectories.strata import get_stratum_title
from caretrail.analyses.trajectories.study import Study
from caretrail.errors import InputError
from caretrail.results.result import StoredTables

FINDING_KEYS = ["stratum", "kind", "codes", "reference"]
CODE_SEPARATOR = "\x1f"  # a plain label may contain any printable character
ESTIMATE_COLUMNS = [*FINDING_KEYS, "ratio", "lower", "upper", "events", "reference_events", "found"]


class Stratum(NamedTuple):
    """`conditions` are the (column, value) pairs that define it, so a subset of them is a coarser stratum."""

    conditions: frozenset[tuple[str, str]]
    title: str
    patients: int


class Estimates(NamedTuple):
    """An analysis's estimates of one kind of finding, and the strata in which it tested that kind."""

    strata: dict[str, Stratum]
    rows: pd.DataFrame


class Analysis(NamedTuple):
    """The main analysis or a variant. `estimates` has the kinds of finding that it tested."""

    name: str
    stratum_sizes: list[int]
    estimates: dict[str, Estimates]
    disease_names: dict[str, str]


def _select_estimates(rows: pd.DataFrame, kind: str) -> pd.DataFrame:
    if kind == schema.MORTALITY:  # a cluster's number means nothing in another clustering
        rows = rows[rows["subject"] != "cluster"]
    if kind == schema.STEP:
        code_lists = rows[["exposure", "outcome"]].to_numpy().tolist()
    elif kind == schema.INDEX_OUTCOME:
        code_lists = rows[["outcome"]].to_numpy().tolist()
    else:
        code_lists = rows["codes"].tolist()
    rows = rows.assign(
        codes=np.array([CODE_SEPARATOR.join(codes) for codes in code_lists], object),
        reference=rows["reference"] if kind == schema.MORTALITY else "",
    )
    return rows.reindex(columns=ESTIMATE_COLUMNS).astype(
        dict.fromkeys(FINDING_KEYS, object) | {"found": bool}
    )


def extract_analysis(
    name: str,
    tables: StoredTables,
    strata_metadata: Mapping[str, StratumMetadata],
    strata_column: str | None,
    main_strata_column: str | None,
) -> Analysis:
    """Collect a run's estimates. Levels of another column than the main analysis's get its name."""
    strata = {}
    stratum_names = {}
    for stratum_name, metadata in strata_metadata.items():
        sex = metadata.get("sex")
        level = metadata.get("level_of")
        conditions = {(column, value) for column, value in (("", sex), (str(strata_column), level)) if value}
        suffix = f" ({strata_column})" if level and strata_column != main_strata_column else ""
        title = get_stratum_title(stratum_name, metadata) + suffix
        stratum_names[stratum_name] = stratum_name + suffix
        strata[stratum_name + suffix] = Stratum(frozenset(conditions), title, metadata["patients"])
    sizes = [stratum.patients for stratum in strata.values()]
    pooled_stratum = Stratum(frozenset(), get_stratum_title(schema.POOLED_STRATUM, {}), sum(sizes))
    estimates = {}
    for kind in schema.KINDS:
        if (rows := read_estimates(tables, kind)) is not None:
            rows = _select_estimates(rows.assign(stratum=rows["stratum"].replace(stratum_names)), kind)
            is_pooled = (rows["stratum"] == schema.POOLED_STRATUM).any()
            estimates[kind] = Estimates(
                {schema.POOLED_STRATUM: pooled_stratum} | strata if is_pooled else strata, rows
            )
    diseases = read_table(tables, "diseases")
    return Analysis(name, sizes, estimates, dict(zip(diseases["code"], diseases["name"], strict=True)))


def extract_main_analysis(study: Study) -> Analysis:
    cohort = study.cohort
    strata = {
        name: StratumMetadata(sex=sex, level_of=level, patients=int(patient_count))
        for name, (sex, level), patient_count in zip(
            cohort.strata, cohort.rules.stratum_keys, cohort.patient_counts, strict=True
        )
    }
    strata_column = study.context.settings.strata_column
    return extract_analysis(MAIN_ANALYSIS, study.tables, strata, strata_column, strata_column)


@contextmanager
def open_variant_context(
    context: RunContext[TrajectorySettings], name: str
) -> Iterator[RunContext[TrajectorySettings]]:
    """Yield a quiet context with its own scratch directory, and name the variant in any `InputError`."""
    overrides = context.settings.sensitivity[name]
    settings = context.settings.build_variant(name).model_copy(update={"quiet": True})
    inputs = {key: None if key in overrides else table for key, table in context.inputs.items()}
    try:
        with open_run_context(settings, inputs) as variant_context:
            yield variant_context
    except InputError as error:
        raise InputError(*(format_variant_error(name, message) for message in error.faults)) from error


def run_variant(context: RunContext[TrajectorySettings], name: str) -> Analysis:
    from caretrail.analyses.trajectories.pipeline import run_stages  # that module imports this one

    with open_variant_context(context, name) as variant_context:
        settings = variant_context.settings
        output = run_stages(variant_context, lineage=None, method_files=read_method_files(settings))
    metadata: Mapping[str, Any] = output.metadata
    return extract_analysis(
        name, output.tables, metadata["strata"], settings.strata_column, context.settings.strata_column
    )


def describe_changes(settings: TrajectorySettings, name: str) -> str:
    """Format a variant's settings for the report, which must not contain a path."""
    path_names = settings.get_input_paths()
    changes = []
    for key, value in settings.sensitivity[name].items():
        if value is None:
            changes.append(f"{key} unset")
        elif key in path_names:
            changes.append(f"another {key} table")
        elif isinstance(value, list):
            changes.append(f"{key} = {', '.join(map(str, value)) or 'none'}")
        else:
            changes.append(f"{key} = {str(value).lower() if isinstance(value, bool) else value}")
    return "; ".join(changes)

"""The mortality tables after disclosure control."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from caretrail.analyses.trajectories.mortality import schema
from caretrail.analyses.trajectories.report.findings import Findings
from caretrail.analyses.trajectories.report.released import SEPARATOR
from caretrail.analyses.trajectories.result import TrajectoryResult
from caretrail.ingest.parsers.dates import DAYS_PER_YEAR
from caretrail.reporting.column_kinds import (
    COUNT,
    LABEL,
    REQUIRED_COUNT,
    ColumnKind,
    Estimate,
    PValue,
    RatioLimit,
)
from caretrail.reporting.released_table import ReleasedTable, release_table
from caretrail.reporting.survival import ReleasedSurvival, release_survival

_DEATHS = ("deaths", "reference_deaths")
_COUNT_DEATHS = ("count_deaths", "count_reference_deaths")
_RATIO_KINDS: dict[str, ColumnKind] = {
    **dict.fromkeys(["stratum", "subject", "key", "diseases", "supported", "reference"], LABEL),
    "deaths": REQUIRED_COUNT,
    "reference_deaths": COUNT,
    "hr": Estimate(*_DEATHS),
    **dict.fromkeys(["lower", "upper"], RatioLimit("hr", *_DEATHS)),
    **dict.fromkeys(_COUNT_DEATHS, COUNT),
    "count_hr": Estimate(*_DEATHS, *_COUNT_DEATHS),
    "q": PValue(*_DEATHS, *_COUNT_DEATHS, is_banded=True),
    "raised": LABEL,
}

SubjectKey = tuple[str, str, str]
"""A stratum, a kind of subject, and a cluster's number or the codes joined by `SEPARATOR`."""


def _list_subject_keys(rows: pd.DataFrame) -> list[SubjectKey]:
    return [
        (stratum, subject, str(int(cluster)) if subject == schema.CLUSTER else SEPARATOR.join(codes))
        for stratum, subject, codes, cluster in rows[["stratum", "subject", "codes", "cluster"]].to_numpy()
    ]


def _describe_subject(key: SubjectKey, findings: Findings) -> str:
    stratum, subject, identifier = key
    if subject == schema.CLUSTER:
        return f"Cluster {identifier}: {findings.format_main_diseases((stratum, identifier))}"
    return findings.format_path(identifier)


def release_ratios(result: TrajectoryResult, findings: Findings) -> ReleasedTable:
    """Release the ratios of the subjects that the report lists, without those whose deaths are redacted.

    The supported come first, then the raised, and then those with most excess deaths at the lower limit.
    """
    released = findings.released
    listed_keys = {
        (stratum, subject, identifier)
        for subject, table, column in (
            (schema.DISEASE, released.prevalence, "code"),
            (schema.TRAJECTORY, released.trajectories, "codes"),
            (schema.CLUSTER, released.clusters, "cluster"),
        )
        for stratum, identifier in zip(
            table.text["stratum"].tolist(), table.text[column].tolist(), strict=True
        )
    }
    rows = result.read_frame(schema.MORTALITY_RATIOS)
    rows = rows[rows["deaths"] >= released.policy.min_count]
    keys = _list_subject_keys(rows)
    rows = rows[np.array([key in listed_keys for key in keys], bool)]
    keys = [key for key in keys if key in listed_keys]
    rows = rows.assign(
        key=[identifier for _, _, identifier in keys],
        diseases=[_describe_subject(key, findings) for key in keys],
        q=10 ** rows["log10_q"],
    )
    table = release_table(rows.filter(list(_RATIO_KINDS)), _RATIO_KINDS, released.policy)
    with np.errstate(divide="ignore"):
        excess = (table.values["deaths"] * (1 - 1 / table.values["lower"])).clip(lower=0)
    table = table.add_labels(excess=excess)
    table = table.sort_rows("-supported", "-raised", "-excess", "-deaths", "stratum", "key", "reference")
    return table.select_columns(*_RATIO_KINDS)


def release_curves(
    result: TrajectoryResult, keys: list[SubjectKey]
) -> Iterator[tuple[SubjectKey, str, ReleasedSurvival]]:
    """Yield the curves of those `keys` that have any, against each reference, unless one is withheld."""
    rows = result.read_frame(schema.MORTALITY_CURVES)
    rows = rows.assign(time=rows["day"] / DAYS_PER_YEAR, events=rows["deaths"])
    row_indices: dict[SubjectKey, list[int]] = {}
    for index, key in enumerate(_list_subject_keys(rows)):
        row_indices.setdefault(key, []).append(index)
    for key in filter(row_indices.__contains__, keys):
        for reference in (schema.EARLIER_STEPS, schema.COHORT):
            groups = (schema.EXPOSED, reference)
            survival = release_survival(
                rows.take(row_indices[key]), "group", groups, result.disclosure_policy
            )
            if not survival.withheld_groups:
                yield key, reference, survival

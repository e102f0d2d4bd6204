"""The index study as released tables. No other module of its report reads the exact ones."""

from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from caretrail.analyses.trajectories.index_study import schema
from caretrail.analyses.trajectories.index_study.candidates import EXCLUSION_LABELS
from caretrail.analyses.trajectories.index_study.characteristics import compute_smd
from caretrail.analyses.trajectories.index_study.metadata import IndexStudyMetadata
from caretrail.analyses.trajectories.result import TrajectoryResult
from caretrail.analyses.trajectories.strata import get_stratum_title
from caretrail.arrays import Array
from caretrail.codes.catalogue import Category
from caretrail.cohort_flow import FlowStep
from caretrail.reporting.cohort_flow import release_flow
from caretrail.reporting.column_kinds import (
    COUNT,
    LABEL,
    REQUIRED_COUNT,
    WITHHELD,
    ColumnKind,
    Count,
    Estimate,
    Percentage,
    PValue,
    RatioLimit,
    ReleasedColumn,
)
from caretrail.reporting.disclosure import DisclosurePolicy
from caretrail.reporting.released_table import ReleasedTable, release_table
from caretrail.results.schema import TableSchema


class _ComparatorCount(Count):
    """A count from `coarsen_comparators`, whose redacted values are not all under `min_count`."""

    def release(self, name: str, rows: pd.DataFrame, policy: DisclosurePolicy) -> ReleasedColumn:
        column = super().release(name, rows, policy)
        column.text[column.text == policy.redaction_text] = WITHHELD
        return column


_MIN_OUTCOMES_FOR_MEDIAN = 10
_OTHER_LEVEL = "other or unknown"
_BASELINE_DISEASE_COUNT = 10
_ARM_COUNTS = ["index_patients", "comparator_patients"]
_BASIS = ("informative_index_events", "informative_comparator_events")
_COMPARISON: dict[str, ColumnKind] = {
    "index_patients": COUNT,
    "comparator_patients": _ComparatorCount(),
    "index_events": REQUIRED_COUNT,
    "comparator_events": COUNT,
    "index_percent": Percentage("index_events", "index_patients"),
    "comparator_percent": Percentage("comparator_events", "comparator_patients"),
    **dict.fromkeys(_BASIS, COUNT),
    "hr": Estimate(*_BASIS),
    **dict.fromkeys(("lower", "upper"), RatioLimit("hr", *_BASIS)),
    "log10_q": PValue(*_BASIS, is_log10=True, is_banded=True),
    "raised": LABEL,
}
_CHARACTERISTICS: dict[str, ColumnKind] = {
    **dict.fromkeys(("stratum", "characteristic", "kind", "level"), LABEL),
    **dict.fromkeys(("index_patients", "all_index_patients"), COUNT),
    **dict.fromkeys(("comparator_patients", "all_comparator_patients"), _ComparatorCount()),
    "index_percent": Percentage("index_patients", "all_index_patients"),
    "comparator_percent": Percentage("comparator_patients", "all_comparator_patients"),
    **dict.fromkeys(("index_mean", "index_sd"), Estimate("index_patients")),
    **dict.fromkeys(("comparator_mean", "comparator_sd"), Estimate(*_ARM_COUNTS)),
    "smd": Estimate(*_ARM_COUNTS, decimals=2),
}


class ReleasedStudy:
    """Each table omits the rows and the strata of too few index patients.

    Whether a row is listed depends on index patients alone, since one patient can be many comparators.
    """

    def __init__(self, result: TrajectoryResult, metadata: IndexStudyMetadata) -> None:
        self._result = result
        self._metadata = metadata
        self.policy = result.disclosure_policy
        rows = result.read_frame(schema.INDEX_CHARACTERISTICS)
        self._sizes = rows[(rows["kind"] == "size") & (rows["index_patients"] >= self.policy.min_count)]
        self.stratum_titles = {
            name: get_stratum_title(name, result.run["strata"].get(name, {}))
            for name in self._sizes["stratum"]
        }
        self.diseases = {row["code"]: Category(**row) for row in result.read_arrow("diseases").to_pylist()}

    def format_name(self, code: str) -> str:
        """Name an outcome of a released row. A disease that nobody in the cohort has keeps its code."""
        if code not in self.diseases:
            return "Death" if code == schema.DEATH else code
        name = self.diseases[code].name
        return name if name == code else f"{name} ({code})"

    def coarsen_comparators(self, counts: ArrayLike) -> Array:
        """Apply the disclosure rule to comparators per index patient, and return 0 for a redacted count.

        With five comparators each, a count that is rounded to 5 would give the index patients exactly.
        """
        ratio = self._result.settings["comparators"]
        return np.rint(ratio * np.nan_to_num(self.policy.round_counts(np.asarray(counts, float) / ratio)))

    def format_comparators(self, count: int) -> str:
        if coarsened_count := float(self.coarsen_comparators(count)):
            return self.policy.format_count(coarsened_count)
        return f"fewer than {self.policy.min_count * self._result.settings['comparators']}"

    @cached_property
    def median_ratio(self) -> str | None:
        """The median over all tested diseases. Those listed were selected for their index events."""
        rows = self._read_table(schema.INDEX_OUTCOMES)
        ratios = rows["hr"][(rows["stratum"] == schema.POOLED_STRATUM) & (rows["outcome"] != schema.DEATH)]
        if ratios.count() < _MIN_OUTCOMES_FOR_MEDIAN or not 0 < ratios.median() < np.inf:
            return None
        table = release_table([{"hr": ratios.median()}], {"hr": Estimate(digits=2)}, self.policy)
        return str(table.text["hr"][0])

    def _read_table(self, table: TableSchema) -> pd.DataFrame:
        rows = self._result.read_frame(table).rename(columns={"comparators": "comparator_patients"})
        return rows[rows["stratum"].isin(self.stratum_titles)]

    def _release_comparison(self, rows: pd.DataFrame, *labels: str) -> ReleasedTable:
        """Rank the raised rows first, by the lower limit of their excess events, as the steps are ranked."""
        kinds = dict.fromkeys(("stratum", *labels), LABEL) | _COMPARISON
        rows = rows.assign(comparator_patients=self.coarsen_comparators(rows["comparator_patients"]))
        table = release_table(rows.filter(list(kinds)), kinds, self.policy)
        with np.errstate(divide="ignore"):
            excess = table.values["index_events"] * (1 - 1 / table.values["lower"])
        ranked = table.add_labels(excess=excess).sort_rows("-raised", "-excess", "-index_events", *labels)
        return ranked.select_columns(*kinds)

    @cached_property
    def outcomes(self) -> ReleasedTable:
        rows = self._read_table(schema.INDEX_OUTCOMES)
        rows = rows.assign(name=[self.format_name(code) for code in rows["outcome"]])
        return self._release_comparison(rows, "outcome", "name")

    @cached_property
    def sequences(self) -> ReleasedTable:
        rows = self._read_table(schema.INDEX_SEQUENCES)
        rows = rows[rows["index_events"] >= self.policy.min_count]
        code_lists = rows["codes"].tolist()
        rows = rows.assign(
            names=[" → ".join(map(self.format_name, codes)) for codes in code_lists],
            steps=[len(codes) for codes in code_lists],
            first_code=[codes[0] for codes in code_lists],
            last_code=[codes[-1] for codes in code_lists],
        )
        return self._release_comparison(rows, "names", "steps", "first_code", "last_code")

    def _pool_rare_levels(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Pool one characteristic's rare and missing levels in a row that is present even if it is empty."""
        is_listed = rows["level"].notna() & (rows["index_patients"] >= self.policy.min_count)
        if is_listed.all() and not self.policy.is_active:
            return rows
        counts = {name: rows[name][~is_listed].sum() for name in _ARM_COUNTS}
        pool = rows[:1].assign(level=_OTHER_LEVEL, **counts)
        return pd.concat([rows[is_listed], pool])

    def _select_common_diseases(self, rows: pd.DataFrame) -> pd.DataFrame:
        rows = rows[rows["index_patients"] >= self.policy.min_count]
        rows = rows.assign(rank=-self.policy.round_counts(rows["index_patients"]))
        rows = rows.sort_values(["rank", "level"])[:_BASELINE_DISEASE_COUNT]
        return rows.assign(level=[self.format_name(code) for code in rows["level"]])

    @cached_property
    def characteristics(self) -> ReleasedTable:
        """A share and its standardised difference are functions of counts, so they use the rounded ones."""
        exact_rows = self._read_table(schema.INDEX_CHARACTERISTICS)
        selectors = {"level": self._pool_rare_levels, "disease": self._select_common_diseases}
        groups = [
            selectors.get(group["kind"].iloc[0], pd.DataFrame)(group)
            for _, group in exact_rows.groupby(["stratum", "characteristic", "kind"], sort=False)
        ]
        rows = pd.concat([group for group in groups if len(group)], ignore_index=True)
        rows["comparator_patients"] = self.coarsen_comparators(rows["comparator_patients"])
        is_mean = rows["kind"] == "mean"
        is_share = ~is_mean & (rows["kind"] != "size")
        sizes = self._sizes.set_index("stratum").loc[rows["stratum"], ["index_patients", "comparators"]]
        arm_sizes = [sizes["index_patients"].to_numpy(), self.coarsen_comparators(sizes["comparators"])]
        totals = np.where(is_share, np.array(arm_sizes), np.nan)
        shares = self.policy.round_counts(rows[_ARM_COUNTS].T) / self.policy.round_counts(totals)
        rows = rows.assign(
            all_index_patients=totals[0],
            all_comparator_patients=totals[1],
            index_mean=rows["index_mean"].where(is_mean),
            comparator_mean=rows["comparator_mean"].where(is_mean),
            smd=rows["smd"].where(is_mean, compute_smd(shares, shares * (1 - shares))),
        )
        return release_table(rows.filter(list(_CHARACTERISTICS)), _CHARACTERISTICS, self.policy)

    @cached_property
    def flow(self) -> ReleasedTable:
        remaining = self._metadata["diagnosed"]
        steps = []
        for label, count in [
            ("Ever diagnosed with the index disease", 0),
            *((EXCLUSION_LABELS[name], count) for name, count in self._metadata["left_out"].items()),
        ]:
            remaining -= count
            steps.append(
                FlowStep(
                    step=label, label=label, rows_left_out=count, patients_left_out=count, patients=remaining
                )
            )
        return release_flow(steps, self.policy)

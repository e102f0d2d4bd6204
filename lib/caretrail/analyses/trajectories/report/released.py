"""A trajectory result as released tables. No other module of the report reads counts of patients."""

from functools import cached_property
from itertools import chain, pairwise
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from caretrail.analyses.trajectories import schema
from caretrail.analyses.trajectories.cohort.flow import PATIENT_STEPS
from caretrail.analyses.trajectories.mining.pairs import compute_association
from caretrail.analyses.trajectories.report import columns
from caretrail.analyses.trajectories.strata import tabulate_strata
from caretrail.codes.catalogue import Category
from caretrail.ingest.parsers.dates import DAYS_PER_YEAR
from caretrail.reporting.cohort_flow import release_flow
from caretrail.reporting.released_table import ReleasedTable, release_table
from caretrail.results.schema import TableSchema
from caretrail.stats.poisson import compute_poisson_limits

if TYPE_CHECKING:
    from caretrail.analyses.trajectories.result import TrajectoryResult

SEPARATOR = "\x1f"
"""Joins the items of a list within one cell. A plain label may contain any printable character."""


class ReleasedResult:
    """Each table omits the rows, and the strata, of too few patients, and is sorted by released values."""

    def __init__(self, result: "TrajectoryResult") -> None:
        self._result = result
        self.policy = result.disclosure_policy
        self._exact_strata = tabulate_strata(result.run["strata"], self.policy)
        self.strata = self._release_rows(self._exact_strata, columns.STRATA)

    def _release_rows(self, rows: pd.DataFrame, kinds: columns.Kinds, *sort_keys: str) -> ReleasedTable:
        table = release_table(rows.filter(list(kinds)), kinds, self.policy)
        return table.sort_rows("stratum_index", *sort_keys) if sort_keys else table

    def _read_listed_strata(self, table: TableSchema) -> pd.DataFrame:
        strata = self.strata.values[["stratum", "patients"]].rename(columns={"patients": "stratum_patients"})
        strata = strata.assign(stratum_index=range(len(strata)))
        return self._result.read_frame(table).merge(strata.astype({"stratum": str}), on="stratum")

    def _join_mortality(self, rows: pd.DataFrame, table: TableSchema, key: str) -> pd.DataFrame:
        """An exact Poisson interval would give the deaths back, so it is computed from the rounded count."""
        mortality = self._result.read_frame(table)
        lower, upper = compute_poisson_limits(self.policy.round_counts(mortality["deaths"]))
        expected = mortality["expected"].where(mortality["expected"] > 0)
        mortality = mortality[["stratum", key, "deaths"]].assign(
            deaths_per_1000_years=mortality["years"],
            smr=expected,
            smr_lower=lower / expected,
            smr_upper=upper / expected,
        )
        return rows.merge(mortality, how="left", on=["stratum", key])

    @cached_property
    def flow(self) -> ReleasedTable:
        stratum_sizes = self._exact_strata["patients"].tolist()
        return release_flow(self._result.run["cohort_flow"], self.policy, PATIENT_STEPS, stratum_sizes)

    @cached_property
    def years(self) -> ReleasedTable:
        return self._release_rows(self._result.read_frame(schema.DIAGNOSIS_YEARS), columns.YEARS).sort_rows(
            "year"
        )

    @cached_property
    def characteristics(self) -> ReleasedTable:
        rows = self._read_listed_strata(schema.CHARACTERISTICS)
        # The exact table has these rows only if their count is not 0.
        is_optional = rows["median"].notna() | (rows["characteristic"] == "Two dates of death")
        rows = rows[~is_optional | (rows["patients"] >= self.policy.min_count)]
        return self._release_rows(rows, columns.CHARACTERISTICS)

    @cached_property
    def prevalence(self) -> ReleasedTable:
        rows = self._join_mortality(
            self._read_listed_strata(schema.PREVALENCE), schema.DISEASE_MORTALITY, "code"
        )
        return self._release_rows(rows, columns.PREVALENCE, "code")

    @cached_property
    def diseases(self) -> dict[str, Category]:
        """The diseases that a report may name. A rare plain label could be anything that was typed."""
        codes = set(self.prevalence.values["code"])
        rows = self._result.read_arrow("diseases").to_pylist()
        return {row["code"]: Category(**row) for row in rows if row["code"] in codes}

    @cached_property
    def index_codes(self) -> list[str]:
        """The categories of the index disease or, without matched comparators, the setting's entries."""
        study = self._result.run.get("index_study") or {}
        return study.get("index_codes", self._result.settings["index"])

    @cached_property
    def pairs(self) -> ReleasedTable:
        """The statistics are functions of the 2 × 2 table, so they are computed from its rounded counts."""
        rows = self._read_listed_strata(schema.PAIRS).query("patients >= @self.policy.min_count")
        prevalence = self.prevalence.values.set_index(["stratum", "code"])["patients"]
        groups = []
        for total, group in rows.groupby("stratum_patients"):
            both = self.policy.round_counts(group["patients"])
            with_a, with_b = (
                prevalence.reindex(pd.MultiIndex.from_frame(group[["stratum", name]])).to_numpy()
                for name in ("code_a", "code_b")
            )
            size = int(np.asarray(total))
            with_b = np.minimum(with_b, size - with_a + both)  # rounding can make the last cell negative
            cells = {
                "only_a": with_a - both,
                "only_b": with_b - both,
                "neither": size - with_a - with_b + both,
            }
            statistics = compute_association(both, with_a, with_b, size, self._result.settings["alternative"])
            groups.append(group.assign(**cells, **statistics))
        return self._release_rows(pd.concat(groups or [rows]), columns.PAIRS, "-patients", "code_a", "code_b")

    @cached_property
    def risks(self) -> ReleasedTable:
        rows = self._read_listed_strata(schema.RELATIVE_RISKS)
        rows = rows[rows["exposure"].isin(self.diseases) & rows["outcome"].isin(self.diseases)]
        gaps = self._result.read_frame(schema.STEP_GAPS).drop(columns="events")
        rows = rows.merge(gaps, how="left", on=["stratum", "exposure", "outcome"])
        exposed_rate = self.policy.round_counts(rows["exposed_events"]) / rows["exposed_years"]
        unexposed_rate = self.policy.round_counts(rows["unexposed_events"]) / rows["unexposed_years"]
        rows = rows.assign(
            events=rows["exposed_events"],
            adjusted_events=rows["adjusted_events"].fillna(rows["exposed_events"]),  # null in format 1
            crude_rr=exposed_rate / unexposed_rate,
            median_years=rows["median_days"] / DAYS_PER_YEAR,
        )
        return self._release_rows(rows, columns.RISKS, "-events", "exposure", "outcome")

    @cached_property
    def trajectories(self) -> ReleasedTable:
        last_steps = self._result.read_frame(schema.LAST_STEPS)
        last_steps = last_steps.rename(
            columns={name: f"last_step_{name}" for name in ("rr", "lower", "upper", "raised")}
        )
        rows = self._read_listed_strata(schema.TRAJECTORIES).merge(
            last_steps, how="left", on=["stratum", "trajectory"]
        )
        rows = self._join_mortality(rows, schema.MORTALITY, "trajectory")
        step_counts = rows["mean_days"].map(len).to_numpy(int)
        days = np.concatenate([[], *rows["mean_days"]])
        gaps = pd.DataFrame(
            {"patients": np.repeat(rows["patients"].to_numpy(), step_counts), "years": days / DAYS_PER_YEAR}
        )
        years = self._release_rows(gaps, columns.MEAN_GAPS).text["years"].tolist()
        bounds = pairwise(chain([0], step_counts.cumsum().tolist()))
        rows = rows.assign(
            codes=[SEPARATOR.join(codes) for codes in rows["codes"]],
            mean_years=["; ".join(years[start:stop]) for start, stop in bounds],
        )
        return self._release_rows(rows, columns.TRAJECTORIES, "-patients", "codes")

    def _count_members(self, table: TableSchema, keys: list[str]) -> pd.DataFrame:
        """Return the groups that have a released trajectory, with the number of those."""
        members = self.trajectories.values[[*keys, "supported"]].dropna(subset=keys)
        members = members.astype(dict.fromkeys(keys, int)).assign(supported=members["supported"].astype(bool))
        counts = members.groupby(keys)["supported"].agg(trajectories="size", supported="sum")
        return (
            self._read_listed_strata(table).drop(columns="trajectories").merge(counts.reset_index(), on=keys)
        )

    @cached_property
    def clusters(self) -> ReleasedTable:
        stability = self._result.read_frame(schema.CLUSTER_STABILITY).rename(columns={"verdict": "stability"})
        rows = self._count_members(schema.CLUSTERS, ["stratum_index", "cluster"])
        rows = rows.merge(stability, how="left", on=["stratum", "cluster"])
        return self._release_rows(rows, columns.CLUSTERS, "-patients", "cluster")

    @cached_property
    def subclusters(self) -> ReleasedTable:
        rows = self._count_members(schema.SUBCLUSTERS, ["stratum_index", "cluster", "subcluster"])
        rows = rows.assign(sections=[SEPARATOR.join(sections) for sections in rows["sections"]])
        return self._release_rows(rows, columns.SUBCLUSTERS, "cluster", "subcluster")

    @cached_property
    def sweep(self) -> ReleasedTable:
        return self._release_rows(self._read_listed_strata(schema.SWEEP), columns.SWEEP)

    @cached_property
    def prediction_scores(self) -> ReleasedTable:
        rows = self._read_listed_strata(schema.PREDICTION_SCORES)
        hits = {f"{name}_hits": (rows[name] * rows["predictions"]).round() for name in ("top_1", "top_10")}
        return self._release_rows(rows.assign(**hits), columns.PREDICTION_SCORES)

    @cached_property
    def calibration(self) -> ReleasedTable:
        """The bins of all strata that have released scores, pooled."""
        rows = self._read_listed_strata(schema.CALIBRATION)
        rows = rows[rows["stratum"].isin(self.prediction_scores.values["stratum"])]
        rows["hits"] = (rows["observed"] * rows["forecasts"]).round()
        rows["predicted"] *= rows["forecasts"]
        bins = rows.groupby(["model", "from_probability"])[["forecasts", "hits", "predicted"]].sum()
        bins["predicted"] *= 100 / bins["forecasts"]
        return self._release_rows(bins.reset_index(), columns.CALIBRATION)

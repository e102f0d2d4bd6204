"""Release the exact tables. The figures, sentences and templates read nothing else."""

from collections.abc import Mapping
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from caretrail.analyses.subphenotypes import schema
from caretrail.analyses.subphenotypes.clustering.block_consensus import compute_block_consensus
from caretrail.analyses.subphenotypes.cohort.flow import PATIENT_STEPS
from caretrail.analyses.subphenotypes.feature_counts import count_feature_patients
from caretrail.analyses.subphenotypes.report.adjustment import (
    release_adjusted_outcomes,
    release_fixed_variables,
)
from caretrail.analyses.subphenotypes.report.share_comparison import compare_shares
from caretrail.arrays import Array
from caretrail.ingest.parsers.labels import normalize_label
from caretrail.reporting.cohort_flow import format_flow_lines, release_flow
from caretrail.reporting.column_kinds import (
    COUNT,
    LABEL,
    REQUIRED_COUNT,
    ColumnKind,
    Estimate,
    Label,
    Percentage,
    PValue,
)
from caretrail.reporting.disclosure import DisclosurePolicy
from caretrail.reporting.released_table import ReleasedTable, release_table
from caretrail.reporting.survival import ReleasedSurvival, release_survival
from caretrail.results.schema import TableSchema

if TYPE_CHECKING:
    from caretrail.analyses.subphenotypes.result import SubphenotypeResult

BINARY_OUTCOME = "share and 95% interval"
POOLED_CLUSTER = "Any other"
_NUMERIC_OUTCOME = "median and quartiles"
_SETTING = Label("g")
_SCORE = Estimate(decimals=2)
_SCORES = dict.fromkeys(["ari", "nmi", "pac"], _SCORE)
_TDS = Estimate(decimals=3)
_CONSENSUS_KEYS = dict.fromkeys(["distance", "k"], LABEL)
_PERCENT_COLUMNS = ("value_percent", "lower_percent", "upper_percent")
_CATEGORIES = ("insertion", "deletion", "match", "substitution")
_Kinds = Mapping[str, ColumnKind]


class ReleasedResult:
    """The released tables of a result, each computed on first access."""

    def __init__(self, result: "SubphenotypeResult", policy: DisclosurePolicy) -> None:
        self._result = result
        self.policy = policy
        run = result.run
        self.settings = run["settings"]
        self.threshold = run["model"]["threshold"]
        self.k = run["model"]["clusters"]
        self.clusters = list(range(1, self.k + 1))
        self.survival_names = run["survival"] or []
        self.covariate_names = list(self.settings.get("adjust_for", ()))
        self.is_assigned = not run["discovery"]
        self.has_best_threshold = bool(run["discovery"] and run["discovery"]["best_threshold"] is not None)
        self.has_null_run = schema.SUBPHENOTYPE_NULL.name in result.tables
        labels = result.read_arrow(schema.ASSIGNMENTS.name)["cluster"].to_numpy()
        self._sizes = np.bincount(labels, minlength=self.k + 1)[1:]
        self.patient_count = policy.format_count(policy.sum_counts(self._sizes))
        self.flow = self._release_flow()
        self.flow_lines = format_flow_lines(run["cohort_flow"], policy, PATIENT_STEPS)
        rows = pd.DataFrame({"cluster": self.clusters, "patients": self._sizes})
        self.sizes = self._release_columns(rows, {"cluster": LABEL, "patients": COUNT})

    def _release_flow(self) -> ReleasedTable:
        """Omit the rows. If each stay has equally many, their rounded number gives the exact stays."""
        flow = self._result.run["cohort_flow"]
        if not self.policy.is_active:
            return release_flow(flow, self.policy, PATIENT_STEPS)
        table = release_flow(flow, self.policy, [step["step"] for step in flow], self._sizes.tolist())
        return table.select_columns("step", "patients_left_out", "patients")

    @cached_property
    def pooled_sizes(self) -> ReleasedTable:
        """`sizes`, with the redacted ones in a last row that is present even if there are none."""
        if not self.policy.is_active:
            return self.sizes
        is_listed = self._sizes >= self.policy.min_count
        clusters = [*map(str, np.flatnonzero(is_listed) + 1), POOLED_CLUSTER]
        sizes = [*self._sizes[is_listed], self._sizes[~is_listed].sum()]
        return self._release_columns(pd.DataFrame({"cluster": clusters, "patients": sizes}), self.sizes.kinds)

    def _release_columns(self, rows: pd.DataFrame, kinds: _Kinds, *basis: str) -> ReleasedTable:
        """Release the columns of `rows` in `kinds`. The `basis` counts decide what is withheld, unseen."""
        all_kinds = {**kinds, **dict.fromkeys(basis, COUNT)}
        return release_table(rows.filter(list(all_kinds)), all_kinds, self.policy).select_columns(*kinds)

    def _release_scores(self, table: TableSchema, kinds: _Kinds) -> ReleasedTable:
        return self._release_columns(self._read_scores(table), kinds)

    def _read_scores(self, table: TableSchema) -> pd.DataFrame:
        """Read a table of statistics of the whole cohort, or no rows if the cohort's size is redacted."""
        rows = self._result.read_frame(table)
        return rows if self._sizes.sum() >= self.policy.min_count else rows[:0].copy()

    def format_sample_size(self, size: int | None) -> str:
        """Release the size of a sample of the stays. It is "" if the number of other stays is redacted."""
        is_sample = size and self._sizes.sum() - size >= self.policy.min_count
        return self.policy.format_count(size) if size and is_sample else ""

    @cached_property
    def sampling(self) -> dict[str, str]:
        """The size of each sample, and the percentage of the clustered one that assignment reproduces."""
        texts = dict.fromkeys(["clustered", "scored", "null", "sweep", "reproduced"], "")
        if discovery := self._result.run["discovery"]:
            null_sizes = self._result.read_frame(schema.SUBPHENOTYPE_NULL)["stays"]
            texts["clustered"] = self.format_sample_size(discovery["clustered"])
            texts["scored"] = self.format_sample_size(discovery["scored"])
            texts["null"] = self.format_sample_size(max(null_sizes, default=None))
            texts["sweep"] = self.format_sample_size(self.settings["sweep"] and self.settings["sweep_sample"])
            total = discovery["clustered"]
            rows = pd.DataFrame({"total": [total], "same": round(total * (discovery["reproduced"] or 0))})
            table = self._release_columns(rows, {"share": Percentage("same", "total")}, "same", "total")
            texts["reproduced"] = table.text["share"][0]
        return texts

    @cached_property
    def profiles(self) -> ReleasedTable:
        """Only the features, or levels, that have a released count in some cluster and slot."""
        rows = self._result.read_frame(schema.FEATURE_PROFILES)
        rows["size"] = self._sizes[rows["cluster"].to_numpy(int) - 1]
        max_counts = rows.groupby("feature")["patients"].transform("max")
        rows = rows[np.minimum(rows["size"], max_counts) >= self.policy.min_count]
        shares = self.policy.round_counts(rows["patients"]) / self.policy.round_counts(rows["size"])
        kinds = {"cluster": LABEL, "feature": LABEL, "hour": _SETTING}
        estimates = {"share": Estimate("patients", decimals=3), "patients": COUNT}
        return self._release_columns(rows.assign(share=shares), {**kinds, **estimates})

    @cached_property
    def outcomes(self) -> ReleasedTable:
        """`value` is a percentage or a median. `p` is withheld if any cluster's `value` is.

        `_PERCENT_COLUMNS` repeat a binary outcome's estimates, with the digits that its events support.
        """
        frames = []
        for _, rows in self._result.read_frame(schema.OUTCOMES).groupby("outcome", sort=False):
            frame = rows.assign(
                kind=_NUMERIC_OUTCOME, basis=rows["patients"], **dict.fromkeys(_PERCENT_COLUMNS, np.nan)
            )
            if rows["events"].notna().all():
                events, totals = (self.policy.round_counts(rows[name]) for name in ("events", "patients"))
                lower, upper, p_value = compare_shares(events, totals)
                percentages = {"value": 100 * events / totals, "lower": 100 * lower, "upper": 100 * upper}
                percentages |= {f"{name}_percent": column for name, column in percentages.items()}
                frame = rows.assign(kind=BINARY_OUTCOME, basis=rows["events"], p=p_value, **percentages)
            frames.append(frame.assign(min_basis=frame["basis"].min() if len(frame) == self.k else 0))
        kinds: dict[str, ColumnKind] = dict.fromkeys(["outcome", "kind", "cluster"], LABEL)
        kinds |= {"patients": REQUIRED_COUNT, "p": PValue("min_basis"), "events": COUNT}
        kinds |= dict.fromkeys(["value", "lower", "upper"], Estimate("basis", digits=3))
        kinds |= dict.fromkeys(_PERCENT_COLUMNS, Estimate("basis"))
        return self._release_columns(
            pd.concat(frames) if frames else pd.DataFrame(), kinds, "basis", "min_basis"
        )

    @cached_property
    def fixed_variables(self) -> ReleasedTable:
        return release_fixed_variables(self._result.read_frame(schema.FIXED_VARIABLES), self.policy)

    @cached_property
    def adjusted_outcomes(self) -> ReleasedTable:
        return release_adjusted_outcomes(self._result.read_frame(schema.ADJUSTED_OUTCOMES), self.policy)

    @cached_property
    def survival(self) -> ReleasedSurvival:
        rows = self._result.read_frame(schema.SURVIVAL).sort_values(["cluster", "time"])
        next_at_risk = rows.groupby("cluster")["at_risk"].shift(-1, fill_value=0)
        rows["censored"] = rows["at_risk"] - rows["events"] - next_at_risk
        return release_survival(rows, "cluster", self.clusters, self.policy)

    @cached_property
    def log_rank(self) -> ReleasedTable:
        """One row, whose `p` is withheld if any cluster's number of events is redacted."""
        rows = self._result.read_frame(schema.SURVIVAL)
        event_counts = rows.groupby("cluster")["events"].sum().reindex(self.clusters, fill_value=0)
        test = pd.DataFrame({"p": [rows["log_rank_p"].max()], "min_events": event_counts.min()})
        return self._release_columns(test, {"p": PValue("min_events")}, "min_events")

    @cached_property
    def _feature_counts(self) -> pd.DataFrame:
        return count_feature_patients(self._result)

    @cached_property
    def _feature_rows(self) -> pd.DataFrame:
        """The features that the settings name, or that enough patients have above the lowest level."""
        rows = self._feature_counts
        is_named = rows["name"].isin(list(self.settings["features"])) | (not self.policy.is_active)
        return rows[is_named | (rows["patients"] >= self.policy.min_count)]

    @cached_property
    def features(self) -> ReleasedTable:
        """Cuts that were inferred from the data are omitted from `rule`, since one may be one patient's."""
        rows = self._feature_rows
        rules = [
            rule
            if self.settings["features"].get(name, {}).get("cuts")
            else rule.model_copy(update={"cuts": ()})
            for name, rule in zip(rows["name"], rows["rule"], strict=True)
        ]
        rows = rows.assign(rule=list(map(str, rules)), weight=list(map(max, rows["level_distances"])))
        kinds = dict.fromkeys(["name", "kind", "rule"], LABEL)
        estimates = {"weight": Estimate("varying_patients", decimals=2), "unusable_values": COUNT}
        return self._release_columns(rows, {**kinds, **estimates}, "varying_patients")

    @cached_property
    def note_names(self) -> dict[str, list[str]]:
        """The names that each note on the input lists. Older results have no counts by variable."""
        run = self._result.run
        rows = self._feature_rows

        def select_common(counts: Mapping[str, int]) -> list[str]:
            return [name for name, count in counts.items() if count >= self.policy.min_count]

        used_keys = {
            normalize_label(name) for rule in self._feature_counts["rule"] for name in rule.input_names
        }
        used_keys |= set(map(normalize_label, self._result.read_frame(schema.FIXED_VARIABLES)["variable"]))
        common_names = {
            normalize_label(name): name for name in select_common(run.get("variable_patients", {}))
        }
        required_names = {name for rule in rows["rule"] for name in rule.input_names}
        return {
            "unused": [name for key, name in common_names.items() if key not in used_keys],
            "absent": sorted(
                name
                for name in required_names
                if "variable_patients" in run and normalize_label(name) not in common_names
            ),
            "constant": list(rows["name"][rows["varying_patients"] < self.policy.min_count]),
            "new_label": select_common(dict(zip(rows["name"], rows["new_label_patients"], strict=True))),
            "unused_outcomes": select_common(run.get("unused_outcome_patients", {})),
        }

    @property
    def warnings(self) -> list[str]:
        """The notes of `run.json` that list no names."""
        return [note for note in self._result.run["notes"] if ":" not in note]

    @cached_property
    def null_comparison(self) -> ReleasedTable:
        rows = self._result.read_frame(schema.SUBPHENOTYPE_NULL)
        kinds: dict[str, ColumnKind] = {"reference": LABEL, "k": Label("d"), "slot_step": LABEL}
        kinds |= dict.fromkeys(["observed", "null_mean", "null_sd"], _SCORE)
        kinds |= {"null_runs": LABEL, "p_value": PValue(), "level": Label(".2g"), "verdict": LABEL}
        return self._release_columns(rows[rows["stays"] >= self.policy.min_count], kinds)

    @cached_property
    def k_votes(self) -> ReleasedTable:
        return self._release_scores(schema.SUBPHENOTYPE_K_VOTES, {"k": LABEL, "share": LABEL})

    @cached_property
    def stability(self) -> ReleasedTable:
        """Without `area` and `area_gain`, which are functions of the sizes of stable clusters."""
        kinds = dict.fromkeys(["distance", "algorithm", "k"], LABEL)
        spreads = dict.fromkeys(["ari_sd", "nmi_sd"], _SCORE)
        return self._release_scores(schema.STABILITY, {**kinds, **_SCORES, **spreads, "elbow": LABEL})

    @cached_property
    def agreement(self) -> ReleasedTable:
        """One patient changes a score by about 4 / n, which two decimals would resolve in a small cohort."""
        clustered_count = min(self._sizes.sum(), self.settings["sample"])
        is_coarse = self.policy.is_active and self.policy.round_counts(clustered_count) < 1000
        scores = dict.fromkeys(["ari", "nmi"], Estimate(decimals=1) if is_coarse else _SCORE)
        return self._release_scores(schema.AGREEMENT, {"distance_a": LABEL, "distance_b": LABEL, **scores})

    @cached_property
    def sweep(self) -> ReleasedTable:
        kinds = {"slot_hours": _SETTING, "distance": LABEL, "threshold": _SETTING, "tds": _TDS}
        return self._release_scores(
            schema.RESOLUTION_SWEEP, {**kinds, "algorithm": LABEL, "k": LABEL, **_SCORES}
        )

    @cached_property
    def threshold_scores(self) -> ReleasedTable:
        """Numbers of pairs have two digits, and `others` is omitted: their sum gives the number of stays."""
        rows = self._read_scores(schema.THRESHOLD_SCORES)
        kinds: dict[str, ColumnKind] = {"threshold": _SETTING}
        kinds |= dict.fromkeys(["tds", "tds_same", "tds_different"], _TDS)
        for name in _CATEGORIES:
            rows[f"{name}_pairs"] = rows[name]
            rows[name] = self.policy.round_counts(rows[name])
            kinds[name] = Estimate(f"{name}_pairs", digits=2)
        return self._release_columns(rows, kinds, *(f"{name}_pairs" for name in _CATEGORIES))

    @cached_property
    def _consensus_labels(self) -> pd.DataFrame:
        return self._read_scores(schema.CONSENSUS_LABELS)

    @cached_property
    def consensus_sizes(self) -> ReleasedTable:
        """The clusters of each distance and k whose sizes are not redacted."""
        rows = (
            self._consensus_labels.groupby(["distance", "k", "cluster"]).size().reset_index(name="patients")
        )
        return self._release_columns(rows, {**_CONSENSUS_KEYS, "cluster": LABEL, "patients": REQUIRED_COUNT})

    @cached_property
    def consensus_blocks(self) -> ReleasedTable:
        """The mean consensus of each pair of `consensus_sizes`. Older results have only the final one."""
        rows = self._result.read_frame(schema.CONSENSUS_BLOCKS)
        if not len(rows) and len(runs := self._result.read_frame(schema.CONSENSUS_RUNS)):
            labels = runs.merge(self._result.read_frame(schema.ASSIGNMENTS))["cluster"].to_numpy()
            rows = compute_block_consensus(np.stack(runs["labels"].tolist()), labels)
            rows = rows.assign(distance="mld", k=self.k)
        clusters = self.consensus_sizes.values.drop(columns="patients").astype({"k": int, "cluster": int})
        for name in ("cluster_a", "cluster_b"):
            rows = rows.merge(clusters.rename(columns={"cluster": name}))
        kinds = {**_CONSENSUS_KEYS, "cluster_a": LABEL, "cluster_b": LABEL}
        return self._release_columns(rows, {**kinds, "consensus": Estimate(decimals=1)})

    @cached_property
    def consensus_maps(self) -> dict[tuple[str, int], Array]:
        """The matrices over equal bins, if `policy` is inactive. A bin that spans clusters gives sizes."""
        if self.policy.is_active:
            return {}
        rows = self._result.read_frame(schema.CONSENSUS_MAPS).to_numpy()
        return {(distance, k): cells.reshape(int(len(cells) ** 0.5), -1) for distance, k, cells in rows}

    @cached_property
    def compared_ks(self) -> dict[str, int]:
        """Each distance's greatest k up to the reported one, with MLD between the other distances."""
        rows = self._consensus_labels
        ks = rows[rows["k"] <= self.k].groupby("distance")["k"].max()
        return {name: int(ks[name]) for name in ("lddr", "mld", "medal") if name in ks}

    @cached_property
    def overlaps(self) -> ReleasedTable:
        """The patients that a cluster of each of `compared_ks` shares with a cluster of the next."""
        rows = self._consensus_labels
        labels = [
            rows["cluster"][(rows["distance"] == name) & (rows["k"] == k)].to_numpy()
            for name, k in self.compared_ks.items()
        ]
        frames = [
            pd.DataFrame({"column": index, "source": sources, "target": targets})
            for index, (sources, targets) in enumerate(pairwise(labels))
        ]
        counts = (
            pd.concat(frames).value_counts().sort_index().reset_index(name="patients") if frames else rows[:0]
        )
        kinds = dict.fromkeys(["column", "source", "target"], LABEL)
        return self._release_columns(counts, {**kinds, "patients": REQUIRED_COUNT})

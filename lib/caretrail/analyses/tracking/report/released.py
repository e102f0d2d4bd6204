"""Release a result's tables. The report, the summary and the figures read nothing else."""

from collections import Counter, defaultdict
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from caretrail.analyses.tracking import schema
from caretrail.analyses.tracking.cohort.exclusions import PATIENT_STEPS
from caretrail.analyses.tracking.cohort.panel import NO_PRESCRIPTION, STATES
from caretrail.analyses.tracking.report.clusters import Share, format_leading_drugs, format_shares
from caretrail.analyses.tracking.time_axis import TimeAxis
from caretrail.reporting.cohort_flow import format_flow_lines, release_flow
from caretrail.reporting.column_kinds import (
    COUNT,
    FINDING_COUNT,
    LABEL,
    REQUIRED_COUNT,
    WITHHELD,
    ColumnKind,
    Count,
    Estimate,
    Percentage,
    Rate,
    ReleasedColumn,
)
from caretrail.reporting.disclosure import DisclosurePolicy
from caretrail.reporting.notes import release_notes
from caretrail.reporting.released_table import ReleasedTable, release_table
from caretrail.results.schema import TableSchema
from caretrail.stats.null_reference import NO_STRUCTURE, STRUCTURE

if TYPE_CHECKING:
    from caretrail.analyses.tracking.result import TrackingResult

MAX_ALLUVIAL_CLUSTERS = 6
OTHER_CLUSTERS = MAX_ALLUVIAL_CLUSTERS + 1
NOT_TESTED = "not tested"
STATE_COLUMNS = {state: name.replace(" ", "_") for state, name in STATES.items()}
_MIN_SCORED_PATIENTS = 1000  # from here, an unlisted cluster moves a mean over patients by under 0.01
_BASIS_COLUMNS = ("smallest_cluster", "silhouette_basis")
_SCORE = Estimate(decimals=2)
_SCORES = {"silhouette": _SCORE, "cluster_silhouette": _SCORE}
_ILLNESS_ROWS = {
    "other_patients": "Rows of illness of patients outside the cohort",
    "unknown_code": "Rows of illness with no usable code",
    "no_onset": "Rows of illness with no {onset} of onset, which count at every {noun}",
}


class EdgeCount(Count):
    """A number of pairs of patients. Rounded to 5, n(n - 1)/2 would still determine n, so n is rounded."""

    def release(self, name: str, rows: pd.DataFrame, policy: DisclosurePolicy) -> ReleasedColumn:
        if not policy.is_active:
            return super().release(name, rows, policy)
        clique_sizes = policy.round_counts((1 + np.sqrt(1 + 8 * rows[name].to_numpy(float))) / 2)
        edges = pd.DataFrame({name: clique_sizes * (clique_sizes - 1) / 2})
        values, text = Estimate(digits=2).release(name, edges, policy)
        return ReleasedColumn(values, np.where(np.isnan(values), WITHHELD, text))


class ReleasedTracking:
    """The released tables. A cluster is listed if it has `policy.min_count` or more patients."""

    def __init__(self, result: "TrackingResult", policy: DisclosurePolicy | None = None) -> None:
        self._result = result
        self.policy = policy or result.disclosure_policy
        self.settings = result.run["settings"]
        self.axis = TimeAxis.from_saved_settings(self.settings)

    def _release_columns(self, rows: pd.DataFrame, /, **kinds: ColumnKind) -> ReleasedTable:
        """Release the columns named in `kinds`, and discard the others."""
        return release_table(rows.filter(list(kinds)), kinds, self.policy)

    def _select_listed(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows[rows["patients"] >= self.policy.min_count]

    @cached_property
    def _age_sizes(self) -> "pd.Series[int]":
        """Rounded patients by age. The first and last exact age may be those of a single patient."""
        clusters = self._result.read_frame(schema.AGE_CLUSTERS).query("cluster > 0")
        sizes = clusters.groupby("age")["patients"].agg(self.policy.sum_counts).loc[lambda size: size > 0]
        ages = range(sizes.index[0], sizes.index[-1] + 1) if len(sizes) else range(0)
        return sizes.reindex(ages, fill_value=0).rename_axis("age")

    def _read_ages(self, table: TableSchema) -> pd.DataFrame:
        """Return the rows of the reported ages, with each age's rounded size as `age_patients`."""
        return self._result.read_frame(table).merge(self._age_sizes.reset_index(name="age_patients"))

    @cached_property
    def _groups(self) -> pd.DataFrame:
        """The exact clusters and states. A lone listed cluster's silhouette would reveal an unlisted one."""
        rows = self._read_ages(schema.AGE_CLUSTERS)
        is_listed = (rows["cluster"] > 0) & (rows["patients"] >= self.policy.min_count)
        is_scored = is_listed & (is_listed.groupby(rows["age"]).transform("sum") > 1)
        return rows.assign(is_listed=is_listed, silhouette=rows["silhouette"].where(is_scored))

    @cached_property
    def _names(self) -> dict[tuple[str, str], str]:
        rows = self._result.read_frame(schema.CODE_NAMES)
        return {(kind, code): name for kind, code, name in rows.to_numpy()}

    def _list_shares(self, rows: pd.DataFrame, kind: str, code_column: str) -> "pd.Series":
        """Return each row's tuple of `Share`, in descending order of the rounded counts."""
        cells = rows[[code_column, f"top_{kind}_patients", "patients"]].to_numpy()
        entries = [
            {"index": index, "code": code, "count": count, "total": total}
            for index, (codes, counts, total) in enumerate(cells)
            for code, count in zip(codes, counts, strict=True)
        ]
        kinds = {"index": LABEL, "code": LABEL, "count": REQUIRED_COUNT, "total": COUNT}
        table = release_table(entries, kinds | {"share": Percentage("count", "total")}, self.policy)
        shares = defaultdict(list)
        for row in table.sort_rows("-count", "code"):
            shares[int(row["index"])].append(Share(row["code"], self._names[kind, row["code"]], row["share"]))
        return pd.Series([tuple(shares[index]) for index in range(len(rows))], dtype=object)

    def _describe_clusters(self, rows: pd.DataFrame, **kinds: ColumnKind) -> ReleasedTable:
        """Release the listed `rows` with their percentage of men, drugs and illnesses."""
        rows = self._select_listed(rows).rename(columns={"men": "men_count"})
        rows = rows.assign(known=rows["men_count"] + rows["women"])
        kinds |= {"cluster": LABEL, "patients": COUNT, "men_count": COUNT, "known": COUNT}
        drugs = self._list_shares(rows, "drug", "top_drugs")
        illnesses = self._list_shares(rows, "illness", "top_illnesses")
        return self._release_columns(rows, men=Percentage("men_count", "known"), **kinds).add_labels(
            drugs=drugs,
            illnesses=illnesses,
            top_drugs=list(map(format_shares, drugs)),
            top_illnesses=list(map(format_shares, illnesses)),
        )

    @cached_property
    def clusters(self) -> ReleasedTable:
        """The listed clusters and states of no prescription. Only a released link gives one a trajectory."""
        rows = self._groups[self._groups["cluster"] >= NO_PRESCRIPTION]
        trajectories = {}
        for name, age, source, target in self.links.values.to_numpy()[:, :4]:
            trajectories[age, source] = trajectories[age + 1, target] = name
        names = [trajectories.get(key) for key in zip(rows["age"], rows["cluster"], strict=True)]
        rows = rows.assign(trajectory=pd.Series(names, rows.index, object))
        return self._describe_clusters(rows, age=LABEL, trajectory=LABEL, silhouette=_SCORE)

    @cached_property
    def _transitions(self) -> pd.DataFrame:
        rows = self._read_ages(schema.TRANSITIONS)
        return rows[(rows["age"] + 1).isin(self._age_sizes.index)]

    @cached_property
    def links(self) -> ReleasedTable:
        """The links of the trajectories. `share` is of the source's patients."""
        members = self._groups.dropna(subset="trajectory")[["age", "cluster", "trajectory", "patients"]]
        targets = pd.DataFrame({"age": members["age"] - 1, "next_cluster": members["cluster"]})
        rows = self._select_listed(self._transitions[self._transitions["linked"]])
        rows = rows.merge(members.rename(columns={"patients": "source_patients"})).merge(targets)
        has_cluster = rows["cluster"] + rows["next_cluster"] > 0
        return self._release_columns(
            rows[rows["trajectory"].isin(rows["trajectory"][has_cluster])],
            **dict.fromkeys(["trajectory", "age", "cluster", "next_cluster"], LABEL),
            patients=COUNT,
            source_patients=COUNT,
            share=Percentage("patients", "source_patients"),
        )

    @cached_property
    def trajectories(self) -> ReleasedTable:
        """The trajectories that have a released link, described by their listed clusters."""
        sizes = self._result.read_frame(schema.CLUSTER_TRAJECTORIES)[["trajectory", "patients"]]
        rows = [
            (name, format_leading_drugs(members), members["age"].min(), members["age"].max())
            for name, members in self.clusters.values.query("cluster > 0").groupby("trajectory")
        ]
        columns = ["trajectory", "leading_drugs", "first_age", "last_age"]
        frame = sizes.astype({"trajectory": object}).merge(pd.DataFrame(rows, columns=columns, dtype=object))
        return self._release_columns(frame, **dict.fromkeys(columns, LABEL), patients=COUNT)

    @cached_property
    def blocks(self) -> ReleasedTable:
        """The alluvial plot's nodes that are not listed clusters: `OTHER_CLUSTERS` and the states."""
        is_drawn = self._groups["is_listed"] & (self._groups["cluster"] < OTHER_CLUSTERS)
        rows = self._groups[~is_drawn]
        rows = rows.assign(cluster=rows["cluster"].mask(rows["cluster"] > 0, OTHER_CLUSTERS))
        sizes = rows.groupby(["age", "cluster"])["patients"].agg(self.policy.sum_counts).reset_index()
        return self._release_columns(sizes, age=LABEL, cluster=LABEL, patients=REQUIRED_COUNT)

    @cached_property
    def streams(self) -> ReleasedTable:
        """The transitions between the alluvial plot's nodes."""
        rows = self._transitions.copy()
        listed_counts = self._groups.groupby("age")["is_listed"].sum().clip(upper=MAX_ALLUVIAL_CLUSTERS)
        for name, ages in (("cluster", rows["age"]), ("next_cluster", rows["age"] + 1)):
            rows[name] = rows[name].mask(rows[name] > ages.map(listed_counts), OTHER_CLUSTERS)
        sizes = rows.groupby(["age", "cluster", "next_cluster"])["patients"].sum().reset_index()
        return self._release_columns(
            sizes, age=LABEL, cluster=LABEL, next_cluster=LABEL, patients=REQUIRED_COUNT
        )

    @cached_property
    def _age_scores(self) -> pd.DataFrame:
        """Means over listed clusters. A cluster of one scores 0, so a mean over all would count those."""
        rows = self._groups.dropna(subset="silhouette")
        weights = pd.Series(self.policy.round_counts(rows["patients"]), rows.index)
        weighted_sums = (weights * rows["silhouette"]).groupby(rows["age"]).sum()
        scores = rows.groupby("age")[["silhouette"]].mean().add_prefix("cluster_")
        return scores.assign(silhouette=weighted_sums / weights.groupby(rows["age"]).sum())

    @cached_property
    def ages(self) -> ReleasedTable:
        """Each age. `clusters` counts listed clusters, since the others are mostly single patients."""
        groups = self._groups
        rows = self._read_ages(schema.AGES).set_index("age").assign(patients=self._age_sizes)
        rows["clusters"] = groups.groupby("age")["is_listed"].sum()
        masks = {name: groups["cluster"] == state for state, name in STATE_COLUMNS.items()}
        masks["patients_in_unlisted_clusters"] = (groups["cluster"] > 0) & ~groups["is_listed"]
        for name, mask in masks.items():
            rows[name] = (groups["patients"] * mask).groupby(groups["age"]).sum()
        network_kinds = {"edges": EdgeCount(), "isolated": COUNT} if self.settings["method"] == "mcl" else {}
        return self._release_columns(
            rows.drop(columns=list(_SCORES)).join(self._age_scores).reset_index(),
            age=LABEL,
            patients=COUNT,
            **network_kinds,
            clusters=FINDING_COUNT,
            patients_in_unlisted_clusters=COUNT,
            **_SCORES,
            **dict.fromkeys(STATE_COLUMNS.values(), COUNT),
        )

    @cached_property
    def totals(self) -> dict[str, str]:
        """The cohort's `patients`, its two modified silhouettes, and its `ages` and `years` or ""."""
        run = self._result.run
        row = self._age_scores.mean().to_frame().T.assign(patients=run["cohort_flow"][-1]["patients"])
        (totals,) = self._release_columns(row, patients=COUNT, **_SCORES)
        ages = self._age_sizes.index
        totals["ages"] = f"{ages[0]} to {ages[-1]}" if len(ages) else ""
        totals["years"] = "{} to {}".format(*run["years"]) if run["years"] and len(ages) else ""
        return totals

    @cached_property
    def unconverged_ages(self) -> list[str]:
        rows = self._read_ages(schema.AGES).query("age_patients > 0 and not settled")
        return [str(age) for age in rows["age"]]

    @cached_property
    def verdicts(self) -> ReleasedTable | None:
        """Each age's verdict on its `clusters` and `links`. Structure requires it against every reference."""
        if schema.TRACKING_NULL.name not in self._result.tables:
            return None
        tests = self._select_listed(self._read_ages(schema.TRACKING_NULL))
        rows = pd.DataFrame(index=self._age_sizes.index)
        for subject in ("clusters", "links"):
            selected = tests[tests["subject"] == subject]
            has_structure = (selected["verdict"] == STRUCTURE).groupby(selected["age"]).all()
            verdicts = has_structure.map({True: STRUCTURE, False: NO_STRUCTURE})
            rows[subject] = verdicts.astype(object).reindex(rows.index, fill_value=NOT_TESTED)
        return self._release_columns(rows.reset_index(), age=LABEL, clusters=LABEL, links=LABEL)

    @cached_property
    def kmeans_scan(self) -> ReleasedTable:
        """The ages whose clusters are all listed. At the others, k would count the unlisted ones."""
        is_complete = self._groups.query("cluster > 0").groupby("age")["is_listed"].all()
        rows = self._read_ages(schema.KMEANS_SCAN).dropna(subset="silhouette")
        rows = rows[rows["age"].isin(is_complete.index[is_complete])]
        rows = rows.assign(is_selected=rows.index.isin(rows.groupby("age")["silhouette"].idxmax()))
        return self._release_columns(
            rows, age=LABEL, k=LABEL, **_SCORES, bootstrap_share=_SCORE, is_selected=LABEL
        )

    @cached_property
    def similarities(self) -> ReleasedTable:
        """One of n patients changes a variance by up to 2/n, so it is rounded as a count of such steps."""
        rows = self._read_ages(schema.SIMILARITIES).query("age_patients > 0")
        half_sizes = rows["age_patients"] / 2
        rows = rows.assign(steps=rows["variance"] * half_sizes, variance=half_sizes)
        table = self._release_columns(rows, age=LABEL, similarity=LABEL, steps=COUNT, variance=Rate("steps"))
        return table.select_columns("age", "similarity", "variance")

    @cached_property
    def _scan(self) -> pd.DataFrame:
        return self._read_ages(schema.THRESHOLD_SCAN).query("age_patients > 0")

    @cached_property
    def threshold_scan(self) -> ReleasedTable:
        keys = dict.fromkeys(["age", "similarity", "threshold"], LABEL)
        return self._release_columns(self._scan, **keys, edges=EdgeCount(), isolated=COUNT)

    @cached_property
    def scan_totals(self) -> ReleasedTable:
        """The scan of the run's similarity, summed over ages."""
        rows = self._scan[self._scan["similarity"] == self.settings["similarity"]]
        sums = rows.groupby("threshold").agg({"edges": "sum", "isolated": self.policy.sum_counts})
        return self._release_columns(sums.reset_index(), threshold=LABEL, edges=EdgeCount(), isolated=COUNT)

    def release_nodes(self, age: int) -> ReleasedTable:
        """Release a network's nodes, largest first. `diameter` only selects the edges that are drawn."""
        if schema.NETWORK_NODES.name not in self._result.tables:
            return release_table([], {}, self.policy)
        row_filter = (pc.field("age") == age) & (pc.field("patients") >= self.policy.min_count)
        rows = self._result.read_arrow(schema.NETWORK_NODES.name).filter(row_filter).to_pandas()
        rows[["codes", "values"]] = rows[["codes", "values"]].map(lambda cell: tuple(cell.tolist()))
        rows["drugs"] = [" + ".join(self._names["drug", code] for code in codes) for codes in rows["codes"]]
        rows["diameter"] = self._diameters.get((age, self.settings["similarity"]))
        labels = dict.fromkeys(["cluster", "codes", "values", "drugs", "diameter"], LABEL)
        table = self._release_columns(rows, patients=COUNT, **labels)
        return table.sort_rows("-patients", "cluster", "codes", "values")

    @cached_property
    def _diameters(self) -> "pd.Series[float]":
        return self._result.read_frame(schema.SIMILARITIES).set_index(["age", "similarity"])["diameter"]

    @cached_property
    def longitudinal_clusters(self) -> ReleasedTable:
        return self._describe_clusters(self._result.read_frame(schema.LONGITUDINAL_CLUSTERS), approach=LABEL)

    def _read_partitions(self, table: TableSchema) -> pd.DataFrame:
        """Read a table with `smallest_cluster`. If an older result lacks the size, 1 is assumed."""
        rows = self._result.read_frame(table)
        clusters = self._result.read_frame(schema.LONGITUDINAL_CLUSTERS)
        saved_sizes = rows["approach"].map(clusters.groupby("approach")["patients"].min()).astype(float)
        is_saved = rows["k"].isin(self._result.read_frame(schema.COMPARISON)["k"])
        sizes = rows["smallest_cluster"].astype(float).fillna(saved_sizes.where(is_saved))
        return rows.assign(smallest_cluster=sizes.fillna(1).clip(lower=1))

    @cached_property
    def comparison(self) -> ReleasedTable:
        """Each approach. `clusters` counts listed clusters. `k` and the scores would reveal any others."""
        rows = self._read_partitions(schema.COMPARISON).astype({"k": "Int64"})
        listed_counts = Counter(self.longitudinal_clusters.text["approach"])
        clusters = pd.Series([listed_counts[name] for name in rows["approach"]], dtype="Int64")
        # The longitudinal approaches share k, so it is withheld for all of them or for none.
        has_unlisted = (rows["k"].notna() & (rows["smallest_cluster"] < self.policy.min_count)).any()
        score = Estimate("smallest_cluster", decimals=2)
        is_large = rows["patients"] >= _MIN_SCORED_PATIENTS
        rows["silhouette_basis"] = rows["smallest_cluster"].mask(is_large, rows["patients"])
        scores = {name: score for name in rows.columns if "silhouette" in name and name != "silhouette_basis"}
        scores["silhouette"] = Estimate("silhouette_basis", decimals=2)
        table = self._release_columns(
            rows.assign(clusters=clusters.where(rows["k"].notna()), k=None if has_unlisted else rows["k"]),
            approach=LABEL,
            k=FINDING_COUNT,
            clusters=FINDING_COUNT,
            patients=REQUIRED_COUNT,
            **scores,
            **dict.fromkeys(_BASIS_COLUMNS, COUNT),
        )
        return table.select_columns(*(name for name in table.kinds if name not in _BASIS_COLUMNS))

    @property
    def longitudinal_k(self) -> int | None:
        """The k of the longitudinal approaches, or None if it is withheld."""
        return next(map(int, self.comparison.values["k"].dropna()), None)

    @cached_property
    def criteria(self) -> ReleasedTable:
        """The partitions whose clusters are all large enough to list.

        BIC less AIC, and Kryszczuk over Calinski–Harabasz, determine n, so they use the rounded n.
        """
        rows = self._read_partitions(schema.CRITERIA).astype({"parameters": "Int64"})
        rows = rows[rows["smallest_cluster"] >= self.policy.min_count]
        rows = rows.astype({"approach": object}).merge(self.comparison.values[["approach", "patients"]])
        size, clusters = rows["patients"], rows["clusters"]
        rows["bic"] = rows["aic"] + rows["parameters"].astype(float) * (np.log(size) - 2)
        rows["kryszczuk"] = rows["calinski_harabasz"] * (clusters - 1) * (size - 1) / (size - clusters) ** 2
        indices = ["calinski_harabasz", "kryszczuk", "genolini", "ray_turi", "davies_bouldin"]
        return self._release_columns(
            rows,
            **dict.fromkeys(["approach", "k", "clusters"], LABEL),
            **_SCORES,
            **dict.fromkeys(indices, Estimate(digits=3)),
            log_likelihood=Estimate(decimals=0),
            parameters=LABEL,
            **dict.fromkeys(["aic", "bic"], Estimate(decimals=0)),
            converged=LABEL,
        )

    @cached_property
    def flow(self) -> ReleasedTable:
        return release_flow(self._result.run["cohort_flow"], self.policy, PATIENT_STEPS)

    def format_flow_lines(self) -> list[str]:
        return format_flow_lines(self._result.run["cohort_flow"], self.policy, PATIENT_STEPS)

    @cached_property
    def missing_data(self) -> ReleasedTable:
        run = self._result.run
        counts = {
            "Patients without a date of birth, who count as followed at every age": run["without_birth"]
        }
        words = {"onset": "age" if self.axis.is_age else "date", "noun": self.axis.noun}
        for name, count in (run["illness_rows"] or {}).items():
            counts[_ILLNESS_ROWS[name].format_map(words)] = count
        rows = pd.DataFrame(counts.items(), columns=["description", "count"])
        return self._release_columns(rows, description=LABEL, count=REQUIRED_COUNT)

    @property
    def has_dates(self) -> bool:
        return self._result.run["dated"]

    @property
    def notes(self) -> list[str]:
        return release_notes(self._result.run["notes"], self.policy)

"""The result of comparing two registries.

The report shows verdicts only. The counts and ratios of a finding are in each registry's report.
"""

from collections.abc import Iterator
from functools import cached_property

import pandas as pd

from caretrail.analyses.trajectories.metadata import StratumMetadata
from caretrail.analyses.trajectories.replication import schema
from caretrail.analyses.trajectories.replication.verdicts import (
    POOLED_STRATUM,
    REPLICATED,
    REVERSED,
    TOO_FEW,
    UNSUPPORTED,
    VERDICTS,
)
from caretrail.analyses.trajectories.strata import get_stratum_title
from caretrail.reporting.column_kinds import FINDING_COUNT, LABEL, REQUIRED_COUNT
from caretrail.reporting.released_table import ReleasedTable, Row, release_table
from caretrail.reporting.report import Overview, Report
from caretrail.results.metadata import RunMetadata
from caretrail.results.result import Result
from caretrail.results.schema import TableSchema

_KINDS = {
    "pair": ("Pairs", schema.REPLICATED_PAIRS),
    "direction": ("Directions", schema.REPLICATED_PAIRS),
    "risk": ("Adjusted risks", schema.REPLICATED_RISKS),
    "trajectory": ("Trajectories", schema.REPLICATED_TRAJECTORIES),
    "cluster": ("Clusters", schema.REPLICATED_CLUSTERS),
    "index outcome": ("Index outcomes", schema.REPLICATED_INDEX_OUTCOMES),
    "mortality": ("Mortality ratios", schema.REPLICATED_MORTALITY),
}
"""The title and the table of each kind of finding."""
_FINDING_LABELS = ("stratum", "kind", "codes", "diseases", "verdict", "detail")
_OTHER_COUNT_COLUMNS = ("other_patients", "other_exposed_events")
_MAX_DESCRIBED_STRATA = 6


class SharedStratumMetadata(StratumMetadata, total=False):
    other_patients: int


class ReplicationMetadata(RunMetadata, total=False):
    strata: dict[str, SharedStratumMetadata]
    other_cutoff: int  # the fewest patients of a trajectory in the other result
    names: dict[str, str]  # the disease name of each code that the report may show
    index: list[str]  # the first result's index diseases


class ReplicationResult(Result):
    """Each finding of the first result, with its verdict in the other. docs/output.md lists the tables."""

    analysis = "replication"
    title = "Replication"
    schemas = schema.ALL
    run: ReplicationMetadata

    def _get_stratum_titles(self) -> dict[str, str]:
        """Return the title of each stratum that may be released in both registries."""
        return {
            name: get_stratum_title(name, stratum)
            for name, stratum in self.run["strata"].items()
            if min(stratum["patients"], stratum["other_patients"]) >= self.disclosure_policy.min_count
        }

    def _list_groups(self) -> dict[str, tuple[str, list[str]]]:
        """Return each released stratum's title and kinds of finding. Only index outcomes are also pooled."""
        kinds = [kind for kind, (_, table) in _KINDS.items() if table.name in self.tables]
        groups = {name: (title, kinds) for name, title in self._get_stratum_titles().items()}
        if groups and "index outcome" in kinds:
            groups.setdefault(POOLED_STRATUM, (get_stratum_title(POOLED_STRATUM, {}), ["index outcome"]))
        return groups

    def _read_rows(self, table: TableSchema) -> list[Row]:
        return self.read_arrow(table.name).to_pylist() if table.name in self.tables else []

    def _iter_findings(self) -> Iterator[tuple[Row, str, list[str], int | None]]:
        """Yield each finding's row, kind, codes and patients. Results of format 1 lack the patients."""
        for row in self._read_rows(schema.REPLICATED_PAIRS):
            codes = [row["code_a"], row["code_b"]]
            yield row, "pair", codes, row.get("patients")
            if row["direction_verdict"]:
                ordered_codes = codes if row["direction"] == "a_first" else codes[::-1]
                yield (
                    row | {"verdict": row["direction_verdict"]},
                    "direction",
                    ordered_codes,
                    row.get("patients"),
                )
        leading_codes = {}
        for row in self._read_rows(schema.REPLICATED_CLUSTERS):
            leading_codes[row["stratum"], row["cluster"]] = row["leading"].split(" > ")
            detail = "Cluster {cluster}: {found:,} of {trajectories:,} trajectories found".format_map(row)
            if row["found"]:
                detail += f", overlap {row['jaccard']:.2f} with the other's {row['other_cluster']}"
            yield (
                row | {"detail": detail},
                "cluster",
                leading_codes[row["stratum"], row["cluster"]],
                row.get("leading_patients"),
            )
        for row in self._read_rows(schema.REPLICATED_RISKS):
            yield row, "risk", [row["exposure"], row["outcome"]], row.get("exposed_events")
        for row in self._read_rows(schema.REPLICATED_TRAJECTORIES):
            detail = f"{row['replicated_steps']} of {len(row['codes']) - 1} steps replicated"
            yield row | {"detail": detail}, "trajectory", row["codes"], row["patients"]
        for row in self._read_rows(schema.REPLICATED_INDEX_OUTCOMES):
            detail = f"After {', '.join(self.run['index'])}"
            yield row | {"detail": detail}, "index outcome", [row["outcome"]], row["index_events"]
        for row in self._read_rows(schema.REPLICATED_MORTALITY):
            if row["subject"] == "cluster":
                subject = f"Cluster {row['cluster']}"
                codes = leading_codes[row["stratum"], row["cluster"]]
            else:
                subject = row["subject"].capitalize()
                codes = row["codes"]
            detail = f"{subject}, against the {row['reference']}"
            yield row | {"detail": detail}, "mortality", codes, row["deaths"]

    def _release_verdict(self, row: Row, kind: str) -> tuple[str, str]:
        """Return the verdict and detail, unless they would show that a count in the other is 1 to 7."""
        min_count = self.disclosure_policy.min_count
        other_counts = (row.get(name) for name in _OTHER_COUNT_COLUMNS)
        if row["verdict"] != UNSUPPORTED and any(0 < (count or 0) < min_count for count in other_counts):
            return TOO_FEW, ""
        names_unlisted_cluster = kind == "cluster" and self.run.get("other_cutoff", min_count) < min_count
        return row["verdict"], f"Cluster {row['cluster']}" if names_unlisted_cluster else row.get(
            "detail", ""
        )

    @cached_property
    def _exact_findings(self) -> pd.DataFrame:
        titles = {name: title for name, (title, _) in self._list_groups().items()}
        names = {"death": "Death"} | self.run["names"]
        min_count = self.disclosure_policy.min_count
        rows = []
        for row, kind, codes, patients in self._iter_findings():
            if title := titles.get(str(row["stratum"])):
                separator = " + " if kind == "pair" else " > "
                diseases = separator.join(names.get(code, code) for code in codes)
                if not all(code in names for code in codes):
                    patients = 0  # the first result's report does not name one of the diseases
                labels = [title, kind, separator.join(codes), diseases, *self._release_verdict(row, kind)]
                rows.append([*labels, min_count if patients is None else patients])
        return pd.DataFrame(rows, columns=[*_FINDING_LABELS, "patients"])

    def _count_verdicts(self) -> ReleasedTable:
        counts = self._exact_findings.value_counts(["stratum", "kind", "verdict"]).to_dict()
        rows = []
        for title, finding_kinds in self._list_groups().values():
            for kind in finding_kinds:
                by_verdict = {verdict: counts.get((title, kind, verdict), 0) for verdict in VERDICTS}
                labels = {"stratum": title, "kind": _KINDS[kind][0]}
                rows.append({**labels, "findings": sum(by_verdict.values()), **by_verdict})
        kinds = {"stratum": LABEL, "kind": LABEL} | dict.fromkeys(["findings", *VERDICTS], FINDING_COUNT)
        return release_table(rows, kinds, self.disclosure_policy)

    def summary(self) -> str:
        rows = list(self._count_verdicts())
        labels = [f"{row['stratum']}: {row['kind'].lower()}" for row in rows]
        width = max(map(len, labels), default=2)
        columns = ("findings", *VERDICTS)
        lines = [" " * width + "".join(f"{title:>16}" for title in columns)]
        for label, row in zip(labels, rows, strict=True):
            lines.append(label.ljust(width) + "".join(f"{row[column]:>16}" for column in columns))
        if self.run["notes"]:
            lines += ["", *self.run["notes"]]
        return "\n".join(lines)

    def _build_overview(self, counts: ReleasedTable) -> Overview:
        format_count = self.disclosure_policy.format_count
        strata = self.run["strata"]
        sizes = [
            f"{title}: {format_count(strata[name]['patients'])} patients in the first registry, and "
            f"{format_count(strata[name]['other_patients'])} in the other."
            for name, title in self._get_stratum_titles().items()
        ]
        if len(sizes) > _MAX_DESCRIBED_STRATA:
            sizes[_MAX_DESCRIBED_STRATA:] = [f"There are {len(sizes)} strata in all."]
        sentences = []
        # A kind that has a pooled stratum is counted only there.
        is_pooled = counts.values["stratum"] == get_stratum_title(POOLED_STRATUM, {})
        rows = counts.values[is_pooled | ~is_pooled.groupby(counts.values["kind"]).transform("any")]
        totals = rows.groupby("kind", sort=False)[["findings", *VERDICTS]].sum()
        for kind, total in totals.iterrows():
            supported_count = total["findings"] - total[UNSUPPORTED]
            if supported_count:
                sentences.append(
                    f"{kind}: of {supported_count:,} with support in the first registry, "
                    f"{total[REPLICATED]:,} replicated and {total[REVERSED]:,} reversed."
                )
        sentences = sentences or ["The first registry has no supported finding to replicate."]
        cohort = " ".join(sizes) or "No stratum has enough patients in both registries."
        return Overview(cohort, exclusions="", findings=[*sentences, *self.run["notes"]], null_run="")

    def build_report(self) -> Report:
        kinds = dict.fromkeys(_FINDING_LABELS, LABEL) | {"patients": REQUIRED_COUNT}
        findings = release_table(self._exact_findings, kinds, self.disclosure_policy)
        # The exact tables are in descending order of patients, which would rank the rounded counts.
        findings = findings.add_labels(is_unsupported=findings.values["verdict"] == UNSUPPORTED)
        findings = findings.sort_rows("is_unsupported", "-patients", "stratum", "codes")
        counts = self._count_verdicts()
        return Report(
            self.run["settings"],
            self._build_overview(counts),
            "analyses/trajectories/replication/report.html",
            values={"verdicts": VERDICTS, "counts": counts},
            tables={"findings": findings.select_columns(*_FINDING_LABELS)},
        )

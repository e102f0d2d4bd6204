"""The result of the trajectory analysis."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pandas as pd

from caretrail.analyses.trajectories import graphs, schema
from caretrail.analyses.trajectories.cohort.flow import PATIENT_STEPS
from caretrail.analyses.trajectories.cohort.warnings import format_impossible_dates
from caretrail.analyses.trajectories.lookup.queries import QueryableResult
from caretrail.analyses.trajectories.metadata import TrajectoryMetadata, is_icd9_mapped
from caretrail.analyses.trajectories.report import finding_counts
from caretrail.analyses.trajectories.report.findings import Findings
from caretrail.analyses.trajectories.report.networks import draw_overview_network, iter_cluster_diagrams
from caretrail.analyses.trajectories.report.released import ReleasedResult
from caretrail.analyses.trajectories.robustness.sentences import summarize_robustness
from caretrail.analyses.trajectories.strata import tabulate_strata
from caretrail.codes.catalogue import SYSTEM_DESCRIPTIONS
from caretrail.errors import InputError
from caretrail.reporting.cohort_flow import format_flow_lines
from caretrail.reporting.report import Report
from caretrail.reporting.svg import Svg, get_figure
from caretrail.results.graphs import Graph
from caretrail.results.result import Result

if TYPE_CHECKING:
    from caretrail.analyses.context import InputTable


class TrajectoryResult(QueryableResult):
    """Comorbidity pairs, trajectories and clusters. docs/output.md lists the tables and their columns."""

    analysis = "trajectories"
    title = "Disease trajectories"
    schemas = schema.ALL
    run: TrajectoryMetadata

    def summary(self) -> str:
        run = self.run
        policy = self.disclosure_policy
        strata = ReleasedResult(self).strata
        lines = [
            *finding_counts.format_finding_counts(finding_counts.count_findings(self, strata), strata),
            "",
            *finding_counts.describe_evidence(self),
            *finding_counts.describe_null_run_limits(self),
        ]
        if any(0 < stratum["patients"] < policy.min_count for stratum in run["strata"].values()):
            lines.append(f"Strata of {policy.redaction_text} patients are withheld.")
        if run.get("index_study"):
            from caretrail.analyses.trajectories.index_study.report import (
                summarize_index_study,  # it imports this module
            )

            lines += ["", *summarize_index_study(self)]
        lines += summarize_robustness(self)
        if null_run_error := run.get("null_run_error"):
            lines.append(null_run_error)
        if not run["code_system"].startswith("icd") or is_icd9_mapped(run):
            system_description = SYSTEM_DESCRIPTIONS[run["code_system"]]
            lines += ["", f"Codes were read as {system_description}. {' '.join(run['notes'])}"]
        lines += format_flow_lines(run["cohort_flow"], policy, PATIENT_STEPS)
        if "all" in run["strata"] and run["settings"]["by_sex"]:
            lines += ["", "The input gives no sex, so all patients were analysed together."]
        date_warnings = format_impossible_dates(run.get("impossible_dates", {}), policy)
        if date_errors := run.get("date_faults"):
            date_warnings += ["Ages, follow-up and mortality may be left out.", *date_errors]
        if date_warnings:
            lines += ["", *date_warnings]
        if not len(self.read_arrow("clusters")):
            hint = "Lower min_patients, or raise max_length."
            lines += ["", f"No trajectory was common enough to cluster. {hint}"]
        return "\n".join(lines)

    def predict(
        self, events: "InputTable | None" = None, patients: "InputTable | None" = None, **settings: Any
    ) -> Result:
        """Predict each patient's next diagnoses from this result.

        Parameters
        ----------
        events, patients, **settings
            As in `caretrail.predict`. For one patient, pass `history=["410", "414"], stratum="male"`.
        """
        from caretrail.analyses.trajectories.prediction.pipeline import predict

        return predict(self, events, patients, **settings)

    def diagram(self, stratum: str, cluster: int) -> Svg:
        """Draw a cluster's network and example trajectories as SVG text, as the report releases it.

        Parameters
        ----------
        stratum, cluster
            The stratum's name and the cluster's number, as in the `clusters` table.
        """
        findings = Findings(ReleasedResult(self))
        rows = findings.clusters.filter_rows(stratum=stratum, cluster=cluster)
        for _, svg in iter_cluster_diagrams(findings, rows):
            return svg
        if (self.clusters["stratum"].eq(stratum) & self.clusters["cluster"].eq(cluster)).any():
            raise InputError(
                f"Cluster {cluster} is withheld, since each of its trajectories has "
                f"{self.disclosure_policy.redaction_text} patients. Run with small_count=1 to draw it."
            )
        strata = ", ".join(self.run["strata"])
        raise InputError(f"There is no cluster {cluster} in stratum {stratum!r}. Available strata: {strata}.")

    def figure(self, name: str) -> Svg:
        """Return one of the report's figures as SVG text.

        Parameters
        ----------
        name
            Its file name in `report/figures` without the suffix, such as "cohort-flow" or "male-steps".
        """
        return get_figure(name, self.get_figures())

    def comorbidity_graph(self, stratum: str) -> Graph:
        """Build the undirected graph of a stratum's diseases, with an edge for each significant pair.

        Returns
        -------
        Graph
            An unmasked graph, which has `to_graphframe` and `write_graphml`.
        """
        return graphs.build_comorbidity_graph(self, stratum)

    def trajectory_graph(self, stratum: str, cluster: int | None = None) -> Graph:
        """Build the directed graph of a stratum's diseases, with an edge for each step of a trajectory.

        Parameters
        ----------
        stratum, cluster
            As in the `clusters` table. Without `cluster`, all clustered trajectories are included.
        """
        return graphs.build_trajectory_graph(self, stratum, cluster)

    def iter_exact_figures(self) -> Iterator[tuple[str, str | bytes]]:
        strata = tabulate_strata(self.run["strata"], self.disclosure_policy)
        for stratum, slug in zip(strata["stratum"], strata["slug"], strict=True):
            yield f"comorbidity-{slug}.graphml", self.comorbidity_graph(stratum).format_graphml()
            yield f"trajectories-{slug}.graphml", self.trajectory_graph(stratum).format_graphml()

    def list_members(self) -> pd.DataFrame:
        rows = self.clusters
        return rows.assign(group=rows["stratum"], member=rows["cluster"], size=rows["patients"])

    def list_findings(self) -> dict[tuple[str, str, str], tuple[str, int]]:
        names = dict(zip(self.diseases["code"], self.diseases["name"], strict=True))
        pairs = self.pairs.query("significant")
        kinds = [
            ("pair", " + ", pairs, pairs[["code_a", "code_b"]].to_numpy()),
            ("trajectory", " > ", self.trajectories, self.trajectories["codes"].to_numpy()),
        ]
        return {
            (stratum, kind, separator.join(codes)): (separator.join(names[code] for code in codes), patients)
            for kind, separator, rows, code_lists in kinds
            for stratum, patients, codes in zip(rows["stratum"], rows["patients"], code_lists, strict=True)
        }

    def get_stratum_sizes(self) -> dict[str, int]:
        return {name: stratum["patients"] for name, stratum in self.run["strata"].items()}

    def build_report(self) -> Report:
        from caretrail.analyses.trajectories.report import builder  # matplotlib is slow to import

        return builder.build_report(self)

    def draw_notebook_figures(self) -> list[str]:
        findings = Findings(ReleasedResult(self))
        rows = findings.clusters.select_rows(findings.clusters.text.groupby("stratum").cumcount() < 2)
        networks = (draw_overview_network(findings, stratum) for stratum in findings.released.strata)
        return [*filter(None, networks), *(svg for _, svg in iter_cluster_diagrams(findings, rows))]

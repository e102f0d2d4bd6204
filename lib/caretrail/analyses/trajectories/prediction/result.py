"""The result of a prediction."""

from collections.abc import Iterator
from textwrap import shorten

from caretrail.analyses.trajectories.cohort.flow import PATIENT_STEPS
from caretrail.analyses.trajectories.prediction import schema
from caretrail.ingest.parsers.dates import DAYS_PER_YEAR
from caretrail.reporting.cohort_flow import describe_exclusions, format_flow_lines, release_flow
from caretrail.reporting.disclosure import DisclosurePolicy
from caretrail.reporting.report import Overview, Report
from caretrail.results.metadata import RunMetadata
from caretrail.results.result import Result

_CAUTION = "For research, and not for decisions on anyone's care."


class PredictionMetadata(RunMetadata, total=False):
    clustering: str  # the fingerprint of the trajectory result's clusters


class PredictionResult(Result):
    """Next diagnoses and matched clusters, by patient. docs/output.md lists the tables."""

    analysis = "prediction"
    title = "Predictions"
    schemas = schema.ALL
    run: PredictionMetadata

    def summary(self) -> str:
        """Return the predictions for a single `history`, or else the masked number of patients."""
        flow = self.run["cohort_flow"]
        if self.run["settings"]["history"]:
            policy = DisclosurePolicy(1)  # the user typed this history, so nothing needs masking
            lines = list(self._describe_history())
        else:
            policy = self.disclosure_policy
            lines = [self._describe_cohort()]
        return "\n".join([*lines, *format_flow_lines(flow, policy, PATIENT_STEPS), "", _CAUTION])

    def build_report(self) -> Report:
        """Report only the cohort flow, because predictions describe individual patients."""
        flow = release_flow(self.run["cohort_flow"], self.disclosure_policy, PATIENT_STEPS)
        overview = Overview(self._describe_cohort(), describe_exclusions(flow, "diagnoses"), [], null_run="")
        template = "analyses/trajectories/prediction/report.html"
        return Report(
            self.run["settings"], overview, template, {"caution": _CAUTION}, tables={"cohort_flow": flow}
        )

    def _describe_cohort(self) -> str:
        patient_count = self.disclosure_policy.format_count(self.run["cohort_flow"][-1]["patients"])
        return f"Next diagnoses and matched clusters of {patient_count} patients."

    def _describe_history(self) -> Iterator[str]:
        matched = self.matched_clusters.sort_values(["trajectories", "cluster"], ascending=[False, True])
        yield f"Clusters matched: {', '.join(map(str, matched['cluster'])) or 'none'}\n"
        yield f"{'Next new diagnosis':<62}{'probability':>12}{'years':>7}{'cluster':>9}"
        for row in self.read_arrow("next_diagnoses").to_pylist():
            title = row["code"] if row["name"] == row["code"] else f"{row['code']}  {row['name']}"
            yield (
                f"{shorten(title, 60, placeholder='…'):<62}{row['probability']:>12.1%}"
                f"{row['days'] / DAYS_PER_YEAR:>7.1f}{row['cluster'] or '':>9}".rstrip()
            )

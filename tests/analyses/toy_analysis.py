"""A complete analysis in one file: it counts the rows that have each value of a column."""

import pandas as pd
from pydantic import Field

from caretrail.analyses.context import AnalysisOutput, run_analysis, select_paths
from caretrail.analyses.spec import AnalysisSpec
from caretrail.cohort_flow import CohortFlow
from caretrail.config.settings import PathSetting, RunSettings, Settings
from caretrail.config.study_file import resolve_settings
from caretrail.reporting.column_kinds import LABEL, REQUIRED_COUNT
from caretrail.reporting.released_table import release_table
from caretrail.reporting.report import Overview, Report
from caretrail.results.result import Result
from caretrail.results.schema import INTEGER, TEXT, Column, TableSchema, build_table

VALUE_COUNTS = TableSchema(
    "value_counts",
    "The rows that have each value.",
    [Column("value", TEXT, "The value."), Column("rows", INTEGER, "Its number of rows.")],
)


class CountingSettings(Settings):
    """Counting"""

    table: PathSetting = Field(None, description="A CSV file.")
    column: str = Field("code", description="The column whose values are counted.")


class TallySettings(RunSettings, CountingSettings):
    pass


class TallyResult(Result):
    analysis = "tally"
    title = "Tally"
    schemas = (VALUE_COUNTS,)

    def summary(self):
        return f"{len(self.value_counts)} distinct values."

    def build_report(self):
        table = release_table(
            self.value_counts, {"value": LABEL, "rows": REQUIRED_COUNT}, self.disclosure_policy
        )
        row_count = self.disclosure_policy.format_count(self.value_counts["rows"].sum())
        overview = Overview(f"{row_count} rows.", "None.", [self.summary()], null_run="")
        return Report(
            self.run["settings"], overview, tables={"value_counts": table.sort_rows("-rows", "value")}
        )

    def list_members(self):
        rows = self.value_counts
        return rows.assign(group="", member=rows["value"], cluster=rows.index + 1, size=rows["rows"])


def count_values(table=None, *, config=None, **overrides):
    inputs = {"table": table}
    settings = resolve_settings(TallySettings, "tally", config, overrides | select_paths(inputs))
    return run_analysis(TallyResult, settings, inputs, analyse_table)


def analyse_table(context):
    with context.progress.track_stage("count", "Counting the values"):
        values = pd.read_csv(context.inputs["table"], dtype=str)[context.settings.column]
        counts = values.value_counts().rename_axis("value").reset_index(name="rows")
    metadata = {
        "inputs": {"table": {"files": [], "rows": len(values)}},
        "cohort_flow": CohortFlow("rows", []).tabulate_counts({"read": [len(values)]}),
    }
    return AnalysisOutput(metadata, build_table(VALUE_COUNTS, counts))


class TallySpec(AnalysisSpec):
    """Count the rows that have each value."""

    name = "tally"
    settings_class = TallySettings
    input_names = ("table",)

    def load_function(self):
        return count_values

    def load_result_class(self):
        return TallyResult

    def describe_inputs(self, context):
        return {"Columns": list(pd.read_csv(context.inputs["table"], nrows=0))}

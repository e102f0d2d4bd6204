"""The index study's forest plot, and its network from the index disease. Both show all strata pooled."""

from caretrail.analyses.trajectories.index_study import schema
from caretrail.analyses.trajectories.index_study.released import ReleasedStudy
from caretrail.analyses.trajectories.report.diagram import NetworkStep, draw_step_network
from caretrail.codes.catalogue import Category
from caretrail.reporting.column_kinds import Estimate
from caretrail.reporting.forest_plot import ForestRow, draw_forest_plot
from caretrail.reporting.released_figure import ReleasedFigure, release_figure
from caretrail.reporting.released_table import ReleasedTable

_MAX_FOREST_ROWS = 20
_MAX_FIRST_STEPS = 7
_MAX_SECOND_STEPS = 6
_INDEX_NODE = "\x1findex"  # no category has this code


def select_pooled_estimates(table: ReleasedTable) -> ReleasedTable:
    """Return the pooled rows whose ratio and interval are released."""
    table = table.filter_rows(stratum=schema.POOLED_STRATUM)
    return table.select_rows(table.values["lower"].notna())


def draw_outcome_forest(study: ReleasedStudy, index_name: str, arms_text: str) -> ReleasedFigure | None:
    """Draw death and the leading diseases, the latter by descending ratio."""
    outcomes = select_pooled_estimates(study.outcomes)
    if not outcomes:
        return None
    table = outcomes.add_labels(is_disease=outcomes.text["outcome"] != schema.DEATH).sort_rows("is_disease")
    table = table.select_rows(slice(_MAX_FOREST_ROWS)).sort_rows("is_disease", "-hr")
    estimates = table.values[["hr", "lower", "upper"]].to_numpy().tolist()
    rows = [
        ForestRow(
            row["name"],
            ratio,
            lower,
            upper,
            (row["index_percent"], row["comparator_percent"], f"{row['hr']} ({row['lower']}–{row['upper']})"),
            is_significant=row["raised"] == "True",
        )
        for row, (ratio, lower, upper) in zip(table, estimates, strict=True)
    ]
    headings = ("Outcome", "Index", "Comparators", "Ratio (95% CI)")
    svg = draw_forest_plot(rows, headings, "Hazard ratio (log scale)")
    subtitle = f"{arms_text}. A filled marker is raised after correction for multiple testing."
    if len(table) < len(outcomes):
        subtitle += " The diseases are those with the most excess events."
    return release_figure(
        svg, Estimate, study.policy, title=f"Outcomes after {index_name}", subtitle=subtitle
    )


def _list_steps(table: ReleasedTable, source: str, target: str, label: str) -> list[NetworkStep]:
    return [
        NetworkStep(
            row[source],
            row[target],
            int(events),
            ratio,
            f"{row[label]}: {row['index_events']} events, hazard ratio {row['hr']}",
        )
        for row, events, ratio in zip(table, table.values["index_events"], table.values["hr"], strict=True)
    ]


def draw_index_network(
    study: ReleasedStudy, index_disease: Category, index_name: str, arms_text: str
) -> ReleasedFigure | None:
    """Draw the leading raised diseases, and the leading raised sequences that go from those to others."""
    outcomes = select_pooled_estimates(study.outcomes).filter_rows(raised=True)
    outcomes = outcomes.select_rows(outcomes.text["outcome"].isin(study.diseases))
    outcomes = outcomes.select_rows(slice(_MAX_FIRST_STEPS))
    if not outcomes:
        return None
    first_codes = outcomes.text["outcome"]
    pairs = select_pooled_estimates(study.sequences).filter_rows(raised=True, steps=2)
    last_codes = pairs.text["last_code"]
    is_onward = last_codes.isin(study.diseases) & ~last_codes.isin(first_codes)
    pairs = pairs.select_rows(pairs.text["first_code"].isin(first_codes) & is_onward)
    steps = _list_steps(outcomes.add_labels(index=[_INDEX_NODE] * len(outcomes)), "index", "outcome", "name")
    steps += _list_steps(pairs.select_rows(slice(_MAX_SECOND_STEPS)), "first_code", "last_code", "names")
    svg = draw_step_network(steps, study.diseases | {_INDEX_NODE: index_disease})
    subtitle = (
        f"{arms_text}. Arrows have the index patients' events, and the hazard ratio against comparators."
    )
    if pairs:
        subtitle += " A second arrow describes the whole sequence from the index disease."
    return release_figure(
        svg, Estimate, study.policy, title=f"Leading steps from {index_name}", subtitle=subtitle
    )

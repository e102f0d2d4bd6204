"""Select and name the columns of the report's files."""

import numpy as np
import pandas as pd

from caretrail.analyses.trajectories.report.findings import Findings
from caretrail.analyses.trajectories.report.released import SEPARATOR
from caretrail.reporting.column_kinds import WITHHELD
from caretrail.reporting.released_table import ReleasedTable

_MORTALITY = "deaths deaths_per_1000_years smr smr_lower smr_upper"
_HEADERS = {
    "relative_risks": "exposure exposure_name outcome outcome_name events rr lower upper crude_rr log10_q "
    "age_sex_rr age_sex_lower age_sex_upper survives verdict median_days lower_quartile_days "
    "upper_quartile_days",
    "trajectories": f"codes diseases patients mean_years cluster subcluster {_MORTALITY} supported "
    "last_step_raised last_step_rr last_step_lower last_step_upper",
    "clusters": "cluster name trajectories patients chapters stability resampled shuffled supported",
    "subclusters": "cluster subcluster sections trajectories patients",
    "pairs": "code_a disease_a code_b disease_b patients a_first b_first expected odds_ratio "
    "odds_ratio_lower odds_ratio_upper relative_risk phi log10_p significant association direction "
    "adjusted_direction",
    "prevalence": f"code disease chapter patients percent {_MORTALITY}",
    "table_1": "characteristic value",
}


def _format_characteristics(table: ReleasedTable) -> ReleasedTable:
    """Give each row of Table 1 its title and its one cell of text."""
    titles = []
    cells = []
    quartiles = table.values[["median", "lower_quartile", "upper_quartile"]].to_numpy()
    for row, (median, lower, upper) in zip(table, quartiles, strict=True):
        title = f"{row['characteristic']}: {row['level'].lower()}" if row["level"] else row["characteristic"]
        if row["percent"] == WITHHELD or title == "Patients":
            cell = row["patients"]
        else:
            cell = f"{row['patients']} ({row['percent']})"
        if row["median"] not in ("", WITHHELD):
            title += ": median (quartiles)"
            cell = f"{median:g} ({lower:g}–{upper:g})"
        titles.append(title)
        cells.append(cell)
    return table.add_labels(characteristic=titles, value=cells)


def build_csv_tables(findings: Findings) -> dict[str, ReleasedTable]:
    released = findings.released
    names = {code: disease.name for code, disease in released.diseases.items()}
    chapters = {code: disease.chapter_name for code, disease in released.diseases.items()}
    sections = {
        disease.section: f"{disease.section_name} ({disease.section})"
        for disease in released.diseases.values()
    }

    def name_codes(table: ReleasedTable, titles: dict[str, str], **code_columns: str) -> ReleasedTable:
        """Add each keyword as a column, with the titles of the codes in the column that it names."""
        cells = {}
        for name, source in code_columns.items():
            indices, code_lists = pd.factorize(table.text[source].to_numpy())
            paths = [" > ".join(map(titles.__getitem__, codes.split(SEPARATOR))) for codes in code_lists]
            cells[name] = np.array(paths, object)[indices]
        return table.add_labels(**cells)

    trajectories = name_codes(released.trajectories, names, diseases="codes")
    cluster_keys = zip(released.clusters.text["stratum"], released.clusters.text["cluster"], strict=True)
    tables = {
        "relative_risks": name_codes(released.risks, names, exposure_name="exposure", outcome_name="outcome"),
        "trajectories": name_codes(trajectories, {code: code for code in names}, codes="codes"),
        "clusters": released.clusters.add_labels(chapters=list(map(findings.chapters.get, cluster_keys))),
        "subclusters": name_codes(released.subclusters, sections, sections="sections"),
        "pairs": name_codes(released.pairs, names, disease_a="code_a", disease_b="code_b"),
        "prevalence": name_codes(
            name_codes(released.prevalence, names, disease="code"), chapters, chapter="code"
        ),
        "table_1": _format_characteristics(released.characteristics),
    }
    return {name: table.select_columns("stratum", *_HEADERS[name].split()) for name, table in tables.items()}

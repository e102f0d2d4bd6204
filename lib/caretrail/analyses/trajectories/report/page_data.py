"""The datasets that the page's scripts read. A list of diseases is a list of indices into `diseases`."""

from collections.abc import Iterable, Mapping
from itertools import chain

from caretrail.analyses.trajectories.report.diagram import get_chapter_colour
from caretrail.analyses.trajectories.report.findings import ClusterKey, Findings
from caretrail.arrays import Array
from caretrail.codes.search_terms import build_search_terms
from caretrail.reporting.released_table import ReleasedTable

# The page lists a limited number of trajectories. `trajectories.csv` lists all.
_MAX_STRATUM_TRAJECTORIES = 100_000
_MIN_CLUSTER_TRAJECTORIES = 5  # takes precedence over the maximum
_DIAGRAMS_PER_FILE = 50

_MORTALITY = "deaths deaths_per_1000_years smr smr_lower smr_upper"
_COLUMNS = {
    "steps": "stratum exposure outcome events gap rr lower upper age_sex_rr age_sex_lower age_sex_upper "
    "crude_rr log10_q survives verdict",
    "prevalence": f"stratum code patients percent {_MORTALITY}",
    "trajectories": f"codes patients mean_years cluster subcluster {_MORTALITY} supported last_step_raised "
    "last_step_rr last_step_lower last_step_upper",
    "clusters": "cluster name patients trajectories supported stability resampled shuffled codes counts "
    "chapters diagram_file",
    "subclusters": "cluster subcluster sections trajectories patients",
    "pairs": "code_a code_b patients a_first b_first odds_ratio odds_ratio_lower odds_ratio_upper log10_p "
    "association direction adjusted_direction",
}


def _select_page_columns(table: ReleasedTable, name: str) -> ReleasedTable:
    return table.select_columns(*_COLUMNS[name].split())


def _select_listed_trajectories(findings: Findings) -> Array:
    ranks = findings.trajectories.text.groupby("stratum").cumcount().to_numpy()
    is_listed = ranks < _MAX_STRATUM_TRAJECTORIES
    first_members = (indices[:_MIN_CLUSTER_TRAJECTORIES] for indices in findings.member_indices.values())
    is_listed[list(chain.from_iterable(first_members))] = True
    return is_listed


def build_datasets(
    findings: Findings, table_1: ReleasedTable, code_system: str, diagrams: Mapping[ClusterKey, str]
) -> dict[str, object]:
    """Return the datasets with those of the page's first sections first. `diagrams` are in ranked order."""
    released = findings.released
    code_indices = {code: str(index) for index, code in enumerate(released.diseases)}

    def encode_codes(codes: Iterable[str]) -> str:
        return " ".join(map(code_indices.__getitem__, codes))

    slugs = dict(released.strata.text[["stratum", "slug"]].to_numpy())
    diagram_files: dict[ClusterKey, str] = {}
    diagram_datasets: dict[str, dict[str, str]] = {}
    for index, (key, svg) in enumerate(diagrams.items()):
        diagram_files[key] = f"diagrams-{index // _DIAGRAMS_PER_FILE + 1}"
        diagram_datasets.setdefault(diagram_files[key], {})[f"{slugs[key[0]]}-cluster-{key[1]}"] = svg

    keys = list(zip(findings.clusters.text["stratum"], findings.clusters.text["cluster"], strict=True))
    code_counts = [dict(findings.code_counts[key].most_common()) for key in keys]
    clusters = findings.clusters.add_labels(
        codes=list(map(encode_codes, code_counts)),
        counts=[" ".join(map(str, counts.values())) for counts in code_counts],
        chapters=list(map(findings.chapters.get, keys)),
        diagram_file=list(map(diagram_files.get, keys)),
    )
    trajectories = findings.trajectories.add_labels(codes=list(map(encode_codes, findings.code_lists)))
    trajectories = trajectories.select_rows(_select_listed_trajectories(findings))
    stratum_tables = [
        ("supported", "trajectories", trajectories.filter_rows(supported=True)),
        ("clusters", "clusters", clusters),
        ("pairs", "pairs", released.pairs.filter_rows(significant=True)),
        (
            "unsupported",
            "trajectories",
            trajectories.select_rows(~trajectories.values["supported"].to_numpy(bool)),
        ),
        ("subclusters", "subclusters", released.subclusters),
    ]
    datasets: dict[str, object] = {
        "strata": released.strata,
        "redaction-text": released.policy.redaction_text if released.policy.is_active else "0",
        "characteristics": table_1,
        "diseases": [
            [
                code,
                disease.name,
                disease.section,
                disease.section_name,
                disease.chapter_name,
                get_chapter_colour(disease.chapter),
            ]
            for code, disease in released.diseases.items()
        ],
        "steps": _select_page_columns(findings.steps, "steps"),
        "prevalence": _select_page_columns(released.prevalence.sort_rows("-patients", "code"), "prevalence"),
    }
    for name, layout, table in stratum_tables:
        for stratum, slug in slugs.items():
            datasets[f"{name}-{slug}"] = _select_page_columns(table.filter_rows(stratum=stratum), layout)
    return datasets | {"search-terms": build_search_terms(code_system, released.diseases)} | diagram_datasets

"""The null comparisons and the stability of k as text, for the summary and the report."""

from caretrail.analyses.tracking.report.released import NOT_TESTED, ReleasedTracking
from caretrail.reporting.released_table import ReleasedTable
from caretrail.stats.null_reference import NO_STRUCTURE, STRUCTURE

_MIN_STABLE_SHARE = 0.8
_EXPLANATIONS = {
    ("clusters", STRUCTURE): "Patients' mixes of drugs are more distinct than in shuffled counts.",
    ("clusters", NO_STRUCTURE): "Shuffled counts give mixes of drugs that are as distinct.",
    ("clusters", NOT_TESTED): "No {noun} has enough patients.",
    ("links", STRUCTURE): "More patients stay in a matching cluster than by chance.",
    ("links", NO_STRUCTURE): "No more patients stay in a matching cluster than by chance.",
    ("links", NOT_TESTED): "No consecutive {noun}s have enough patients in common.",
}


def list_ages_with_verdict(released: ReleasedTracking, subject: str, verdict: str) -> list[int]:
    """Return the ages whose `subject`, "clusters" or "links", has `verdict`."""
    if released.verdicts is None:
        return []
    return released.verdicts.filter_rows(**{subject: verdict}).values["age"].tolist()


def format_verdicts(released: ReleasedTracking) -> list[str]:
    """Return a line on the clusters and one on the links, or none for a result without null comparisons."""
    if released.verdicts is None:
        return []
    noun = released.axis.noun
    lines = []
    for subject in ("clusters", "links"):
        structure_count = len(list_ages_with_verdict(released, subject, STRUCTURE))
        tested_count = structure_count + len(list_ages_with_verdict(released, subject, NO_STRUCTURE))
        tested = f"1 {noun} tested" if tested_count == 1 else f"{tested_count} {noun}s tested"
        if structure_count:
            text = f"{STRUCTURE} at {structure_count} of {tested}. {_EXPLANATIONS[subject, STRUCTURE]}"
        elif tested_count:
            text = f"{NO_STRUCTURE} at the {tested}. {_EXPLANATIONS[subject, NO_STRUCTURE]}"
        else:
            text = f"{NOT_TESTED}. {_EXPLANATIONS[subject, NOT_TESTED]}"
        lines.append(f"{subject.capitalize()}: {text.format(noun=noun)}")
    return lines


def tabulate_k_stability(released: ReleasedTracking) -> ReleasedTable:
    """Return each age's k, with the bootstrap's `agreement` and `k_range`. It is empty without samples."""
    scan = released.kmeans_scan
    scan = scan.select_rows(scan.values["bootstrap_share"].notna())
    selected = scan.filter_rows(is_selected=True)
    sample_ks = scan.values.query("bootstrap_share > 0").groupby("age")["k"].agg(list)
    shares = selected.values["bootstrap_share"]
    return selected.add_labels(
        agreement=[f"{share:.0%}" for share in shares],
        k_range=[f"{min(sample_ks[age])} to {max(sample_ks[age])}" for age in selected.values["age"]],
        verdict=["stable" if share >= _MIN_STABLE_SHARE else "not stable" for share in shares],
    )


def format_k_stability(released: ReleasedTracking) -> list[str]:
    """Return a line on how many ages have a stable k, or none if that was not measured or is withheld."""
    stability = tabulate_k_stability(released)
    if not len(stability):
        return []
    noun = released.axis.noun
    line = (
        f"Number of clusters: stable at {len(stability.filter_rows(verdict='stable'))} of {len(stability)} "
        f"{noun}{'' if len(stability) == 1 else 's'}. Stable means that {_MIN_STABLE_SHARE:.0%} or more of "
        "bootstrap samples choose the same k."
    )
    if len(stability) < len(released.ages):
        line += f" At the other {noun}s, k is undefined or withheld."
    return [line]


def format_convergence(released: ReleasedTracking) -> list[str]:
    """Return a warning if MCL did not converge at some age."""
    if not released.unconverged_ages:
        return []
    return [
        f"MCL did not converge at {released.axis.noun} {', '.join(released.unconverged_ages)}, so the "
        f"clusters there are provisional. Raise rounds, which is {released.settings['rounds']:,}."
    ]

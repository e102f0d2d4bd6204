"""Describe the impossible dates that the cohort's selection counted."""

from collections.abc import Mapping

from caretrail.reporting.disclosure import DisclosurePolicy

_LABELS = {
    "before_birth": "Diagnoses dated before birth",
    "after_death": "Diagnoses dated after death",
    "two_births": "Patients with two dates of birth",
    "two_deaths": "Patients with two dates of death",
}


def format_impossible_dates(counts: Mapping[str, int], policy: DisclosurePolicy) -> list[str]:
    return [
        f"{_LABELS[name]}: {policy.format_count(count)}. They count in the paper's analysis, "
        "unless the cohort flow excludes them, and not in adjusted risks or mortality."
        for name, count in counts.items()
        if count
    ]

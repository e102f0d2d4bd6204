"""The verdict on the subphenotypes, as the summary and the report state it."""

from dataclasses import dataclass

from caretrail.analyses.subphenotypes.report.released import ReleasedResult
from caretrail.reporting.released_table import ReleasedTable
from caretrail.stats.null_reference import NO_STRUCTURE

_REFERENCES = {"continuum": "one continuum", "permuted": "independent features"}


@dataclass(frozen=True)
class Verdict:
    """The texts are empty, and `is_unsupported` is false, for a result without a null comparison."""

    headline: str = ""
    details: tuple[str, ...] = ()
    is_unsupported: bool = False

    @property
    def cluster_noun(self) -> str:
        return "cluster" if self.is_unsupported else "subphenotype"


def format_p_value(table: ReleasedTable, column: str) -> str:
    """Format the first row's p-value for a sentence. It is "" if that is withheld or null."""
    p_value = table.values[column][0]
    text = table.text[column][0]
    if p_value < 0.001:
        return "p < 0.001"
    if text.startswith(("≤", ">")):
        return f"p {text[0]} {text[1:]}"
    return f"p = {text}" if p_value >= 0.001 else ""


def _describe_sample(released: ReleasedResult) -> list[str]:
    details = []
    if released.is_assigned:
        details.append("That verdict is on the stays of the earlier result.")
    elif sample_size := released.sampling["null"]:
        details.append(f"A seeded sample of {sample_size} stays was compared with the null.")
    if (slot_step := released.null_comparison.values["slot_step"][0]) > 1:
        details.append(f"The comparison used one slot in {slot_step}.")
    return details


def select_weakest_comparison(released: ReleasedResult) -> ReleasedTable:
    """Select the row of the null reference that is least favourable to the reported k, if there is one."""
    rows = released.null_comparison.filter_rows(k=released.k)
    failed_rows = rows.filter_rows(verdict=NO_STRUCTURE)
    return (failed_rows or rows).sort_rows("-p_value", "-null_mean").select_rows(slice(1))


def build_verdict(released: ReleasedResult) -> Verdict:
    if not released.has_null_run:
        return Verdict()
    k = released.k
    if k == 1:
        return Verdict("No structure: the distance separates no stays.", is_unsupported=True)
    if not (weakest := select_weakest_comparison(released)):
        return Verdict("No verdict: there are too few stays to report one.", is_unsupported=True)
    p_text = format_p_value(weakest, "p_value")
    (row,) = weakest
    if row["verdict"] != NO_STRUCTURE:
        headline = (
            f"Structure: the {k} subphenotypes are better separated than one distribution allows ({p_text})."
        )
        return Verdict(headline, tuple(_describe_sample(released)))
    headline = (
        f"No structure: the separation of the {k} clusters is consistent with "
        f"{_REFERENCES[row['reference']]} ({p_text}, level {row['level']})."
    )
    details = []
    unsupported_ks = set(released.null_comparison.filter_rows(verdict=NO_STRUCTURE).values["k"])
    if supported_ks := sorted(set(released.null_comparison.values["k"]) - unsupported_ks):
        listed_ks = ", ".join(map(str, supported_ks))
        details.append(f"There is structure at k = {listed_ks}. Set clusters to use it.")
    return Verdict(headline, (*details, *_describe_sample(released)), is_unsupported=True)

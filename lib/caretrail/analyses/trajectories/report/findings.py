"""Rank the released steps, trajectories and clusters, and describe them in words."""

from collections import Counter, defaultdict
from functools import cached_property

import numpy as np

from caretrail.analyses.trajectories.report.released import SEPARATOR, ReleasedResult
from caretrail.reporting.released_table import ReleasedTable

_MAX_GAP_IN_DAYS = 180  # a longer gap is given in years
_DISEASES_PER_CLUSTER = 3

ClusterKey = tuple[str, str]
"""A stratum's name and a cluster's number."""


class Findings:
    """The released tables with what is supported first. Each is in that order within and across strata."""

    def __init__(self, released: ReleasedResult) -> None:
        self.released = released
        self.names = {
            code: code if disease.name == code else f"{disease.name} ({code})"
            for code, disease in released.diseases.items()
        }
        self.stratum_titles = dict(released.strata.text[["stratum", "title"]].to_numpy())

    @cached_property
    def steps(self) -> ReleasedTable:
        """The steps that survive or have a verdict in any stratum, by the lower limit of their excess events.

        That ranks a step by both its frequency and its ratio, and discounts an imprecise one. Steps from
        an index disease come first, and those that do not survive come last, by their events.
        """
        risks = self.released.risks
        values = risks.values
        is_finding = values["survives"].astype(bool) | values["verdict"].notna()
        risks = risks.select_rows(
            is_finding.groupby([values["exposure"], values["outcome"]]).transform("any")
        )
        values = risks.values
        is_short = values["median_days"] <= _MAX_GAP_IN_DAYS
        days = values["median_days"].map("{:.0f} d".format)
        gaps = days.where(is_short, risks.text["median_years"] + " y").where(
            values["median_days"].notna(), ""
        )
        with np.errstate(divide="ignore"):
            excess = values["events"] * (1 - 1 / values["lower"])
        follows_index = values["exposure"].isin(self.released.index_codes)
        risks = risks.add_labels(
            gap=gaps,
            excess=excess.where(values["survives"].astype(bool), values["events"]),
            follows_index=follows_index,
        )
        return risks.sort_rows("-survives", "-follows_index", "-excess")

    @cached_property
    def surviving_steps(self) -> ReleasedTable:
        return self.steps.filter_rows(survives=True)

    @cached_property
    def trajectories(self) -> ReleasedTable:
        """The supported ones first, led by those whose earlier steps raise the rate of the last."""
        table = self.released.trajectories
        is_supported = table.values["supported"].to_numpy(bool)
        is_raised = table.values["last_step_raised"].to_numpy(bool)
        keys = [-table.values["patients"].to_numpy(), ~is_raised, ~is_supported]
        return table.select_rows(np.lexsort(keys))

    @cached_property
    def member_indices(self) -> dict[ClusterKey, list[int]]:
        """Each cluster's rows of `trajectories`."""
        text = self.trajectories.text
        indices = defaultdict(list)
        for index, key in enumerate(zip(text["stratum"].tolist(), text["cluster"].tolist(), strict=True)):
            if key[1]:
                indices[key].append(index)
        return indices

    @cached_property
    def code_lists(self) -> list[list[str]]:
        """The diseases of each row of `trajectories`."""
        return [codes.split(SEPARATOR) for codes in self.trajectories.text["codes"].tolist()]

    @cached_property
    def code_counts(self) -> dict[ClusterKey, Counter[str]]:
        """The number of each cluster's trajectories that contain each disease."""
        return {
            key: Counter([code for index in indices for code in self.code_lists[index]])
            for key, indices in self.member_indices.items()
        }

    @cached_property
    def clusters(self) -> ReleasedTable:
        """The stable ones first, then the others with a supported trajectory."""
        table = self.released.clusters
        is_supported = table.values["supported"].to_numpy(bool)
        is_stable = is_supported & (table.text["stability"].to_numpy() == "stable")
        return table.select_rows(
            np.lexsort([-table.values["patients"].to_numpy(), ~is_supported, ~is_stable])
        )

    def format_path(self, joined_codes: str) -> str:
        return " → ".join(self.names[code] for code in joined_codes.split(SEPARATOR))

    def format_main_diseases(self, key: ClusterKey) -> str:
        """Name the most frequent diseases of the cluster's supported trajectories, or else of all."""
        supported = self.trajectories.values["supported"].to_numpy()
        indices = self.member_indices[key]
        counts = Counter(code for index in indices if supported[index] for code in self.code_lists[index])
        main_codes = (counts or self.code_counts[key]).most_common(_DISEASES_PER_CLUSTER)
        return "; ".join(self.names[code] for code, _ in main_codes)

    @cached_property
    def chapters(self) -> dict[ClusterKey, str]:
        return {key: self._format_chapters(key) for key in self.code_counts}

    def _format_chapters(self, key: ClusterKey) -> str:
        """Give each chapter's share of the steps of the cluster's trajectories, as in the paper's tables."""
        counts: dict[str, int] = defaultdict(int)
        for code, count in self.code_counts[key].items():
            counts[self.released.diseases[code].chapter_name] += count
        total = sum(counts.values())
        ranked = sorted(counts.items(), key=lambda item: -item[1])
        return "; ".join([f"{chapter} ({count / total:.1%})" for chapter, count in ranked])

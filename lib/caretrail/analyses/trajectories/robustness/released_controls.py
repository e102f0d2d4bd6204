"""The empirical nulls and the calibrated ratios as released tables."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from caretrail.analyses.trajectories.report.released import ReleasedResult
from caretrail.analyses.trajectories.robustness import schema
from caretrail.analyses.trajectories.strata import get_stratum_title
from caretrail.reporting.column_kinds import (
    COUNT,
    FINDING_COUNT,
    LABEL,
    REQUIRED_COUNT,
    ColumnKind,
    Estimate,
    PValue,
    RatioLimit,
)
from caretrail.reporting.released_table import ReleasedTable, release_table
from caretrail.results.schema import TableSchema
from caretrail.stats.empirical_null import EmpiricalNull

if TYPE_CHECKING:
    from caretrail.analyses.trajectories.result import TrajectoryResult

_EVENTS = ("events", "reference_events")
_NULL_KINDS: dict[str, ColumnKind] = {
    **dict.fromkeys(["stratum", "title", "kind"], LABEL),
    **dict.fromkeys(["controls", "estimates", "significant", "calibrated_significant"], FINDING_COUNT),
    **dict.fromkeys(["findings", "confirmed"], FINDING_COUNT),
    **dict.fromkeys(["bias", "sd", "null_lower", "null_upper"], Estimate(decimals=2)),
}
_RATIO_KINDS: dict[str, ColumnKind] = {
    **dict.fromkeys(
        ["stratum", "title", "kind", "exposure", "outcome", "control", "found", "confirmed"], LABEL
    ),
    "events": REQUIRED_COUNT,
    "reference_events": COUNT,
    "ratio": Estimate(*_EVENTS),
    **dict.fromkeys(["lower", "upper"], RatioLimit("ratio", *_EVENTS)),
    **dict.fromkeys(["calibrated_p", "calibrated_q"], PValue(*_EVENTS, is_banded=True)),
}


class ReleasedControls:
    """Each table omits the strata and the rows of too few patients, and is sorted by released values."""

    def __init__(self, result: "TrajectoryResult", released: ReleasedResult) -> None:
        self._result = result
        self._released = released

    def _read_table(self, table: TableSchema) -> pd.DataFrame:
        titles = dict(self._released.strata.text[["stratum", "title"]].to_numpy())
        if titles:
            titles.setdefault(schema.POOLED_STRATUM, get_stratum_title(schema.POOLED_STRATUM, {}))
        rows = self._result.read_frame(table)
        rows = rows[rows["stratum"].isin(titles)].reset_index(drop=True)
        return rows.assign(title=rows["stratum"].map(titles))

    @cached_property
    def _exact_ratios(self) -> pd.DataFrame:
        rows = self._read_table(schema.CALIBRATED_RATIOS)
        return rows[rows["control"] | rows["found"]]

    @cached_property
    def fits(self) -> dict[tuple[str, str], EmpiricalNull]:
        """The fitted nulls by stratum and kind. They summarise several outcomes, and give no count back."""
        return {
            (row["stratum"], row["kind"]): EmpiricalNull(
                row["mean"],
                row["sd"],
                row["effective_count"],
                row["mean_variance"],
                row["squared_precision_sum"],
            )
            for row in self._read_table(schema.EMPIRICAL_NULL).dropna(subset="mean").to_dict("records")
        }

    @cached_property
    def nulls(self) -> ReleasedTable:
        """`null_lower` and `null_upper` bound the ratios that bias alone gives, without sampling error."""
        rows = self._read_table(schema.EMPIRICAL_NULL)
        counts = self._exact_ratios.groupby(["stratum", "kind"])[["found", "confirmed"]].sum()
        keys = list(zip(rows["stratum"], rows["kind"], strict=True))
        counts = counts.reindex(keys, fill_value=0)
        margins = [
            self.fits[key].compute_margin(np.zeros(1))[0] if key in self.fits else np.nan for key in keys
        ]
        has_fit = rows["mean"].notna()
        rows = rows.assign(
            bias=np.exp(rows["mean"]),
            null_lower=np.exp(rows["mean"] - margins),
            null_upper=np.exp(rows["mean"] + margins),
            findings=pd.Series(counts["found"].to_numpy(), dtype="Int64").where(has_fit),
            confirmed=pd.Series(counts["confirmed"].to_numpy(), dtype="Int64").where(has_fit),
        )
        return release_table(rows[list(_NULL_KINDS)], _NULL_KINDS, self._released.policy)

    @cached_property
    def ratios(self) -> ReleasedTable:
        """The estimates of the controls, and the findings."""
        rows = self._exact_ratios.assign(
            calibrated_p=10 ** self._exact_ratios["calibrated_log10_p"],
            calibrated_q=10 ** self._exact_ratios["calibrated_log10_q"],
        )
        table = release_table(rows[list(_RATIO_KINDS)], _RATIO_KINDS, self._released.policy)
        return table.sort_rows("kind", "-confirmed", "-found", "-events", "stratum", "exposure", "outcome")

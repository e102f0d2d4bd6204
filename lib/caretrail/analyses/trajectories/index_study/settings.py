"""The settings of the index study. `index` and its window are in `CohortSettings`."""

from typing import Self

from pydantic import Field, model_validator

from caretrail.config.settings import Integer, Settings

_DEFAULT_COMPARATORS = 5


class IndexStudySettings(Settings):
    """Index study"""

    comparators: Integer = Field(
        _DEFAULT_COMPARATORS,
        ge=0,
        le=30,  # a matched set must fit in `kernels.matched_sets.MAX_SET_SIZE`
        description="Matched comparators per patient with the index disease, or 0 for no comparison.",
    )

    @model_validator(mode="after")
    def _check_index(self) -> Self:
        has_index = bool(getattr(self, "index", ()))
        if not has_index and self.comparators not in (0, _DEFAULT_COMPARATORS):
            raise ValueError("comparators (--comparators) needs an index disease (--index).")
        if not has_index and getattr(self, "baseline_columns", None):
            raise ValueError("baseline_columns (--baseline-columns) needs an index disease (--index).")
        return self

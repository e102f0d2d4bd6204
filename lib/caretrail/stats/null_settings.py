"""The type of the `null_runs` setting."""

from typing import Annotated

from pydantic import AfterValidator, Field

from caretrail.config.settings import Integer


def _reject_single_run(null_runs: int) -> int:
    if null_runs == 1:
        raise ValueError("A single null run has no standard deviation. Set null_runs to 0, or to 2 or more")
    return null_runs


NullRuns = Annotated[Integer, Field(ge=0, le=10_000), AfterValidator(_reject_single_run)]

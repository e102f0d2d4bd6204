"""The settings of `caretrail refresh`, beside those of its analyses."""

from typing import Annotated

from pydantic import AfterValidator, Field

from caretrail.analyses.registry import ANALYSES
from caretrail.config.settings import CommaList, Float, Integer, PathSetting, Settings


def _check_analysis_name(name: str) -> str:
    if name not in ANALYSES:
        raise ValueError(f"Input should be one of: {', '.join(ANALYSES)}")
    return name


class RefreshSettings(Settings):
    """Refresh"""

    out: PathSetting = Field(None, description="Directory or URI for the versions, and for the file LATEST.")
    analyses: CommaList[Annotated[str, AfterValidator(_check_analysis_name)]] = Field(
        (), description="By default, those that the study file has a section for, or else trajectories."
    )
    rebuild: bool = Field(
        False, description="Cluster the trajectories from scratch, and match their ids by overlap."
    )
    max_shrinkage: Float = Field(
        0.2, ge=0, le=1, description="Refuse an input that has lost a greater share of its rows."
    )
    accept_shrinkage: bool = Field(
        False, description="Accept an input that has shrunk by more than max_shrinkage."
    )
    keep: Integer | None = Field(
        None, ge=1, description="Delete all but this many versions. By default, none is deleted."
    )
    wait_minutes: Float = Field(
        120, ge=0, description="How long to wait for another refresh of the same directory."
    )

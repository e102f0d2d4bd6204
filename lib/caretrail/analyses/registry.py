"""The analyses by name."""

from caretrail.analyses.seasonal.spec import SeasonalSpec
from caretrail.analyses.spec import AnalysisSpec
from caretrail.analyses.subphenotypes.spec import SubphenotypeSpec
from caretrail.analyses.subtypes.spec import SubtypeSpec
from caretrail.analyses.tracking.spec import TrackingSpec
from caretrail.analyses.trajectories.spec import TrajectorySpec
from caretrail.config.study_file import ANALYSIS_SECTIONS
from caretrail.errors import InputError, suggest_name

ANALYSES: dict[str, AnalysisSpec] = {}
MAIN_ANALYSIS = TrajectorySpec()
"""The default of `check` and of a refresh, whose options are its settings."""


def register_analysis(spec: AnalysisSpec) -> None:
    ANALYSES[spec.name] = spec
    ANALYSIS_SECTIONS.add(spec.name)


def get_analysis(name: str) -> AnalysisSpec:
    if name not in ANALYSES:
        raise InputError(f"There is no analysis {name!r}.{suggest_name(name, ANALYSES)}")
    return ANALYSES[name]


register_analysis(MAIN_ANALYSIS)
register_analysis(TrackingSpec())
register_analysis(SubphenotypeSpec())
register_analysis(SeasonalSpec())
register_analysis(SubtypeSpec())

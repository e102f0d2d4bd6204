"""What the main stages of a run pass to the later ones: the index study, mortality and robustness."""

from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from caretrail.analyses.context import RunContext
from caretrail.analyses.trajectories.cohort.selection import Cohort
from caretrail.analyses.trajectories.mining.matching import Trajectories
from caretrail.analyses.trajectories.risks.steps import AdjustedRisks
from caretrail.analyses.trajectories.settings import TrajectorySettings
from caretrail.ingest.diagnoses import ValueMappings
from caretrail.ingest.reading import Registry
from caretrail.results.result import StoredTables


@dataclass(frozen=True)
class Study:
    """`trajectories` has the rows of that table, in the order of `mined`. `tables` has all tables so far."""

    context: RunContext[TrajectorySettings]
    registry: Registry[ValueMappings]
    cohort: Cohort
    risks: AdjustedRisks | None
    mined: list[Trajectories]
    trajectories: pd.DataFrame
    tables: StoredTables


class StageOutput(NamedTuple):
    """A stage's tables, and its entry of `run.json` if it has one."""

    tables: StoredTables
    metadata: object = None

"""The tables that need the surviving steps and another pass over the population. They share one shuffle."""

import numpy as np
import pandas as pd

from caretrail.analyses.trajectories import schema
from caretrail.analyses.trajectories.cohort.selection import Cohort
from caretrail.analyses.trajectories.mining.matching import Trajectories
from caretrail.analyses.trajectories.risks.last_steps import estimate_last_steps, plan_last_steps
from caretrail.analyses.trajectories.risks.sharding import aggregate_over_shards
from caretrail.analyses.trajectories.risks.step_gaps import plan_step_gaps, tabulate_step_gaps
from caretrail.analyses.trajectories.risks.steps import AdjustedRisks
from caretrail.execution.executor import Executor
from caretrail.results.schema import ArrowTables, build_table


def build_step_tables(
    cohort: Cohort,
    risks: AdjustedRisks,
    relative_risks: pd.DataFrame,
    trajectories: pd.DataFrame,
    mined: list[Trajectories],
    fdr: float,
    executor: Executor,
) -> ArrowTables:
    """Return `last_steps` and `step_gaps`. `mined` has the rows of `trajectories` by stratum."""
    lengths = np.concatenate([stratum.lengths for stratum in mined])
    is_tested = trajectories["supported"].to_numpy() & (lengths > 2)
    masks = np.split(is_tested, np.cumsum([len(stratum.codes) for stratum in mined])[:-1])
    codes_by_stratum = [stratum.codes[mask] for stratum, mask in zip(mined, masks, strict=True)]
    aggregations = [plan_last_steps(risks, codes_by_stratum), plan_step_gaps(risks, relative_risks)]
    sums, histograms = aggregate_over_shards(risks.population, risks.calendar, aggregations, executor)

    keys = trajectories.loc[is_tested, ["stratum", "trajectory"]].reset_index(drop=True)
    last_steps = estimate_last_steps(sums, risks, codes_by_stratum, fdr).join(keys)
    step_gaps = tabulate_step_gaps(histograms, cohort)
    return build_table(schema.LAST_STEPS, last_steps) | build_table(schema.STEP_GAPS, step_gaps)

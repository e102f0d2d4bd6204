"""Supported trajectories: those in which each consecutive step survives adjustment."""

import numpy as np

from caretrail.analyses.trajectories.mining.matching import Trajectories
from caretrail.analyses.trajectories.risks.steps import AdjustedRisks
from caretrail.arrays import Array


def find_supported(mined: list[Trajectories], risks: AdjustedRisks | None) -> Array:
    """Return whether each trajectory is supported, for all strata in order. Without `risks`, none is."""
    if risks is None:
        return np.zeros(sum(len(trajectories.codes) for trajectories in mined), bool)
    masks = []
    for trajectories, survives in zip(mined, risks.build_mask("survives"), strict=True):
        exposures = trajectories.codes[:, :-1]
        outcomes = trajectories.codes[:, 1:]
        masks.append((survives[exposures, outcomes] | (outcomes < 0)).all(axis=1))
    return np.concatenate(masks)

"""The titles and file names of strata."""

from collections.abc import Mapping

import pandas as pd

from caretrail.analyses.trajectories.metadata import StratumMetadata
from caretrail.reporting.disclosure import DisclosurePolicy

_TITLES = {"male": "Men", "female": "Women", "all": "All patients"}
_MAX_SIDE_BY_SIDE = 3


def get_stratum_title(name: str, metadata: StratumMetadata) -> str:
    if not (level := metadata.get("level_of")):
        return _TITLES[name]
    sex = metadata["sex"]
    return f"{_TITLES[sex]}, {level}" if sex else level


def tabulate_strata(strata: Mapping[str, StratumMetadata], policy: DisclosurePolicy) -> pd.DataFrame:
    """Return each stratum's name, exact size, title, `slug` for file names, and `group`.

    A disease's page shows the strata of one group side by side. Strata that a report omits come last, so
    that they leave no gap among the slugs' numbers.
    """
    names = sorted(strata, key=lambda name: strata[name]["patients"] < policy.min_count)
    has_one_group = (
        sum(stratum["patients"] >= policy.min_count for stratum in strata.values()) <= _MAX_SIDE_BY_SIDE
    )
    rows = []
    for number, name in enumerate(names, 1):
        level = strata[name].get("level_of")
        rows.append(
            {
                "stratum": name,
                "patients": strata[name]["patients"],
                "title": get_stratum_title(name, strata[name]),
                "slug": f"stratum-{number}" if level else name,
                "group": "" if has_one_group else level,
            }
        )
    return pd.DataFrame(rows)

"""The state that passes from one version of a refresh to the next."""

from dataclasses import dataclass, field

from caretrail.results.result import Result


@dataclass
class Lineage:
    """One analysis's previous result. An analysis that `assigns_cluster_ids` updates `next_ids` and `drift`.

    Attributes
    ----------
    previous
        The result in the last version that has this analysis.
    continues
        Whether the previous clusters are kept and extended, and not computed again.
    next_ids
        The next unused cluster id, by group.
    drift
        How far the continued clusters differ from a new clustering, by group.
    """

    previous: Result | None
    continues: bool
    next_ids: dict[str, int]
    drift: dict[str, dict[str, float]] = field(default_factory=dict)

"""Temporal pattern discovery in patient registries, on Spark."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from caretrail.errors import CaretrailError, InputError
from caretrail.gc_threshold import raise_gc_threshold
from caretrail.version import __version__

if TYPE_CHECKING:
    from caretrail.analyses.check import check
    from caretrail.analyses.seasonal.pipeline import find_seasonal_patterns
    from caretrail.analyses.seasonal.result import SeasonalResult
    from caretrail.analyses.subphenotypes.mld import mld_matrix
    from caretrail.analyses.subphenotypes.pipeline import find_subphenotypes
    from caretrail.analyses.subphenotypes.result import SubphenotypeResult
    from caretrail.analyses.subtypes.pipeline import find_subtypes
    from caretrail.analyses.subtypes.result import SubtypeResult
    from caretrail.analyses.tracking.clustering.network_clusters import network_clusters
    from caretrail.analyses.tracking.pipeline import track_clusters
    from caretrail.analyses.tracking.result import TrackingResult
    from caretrail.analyses.trajectories.clustering.dtw import dtw_matrix, dtw_path
    from caretrail.analyses.trajectories.pipeline import find_trajectories
    from caretrail.analyses.trajectories.prediction.pipeline import predict
    from caretrail.analyses.trajectories.replication.pipeline import compare
    from caretrail.analyses.trajectories.result import TrajectoryResult
    from caretrail.clustering.growth import growth_mixture
    from caretrail.clustering.silhouette import silhouette_samples
    from caretrail.loading import load
    from caretrail.refresh.pipeline import run_refresh
    from caretrail.simulation.registry import simulate

__all__ = [
    "CaretrailError",
    "InputError",
    "SeasonalResult",
    "SubphenotypeResult",
    "SubtypeResult",
    "TrackingResult",
    "TrajectoryResult",
    "__version__",
    "check",
    "compare",
    "dtw_matrix",
    "dtw_path",
    "find_seasonal_patterns",
    "find_subphenotypes",
    "find_subtypes",
    "find_trajectories",
    "growth_mixture",
    "load",
    "mld_matrix",
    "network_clusters",
    "predict",
    "run_refresh",
    "silhouette_samples",
    "simulate",
    "track_clusters",
]

# Imported on first use, so that `--help` and executors load only what they need.
_MODULE_BY_NAME = {
    "SeasonalResult": "analyses.seasonal.result",
    "SubphenotypeResult": "analyses.subphenotypes.result",
    "SubtypeResult": "analyses.subtypes.result",
    "TrackingResult": "analyses.tracking.result",
    "TrajectoryResult": "analyses.trajectories.result",
    "check": "analyses.check",
    "compare": "analyses.trajectories.replication.pipeline",
    "dtw_matrix": "analyses.trajectories.clustering.dtw",
    "dtw_path": "analyses.trajectories.clustering.dtw",
    "find_seasonal_patterns": "analyses.seasonal.pipeline",
    "find_subphenotypes": "analyses.subphenotypes.pipeline",
    "find_subtypes": "analyses.subtypes.pipeline",
    "find_trajectories": "analyses.trajectories.pipeline",
    "growth_mixture": "clustering.growth",
    "load": "loading",
    "mld_matrix": "analyses.subphenotypes.mld",
    "network_clusters": "analyses.tracking.clustering.network_clusters",
    "predict": "analyses.trajectories.prediction.pipeline",
    "run_refresh": "refresh.pipeline",
    "silhouette_samples": "clustering.silhouette",
    "simulate": "simulation.registry",
    "track_clusters": "analyses.tracking.pipeline",
}


@raise_gc_threshold()
def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'caretrail' has no attribute {name!r}")
    return getattr(import_module(f"caretrail.{_MODULE_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return __all__

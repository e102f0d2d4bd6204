"""Fail early on work that would take hours or exhaust memory. `subject` starts the error message."""

import numpy as np

from caretrail.analyses.tracking.clustering.networks import NO_THRESHOLDS, Network, scan_rows
from caretrail.analyses.tracking.cohort.panel import Panel
from caretrail.analyses.tracking.settings import NetworkSettings, TrackingSettings
from caretrail.arrays import Array
from caretrail.clustering.mcl import EDGE_REDUCTION_HINT, check_step_count
from caretrail.clustering.profiles import Profiles
from caretrail.errors import InputError, format_setting
from caretrail.execution.graphframes import has_graphframes
from caretrail.execution.spark import SparkExecutor

_SAMPLED_NODE_COUNT = 1024
MAX_COMPARED_CELLS = 200_000_000


def check_profile_count(profiles: Profiles, subject: str, settings: NetworkSettings) -> None:
    if len(profiles) > settings.max_profiles:
        raise InputError(
            f"{subject} has {len(profiles):,} distinct profiles, all pairs of which are compared, and "
            f"{format_setting('max_profiles')} is {settings.max_profiles:,}. Group the drugs with "
            f"{format_setting('code_length')}, filter them with {format_setting('code_prefix')}, or raise "
            "the limit."
        )


def check_edge_count(network: Network, subject: str, settings: NetworkSettings) -> Array:
    """Check an estimate from evenly spaced nodes against `max_edges`, and return those nodes' degrees."""
    node_count = len(network.nodes)
    sample = np.linspace(0, node_count - 1, min(node_count, _SAMPLED_NODE_COUNT)).astype(np.int64)
    degrees = scan_rows(network, NO_THRESHOLDS, settings.threshold, sample)["degrees"]
    edge_count = int(node_count * (degrees.mean() - 1) / 2)
    if edge_count > settings.max_edges:
        raise InputError(
            f"{subject} has about {edge_count:,} edges between distinct profiles, and "
            f"{format_setting('max_edges')} is {settings.max_edges:,}. {EDGE_REDUCTION_HINT}"
        )
    return degrees


def check_network_size(network: Network, subject: str, settings: NetworkSettings) -> None:
    """Check the number of edges, and the time and memory of MCL's first round."""
    node_count = len(network.nodes)
    if node_count**2 <= settings.max_edges and node_count**3 <= settings.max_steps:
        return
    degrees = check_edge_count(network, subject, settings)
    check_step_count(int(node_count * (degrees**2).mean()), settings.max_steps)
    max_flows = 5 * settings.max_edges
    if node_count**2 > max_flows and node_count > max_flows * settings.prune_below:
        raise InputError(
            f"{subject} has {node_count:,} nodes, whose flows could exceed {format_setting('max_edges')} "
            f"when {format_setting('prune_below')} is {settings.prune_below:g}. Raise either setting."
        )


def needs_graphframes(
    network: Network, age: int, settings: TrackingSettings, executor: SparkExecutor
) -> bool:
    """Return whether `check_network_size` fails, or raise its error if GraphFrames is unavailable."""
    try:
        check_network_size(network, f"The network at {settings.axis.noun} {age}", settings)
    except InputError:
        if executor.has_session() and has_graphframes(executor.spark):
            return True
        raise
    return False


def check_comparison_size(panel: Panel, settings: TrackingSettings) -> None:
    noun = settings.axis.noun
    cell_count = panel.cells.size * panel.matrix.shape[1]
    if panel.patient_count > settings.max_profiles or cell_count > MAX_COMPARED_CELLS:
        raise InputError(
            f"{format_setting('compare')} is limited to {format_setting('max_profiles')} patients "
            f"({settings.max_profiles:,}) and {MAX_COMPARED_CELLS:,} patients × {noun}s × drugs. This "
            f"cohort has {panel.patient_count:,} and {cell_count:,}. Compare on a sample of the patients, "
            f"or on fewer {noun}s or drugs."
        )

"""Run MCL on a network that is too large for the driver, but whose largest component is not.

MCL divides only that component. Executors compute the edges, GraphFrames finds the components, and the
driver loads only the edges of the largest.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from caretrail.analyses.tracking.clustering.methods import MclFit, fit_mcl_to_networks
from caretrail.analyses.tracking.clustering.networks import Network, SimilarityScan, compute_row_block
from caretrail.analyses.tracking.limits import check_network_size
from caretrail.analyses.tracking.settings import TrackingSettings
from caretrail.arrays import Array
from caretrail.clustering.profiles import Profiles, renumber_by_size
from caretrail.execution.graphframes import find_components
from caretrail.execution.spark import SparkExecutor

_MAX_EDGES_PER_SPLIT = 4_000_000


def _compute_edges(network: Network, threshold: float, rows: range, degrees: Array) -> list[pa.Table]:
    sources = np.repeat(np.array(rows), degrees)
    targets = compute_row_block(network, threshold, rows, degrees)["columns"].astype(np.int64)
    return [pa.table({"src": sources[sources < targets], "dst": targets[sources < targets]})]


def fit_mcl_by_components(
    network: Network, scan: SimilarityScan, age: int, settings: TrackingSettings, executor: SparkExecutor
) -> MclFit:
    """Return the same fit as `fit_mcl_to_networks` would."""
    nodes = network.nodes
    step = max(_MAX_EDGES_PER_SPLIT // int(scan.degrees.max()), 1)
    row_ranges = [range(start, min(start + step, len(nodes))) for start in range(0, len(nodes), step)]
    compute_edges = partial(_compute_edges, network, settings.threshold)
    readers = [partial(compute_edges, rows, scan.degrees[rows]) for rows in row_ranges]
    components = find_components(executor.create_frame(readers, "src long, dst long"), len(nodes))
    labels = renumber_by_size(components, nodes.patient_counts)
    members = np.flatnonzero(labels == 1)
    component = replace(network, nodes=Profiles(nodes.matrix[members], nodes.patient_counts[members]))
    subject = f"The network at {settings.axis.noun} {age}, in its largest component alone,"
    check_network_size(component, subject, settings)
    component_scan = scan._replace(degrees=scan.degrees[members])
    [(member_labels, converged)] = fit_mcl_to_networks([component], [component_scan], settings, executor)
    labels[members] = labels.max() + member_labels
    return renumber_by_size(labels, nodes.patient_counts), converged

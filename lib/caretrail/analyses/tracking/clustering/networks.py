"""Build patient networks: merge equivalent profiles, scan their similarities, and compute the edges."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from caretrail.arrays import Array, ArrayDict
from caretrail.clustering.mcl import stack_row_blocks
from caretrail.clustering.profiles import Profiles, get_row_indices, replace_csr_values, split_into_batches
from caretrail.execution.executor import Executor
from caretrail.execution.thresholds import Workload
from caretrail.kernels.similarity import (
    COSINE,
    DISTANCE,
    EUCLIDEAN,
    OVERLAP,
    CsrArrays,
    collect_edges,
    summarize_similarities,
)

NO_THRESHOLDS = np.zeros(0)
_MEASURES = {"cosine": COSINE, "euclidean": EUCLIDEAN, "jaccard": OVERLAP, "generalised-jaccard": OVERLAP}
# Scales thresholds so that the cosine of (3, 4) and (0, 1) reaches 0.8 despite rounding errors.
_TOLERANCE_FACTOR = 1 - 1e-12


@dataclass(frozen=True)
class Network:
    """`nodes` are the profiles that `similarity` distinguishes. `diameter` normalises Euclidean distances."""

    nodes: Profiles
    similarity: str
    diameter: float = 1.0

    @classmethod
    def from_profiles(cls, profiles: Profiles, similarity: str) -> tuple[Self, Array]:
        """Return the network, and each profile's node index."""
        matrix = profiles.matrix
        if similarity == "cosine":  # Equal ratios round equally, so parallel rows become identical.
            row_maxima = np.maximum.reduceat(matrix.data, matrix.indptr[:-1])
            matrix = replace_csr_values(matrix, matrix.data / row_maxima[get_row_indices(matrix)])
        elif similarity == "jaccard":
            matrix = replace_csr_values(matrix, np.ones(matrix.nnz))
        nodes, node_index = Profiles.from_rows(matrix, profiles.patient_counts)
        order = _order_by_top_drugs(nodes.matrix)
        nodes = Profiles(nodes.matrix[order], nodes.patient_counts[order])
        diameter = _compute_diameter(nodes) if similarity == "euclidean" else 1.0
        return cls(nodes, similarity, diameter or 1.0), np.argsort(order)[node_index]

    @cached_property
    def kernel_arguments(self) -> tuple[CsrArrays, Array, int, float]:
        """The leading arguments of the similarity kernels."""
        measure = _MEASURES[self.similarity]
        row_scales = self.nodes.squared_norms
        if measure == OVERLAP:
            row_scales = np.bincount(
                get_row_indices(self.nodes.matrix), self.nodes.matrix.data, len(self.nodes)
            )
        elif measure == COSINE:
            row_scales = 1 / np.sqrt(row_scales)
        return self.nodes.csr_arrays, row_scales, measure, self.diameter


def _order_by_top_drugs(matrix: sparse.csr_array) -> Array:
    """Order rows by their two largest entries, so that the rows of a kernel's batch share neighbours."""
    ranked = np.lexsort((-matrix.data, get_row_indices(matrix)))
    first = ranked[matrix.indptr[:-1]]
    second = ranked[np.minimum(matrix.indptr[:-1] + 1, matrix.indptr[1:] - 1)]
    ratios = matrix.data[second] / matrix.data[first]
    return np.lexsort((ratios, matrix.indices[second], matrix.indices[first]))


def _compute_diameter(nodes: Profiles) -> float:
    """Return the maximum distance. For non-negative rows d² ≤ ‖x‖² + ‖y‖², so small norms can be skipped."""
    diameter = 0.0
    arguments = (nodes.csr_arrays, nodes.squared_norms, DISTANCE, 1.0, nodes.patient_counts)
    for targets in split_into_batches(np.argsort(-nodes.squared_norms)):
        if 2 * nodes.squared_norms[targets[0]] <= diameter**2:
            break
        _, _, max_distances, _, _ = summarize_similarities(*arguments, np.sort(targets), NO_THRESHOLDS, 0.0)
        diameter = max(diameter, float(max_distances.max()))
    return diameter


class SimilarityScan(NamedTuple):
    """Statistics of the similarity over all pairs of patients."""

    mean: float
    variance: float
    edge_counts: Array  # by threshold
    isolated_counts: Array  # by threshold
    degrees: Array  # by node, including the self-loop


def scan_rows(network: Network, thresholds: Array, edge_threshold: float, rows: range | Array) -> ArrayDict:
    """Return the partial sums of a `SimilarityScan` for the nodes `rows`. A pair counts at both ends.

    `sums` is [sum, sum of squares]. `edge_ends` and `isolated` are by threshold, and `degrees` is by node.
    """
    weights = network.nodes.patient_counts
    thresholds = thresholds * _TOLERANCE_FACTOR
    edge_threshold *= _TOLERANCE_FACTOR
    batches = [
        summarize_similarities(*network.kernel_arguments, weights, targets, thresholds, edge_threshold)
        for targets in split_into_batches(rows)
    ]
    sums, square_sums, maxima, degrees, pair_counts = zip(*batches, strict=True)
    row_weights = weights[rows]
    within_node_pairs = (row_weights * (row_weights - 1)).sum()  # Their similarity is 1.
    return {
        "sums": (row_weights * [np.hstack(sums), np.hstack(square_sums)]).sum(axis=1) + within_node_pairs,
        "edge_ends": np.sum(pair_counts, axis=0) + within_node_pairs,
        "isolated": (np.hstack(maxima)[row_weights == 1] < thresholds[:, None]).sum(axis=1),
        "degrees": np.hstack(degrees) + 1,
    }


def _select_backend(networks: Sequence[Network], executor: Executor) -> Executor:
    pair_count = sum(len(network.nodes) ** 2 for network in networks)
    return executor.select_backend(Workload.PROFILE_PAIRS, pair_count)


def scan_networks(
    networks: Sequence[Network], thresholds: Array, edge_threshold: float, executor: Executor
) -> list[SimilarityScan]:
    """Scan each network at the ascending `thresholds`. The degrees are those at `edge_threshold`."""
    tasks = [
        [partial(scan_rows, network, thresholds, edge_threshold, rows) for rows in network.nodes.split_rows()]
        for network in networks
    ]
    scans = []
    for network, outputs in zip(networks, _select_backend(networks, executor).run_tasks(tasks), strict=True):
        patient_count = int(network.nodes.patient_counts.sum())
        pair_count = patient_count * (patient_count - 1)
        sums, edge_ends, isolated = (
            np.sum([output[name] for output in outputs], axis=0) for name in ("sums", "edge_ends", "isolated")
        )
        mean, mean_square = sums / pair_count if pair_count else (np.nan, np.nan)
        degrees = np.concatenate([output["degrees"] for output in outputs])
        scans.append(SimilarityScan(mean, max(mean_square - mean**2, 0.0), edge_ends // 2, isolated, degrees))
    return scans


def compute_row_block(network: Network, threshold: float, rows: range, degrees: Array) -> ArrayDict:
    """Return the edges of the nodes `rows`, which have `degrees`, as a block for `stack_row_blocks`."""
    threshold *= _TOLERANCE_FACTOR
    batches = [
        collect_edges(*network.kernel_arguments, targets, threshold, degrees[targets - rows.start])
        for targets in split_into_batches(rows)
    ]
    columns, values = map(np.concatenate, zip(*batches, strict=True))
    return {"lengths": degrees, "columns": columns, "values": values}


def iter_adjacency_matrices(
    networks: Sequence[Network], scans: Sequence[SimilarityScan], threshold: float, executor: Executor
) -> Iterator[sparse.csr_array]:
    """Yield each network's edge weights, with self-loops of 1. Only one matrix is in memory at a time."""
    tasks = []
    for network, scan in zip(networks, scans, strict=True):
        compute_block = partial(compute_row_block, network, threshold)
        row_ranges = network.nodes.split_rows()
        tasks.append([partial(compute_block, rows, scan.degrees[rows]) for rows in row_ranges])
    node_counts = (len(network.nodes) for network in networks)
    return map(stack_row_blocks, _select_backend(networks, executor).run_tasks(tasks), node_counts)


def compute_adjacency_matrix(network: Network, threshold: float, executor: Executor) -> sparse.csr_array:
    scans = scan_networks([network], NO_THRESHOLDS, threshold, executor)
    return next(iter_adjacency_matrices([network], scans, threshold, executor))

"""The Markov Cluster algorithm (van Dongen 2000) on a graph whose nodes are distinct profiles."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from caretrail.arrays import Array, ArrayDict
from caretrail.clustering.profiles import (
    get_csr_arrays,
    get_row_indices,
    renumber_by_size,
    replace_csr_values,
)
from caretrail.errors import InputError, format_setting
from caretrail.execution.executor import Executor
from caretrail.kernels.mcl import compute_mcl_iteration

EDGE_REDUCTION_HINT = (
    f"Raise {format_setting('threshold')}, group the drugs with {format_setting('code_length')}, or set "
    f"{format_setting('method')} to kmeans."
)
_STEPS_PER_TASK = 20_000_000
_ENTRIES_PER_TASK = 4_000_000
_MAX_TASKS = 16
_MIN_FLOW = 1e-6  # Without pruning, flows tend to 0 but do not reach it.
_ROW_BLOCK_KEYS = ("lengths", "columns", "values")


@dataclass(frozen=True)
class MclParameters:
    """The parameters of MCL.

    `prune_below` applies to each patient's share of a flow if `per_patient`, else to the flow into a node.
    """

    per_patient: bool
    expansion: int
    inflation: float
    prune_below: float
    rounds: int
    max_steps: int


def stack_row_blocks(row_blocks: list[ArrayDict], node_count: int) -> sparse.csr_array:
    """Build a square matrix from consecutive `row_blocks`, which are emptied to release their memory."""
    lengths, columns, values = (
        np.concatenate([block.pop(key) for block in row_blocks]) for key in _ROW_BLOCK_KEYS
    )
    offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32 if len(values) < 2**31 else np.int64)
    return sparse.csr_array((values, columns, offsets), (node_count, node_count))


def find_markov_clusters(
    graph: sparse.csr_array, patient_counts: Array, parameters: MclParameters, executor: Executor
) -> tuple[Array, bool]:
    """Return each node's cluster, numbered from 1 by descending size, and whether MCL converged.

    `graph` is symmetric, with self-loops of weight 1. As in Lambert et al., MCL partitions only the component
    with the most patients, and every other component is one cluster.
    """
    _, labels = connected_components(graph, connection="strong")  # "strong" avoids a transposed copy.
    labels = renumber_by_size(labels, patient_counts)
    nodes = np.flatnonzero(labels == 1)
    if parameters.per_patient:
        # Pruning may retain just the first of a profile's patients, so that patient is a separate node.
        nodes = np.repeat(nodes, np.minimum(patient_counts[nodes], 2))
        weights = np.where(np.diff(nodes, prepend=-1) > 0, 1.0, patient_counts[nodes] - 1.0)
        pruning_scale = np.ones(len(nodes))
    else:
        weights = pruning_scale = patient_counts[nodes] / patient_counts[nodes].sum()
    flow = graph[nodes]
    del graph  # Release the graph before the next copy.
    flow = flow[:, nodes]
    flow.data /= np.repeat(flow @ weights, np.diff(flow.indptr))

    converged = False
    for _ in range(parameters.rounds):
        previous_flow = flow
        flow = _run_round(previous_flow, weights, pruning_scale, parameters, executor)
        converged = _has_converged(flow, previous_flow, pruning_scale)
        if converged:
            break
    labels[nodes] = (
        labels.max() + 1 + _label_basins(replace_csr_values(flow, flow.data * weights[flow.indices]))
    )
    return renumber_by_size(labels, patient_counts), converged


def check_step_count(step_count: int, max_steps: int) -> None:
    if step_count > max_steps:
        raise InputError(
            f"A round of MCL would take about {step_count:,} steps, and {format_setting('max_steps')} is "
            f"{max_steps:,}. {EDGE_REDUCTION_HINT}"
        )


def _run_round(
    flow: sparse.csr_array,
    weights: Array,
    pruning_scale: Array,
    parameters: MclParameters,
    executor: Executor,
) -> sparse.csr_array:
    """Expand, inflate and prune `flow`. Row j is the flow out of node j, a column in the literature."""
    node_count = len(weights)
    row_lengths = np.diff(flow.indptr)
    cumulative_steps = np.cumsum(np.add.reduceat(row_lengths[flow.indices], flow.indptr[:-1], dtype=np.int64))
    step_count = int(cumulative_steps[-1]) + (parameters.expansion - 2) * node_count * flow.nnz
    check_step_count(step_count, parameters.max_steps)

    # Task boundaries limit the size of each task's output, and balance the steps between tasks.
    max_row_length = node_count if parameters.prune_below * node_count < 1 else 1 / parameters.prune_below
    bounds = {node_count, *range(0, node_count, max(int(_ENTRIES_PER_TASK / max_row_length), 32))}
    task_count = min(step_count // _STEPS_PER_TASK + 1, _MAX_TASKS)
    step_quantiles = np.arange(1, task_count) * (cumulative_steps[-1] / task_count)
    bounds.update(np.searchsorted(cumulative_steps, step_quantiles).tolist())
    flow_arrays = get_csr_arrays(flow)
    options = (parameters.expansion, float(parameters.inflation), float(parameters.prune_below))

    def compute_rows(start: int, stop: int) -> ArrayDict:
        arrays = compute_mcl_iteration(flow_arrays, weights, pruning_scale, start, stop, *options)
        return dict(zip(_ROW_BLOCK_KEYS, arrays, strict=True))

    tasks = [partial(compute_rows, start, stop) for start, stop in pairwise(sorted(bounds))]
    (row_blocks,) = executor.local.run_tasks([tasks])
    return stack_row_blocks(row_blocks, node_count)


def _has_converged(flow: sparse.csr_array, previous: sparse.csr_array, scale: Array) -> bool:
    """Apply `numpy.allclose`, the stopping rule of the authors' library, to the flows times `scale`."""
    # If many entries were pruned, a count shows the difference without a sparse subtraction.
    max_entries = 2 * flow.nnz
    if previous.nnz > max_entries and (previous.data * scale[previous.indices] > 1e-8).sum() > max_entries:
        return False
    excess = (abs(flow - previous) - 1e-5 * previous).tocsr()
    return bool((excess.data * scale[excess.indices] <= 1e-8).all())


def _label_basins(flow: sparse.csr_array) -> Array:
    """Label nodes from 0. Attractors with flow between them merge, and each node follows its largest flow.

    A node with equal flows to two clusters, such as the middle of a path, joins that of the first target.
    """
    sources = get_row_indices(flow)
    is_attractor = flow.diagonal() > _MIN_FLOW
    is_edge = is_attractor[sources] & is_attractor[flow.indices] & (flow.data > _MIN_FLOW)
    row_maxima = np.maximum.reduceat(flow.data, flow.indptr[:-1])
    max_entries = np.flatnonzero(flow.data >= row_maxima[sources] * (1 - 1e-9))
    is_first_in_row = np.diff(sources[max_entries], prepend=-1) > 0
    is_edge[max_entries[is_first_in_row]] = True
    edges = sparse.csr_array((np.ones(is_edge.sum()), (sources[is_edge], flow.indices[is_edge])), flow.shape)
    return connected_components(edges, directed=False)[1]

"""Compute silhouettes under the Hamming distance, without a distance matrix.

The sum of a patient's distances to a subtype is the subtype's size times the number of columns, minus the
number of its patients who share the patient's level, summed over columns. Distances within a subtype of one
leaf are 0, so its silhouette is 1.
"""

import numpy as np
from scipy import sparse

from caretrail.analyses.subtypes.tree import Tree
from caretrail.arrays import Array
from caretrail.stats.silhouette_width import compute_silhouette_widths

_MAX_OPERATIONS = 5 * 10**9
_BATCH_CELLS = 1 << 22


def compute_leaf_silhouettes(tree: Tree) -> Array:
    """Return the silhouette of the patients in each leaf, which is 0 in a subtype of one patient.

    All are NaN if there is one subtype. Those of merged leaves are NaN if they exceed `_MAX_OPERATIONS`.
    """
    sizes = tree.subtype_sizes
    leaf_count, split_count = tree.levels.shape
    if len(sizes) < 2:
        return np.full(leaf_count, np.nan)
    silhouettes = (sizes[tree.subtype_index] > 1).astype(float)
    merged_leaves = np.flatnonzero(np.bincount(tree.subtype_index)[tree.subtype_index] > 1)
    cell_count = len(merged_leaves) * len(sizes)
    if cell_count * split_count > _MAX_OPERATIONS:
        silhouettes[merged_leaves] = np.nan
    elif cell_count:
        level_offsets = np.cumsum([0, *(len(split.labels) + 1 for split in tree.splits)])
        indices = (tree.levels + level_offsets[:-1]).ravel()
        offsets = np.arange(leaf_count + 1) * split_count
        one_hot = sparse.csr_array((np.ones(len(indices)), indices, offsets), (leaf_count, level_offsets[-1]))
        membership = sparse.csr_array((tree.patient_counts, (np.arange(leaf_count), tree.subtype_index)))
        level_counts = one_hot.T @ membership  # [level, subtype]
        for batch in np.array_split(merged_leaves, min(len(merged_leaves), cell_count // _BATCH_CELLS + 1)):
            distance_sums = split_count * sizes - (one_hot[batch] @ level_counts).toarray()
            silhouettes[batch] = compute_silhouette_widths(distance_sums, tree.subtype_index[batch], sizes)
    return silhouettes

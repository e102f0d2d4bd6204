"""Refinement: split each cluster into subclusters by its members' paths through ICD sections."""

import numpy as np
import pandas as pd

from caretrail.arrays import Array


def factorize_paths(codes: Array, category_groups: list[str] | list[int]) -> Array:
    """Number the distinct paths of padded trajectories through groups, with consecutive repeats merged."""
    _, group_indices = np.unique(category_groups, return_inverse=True)
    groups = np.append(group_indices, -1)[codes]
    groups[:, 1:][groups[:, 1:] == groups[:, :-1]] = -1
    paths = pd.DataFrame(np.take_along_axis(groups, np.argsort(groups < 0, axis=1, kind="stable"), axis=1))
    return paths.groupby(list(paths.columns), sort=False).ngroup().to_numpy()


def number_subclusters(clusters: Array, section_paths: Array) -> Array:
    """Number the paths from 1 within each cluster, in order of first occurrence."""
    members = pd.DataFrame({"cluster": clusters, "path": section_paths})
    members["group"] = members.groupby(["cluster", "path"], sort=False).ngroup()
    return members.groupby("cluster")["group"].rank(method="dense").to_numpy(np.int64)


def renumber_after_review(
    clusters: Array, section_paths: Array, subclusters: Array, is_merged: Array
) -> Array:
    """Keep the numbers in `subclusters`, so that a second review can cite those of a reviewed report.

    Paths that a merge adds to a cluster take its next unused numbers.
    """
    retained = pd.Series(np.where(is_merged, 0, subclusters))
    numbers = retained.groupby([clusters, section_paths]).transform("max").to_numpy(np.int64, copy=True)
    max_numbers = retained.groupby(clusters).transform("max").to_numpy()
    is_new = numbers == 0
    numbers[is_new] = max_numbers[is_new] + number_subclusters(clusters[is_new], section_paths[is_new])
    return numbers

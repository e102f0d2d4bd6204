"""Dynamic time warping (DTW) of integer sequences, without Spark."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from math import ceil
from typing import NamedTuple, Self

import numpy as np

from caretrail.arrays import Array, get_memory_bytes, map_in_threads
from caretrail.errors import InputError
from caretrail.kernels.dtw import LANE_COUNT, compute_accumulated_costs, fill_distance_rows

_MAX_ROWS_PER_TASK = 128
_MIRROR_MEAN_LENGTH = 8  # up to this mean length, recomputing a distance is faster than copying it


@dataclass(frozen=True)
class TiledSequences:
    """Sequences in the layout of `fill_distance_rows`, in the narrowest dtype that cannot overflow."""

    values: Array
    offsets: Array
    tiled_values: Array
    tiles: Array
    tiled_lengths: Array
    positions: Array
    costs: Array | None

    @classmethod
    def from_values(cls, values: Array, lengths: Array, costs: Array | None = None) -> Self:
        """Tile the concatenated sequences in `values`, which are indices into `costs` if that is given."""
        max_cost = int(values.max()) ** 2 if costs is None else int(costs.max())
        # The optimal path to a cell costs no more than the shortest, which has at most `lengths.max()` steps.
        values = values.astype(np.int32 if max_cost * int(lengths.max()) < 2**31 else np.int64)
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        order = np.argsort(lengths, kind="stable")
        lengths = lengths[order]
        tile_values = []
        tiles = []
        tile_offset = start = 0
        while start < len(order):
            # A wide tile is faster per pair, which justifies up to 25% of padding.
            stop = min(start + LANE_COUNT, int(np.searchsorted(lengths, lengths[start] * 1.25, "left")))
            steps = np.minimum(np.arange(lengths[stop - 1])[:, None], lengths[start:stop] - 1)
            tile_values.append(values[offsets[order[start:stop]] + steps].ravel())
            tiles.append((tile_offset, lengths[start], lengths[stop - 1], stop - start))
            tile_offset += steps.size
            start = stop
        positions = np.argsort(order).astype(np.uint32)
        return cls(values, offsets, np.concatenate(tile_values), np.array(tiles), lengths, positions, costs)

    def fill_rows(self, start: int, out: Array, *, triangular: bool = False) -> None:
        """Write the matrix's rows from `start`. If `triangular`, one of [i, j] and [j, i] may be zero."""
        count = len(self.positions)
        max_positions = self.positions[start:] if triangular else np.full(len(out), count, np.uint32)
        layout = (self.tiled_values, self.tiles, self.tiled_lengths, self.positions)
        fill_distance_rows(self.values, self.offsets[start:], *layout, max_positions, self.costs, out)


def _flatten_sequences(sequences: Sequence[Sequence[int]]) -> tuple[Array, Array]:
    """Validate `sequences`. Return their concatenated values minus the minimum, and their lengths."""
    try:
        lengths = np.array([len(sequence) for sequence in sequences])
        values = np.array(list(chain.from_iterable(sequences)))
    except (TypeError, ValueError):
        raise InputError("DTW requires sequences of integers, such as [[491, 428], [486, 518]].") from None
    if not lengths.all():
        raise InputError(f"Sequence {lengths.argmin()} is empty. DTW requires at least one value in each.")
    is_numeric = values.ndim == 1 and values.dtype.kind in "iuf"
    if not is_numeric or not np.isfinite(values).all() or (values % 1).any():
        raise InputError("DTW requires sequences of integers, but these contain other values.")
    span = int(values.max()) - int(values.min())
    if span**2 * int(lengths.max()) >= 2**63:
        raise InputError(f"The values span {span:,}, so their distances would overflow 64 bits.")
    # Subtract in a 64-bit type: a narrow integer type would overflow, and a narrow float type would round.
    values = values.astype(np.promote_types(values.dtype, f"{values.dtype.kind}8"))
    return (values - values.min()).astype(np.int64), lengths


def _check_matrix_memory(row_count: int, column_count: int, itemsize: int) -> None:
    required_bytes = row_count * column_count * itemsize
    if required_bytes > (memory_bytes := get_memory_bytes()):
        raise InputError(
            f"A {row_count:,} × {column_count:,} matrix needs {required_bytes / 1e9:,.0f} GB, but the memory "
            f"is {memory_bytes / 1e9:,.0f} GB. find_trajectories clusters without a matrix, and can write "
            "one to disk in parts."
        )


def dtw_matrix(sequences: Iterable[Sequence[int]]) -> Array:
    """Compute the DTW distances between all sequences, on all cores.

    The local cost is the squared difference. The distance is the total cost of the optimal warping path,
    with no square root and no normalisation (equations 1 and 2 of Giannoula et al., 2018).

    Parameters
    ----------
    sequences
        n non-empty sequences of integers, whose lengths may differ.

    Returns
    -------
    numpy.ndarray
        Exact distances of shape (n, n): int32 if every possible distance fits, and otherwise int64.

    Examples
    --------
    >>> dtw_matrix([[491, 466, 519, 494, 162, 280, 410, 428, 402], [491, 519, 162, 428]]).tolist()
    [[0, 16174], [16174, 0]]
    """
    sequences = list(sequences)
    count = len(sequences)
    if not count:
        return np.zeros((0, 0), np.int32)
    tiled = TiledSequences.from_values(*_flatten_sequences(sequences))
    _check_matrix_memory(count, count, tiled.values.itemsize)
    matrix = np.empty((count, count), tiled.values.dtype)
    rows_per_task = min(_MAX_ROWS_PER_TASK, ceil(count / 16))
    triangular = len(tiled.values) > _MIRROR_MEAN_LENGTH * count

    def fill_rows(start: int) -> None:
        tiled.fill_rows(start, matrix[start : start + rows_per_task], triangular=triangular)

    def mirror_rows(start: int) -> None:
        rows = matrix[start : start + rows_per_task, start:]
        columns = matrix[start:, start : start + rows_per_task].T
        rows[:] = columns[:] = np.maximum(rows, columns)

    map_in_threads(fill_rows, range(0, count, rows_per_task))
    if triangular:
        map_in_threads(mirror_rows, range(0, count, rows_per_task))
    return matrix


class Warping(NamedTuple):
    """A DTW distance, its path of (index in x, index in y), and the matrix A of accumulated costs."""

    distance: int
    path: list[tuple[int, int]]
    accumulated: Array


def dtw_path(x: Sequence[int], y: Sequence[int]) -> Warping:
    """Find the optimal warping path between two sequences (Figure 4 of Giannoula et al., 2018).

    Parameters
    ----------
    x, y
        Non-empty sequences of integers.

    Returns
    -------
    Warping
        `distance`, `path` and `accumulated`. On a tie, backtracking prefers the diagonal, then a step in `x`.

    Examples
    --------
    >>> warping = dtw_path([410, 414, 428], [410, 428])
    >>> warping.distance, warping.path
    (16, [(0, 0), (1, 0), (2, 1)])
    """
    values, lengths = _flatten_sequences([x, y])
    row, column = lengths.tolist()
    _check_matrix_memory(row, column, 8)
    accumulated = compute_accumulated_costs(values[:row], values[row:])
    path = []
    while row:
        path.append((row - 1, column - 1))
        predecessors = [(row - 1, column - 1), (row - 1, column), (row, column - 1)]
        row, column = min(predecessors, key=accumulated.__getitem__)
    return Warping(int(accumulated[-1, -1]), path[::-1], accumulated[1:, 1:])

"""The multivariate Levenshtein distance, MLD (equation 1 of Oh et al.).

`kernels.levenshtein` defines the terms used here: text, pattern, lane, run and bound.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from caretrail.analyses.subphenotypes.sequences import Sequences
from caretrail.arrays import Array, ArrayDict, get_cpu_count, map_in_threads
from caretrail.execution.executor import Executor
from caretrail.execution.thresholds import Workload
from caretrail.kernels.levenshtein import (
    WORD_BITS,
    fill_edit_distances,
    fill_match_masks,
    fill_sparse_edit_distances,
    find_runs_by_scan,
    find_runs_in_trie,
    mirror_columns,
)

TIE_FACTOR = 1 + 1e-12
"""Multiplies a threshold, so that an equal distance matches despite rounding error."""
_MAX_LANES = 256
_MAX_MASK_BYTES = 8 << 20
_MAX_SHARED_BOUNDS = 50_000_000
_MIN_SPARSE_SYMBOLS = 8192
_STEPS_PER_MATCH = 20  # the cost of setting one mask bit, in steps of the distance kernel
# Within these three limits, a linear scan of the symbols is faster than a search of their trie.
_MIN_SCAN_THRESHOLD = 0.4
_MAX_SCAN_SYMBOLS = 4096
_MAX_SCAN_COSTS = 1000
_Runs = tuple[Array, Array]
"""The number of bounds of each slot, and the concatenated bounds."""


def _count_words(sequences: Sequences) -> int:
    return -(-sequences.symbols.shape[1] // WORD_BITS)


def _build_length_masks(lengths: Array, word_count: int) -> Array:
    bit_counts = (lengths - WORD_BITS * np.arange(word_count)[:, None]).clip(0, WORD_BITS)
    return ((1 << bit_counts) - 1).astype(np.uint32)


@dataclass(frozen=True)
class MldCalculator:
    """Computes int16 distances from `texts` to other sequences. `costs` is from `compute_costs`."""

    texts: Sequences
    costs: Array
    threshold: float

    def split_blocks(self, patterns: Sequences) -> list[slice]:
        """Split `patterns` into blocks of a multiple of 64 lanes, whose match masks are small."""
        lane_bytes = 4 * _count_words(patterns) * len(self.texts.slots)
        size = int(np.clip(_MAX_MASK_BYTES // lane_bytes, 64, _MAX_LANES)) // 64 * 64
        return [slice(start, min(start + size, len(patterns))) for start in range(0, len(patterns), size)]

    def compute_columns(self, patterns: Sequences, block: slice) -> Array:
        """Return the [text, pattern] distances for one block of `patterns`."""
        patterns = patterns.select_patients(block)
        out = np.empty((len(self.texts), len(patterns)), np.int16)
        self._fill_columns(patterns, self._find_runs(patterns.slots), out)
        return out

    def compute_matrix(self) -> Array:
        """Return the distances between all texts, using all cores."""
        texts = self.texts
        out = np.empty((len(texts), len(texts)), np.int16)
        shared_runs = self._find_shared_runs()
        if shared_runs and len(texts.slots) > _MIN_SPARSE_SYMBOLS and self._try_sparse_fill(shared_runs, out):
            return out

        def fill_block(block: slice) -> None:
            if shared_runs:  # They are indexed by the symbols of all texts, so do not renumber those.
                patterns = Sequences(texts.slots, texts.symbols[block])
            else:
                patterns = texts.select_patients(block)
            self._fill_columns(patterns, shared_runs or self._find_runs(patterns.slots), out, block.start)
            mirror_columns(out, block.start, block.stop)

        map_in_threads(fill_block, self.split_blocks(texts))
        return out

    def compute_matrix_in_tasks(self, executor: Executor) -> Array:
        """Return the same as `compute_matrix`, with one task of `executor` per block of columns."""
        tasks = [partial(self._run_block_task, block) for block in self.split_blocks(self.texts)]
        backend = executor.select_backend(Workload.MLD_STEPS, len(self.texts) * self.texts.symbols.size)
        (outputs,) = backend.run_tasks([tasks])
        return np.hstack([arrays["columns"] for arrays in outputs])

    def _run_block_task(self, block: slice) -> ArrayDict:
        return {"columns": self.compute_columns(self.texts, block)}

    def _find_runs(self, slots: Array) -> _Runs:
        limit = (self.threshold * TIE_FACTOR) ** 2
        text_slots = self.texts.slots
        is_large = max(len(text_slots), len(slots)) > _MAX_SCAN_SYMBOLS or self.costs.size > _MAX_SCAN_COSTS
        if is_large or self.threshold < _MIN_SCAN_THRESHOLD:
            return find_runs_in_trie(self.texts.trie, self.costs, self.costs.max(axis=2), limit, slots)
        symbol_costs = [costs[:, levels] for costs, levels in zip(self.costs, text_slots.T, strict=True)]
        return find_runs_by_scan(np.array(symbol_costs, order="C"), limit, slots)

    def _find_shared_runs(self) -> _Runs | None:
        """Return the runs of all symbols, or None if a sample predicts that they would not fit in memory."""
        slots = self.texts.slots
        sample_counts, _ = self._find_runs(slots[:: len(slots) // 32 + 1].copy())
        if sample_counts.mean() * len(slots) >= _MAX_SHARED_BOUNDS:
            return None
        chunks = np.array_split(slots, 4 * get_cpu_count())
        bound_counts, bounds = zip(*map_in_threads(self._find_runs, chunks), strict=True)
        return np.concatenate(bound_counts), np.concatenate(bounds)

    def _fill_columns(self, patterns: Sequences, runs: _Runs, out: Array, start: int = 0) -> None:
        """Fill `out[text, start + pattern]` for the texts from `start` on."""
        bound_counts, bounds = runs
        offsets = np.append(0, np.cumsum(bound_counts))
        word_count = _count_words(patterns)
        masks: Array = np.empty((len(self.texts.slots) + 1, word_count * len(patterns)), np.uint32)
        fill_match_masks(offsets, bounds, patterns.symbols, np.argsort(patterns.symbols, axis=None), masks)
        masks = masks.reshape(len(masks), word_count, -1)
        length_masks = _build_length_masks(patterns.lengths, word_count)
        symbols, lengths = self.texts.symbols[start:], self.texts.lengths[start:]
        fill_edit_distances(masks, length_masks, symbols, lengths, out[start:], start)

    def _try_sparse_fill(self, runs: _Runs, out: Array) -> bool:
        """Fill the square `out`, or return False if setting mask bits would cost more than the distances."""
        texts = self.texts
        bound_counts, bounds = runs
        symbol_counts = texts.symbol_counts
        occurrence_offsets = np.append(0, np.cumsum(symbol_counts))
        run_sizes = occurrence_offsets[bounds[1::2]] - occurrence_offsets[bounds[::2]]
        match_count = np.repeat(symbol_counts, bound_counts // 2) @ run_sizes
        if _STEPS_PER_MATCH * match_count > len(texts) * texts.symbols.size:
            return False
        padding_count = texts.symbols.size - occurrence_offsets[-1]
        order = np.argsort(texts.symbols, axis=None)[padding_count:]
        occurrences = np.column_stack(np.divmod(order, texts.symbols.shape[1])).astype(np.uint32)
        offsets = np.append(0, np.cumsum(bound_counts))
        fill = partial(fill_sparse_edit_distances, offsets, bounds, occurrence_offsets, occurrences)

        def fill_rows(start: int) -> None:
            rows = slice(start, start + _MAX_LANES)
            length_masks = _build_length_masks(texts.lengths[: rows.stop], _count_words(texts))
            fill(length_masks, texts.symbols[rows], texts.lengths[rows], out[rows])

        starts = range(0, len(texts), _MAX_LANES)
        map_in_threads(fill_rows, reversed(starts))
        map_in_threads(lambda start: mirror_columns(out, start, min(start + _MAX_LANES, len(texts))), starts)
        return True

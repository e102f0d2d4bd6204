"""The multivariate Levenshtein distance, by Myers' bit-vector algorithm, with one pair per lane.

    D(i, j) = min(D(i - 1, j) + 1, D(i, j - 1) + 1, D(i - 1, j - 1) + [pattern slot i mismatches text slot j])

A slot is a vector of feature levels, and each distinct slot is a symbol. Two slots match if the sum of their
features' costs is at most `limit`. The algorithm needs only a bit mask, for each symbol of the text, of the
pattern's slots that it matches. It is therefore exact although matching is not transitive.

The symbols that match a slot are stored as *runs* of consecutive symbols: `bounds` holds each run's start and
stop, and those of slot s are `bounds[offsets[s]:offsets[s + 1]]`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from caretrail.arrays import Array
from caretrail.kernels.jit import compile_inline, compile_kernel

SymbolTrie = tuple[Array, Array, Array, Array]
"""A trie of the sorted symbols, by node in preorder: feature, level, first symbol, and end of its subtree."""
WORD_BITS = 32
_uint32: Callable[[int], Any] = np.uint32  # numba widens results to 64 bits, which would halve the SIMD width


@compile_kernel
def _search_trie(
    trie: SymbolTrie,
    costs: Array,
    limit: float,
    slot: Array,
    prefix_costs: Array,
    max_suffix_costs: Array,
    bounds: Array,
) -> int:
    """Write the runs that match `slot` to `bounds`, and return the number of bounds.

    A subtree is pruned if its cost so far exceeds `limit`, and accepted if `max_suffix_costs` cannot make it.
    """
    features, levels, first_symbols, subtree_ends = trie
    node = np.uint32(0)
    count = 0
    while node < len(subtree_ends):
        feature = features[node]
        cost = prefix_costs[feature] + costs[feature, slot[feature], levels[node]]
        if cost + max_suffix_costs[feature + 1] <= limit:
            if count == 0 or bounds[count - 1] != first_symbols[node]:
                bounds[count] = first_symbols[node]
                count += 2
            bounds[count - 1] = first_symbols[subtree_ends[node]]
        elif cost <= limit:
            prefix_costs[feature + 1] = cost
            node = np.uint32(node + 1)
            continue
        node = np.uint32(subtree_ends[node])
    return count


@compile_kernel
def find_runs_in_trie(
    trie: SymbolTrie, costs: Array, max_costs: Array, limit: float, slots: Array
) -> tuple[Array, Array]:
    """Return the number of bounds for each of the [slot, feature] `slots`, and the concatenated `bounds`.

    `costs` is [feature, level, level], and `max_costs` is its maximum over the last axis.
    """
    symbol_count = trie[2][-1]
    prefix_costs = np.zeros(len(costs) + 1)
    max_suffix_costs = np.zeros(len(costs) + 1)
    bounds = np.empty(symbol_count + 2, np.uint32)
    counts = np.zeros(len(slots), np.int64)
    cursor = 0
    for index, slot in enumerate(slots):
        if len(bounds) < cursor + symbol_count + 2:
            bounds = np.concatenate((bounds, bounds))
        for feature in range(len(slot) - 1, -1, -1):
            max_suffix_costs[feature] = max_suffix_costs[feature + 1] + max_costs[feature, slot[feature]]
        counts[index] = _search_trie(
            trie, costs, limit, slot, prefix_costs, max_suffix_costs, bounds[cursor:]
        )
        cursor += counts[index]
    return counts, bounds[:cursor]


@compile_kernel
def find_runs_by_scan(costs: Array, limit: float, slots: Array) -> tuple[Array, Array]:
    """Do as `find_runs_in_trie` by a linear scan, which is faster when few subtrees can be pruned.

    `costs` is [feature, level, symbol]. A slot reuses the sums of the prefix shared with the previous slot.
    """
    feature_count, _, symbol_count = costs.shape
    prefix_costs = np.zeros((feature_count + 1, symbol_count))
    counts = np.zeros(len(slots), np.int64)
    bounds = np.empty(len(slots) * (symbol_count + 1) + 1, np.uint32)
    cursor = 0
    for index in range(len(slots)):
        shared = 0
        while index and shared < feature_count and slots[index, shared] == slots[index - 1, shared]:
            shared += 1
        for feature in range(shared, feature_count):
            previous, current = prefix_costs[feature], prefix_costs[feature + 1]
            feature_costs = costs[feature, slots[index, feature]]
            for symbol in range(symbol_count):
                current[symbol] = previous[symbol] + feature_costs[symbol]
        first_bound = cursor
        in_run = False
        for symbol in range(symbol_count):  # branchless: the cursor advances only where a run starts or stops
            is_match = prefix_costs[feature_count, symbol] <= limit
            bounds[np.uint64(cursor)] = symbol
            cursor += is_match != in_run
            in_run = is_match
        bounds[cursor] = symbol_count
        cursor += in_run
        counts[index] = cursor - first_bound
    return counts, bounds[:cursor].copy()


@compile_kernel
def fill_match_masks(offsets: Array, bounds: Array, patterns: Array, order: Array, masks: Array) -> None:
    """Set `masks[symbol, word × lane_count + lane]` to the bits of the lane's slots that match the symbol.

    `patterns` is [lane, slot] indices into `offsets`, padded with -1, and `order` is its flattened argsort.
    If the runs are long, a bit is toggled only at the bounds of each, and a prefix XOR fills the runs.
    """
    lane_count, length = patterns.shape
    flat_patterns = patterns.ravel()
    bits = np.zeros(masks.shape[1], np.uint32)  # the slots at which the current symbol occurs
    nonzero_columns = np.empty(masks.shape[1], np.uint32)
    saved_writes = 0  # by the prefix XOR, in a sample of every 64th slot
    for symbol in flat_patterns[::64]:
        for run in range(offsets[max(symbol, 0)], offsets[symbol + 1], 2):
            saved_writes += int(bounds[run + 1]) - int(bounds[run]) - 2
    use_prefix_xor = 64 * 16 * saved_writes > masks.size
    masks[:] = 0
    cursor = 0
    while cursor < len(order):
        symbol = flat_patterns[order[cursor]]
        nonzero_count = 0
        while cursor < len(order) and flat_patterns[order[cursor]] == symbol:
            lane, slot = order[cursor] // length, order[cursor] % length
            column = slot // WORD_BITS * lane_count + lane
            if bits[column] == 0:
                nonzero_columns[nonzero_count] = column
                nonzero_count += 1
            bits[column] |= 1 << slot % WORD_BITS
            cursor += 1
        for run in range(offsets[max(symbol, 0)], offsets[symbol + 1], 2):
            start, stop = int(bounds[run]), int(bounds[run + 1])
            for row in range(start, stop + use_prefix_xor, stop - start if use_prefix_xor else 1):
                if 16 * nonzero_count > len(bits):
                    for column in range(len(bits)):
                        masks[row, column] ^= bits[column]
                else:
                    for index in range(nonzero_count):
                        masks[row, nonzero_columns[index]] ^= bits[nonzero_columns[index]]
        for index in range(nonzero_count):
            bits[nonzero_columns[index]] = 0
    if use_prefix_xor:
        for row in range(1, len(masks)):
            previous, current = masks[row - 1], masks[row]
            for column in range(len(current)):
                current[column] ^= previous[column]


@compile_inline
def _advance_word(matches: int, vp: int, vn: int, not_hp_in: int, hn_in: int) -> tuple[int, int, int, int]:
    """Advance one word of D by one column. Return its `vp` and `vn`, and the carries into the next word.

    `vp` and `vn` mark vertical differences of +1 and -1, `hp` and `hn` horizontal ones, and `d0` diagonal
    differences of 0. `hp` is stored complemented, so that the carry into the first word is 0.
    """
    matches = _uint32(matches | _uint32(hn_in))
    d0 = _uint32(_uint32(_uint32(_uint32(matches & vp) + vp) ^ vp) | _uint32(matches | vn))
    not_hp = _uint32(_uint32(d0 | vp) & _uint32(~vn))
    hn = _uint32(vp & d0)
    shifted_not_hp = _uint32(_uint32(not_hp + not_hp) | _uint32(not_hp_in))
    shifted_hn = _uint32(_uint32(hn + hn) | _uint32(hn_in))
    vp = _uint32(shifted_hn | _uint32(shifted_not_hp & _uint32(~d0)))
    vn = _uint32(d0 & _uint32(~shifted_not_hp))
    return vp, vn, _uint32(not_hp >> 31 & 1), _uint32(hn >> 31 & 1)


@compile_inline
def _count_bits(word: int) -> int:
    word = _uint32(word - (_uint32(word) >> 1 & 0x55555555))
    word = _uint32((word & 0x33333333) + (word >> 2 & 0x33333333))
    return _uint32((_uint32(word + (word >> 4)) & 0x0F0F0F0F) * 0x01010101) >> 24


@compile_kernel
def fill_edit_distances(
    masks: Array, length_masks: Array, texts: Array, lengths: Array, out: Array, first_column: int
) -> None:
    """Set `out[text, first_column + lane]` to the distance between each text and each lane's pattern.

    `masks` is [symbol, word, lane]. `length_masks` is [word, lane], the bits within each pattern's length.
    `texts` is [text, slot] symbols, with the given `lengths`.
    """
    word_count, lane_count = length_masks.shape
    vp = np.empty((word_count, lane_count), np.uint32)
    vn = np.empty((word_count, lane_count), np.uint32)
    not_hp, hn = np.empty(lane_count, np.uint32), np.empty(lane_count, np.uint32)  # carries between words
    for text in range(len(texts)):
        for word in range(word_count):
            for lane in range(lane_count):  # a slice assignment would not be vectorised
                vp[word, lane], vn[word, lane] = 0xFFFFFFFF, 0
        unrolled_length = lengths[text] // 3 * 3 if word_count == 1 else 0
        for slot in range(0, unrolled_length, 3):  # unrolled, so that a lane's state stays in registers
            first = _uint32(texts[text, slot])
            second = _uint32(texts[text, slot + 1])
            third = _uint32(texts[text, slot + 2])
            for lane in range(lane_count):
                plus, minus, _, _ = _advance_word(masks[first, 0, lane], vp[0, lane], vn[0, lane], 0, 0)
                plus, minus, _, _ = _advance_word(masks[second, 0, lane], plus, minus, 0, 0)
                vp[0, lane], vn[0, lane], _, _ = _advance_word(masks[third, 0, lane], plus, minus, 0, 0)
        for slot in range(unrolled_length, lengths[text]):
            symbol = _uint32(texts[text, slot])
            for lane in range(lane_count):
                vp[0, lane], vn[0, lane], not_hp[lane], hn[lane] = _advance_word(
                    masks[symbol, 0, lane], vp[0, lane], vn[0, lane], 0, 0
                )
            for word in range(1, word_count):
                for lane in range(lane_count):
                    vp[word, lane], vn[word, lane], not_hp[lane], hn[lane] = _advance_word(
                        masks[symbol, word, lane], vp[word, lane], vn[word, lane], not_hp[lane], hn[lane]
                    )
        # The distance is D(0, length) = length plus the vertical differences of the last column.
        length = lengths[text]
        for word in range(word_count):
            for lane in range(lane_count):
                column = _uint32(first_column) + np.uint64(lane)
                length_mask = length_masks[word, lane]
                change = _count_bits(vp[word, lane] & length_mask) - _count_bits(vn[word, lane] & length_mask)
                out[text, column] = (out[text, column] if word else length) + change


@compile_kernel
def fill_sparse_edit_distances(
    offsets: Array,
    bounds: Array,
    occurrence_offsets: Array,
    occurrences: Array,
    length_masks: Array,
    texts: Array,
    lengths: Array,
    out: Array,
) -> None:
    """Do as `fill_edit_distances` when few slots match, so that masks by symbol would be large and sparse.

    The masks are built for one text at a time, by slot. The patterns have the symbols from a to b at
    `occurrences[occurrence_offsets[a]:occurrence_offsets[b]]`, whose rows are (lane, slot). Lanes beyond
    those of `length_masks` are skipped.
    """
    masks = np.zeros((texts.shape[1], length_masks.shape[0], length_masks.shape[1]), np.uint32)
    slot_indices = np.arange(texts.shape[1]).astype(texts.dtype).reshape(1, -1)
    for text in range(len(texts)):
        for is_setting in (True, False):  # the second pass clears the words that the first one set
            for slot in range(lengths[text]):
                symbol = texts[text, slot]
                for run in range(offsets[symbol], offsets[symbol + 1], 2):
                    for index in range(occurrence_offsets[bounds[run]], occurrence_offsets[bounds[run + 1]]):
                        lane, bit = occurrences[index, 0], occurrences[index, 1]
                        if lane < length_masks.shape[1]:
                            mask = masks[slot, bit // WORD_BITS, lane]
                            masks[slot, bit // WORD_BITS, lane] = (mask | 1 << bit % WORD_BITS) * is_setting
            if is_setting:
                out_row = out[text : text + 1]
                fill_edit_distances(masks, length_masks, slot_indices, lengths[text : text + 1], out_row, 0)


@compile_kernel
def mirror_columns(matrix: Array, start: int, stop: int) -> None:
    """Set `matrix[start:stop, stop:]` to `matrix[stop:, start:stop].T`, in tiles that fit the CPU cache."""
    for tile in range(stop, len(matrix), 64):
        for row in range(start, stop):
            for column in range(np.uint32(tile), np.uint32(min(tile + 64, len(matrix)))):
                matrix[row, column] = matrix[column, row]

import numpy as np
import pytest

from caretrail.stats.factorize import factorize_rows


@pytest.mark.parametrize("sort", [False, True])
@pytest.mark.parametrize(
    ("column_count", "level_count"), [(3, 2), (4, 200), (150, 3)], ids=["dense", "sparse", "over_64_bits"]
)
def test_rows_are_numbered_in_sorted_or_appearance_order(column_count, level_count, sort):
    rng = np.random.default_rng(0)
    rows = rng.integers(0, level_count, (60, column_count), np.uint8)[rng.integers(0, 60, 200)]
    row_tuples = list(map(tuple, rows.tolist()))
    expected = sorted(set(row_tuples)) if sort else list(dict.fromkeys(row_tuples))
    inverse_index, first_rows = factorize_rows(rows.T, len(rows), sort=sort)
    assert inverse_index.tolist() == [expected.index(row) for row in row_tuples]
    assert first_rows.tolist() == [row_tuples.index(row) for row in expected]


@pytest.mark.parametrize("sort", [False, True])
def test_empty_tables_are_supported(sort):
    assert [array.tolist() for array in factorize_rows([np.zeros(0, int)], 0, sort=sort)] == [[], []]
    assert [array.tolist() for array in factorize_rows([], 3, sort=sort)] == [[0, 0, 0], [0]]

import numpy as np
import pandas as pd
import pytest

from caretrail.analyses.tracking.comparison.imputation import CopyMeanImputer


def impute_rows(rows, **options):
    values = np.array(rows, float)
    return CopyMeanImputer(np.isnan(values)).impute_values(values, **options)


@pytest.mark.parametrize(
    ("name", "is_bounded"), [("expected_copyMean", True), ("expected_copyMean_unbounded", False)]
)
def test_imputation_equals_r_longitudinal_data(shared_data, name, is_bounded):
    rows = pd.read_csv(shared_data / "copymean_reference" / "input.csv", index_col=0)
    expected = pd.read_csv(shared_data / "copymean_reference" / f"{name}.csv", index_col=0)
    np.testing.assert_allclose(impute_rows(rows, is_bounded=is_bounded), expected, rtol=1e-10)


def test_imputed_values_are_clipped_and_empty_row_stays_missing():
    rows = [[1, 2, 6, 4, 9], [None] * 5, [3, 4, 8, 6, 11], [None, 3, None, 8, None]]
    np.testing.assert_array_equal(impute_rows(rows), np.array([*rows[:3], [2, 3, 8, 8, 11]], float))


def test_mean_of_unobserved_time_is_interpolated():
    assert impute_rows([[1, None, 5, None], [3, None, 3, None]]).tolist() == [[1, 3, 5, 5], [3, 3, 3, 3]]

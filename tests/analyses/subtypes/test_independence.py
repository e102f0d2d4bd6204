"""The permutation test of the columns' independence, and its verdict."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import mutual_info_score

from caretrail import InputError, find_subtypes
from caretrail.analyses.subtypes.independence import compute_pairwise_information, compute_total_correlation
from tests.null_data import NULL_COLUMNS, draw_planted_columns
from tests.reference import null_statistics as naive


def run_subtypes(table, **settings):
    return find_subtypes(table, **{"columns": list(table), "quiet": True} | settings)


def test_statistics_match_the_reference_scipy_and_scikit_learn():
    rng = np.random.default_rng(0)
    columns = np.array([rng.integers(0, level_count, 300) for level_count in (2, 3, 1, 4)])
    pairwise = compute_pairwise_information(columns)
    assert pairwise == pytest.approx(naive.compute_pairwise_information(columns.tolist()))
    assert pairwise * np.log(2) == pytest.approx(
        sum(mutual_info_score(*pair) for pair in combinations(columns, 2))
    )
    total = compute_total_correlation(columns)
    assert total == pytest.approx(naive.compute_total_correlation(columns.tolist()))
    g_test = stats.chi2_contingency(stats.contingency.crosstab(*columns).count, lambda_="log-likelihood")
    assert 2 * 300 * total * np.log(2) == pytest.approx(g_test.statistic)


@pytest.mark.parametrize("kind", NULL_COLUMNS)
def test_independent_columns_have_no_structure(kind):
    for seed in range(3):
        table = NULL_COLUMNS[kind](np.random.default_rng(seed), 200)
        assert run_subtypes(table).summary().startswith("Subtypes: no structure.")


def test_planted_classes_have_structure_in_summary_and_report(tmp_path, visit):
    result = run_subtypes(draw_planted_columns(np.random.default_rng(0), 300), out=tmp_path)
    verdict = result.summary().splitlines()[0]
    assert verdict.startswith("Subtypes: structure.")
    assert visit(tmp_path).inner_text("#findings li") == verdict.replace("Subtypes:", "The subtypes have")


def test_each_statistic_detects_a_dependence_that_the_other_misses():
    rng = np.random.default_rng(0)
    parity = pd.DataFrame(rng.integers(0, 2, (200, 2)), columns=["a", "b"])
    parity["c"] = parity["a"] ^ parity["b"]
    wide = draw_planted_columns(rng, 100, column_count=40)
    for table, expected in ((parity, "total correlation"), (wide, "pairwise information")):
        result = run_subtypes(table)
        assert result.subtype_null.query("verdict == 'structure'")["statistic"].tolist() == [expected]
        assert result.summary().startswith("Subtypes: structure.")


def test_sample_is_seeded_and_independent_of_row_and_column_order():
    table = draw_planted_columns(np.random.default_rng(0), 6000)
    expected = run_subtypes(table, null_runs=10).subtype_null
    assert expected["patients"].tolist() == [25_000 // 6] * 2
    reordered = table.sample(frac=1, random_state=0).iloc[:, ::-1]
    assert run_subtypes(reordered, null_runs=10).subtype_null.equals(expected)
    reseeded = run_subtypes(table, null_runs=10, null_seed=1).subtype_null
    assert reseeded["observed"][0] != expected["observed"][0]


def test_parkinson_table_has_structure_until_permuted(shared_data):
    leaves = pd.read_csv(shared_data / "parkinson_table3" / "table3.csv")
    parkinson = leaves.loc[leaves.index.repeat(leaves.pop("patients"))]
    assert run_subtypes(parkinson).summary().startswith("Subtypes: structure.")
    rng = np.random.default_rng(0)
    permuted = pd.DataFrame({name: rng.permutation(column.to_numpy()) for name, column in parkinson.items()})
    assert run_subtypes(permuted).summary().startswith("Subtypes: no structure.")


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"a": [0, 1] * 50}, "not tested"),
        ({"a": [0, 1] * 9, "b": [0, 1] * 9}, "not tested"),
        ({"a": [0, 1, 2] * 50, "b": 1}, "no structure"),
    ],
)
def test_degenerate_tables_are_untested_or_have_no_structure(columns, expected):
    assert run_subtypes(pd.DataFrame(columns)).summary().startswith(f"Subtypes: {expected}.")


def test_zero_null_runs_omits_only_the_null_table_and_one_run_is_rejected():
    table = draw_planted_columns(np.random.default_rng(0), 100)
    tested = run_subtypes(table)
    untested = run_subtypes(table, null_runs=0)
    assert set(tested.tables) - set(untested.tables) == {"subtype_null"}
    assert untested.summary().splitlines() == tested.summary().splitlines()[1:]
    with pytest.raises(InputError, match=r"null_runs .* is 1\..* 2 or more"):
        run_subtypes(table, null_runs=1)

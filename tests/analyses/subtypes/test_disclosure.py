"""What a reader can deduce from the report of the subtypes analysis."""

import re
import zipfile
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import Bounds, LinearConstraint, milp

from caretrail import check
from tests.disclosure import assert_no_small_count_is_determined, list_possible_counts
from tests.patients import draw_patients, run_subtype_analysis
from tests.registries import read_directory_files

MIN_COUNT = 8


def run_on_cells(cell_counts, **settings):
    """Analyse a contingency table, whose axes are the columns p, q and r, with levels v0, v1 and so on."""
    cell_counts = np.asarray(cell_counts)
    cells = np.array(list(np.ndindex(cell_counts.shape)))
    columns = list("pqr"[: cell_counts.ndim])
    patients = pd.DataFrame(cells.repeat(cell_counts.ravel(), axis=0), columns=columns).map("v{}".format)
    return run_subtype_analysis(patients, **{"columns": columns, "null_runs": 0} | settings)


def save_report(result, directory):
    result.save(directory)
    return read_directory_files(directory / "report")


def compute_bounds(cell):
    counts = list_possible_counts(cell, MIN_COUNT)
    return counts[0], counts[-1]


def match_cells(description, shape):
    """Return the mask of the cells with the levels in `description`, and the number of columns it spans."""
    levels = np.indices(shape).reshape(len(shape), -1)
    mask = np.ones(levels.shape[1], bool)
    depth = 0
    for column, level in re.findall(r"([pqr]): v(\d)", description):
        depth = "pqr".index(column) + 1
        mask &= levels[depth - 1] == int(level)
    return mask, depth


def iter_constraints(report, shape):
    """Yield (cell mask, lower, upper) for a reader who knows the rule, the settings and every level."""
    is_merged = report.settings["merge_rare"]
    min_size = report.settings["rare"] if is_merged else MIN_COUNT
    *listed, pool = report.tables["subtypes"]
    is_pooled = np.ones(np.prod(shape), bool)
    subtypes = []
    for row in sorted(listed, key=lambda row: -match_cells(row["description"], shape)[1]):
        mask, depth = match_cells(row["description"], shape)
        mask &= is_pooled
        is_pooled = is_pooled & ~mask
        subtypes.append((mask, depth, int(row["patients"])))
        lower, upper = compute_bounds(row["patients"])
        yield mask, max(lower, min_size if depth else 0), upper
    yield is_pooled, *compute_bounds(pool["patients"])
    # Each child of a merged subtype is rare, and so is each pooled cell.
    for mask, depth, _ in [*subtypes, (is_pooled, len(shape) - 1, 0)]:
        if depth < len(shape):
            child_index = np.arange(len(mask)) // np.prod(shape[depth + 1 :], dtype=int)
            yield from ((mask & (child_index == child), 0, min_size - 1) for child in set(child_index[mask]))

    total = sum(size for _, _, size in subtypes) + int(pool["patients"].replace(f"<{MIN_COUNT}", "0"))
    for name in [*"pqr"[: len(shape)], "p × q"]:
        rows = report.tables["roll_ups"].filter_rows(by=name)
        group_sizes = {row["group"]: int(row["patients"]) for row in rows}
        groups = [f"{name}: v{level}" for level in range(shape["pqr".find(name)])]
        if "×" in name:
            groups = [f"p: v{first}, q: v{second}" for first, second in product(*map(range, shape[:2]))]
        is_unnamed = np.zeros_like(is_pooled)
        for group in groups:
            remainder_mask, group_depth = match_cells(group, shape)
            remainder = group_size = group_sizes.get(group.removeprefix(f"{name}: "), 0)
            if not group_size:
                is_unnamed |= remainder_mask
            for mask, depth, size in subtypes:
                if depth >= group_depth and remainder_mask[mask].all():
                    remainder_mask &= ~mask
                    remainder -= size
            if not is_merged or group_size != total:  # otherwise it may have been clipped to `total`
                yield remainder_mask, *compute_bounds(str(remainder or f"<{MIN_COUNT}"))
        unnamed_size = group_sizes.get(f"any with under {MIN_COUNT} patients", f"<{MIN_COUNT}")
        if not is_merged or unnamed_size != total:
            yield is_unnamed, *compute_bounds(str(unnamed_size))


def list_determined_cells(cell_counts, **settings):
    """Return the cells of 1 to 4 patients that have the same count in every table with this report."""
    cell_counts = np.asarray(cell_counts)
    report = run_on_cells(cell_counts, roll_up="p,q", **settings).build_report()
    masks, lower, upper = map(np.array, zip(*iter_constraints(report, cell_counts.shape), strict=True))
    exact = cell_counts.ravel()
    assert ((lower <= masks @ exact) & (masks @ exact <= upper)).all()
    options = {"constraints": LinearConstraint(masks, lower, upper), "integrality": 1, "bounds": Bounds(0)}
    objectives = np.eye(len(exact))
    return [
        index
        for index in np.flatnonzero((exact >= 1) & (exact <= 4))
        if all(round(milp(sign * objectives[index], **options).x[index]) == exact[index] for sign in (1, -1))
    ]


@pytest.mark.slow
@pytest.mark.parametrize("merge_rare", [False, True])
@pytest.mark.parametrize("shape", [(2, 2), (3, 3), (2, 2, 2), (3, 2, 3)])
def test_subtypes_roll_ups_and_totals_together_determine_no_small_cell(shape, merge_rare):
    rng = np.random.default_rng(0)
    for mean_count in np.repeat([4, 8, 14], 2):
        cell_counts = rng.geometric(1 / mean_count, shape) - 1
        cell_counts.flat[0] = rng.integers(1, 5)
        assert list_determined_cells(cell_counts, merge_rare=merge_rare) == [], cell_counts


def test_pool_of_nearly_listed_subtypes_can_determine_a_cell():
    """This is the documented limit: rows of at least 8 and 13, and a column of at most 7, leave one table."""
    assert list_determined_cells([[1, 7], [6, 7]]) == [0]


def test_merge_threshold_within_a_rounding_interval_can_determine_a_cell():
    """This is the documented limit: with rare=10, a rare group that is released as 10 has 8 or 9 patients."""
    cell_counts = [[1, 2, 14], [56, 16, 7], [22, 8, 1]]
    assert list_determined_cells(cell_counts, merge_rare=True, rare=10) == [8]
    assert list_determined_cells(cell_counts, merge_rare=True, rare=13) == []


def test_totals_do_not_determine_a_redacted_roll_up(tmp_path):
    """Exact, the total of 94 less the groups of 20, 30 and 40 would leave 4 for the last level."""
    reports = [save_report(run_on_cells([[20], [30], [40], [count]]), tmp_path) for count in (4, 0, 7)]
    assert all(report == reports[0] for report in reports)


@pytest.mark.parametrize(
    ("cell_counts", "equivalent_counts"),
    [
        pytest.param(
            [[20, 30], [40, 1], [0, 17]], [[20, 30], [40, 0], [1, 17]], id="pooled patient's levels"
        ),
        pytest.param([[42, 8], [12, 38]], [[38, 12], [8, 42]], id="rank, rare flag and geometry"),
        pytest.param([[30, 1, 1], [1, 20, 1]], [[30, 0, 0], [0, 20, 4]], id="pooled subtypes, silhouette"),
        pytest.param([[0, 30], [0, 20]], [[2, 30], [0, 20]], id="colour after a rare level"),
        pytest.param([[9, 0], [0, 9]], [[12, 0], [0, 12]], id="presence of a verdict"),
    ],
)
def test_tables_within_the_same_intervals_give_identical_files(cell_counts, equivalent_counts, tmp_path):
    results = [run_on_cells(counts, null_runs=200) for counts in (cell_counts, equivalent_counts)]
    assert save_report(results[0], tmp_path) == save_report(results[1], tmp_path)
    assert results[0].summary() == results[1].summary()


def test_merged_subtype_is_listed_only_if_rare_is_at_least_min_count():
    def list_descriptions(rare):
        result = run_on_cells([[4, 4], [20, 30]], merge_rare=True, rare=rare)
        return [row["description"] for row in result.build_report().tables["subtypes"]]

    assert "p: v0, rare in the rest" in list_descriptions(MIN_COUNT)
    assert list_descriptions(5) == ["p: v1, q: v1", "p: v1, q: v0", "All other subtypes, pooled"]


@pytest.mark.parametrize("merge_rare", [False, True])
@pytest.mark.parametrize(("small_count", "min_count"), [(5, 8), (11, 13)])
@pytest.mark.parametrize("patient_count", [3, 12, 60, 600])
def test_saved_counts_are_rounded_or_redacted(patient_count, small_count, min_count, merge_rare, tmp_path):
    patients = draw_patients(patient_count + small_count, patient_count)
    patients.loc[2::13, "site"] = None
    settings = {"symptoms": "tremor,rigidity", "roll_up": "sex,symptoms", "describe": "age", "null_runs": 2}
    run_subtype_analysis(patients, small_count=small_count, merge_rare=merge_rare, out=tmp_path, **settings)
    assert_no_small_count_is_determined(tmp_path / "report", min_count)


def test_small_count_of_one_gives_exact_counts(tmp_path):
    result = run_subtype_analysis(draw_patients(0, 150), roll_up="sex,symptoms", small_count=1, out=tmp_path)
    subtypes = pd.read_csv(tmp_path / "report" / "subtypes.csv")
    for column in ("subtype", "description", "rare", "patients"):
        assert subtypes[column].tolist() == result.subtypes[column].tolist()
    roll_ups = pd.read_csv(tmp_path / "report" / "roll_ups.csv").query("patients > 0")
    for column in ("by", "group", "patients"):
        assert roll_ups[column].tolist() == result.roll_ups[column].tolist()


@pytest.mark.parametrize("merge_rare", [False, True])
def test_rare_level_and_patient_ids_are_in_no_file(merge_rare, tmp_path):
    patients = draw_patients(0, 400)
    patients.loc[:6, "site"] = "seen by Dr Example"
    result = run_subtype_analysis(patients, roll_up="site,sex", merge_rare=merge_rare, null_runs=0)
    contents = [*save_report(result, tmp_path).values(), result.summary().encode()]
    with zipfile.ZipFile(tmp_path / "report" / "tables.xlsx") as workbook:
        contents += map(workbook.read, workbook.namelist())
    assert not any(re.search(rb"P\d{6}|Dr Example", content) for content in contents)


def test_check_rounds_counts_and_names_no_rare_level():
    patients = pd.DataFrame(
        {"site": ["arm"] * 41 + ["leg"] * 22 + ["seen by Dr Example"] * 7 + [""] * 3, "sex": "f"}
    )
    output = repr(check(patients, analysis="subtypes", columns="site,sex", quiet=True))
    assert "site (text): arm, leg\n" in output
    assert "<8  Patients with a missing value" in output
    assert "60 patients in 2 subtypes, and <8 in" in output


def test_statistics_do_not_count_the_one_patient_with_another_value():
    patients = pd.DataFrame(
        {"site": ["arm"] * 11 + ["leg"] * 20, "relapses": [0] * 10 + [1] + [0, 1, 2, 3] * 5}
    )
    report = run_subtype_analysis(patients, columns="site", describe="relapses", null_runs=0).build_report()
    assert {row["subtype"] for row in report.tables["statistics"]} == {"", "R1"}


def test_statistics_of_a_binary_column_are_omitted():
    patients = draw_patients(0, 60).assign(died=[1] + [0] * 59)
    report = run_subtype_analysis(patients, describe="age,died", null_runs=0).build_report()
    assert {row["column"] for row in report.tables["statistics"]} == {"age"}

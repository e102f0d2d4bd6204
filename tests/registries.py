"""Generators of diagnosis registries, and helpers that inspect and compare results."""

from pathlib import Path

import numpy as np
import pandas as pd

from caretrail.codes.parsing import CodeColumn, normalize_codes

ROOT = Path(__file__).parent.parent
DAY = np.timedelta64(1, "D")
ICD9 = "428 410 414 427 401 250 038 486 491 518 188 185 584 599 008 366 550 820".split()
ICD10 = "I50 I21 I25 I48 I10 E11 A41 J18 J44 J96 C67 C61 N17 N39 A09 H25 K40 S72".split()


def draw_registry(seed, patient_count, codes=ICD9):
    """Draw events with skewed prevalence, repeated codes and same-day codes.

    A fifth of the patients also have `codes[-2]`, usually followed by `codes[-1]`.
    """
    rng = np.random.default_rng(seed)
    weights = 1 / np.arange(1.5, len(codes) + 1)
    rows = []
    for number in range(patient_count):
        diagnosis_count = rng.integers(1, 9)
        visits = rng.integers(0, 12, diagnosis_count)
        patient_codes = rng.choice(codes, diagnosis_count, p=weights / weights.sum())
        diagnoses = list(zip(visits, patient_codes, strict=True))
        if rng.random() < 0.2:
            diagnoses += [(rng.integers(0, 6), codes[-2]), (rng.integers(4, 12), codes[-1])]
        sex = "MF"[rng.integers(2)]
        rows += [
            (f"pt{number:05}", np.datetime64("2010-01-13") + 97 * int(visit) * DAY, code, sex)
            for visit, code in diagnoses
        ]
    events = pd.DataFrame(rows, columns=["patient_id", "date", "code", "sex"])
    return events.assign(date=events["date"].dt.strftime("%Y-%m-%d"), code=events["code"].map(str))


def build_registry(*groups):
    """Build events from (patient_count, history) pairs, such as (3, "250 410+428").

    Spaces separate visits, which are 100 days apart, and + separates the codes of one visit.
    """
    rows = []
    for group_index, (patient_count, history) in enumerate(groups):
        diagnoses = []
        for visit_index, visit in enumerate(history.split()):
            date = str(np.datetime64("2010-01-01") + 100 * visit_index * DAY)
            diagnoses += [(date, code) for code in visit.split("+")]
        for number in range(patient_count):
            rows += [(f"pt{group_index}-{number}", date, code) for date, code in diagnoses]
    return pd.DataFrame(rows, columns=["patient_id", "date", "code"])


def assert_same_tables(actual, expected, exclude=()):
    assert set(actual.tables) == set(expected.tables)
    for name in set(actual.tables) - set(exclude):
        pd.testing.assert_frame_equal(actual.tables[name], expected.tables[name], check_exact=True, obj=name)


def read_directory_files(directory):
    """Return the bytes of each file under `directory`, by relative path."""
    files = filter(Path.is_file, directory.rglob("*"))
    return {str(path.relative_to(directory)): path.read_bytes() for path in files}


def get_exclusion_counts(result, unit="diagnoses"):
    """Return the number of `unit` that each step of the cohort flow excludes, omitting zeros."""
    key = f"{unit}_left_out"
    return {step["step"]: step[key] for step in result.run["cohort_flow"] if step[key]}


def build_code_column(values, is_text=False):
    """Build the summary of a code column that has one row for each of `values`."""
    return CodeColumn(
        dict.fromkeys(values, 1), normalize_codes({value: value for value in values}), {}, is_text, repr
    )

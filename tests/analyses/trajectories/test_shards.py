"""The search for common trajectories, without Spark, against a reference that compares all patient pairs."""

from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from caretrail.analyses.trajectories.cohort.vectors import GapLimits
from caretrail.analyses.trajectories.mining.matching import assign_shards
from caretrail.analyses.trajectories.mining.shards import SearchPlan, route_histories, search_shard_or_raise
from tests.reference import trajectories as reference

HISTORIES = st.dictionaries(st.integers(0, 5), st.integers(0, 5), min_size=1)


def count_steps(cohort):
    code_count = max(map(max, cohort)) + 1
    step_counts = np.zeros((1, code_count, code_count), int)
    for history in cohort:
        codes, days = np.array(list(history.items())).T
        step_counts[0][np.ix_(codes, codes)] += days[:, None] < days
    return step_counts


def encode_histories(cohort):
    entries = [sorted((day, code) for code, day in history.items()) for history in cohort]
    days, codes = np.concatenate(entries).T
    return {
        "offsets": np.cumsum([0, *map(len, entries)]),
        "codes": codes.astype(np.int16),
        "days": days.astype(np.int32),
        "strata": np.zeros(len(cohort), np.int16),
    }


def mine_cohort(cohort, cutoffs, max_work=10**9):
    """Mine histories, each {code: day}, over 3 shards. Return {codes: (support, mean gaps)}."""
    max_length = max(cutoffs)
    min_support = [0, 0, *cutoffs.values()]
    step_counts = count_steps(cohort)
    first_steps, shards = assign_shards(step_counts, min_support, 3)
    plan = SearchPlan(
        step_counts.shape, first_steps, shards, np.array(min_support), 10**6, max_work, GapLimits()
    )
    fragments = defaultdict(list)
    for partition in filter(None, (cohort[::2], cohort[1::2])):
        for shard, fragment in route_histories(encode_histories(partition), plan):
            fragments[shard].append(fragment)
    trajectories = {}
    for shard in fragments:
        for support, *cells in search_shard_or_raise(shard, fragments[shard], plan).data["rows"].tolist():
            codes = tuple(code for code in cells[:max_length] if code >= 0)
            day_sums = cells[max_length : max_length + len(codes)]
            assert codes not in trajectories
            trajectories[codes] = (support, (np.diff(day_sums) / support).tolist())
    return trajectories


@given(st.lists(HISTORIES, min_size=1, max_size=25), st.lists(st.integers(2, 4), min_size=1, max_size=5))
@pytest.mark.slow
def test_search_equals_reference_for_any_cutoffs(cohort, min_support):
    cutoffs = dict(enumerate(min_support, 2))
    assert mine_cohort(cohort, cutoffs) == reference.find_common_trajectories(cohort, cutoffs)


@pytest.mark.parametrize(("code_count", "prevalence"), [(7, 0.9), (9, 0.75), (14, 0.6), (90, 0.07)])
@pytest.mark.slow
def test_search_equals_reference_when_witness_pairs_are_rare(code_count, prevalence):
    """Dense histories make the search split its groups, and 90 codes exceed the width of its bit masks."""
    rng = np.random.default_rng(code_count)

    def draw_history():
        return {
            code: int(code + rng.integers(5))
            for code in range(code_count)
            if rng.random() < prevalence or code == code_count - 1
        }

    cohort = [draw_history() for _ in range(700)]
    cutoffs = dict.fromkeys(range(2, 7), 4)
    actual = mine_cohort(cohort, cutoffs)
    assert actual
    assert actual == reference.find_common_trajectories(cohort, cutoffs)


def test_single_witness_pair_among_many_followers_is_detected():
    rng = np.random.default_rng(0)
    extra_codes = [(2, 3, 4), (2, 3, 5), (2, 4, 5), (3, 4, 5)]
    cohort = [{0: 0, 1: 1} | dict.fromkeys(extra_codes[rng.integers(4)], 0) for _ in range(2000)]
    assert (0, 1) not in mine_cohort(cohort, {2: 10})
    cohort[1500] = {0: 0, 1: 1, 2: 0, 3: 0}
    cohort[777] = {0: 0, 1: 1, 4: 0, 5: 0}
    assert mine_cohort(cohort, {2: 10})[0, 1] == (2000, [1.0])


def test_identical_patients_take_linear_work():
    cohort = [{code: code for code in range(5)}] * 20_000
    actual = mine_cohort(cohort, dict.fromkeys(range(2, 7), 10), max_work=2_000 * len(cohort))
    assert actual == {(0, 1, 2, 3, 4): (20_000, [1.0] * 4)}


def test_very_common_code_is_spread_over_shards():
    step_counts = np.full((2, 40, 40), 20)
    step_counts[:, 7] = 2000
    first_steps, shards = assign_shards(step_counts, [0, 0, 10], 8)
    loads = np.bincount(shards, step_counts.ravel()[first_steps])
    assert len(loads) == 8
    assert loads.max() < 1.1 * loads.mean()
    strata = first_steps // 1600
    assert all(len(set(strata[shards == shard])) == 1 for shard in range(8))

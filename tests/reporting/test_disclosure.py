from decimal import ROUND_HALF_EVEN, Context, Decimal
from itertools import groupby

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from caretrail.reporting.column_kinds import (
    COUNT,
    LABEL,
    REQUIRED_COUNT,
    Estimate,
    Percentage,
    PValue,
    Rate,
    RatioLimit,
)
from caretrail.reporting.disclosure import DisclosurePolicy
from caretrail.reporting.released_table import release_table

POLICY = DisclosurePolicy(5)


def release_text(kind, value, count, policy=POLICY):
    table = release_table([{"count": count, "value": value}], {"count": COUNT, "value": kind}, policy)
    return table.text["value"][0]


def test_counts_up_to_7_are_redacted_and_others_rounded():
    counts = (0, 1, 7, 8, 12, 13, 1202, 1203)
    assert list(map(POLICY.format_count, counts)) == ["<8", "<8", "<8", "10", "10", "15", "1,200", "1,205"]


def test_small_count_of_1_masks_nothing():
    policy = DisclosurePolicy(1)
    assert list(map(policy.format_count, (0, 1, 1203))) == ["0", "1", "1,203"]
    kinds = {"count": REQUIRED_COUNT, "ratio": Estimate("count")}
    table = release_table([{"count": 0, "ratio": 1.8454}], kinds, policy)
    assert table.values.to_dict("records") == [{"count": 0, "ratio": 1.8454}]
    assert list(table) == [{"count": "0", "ratio": "1.85"}]


@pytest.mark.parametrize("small_count", range(2, 40))
def test_each_released_count_stands_for_at_least_five_values(small_count):
    policy = DisclosurePolicy(small_count)
    groups = [list(group) for _, group in groupby(range(203), policy.format_count)]
    assert groups[0][-1] >= max(7, small_count - 1)
    assert all(len(group) == 5 for group in groups[1:])
    assert int(policy.format_count(groups[1][0])) >= small_count


def test_sum_is_of_rounded_counts_and_pools_redacted_ones():
    assert POLICY.sum_counts([12, 12, 12, 3]) == 30
    assert POLICY.sum_counts([12, 7, 7, 7]) == 30


def test_pool_is_present_whether_or_not_a_label_is_rare():
    assert POLICY.pool_rare_labels(pd.Series({"a": 9, "b": 1}), "other").to_dict() == {"a": 9, "other": 1}
    assert POLICY.pool_rare_labels(pd.Series({"a": 9}), "other").to_dict() == {"a": 9, "other": 0}


def test_undeclared_column_is_refused():
    with pytest.raises(TypeError, match="deaths"):
        release_table([{"code": "a", "deaths": 3}], {"code": LABEL}, POLICY)
    with pytest.raises(TypeError, match="must be declared as counts"):
        release_table([{"deaths": 3, "ratio": 1}], {"deaths": LABEL, "ratio": Estimate("deaths")}, POLICY)


@pytest.mark.parametrize(
    ("kind", "value", "count", "expected"),
    [
        (Estimate("count"), 1.8454, 100, "1.85"),
        (Estimate("count"), 1.8454, 97, "1.8"),
        (Estimate("count"), 1.8454, 7, "withheld"),
        (Estimate("count"), 0.996, 100, "1.00"),
        (Estimate("count"), 9.96, 20, "10"),
        (Estimate("count"), -12345.0, 20, "−12,000"),
        (Estimate("count"), np.inf, 20, "∞"),
        (Estimate("count"), None, 20, ""),
        (Estimate("count", decimals=2), -0.001, 20, "0.00"),
        (Rate("count", 1000), 400.0, 12, "25"),
        (PValue("count", is_banded=True), 0.0002, 97, "≤0.001"),
        (PValue("count", is_banded=True), 0.0002, 98, "0.0002"),
        (PValue("count", is_banded=True), 0.011, 20, "≤0.05"),
        (PValue("count", is_banded=True), 0.3, 20, ">0.05"),
        (PValue("count"), 0.0437, 20, "0.04"),
        (PValue("count", is_log10=True), -7.6, 20, "3e-08"),
        (PValue("count", is_log10=True), -900.0, 20, "≤1e-20"),
    ],
)
def test_estimate_text(kind, value, count, expected):
    assert release_text(kind, value, count) == expected


@given(st.integers(1, 10**9), st.integers(-10, 3), st.sampled_from([(20, 2), (500, 3)]))
def test_estimate_is_rounded_once_from_exact_value(mantissa, exponent, count_and_digits):
    count, digits = count_and_digits
    value = (mantissa + 0.25) * 10.0**exponent
    digits = digits if value >= 1 else 2
    expected = Context(digits, ROUND_HALF_EVEN).create_decimal(value)
    if str(mantissa * 100 + 25)[digits:] != "5":  # a tie, which binary floats decide either way
        assert Decimal(release_text(Estimate("count"), value, count).replace(",", "")) == expected


def test_interval_does_not_depend_on_exact_events():
    events = np.arange(8, 13)
    rows = pd.DataFrame({"events": events, "others": 400, "ratio": 3.0})
    rows["upper"] = 3 * np.exp(1.96 * np.sqrt(1 / events + 1 / 400))
    kinds = {"events": COUNT, "others": COUNT, "ratio": Estimate("events")}
    kinds["upper"] = RatioLimit("ratio", "events", "others")
    assert set(release_table(rows, kinds, POLICY).text["upper"]) == {"5.6"}
    assert release_table(rows, kinds, DisclosurePolicy(1)).values["upper"].equals(rows["upper"])


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), max_size=8), st.randoms())
def test_release_is_unchanged_by_counts_within_their_rounding_intervals(pairs, random):
    def perturb_count(count):
        return random.randrange(8) if count < 8 else 5 * round(count / 5) + random.randint(-2, 2)

    def release_counts(counts):
        rows = [
            {"code": index, "total": total, "deaths": deaths, "rate": 77.0}
            for index, (total, deaths) in enumerate(counts)
        ]
        kinds = {"code": LABEL, "total": REQUIRED_COUNT, "deaths": COUNT, "rate": Rate("deaths")}
        table = release_table(rows, kinds | {"percent": Percentage("deaths", "total")}, POLICY)
        return list(table.sort_rows("-total", "code"))

    assert release_counts(pairs) == release_counts([map(perturb_count, pair) for pair in pairs])

"""The early rejection of a search that would exceed its limits."""

import numpy as np
import pandas as pd
import pytest

from caretrail import InputError, check, find_trajectories
from caretrail.analyses.trajectories import pipeline
from caretrail.analyses.trajectories.mining import matching
from tests.registries import DAY


def generate_long_histories(patient_count, history_length, code_count):
    codes = np.random.default_rng(0).random((patient_count, code_count)).argsort()[:, :history_length]
    patient, position = np.divmod(np.arange(codes.size), history_length)
    columns = {"patient_id": patient, "date": np.datetime64("2000-01-01") + position * DAY}
    return pd.DataFrame(columns).assign(code=[f"label {code}" for code in codes.ravel()], birth_date=1950)


@pytest.mark.parametrize("analyse", [check, find_trajectories])
def test_oversized_search_is_rejected_before_adjustment_and_mining(analyse, monkeypatch):
    monkeypatch.delattr(pipeline, "build_population")
    monkeypatch.delattr(matching, "search_shard_or_raise")
    with pytest.raises(InputError, match="--max-steps"):
        analyse(generate_long_histories(600, 100, 200), max_steps=10**8, quiet=True)


def test_sampled_search_within_the_limits_is_not_rejected():
    events = generate_long_histories(2000, 12, 60)
    settings = {"max_length": 2, "adjust": False, "quiet": True}
    sampled = find_trajectories(events, max_steps=2 * 10**6, **settings)
    assert len(sampled.trajectories) > 3000
    assert sampled.trajectories.equals(find_trajectories(events, **settings).trajectories)

"""Tracking by time since an origin other than birth, and in steps shorter than a year."""

import re
from collections import Counter
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from caretrail import InputError, check, load, track_clusters
from tests.disclosure import assert_no_small_count_is_determined
from tests.reference.time_axis import count_completed_months, track_patient
from tests.registries import ROOT, assert_same_tables, get_exclusion_counts

FIRST_DAY, LAST_DAY = date(2010, 1, 1), date(2013, 12, 31)
FAST_SETTINGS = {"quiet": True, "scan": "none", "scan_similarities": "none", "null_runs": 0}
STEP_MONTHS = {"month": 1, "quarter": 3, "half-year": 6, "year": 12}


def draw_tables(seed, patient_count=60):
    """Draw events, patients and illnesses. Half of the dates are at the start or the end of a month."""
    rng = np.random.default_rng(seed)

    def draw_date(first_offset=0, last_offset=1460):
        day = FIRST_DAY + timedelta(int(rng.integers(first_offset, last_offset)))
        month_start = day.replace(day=1)
        return [day, day, month_start, max(month_start - timedelta(1), FIRST_DAY)][rng.integers(4)]

    events = {("p0", FIRST_DAY, "B01"), ("p0", LAST_DAY, "B01")}
    patients = []
    illnesses = []
    for patient_id in map("p{}".format, range(patient_count)):
        first_offset = rng.integers(900)
        events |= {
            (patient_id, draw_date(first_offset), str(code)) for code in rng.choice(["B01", "B02", "N02"], 14)
        }
        death = draw_date(700) if rng.random() < 0.3 else None
        patients.append((patient_id, draw_date(-400, -40), draw_date(-100, 300), draw_date(800, 1700), death))
        illnesses += [(patient_id, draw_date(-200, 800), code) for code in rng.choice(["I50.0", "E11"], 2)]
    return (
        pd.DataFrame(sorted(events), columns=["patient_id", "date", "code"]),
        pd.DataFrame(patients, columns=["patient_id", "birth_date", "start_date", "end_date", "death_date"]),
        pd.DataFrame(illnesses, columns=["patient_id", "date", "code"]),
    )


def draw_new_users(seed, switch_probability, patient_count=240):
    """Draw a year of monthly prescriptions. Each month, a patient redraws the drug with some probability."""
    rng = np.random.default_rng(seed)
    rows = []
    for patient_id in range(patient_count):
        first_month = np.datetime64("2011-01") + rng.integers(24).astype("timedelta64[M]")
        code = rng.choice(list("XYZ"))
        for month in np.arange(first_month, first_month + np.timedelta64(12, "M")):
            code = rng.choice(list("XYZ")) if rng.random() < switch_probability else code
            rows.append((patient_id, f"{month}-10", code))
    return pd.DataFrame(rows, columns=["patient_id", "date", "code"])


@pytest.mark.parametrize(
    ("origin", "index_codes", "step", "washout_months"),
    [
        ("prescription", (), "month", 0),
        ("prescription", (), "quarter", None),
        ("prescription", ("n0",), "half-year", 3),
        ("illness", ("I50",), "month", None),
        ("illness", ("I50",), "year", 2),
        ("start", (), "month", None),
        ("birth", (), "quarter", None),
    ],
)
def test_counts_and_states_equal_day_by_day_reference(origin, index_codes, step, washout_months):
    events, patients, illnesses = tables = draw_tables(len(origin) + len(step))
    step_count = 36 // STEP_MONTHS[step]
    bounds = {"min_age": 0, "max_age": 2} if origin == "birth" else {"last_step": step_count - 1}
    axis = {"time_origin": origin, "index_codes": index_codes, "time_step": step}
    result = track_clusters(
        *tables,
        code_prefix="B",
        washout_months=washout_months,
        consecutive_months=1,
        **axis | bounds | FAST_SETTINGS,
    )
    if washout_months is None:
        washout_months = 12 * (origin == "prescription")
    expected_counts = {}
    expected_states = Counter()
    for patient_id, birth, start, end, death in patients.itertuples(index=False):
        rows = events[events["patient_id"] == patient_id]
        studied_rows = rows[rows["code"] != "N02"]
        candidates = {
            "birth": [birth],
            "start": [start],
            "illness": illnesses.query("patient_id == @patient_id and code == 'I50.0'")["date"],
            "prescription": (rows.query("code == 'N02'") if index_codes else studied_rows)["date"],
        }
        origin_date = min(candidates[origin], default=None)
        start = max(start, FIRST_DAY)
        if origin_date is None or (
            washout_months and count_completed_months(start, origin_date) < washout_months
        ):
            continue
        prescriptions = zip(studied_rows["date"], studied_rows["code"], strict=True)
        counts, states = track_patient(
            prescriptions, origin_date, start, min(end, LAST_DAY), death, STEP_MONTHS[step], step_count
        )
        expected_counts |= {(patient_id, *key): count for key, count in counts.items()}
        expected_states.update(states.items() if counts else ())
    assert len(expected_counts) > 30
    assert result.drug_counts.set_index(["patient_id", "age", "code"])["count"].to_dict() == expected_counts
    clusters = result.age_clusters
    states = clusters["state"].where(clusters["cluster"] < 0, "followed")
    assert clusters.groupby(["age", states])["patients"].sum().to_dict() == expected_states


def test_prevalent_users_and_other_ages_are_counted_exclusions():
    dates = ["2010-01-01", "2012-01-01", "2011-01-01", "2011-01-01", "2013-12-31"]
    events = pd.DataFrame({"patient_id": list("aabcc"), "date": dates, "code": "X"})
    patients = pd.DataFrame(
        {"patient_id": list("abc"), "birth_date": ["1930-01-01", "1946-01-02", "1946-01-01"]}
    )
    illnesses = pd.DataFrame({"patient_id": ["c"], "code": "E11", "age": 66})
    result = track_clusters(
        events, patients, illnesses, time_origin="prescription", min_age=65, **FAST_SETTINGS
    )
    assert get_exclusion_counts(result, "patients") == {"prevalent": 1, "other_origin_ages": 1}
    assert result.memberships["age"].tolist() == [0, 2]
    assert list(map(list, result.age_clusters["top_illnesses"])) == [[], ["E11"], ["E11"]]


@pytest.mark.parametrize(("switch_probability", "verdict"), [(1, "no structure"), (0.1, "structure")])
def test_links_have_structure_only_if_treatment_persists(switch_probability, verdict):
    settings = FAST_SETTINGS | {"null_runs": 3, "follow_up_start": 2009, "last_step": 3}
    events = draw_new_users(0, switch_probability)
    result = track_clusters(events, time_origin="prescription", time_step="month", **settings)
    links = result.tracking_null.query("subject == 'links'")
    assert links["verdict"].tolist() == [verdict] * 3
    assert set(links["reference"]) == {"independent months"}


@pytest.mark.slow
@pytest.mark.parametrize("method", ["mcl", "kmeans"])
def test_report_and_summary_name_the_axis(tmp_path, method):
    draw_new_users(1, 0.1).to_csv(tmp_path / "events.csv", index=False)
    settings = {
        "time_origin": "prescription",
        "time_step": "quarter",
        "follow_up_start": 2009,
        "last_step": 2,
    }
    settings |= {"method": method, "min_cluster_size": 20, "max_clusters": 3, "null_runs": 3, "quiet": True}
    settings |= {"compare": method == "kmeans", "bootstrap": 0, "starts": 2}
    track_clusters(tmp_path / "events.csv", out=tmp_path / "result", **settings)
    result = load(tmp_path / "result")
    report_directory = tmp_path / "result" / "report"
    page = (report_directory / "index.html").read_text()
    visible_text = re.sub(r"<(script|style).*?</\1>|<[^>]*>", " ", page, flags=re.DOTALL)
    texts = [visible_text, result.summary(), *result.list_members()["group"].unique()]
    texts += [path.read_text() for pattern in ("*.csv", "*/*.svg") for path in report_directory.glob(pattern)]
    assert [match for text in texts for match in re.findall(r"(?i).{0,30}\bages?\b.{0,30}", text)] == []
    assert "quarters 0 to 2 since the first prescription" in result.summary()
    assert "under 12 months of follow-up before the first prescription" in page
    assert_no_small_count_is_determined(report_directory)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"time_origin": "illness", "index_codes": "I50"}, "requires illnesses"),
        ({"time_origin": "illness"}, "requires index_codes"),
        ({"index_codes": "X"}, "index_codes .* requires time_origin"),
        ({"last_step": 3}, "Set max_age"),
        ({"time_origin": "prescription", "index_codes": "X,Q"}, "'Q', and no drug code"),
        ({"time_origin": "prescription", "min_age": 65}, "'birth_date', which min_age"),
        ({"time_origin": "prescription", "washout_months": 60}, "Lower washout_months"),
        ({"time_origin": "start"}, "'start_date', which years since the start date"),
        ({"time_step": "month"}, "'birth_date', which months since birth"),
    ],
)
def test_invalid_axis_raises_input_error(settings, message):
    with pytest.raises(InputError, match=message):
        check(draw_new_users(0, 0, 10), analysis="tracking", quiet=True, **settings)


@pytest.mark.usefixtures("spark")
def test_tables_are_independent_of_row_order_and_executors():
    tables = draw_tables(0)
    settings = FAST_SETTINGS | {"time_origin": "illness", "index_codes": "I50", "time_step": "year"}
    shuffled = [table.sample(frac=1, random_state=0) for table in tables]
    actual = track_clusters(*shuffled, executors="always", partitions=2, **settings)
    assert_same_tables(actual, track_clusters(*tables, **settings))


def test_adherer_runs_without_birth_dates(shared_data):
    events = shared_data / "adherer" / "med_events.csv"
    result = track_clusters(events, config=ROOT / "conf" / "adherer.toml", quiet=True)
    assert result.ages["age"].tolist() == [0, 1, 2, 3]
    assert result.ages["patients"][0] == 100
    assert set(result.tracking_null.query("subject == 'links'")["verdict"]) == {"structure"}

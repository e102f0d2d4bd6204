"""Code systems other than a single ICD revision, and the DTW cost of each."""

from operator import ne
from xml.etree import ElementTree

import pandas as pd
import pytest

from caretrail import InputError, find_trajectories
from tests.reference import trajectories as reference
from tests.registries import (
    assert_same_tables,
    build_registry,
    draw_registry,
    get_exclusion_counts,
    read_directory_files,
)

DRUGS = ["B01AC06", "B01AC04", "B01AA03", "B03BA01", "C07AB02", "C07AB07", "C09AA05", "N02BE01", "N05BA01"]
LABELS = [
    "heart failure",
    "constructor",
    "__proto__",
    "Ménière's",
    "=SUM(A1)",
    "<script>",
    "gout",
    "flu",
    "a, b",
]


def analyse_registry(*tables, **settings):
    return find_trajectories(*tables, **{"min_patients": 3, "quiet": True, "by_sex": False} | settings)


def assert_reference_clusters(result, cost, threshold):
    rows = result.trajectories.dropna(subset="cluster")
    codes = rows["codes"].tolist()
    expected = reference.cluster_by_threshold(
        len(codes), lambda a, b: reference.compute_dtw(codes[a], codes[b], cost), threshold
    )
    assert rows["cluster"].tolist() == expected
    assert 1 < max(expected) < len(codes)
    assert result.run["settings"]["threshold"] == threshold


@pytest.mark.parametrize(("level", "lengths"), [(4, (1, 3, 4, 5)), (5, (1, 3, 4, 5, 7))])
@pytest.mark.slow
def test_atc_is_truncated_to_its_level_and_uses_hierarchy_cost(level, lengths):
    result = analyse_registry(draw_registry(0, 300, DRUGS), atc_level=level)
    assert set(result.diseases["code"]) == {code[: lengths[-1]] for code in DRUGS}
    assert result.diseases["chapter_name"][0] == "Blood and blood forming organs"
    assert_reference_clusters(
        result, lambda a, b: round(100 * (sum(a[:n] != b[:n] for n in lengths) / level) ** 2), 100
    )


def test_plain_labels_use_match_cost_and_are_escaped_in_the_report(tmp_path, visit):
    events = draw_registry(0, 300, LABELS)
    events.loc[0, "code"] = "seen by Dr Example"
    result = analyse_registry(events, out=tmp_path)
    assert_reference_clusters(result, lambda a, b: 100 * (a != b), 150)
    assert "Codes were read as plain labels." in result.summary()
    assert not any(b"Dr Example" in text for text in read_directory_files(tmp_path / "report").values())
    page = visit(tmp_path)
    assert all(label in page.inner_text("#prevalence-table") for label in LABELS)
    page.fill("#search", "heart failure")
    assert page.inner_text("#matches") == "Showing ●\xa0heart failure"
    page.select_option("#support-menu", "all")
    assert "heart failure →" in " ".join(page.inner_text("#trajectory-table").split())
    with pytest.raises(InputError, match="numbers, which have no meaning"):
        analyse_registry(events, cost="numbers")


def test_icd_supports_hierarchy_cost(events):
    result = analyse_registry(events, cost="hierarchy")
    paths = result.diseases.set_index("code", drop=False)[["chapter", "section", "code"]].T.to_dict("list")
    assert_reference_clusters(result, lambda a, b: [0, 11, 44, 100][sum(map(ne, paths[a], paths[b]))], 100)


@pytest.mark.parametrize("has_revision_column", [False, True])
@pytest.mark.slow
def test_mixed_revisions_give_the_same_result_as_icd10(has_revision_column):
    icd9_by_icd10 = {
        "I50.9": "428.0",
        "E11.9": "250.00",
        "I10": "401.9",
        "A41.9": "038.9",
        "J18.9": "486",
        "N17.9": "584.9",
    }
    events = draw_registry(0, 300, list(icd9_by_icd10))
    is_icd9 = events["date"] < events["date"].sort_values().iloc[len(events) // 2]
    mixed = events.assign(code=events["code"].mask(is_icd9, events["code"].map(icd9_by_icd10)))
    if has_revision_column:
        mixed = mixed.assign(code=mixed["code"].str.replace(".", ""), icd_version=10 - is_icd9)
    result = analyse_registry(mixed)
    assert_same_tables(result, analyse_registry(events), exclude=["code_values"])
    assert "mapped to ICD-10" in result.summary()
    assert (
        get_exclusion_counts(analyse_registry(mixed, code_system="icd10", min_visits=1))["unknown_code"]
        == is_icd9.sum()
    )


def test_code_valid_in_both_revisions_requires_a_revision_column():
    events = build_registry((3, "4280 E8801 I10 E8801")).assign(
        code_system=["ICD-9", "ICD-9", "ICD-10", "ICD-10"] * 3
    )
    result = analyse_registry(events)
    assert result.trajectories["codes"][0].tolist() == ["I50", "I10", "E88"]
    assert get_exclusion_counts(result) == {"supplementary": 3}
    with pytest.raises(InputError, match="'E8801' may be an external cause in ICD-9 or a disease in ICD-10"):
        analyse_registry(events.drop(columns="code_system"))


PHECODES = """ICD,Flag,Phecode,Phecode_Str,Category
250.0,9,250.2,Type 2 diabetes,endocrine
250.01,9,250.1,Type 1 diabetes,endocrine
E11,10,250.2,Type 2 diabetes,endocrine
428,9,428,Heart failure,circulatory
428,9,428.1,Congestive heart failure,circulatory
V45.1,9,585.3,Dialysis,genitourinary
"""
CCSR = """'ICD-10-CM CODE','TITLE','Default CCSR CATEGORY IP','Default CCSR CATEGORY DESCRIPTION IP'
'I509',"Heart failure, unspecified",'CIR019',Heart failure
'I10',Hypertension,'CIR007',Essential hypertension
'E119',Diabetes,'END002',Diabetes mellitus without complication
"""


@pytest.mark.parametrize(
    ("table", "codes", "groups", "chapter"),
    [
        (PHECODES, "25001 E11.9 4280 V4511 486", ["250.1", "250.2", "428.1", "585.3"], "endocrine"),
        (CCSR, "I50.9 i10 E11.9 J18", ["CIR019", "CIR007", "END002"], "CIR"),
        (
            "code;group\nflu;lung\nasthma;lung\ngout;joint\nzoster;skin",
            "Flu gout zoster fluid",
            ["lung", "joint", "skin"],
            "joint",
        ),
        (
            "code,group\nB01,clots\nC07AB,heart\nN02BE01,pain",
            "B01AC06 C07AB02 N02BE01 N02AA01",
            ["clots", "heart", "pain"],
            "clots",
        ),
    ],
)
def test_group_table_maps_codes_to_groups(tmp_path, table, codes, groups, chapter):
    (tmp_path / "groups.csv").write_text(table)
    result = analyse_registry(build_registry((3, codes)), groups=tmp_path / "groups.csv")
    assert result.trajectories["codes"][0].tolist() == groups
    assert get_exclusion_counts(result) == {"unknown_code": 3}
    assert result.diseases["chapter_name"][0] == chapter


def test_too_many_categories_are_rejected_unless_commonest_codes_is_set(events):
    rare_events = pd.DataFrame(
        {"patient_id": "P", "date": "2010-01-01", "code": [f"rare {index}" for index in range(5001)]}
    )
    all_events = pd.concat([events.assign(code="label " + events["code"]), rare_events])
    with pytest.raises(InputError, match=r"limit is 5,000.*commonest_codes"):
        analyse_registry(all_events)
    assert (
        get_exclusion_counts(analyse_registry(all_events, commonest_codes=events["code"].nunique()))[
            "rare_code"
        ]
        == 5001
    )


def test_partly_icd_column_is_rejected():
    with pytest.raises(InputError, match=r"9 of 12 diagnoses have no ICD-9 code.*labels"):
        analyse_registry(build_registry((3, "428 flu gout zoster")))


@pytest.mark.parametrize(
    ("codes", "outlier"),
    [("428.0 250.00 401.9", "O42"), ("4280 25000 4019", "M8140"), ("I50 E039 I10", "999")],
)
def test_single_code_of_another_revision_does_not_change_the_detected_revision(codes, outlier):
    events = build_registry((60, codes))
    result = analyse_registry(pd.concat([events, events[:1].assign(code=outlier)]))
    assert_same_tables(result, analyse_registry(events), exclude=["code_values"])
    assert get_exclusion_counts(result) == {"unknown_code": 1}


def test_three_digit_icd9_code_maps_to_an_icd10_category_in_the_registry():
    result = analyse_registry(build_registry((3, "714 300 599 427"), (3, "M06.9 F41.9 N39.0 I48.0")))
    assert result.trajectories[["codes", "patients"]].map(str).to_numpy().tolist() == [
        ["['M06' 'F41' 'N39' 'I48']", "6"]
    ]


def test_codes_and_names_are_escaped_in_diagrams(tmp_path):
    (tmp_path / "groups.csv").write_text(
        "code,group,name\nI50*,H&N,Head\nE11.x,<script>,Sugar\nJ18,BMI <18,\nZ79,XXX000,"
    )
    analyse_registry(
        build_registry((8, "I50.9 E11.9 J18.9 Z79.01")), groups=tmp_path / "groups.csv", out=tmp_path / "out"
    )
    figure = ElementTree.parse(tmp_path / "out" / "report" / "figures" / "all-cluster-1.svg")
    assert {"(H&N)", "(<script>)"} <= set(figure.getroot().itertext())


@pytest.mark.parametrize(
    ("table", "message"),
    [("389,Sepsis\n4280,Heart", "line 2: '389' may be 389 or 0389"), ("410-414,Heart", "is a range")],
)
def test_ambiguous_group_table_is_rejected(tmp_path, table, message):
    (tmp_path / "groups.csv").write_text("code,group\n" + table)
    with pytest.raises(InputError, match=message):
        analyse_registry(build_registry((3, "0389 3899 4280")), groups=tmp_path / "groups.csv")


def test_revision_flag_0_means_icd10_and_empty_sex_column_is_accepted():
    events = build_registry((3, "4280 25000 I10")).assign(code_system=[9, 9, 0] * 3, sex=None)
    assert analyse_registry(events, by_sex=True).trajectories["codes"][0].tolist() == ["I50", "E11", "I10"]

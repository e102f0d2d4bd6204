import pytest

from caretrail import InputError
from caretrail.ingest.parsers.labels import FEMALE, MALE, parse_ranks, parse_revision, parse_sexes


def list_sexes(values, male=None, female=None):
    return list(parse_sexes(dict.fromkeys(values, 1), male=male, female=female, cite=repr).values())


@pytest.mark.parametrize(
    "values",
    [["M", "F", "U"], ["male", "Female", ""], ["1", "2", "9"], ["1.0", "2.0", "0"], ["8507", "8532", "0"]],
)
def test_standard_sex_codings_are_recognized(values):
    assert list_sexes(values) == [MALE, FEMALE, 0]


@pytest.mark.parametrize("values", [["0", "1"], ["H", "M"]])
def test_ambiguous_sex_coding_requires_male_and_female_settings(values):
    with pytest.raises(InputError, match="--male"):
        list_sexes(values)
    assert list_sexes(values, *values) == [MALE, FEMALE]


def test_primary_rank_defaults_to_one_and_can_be_overridden():
    is_primary = parse_ranks(["1", "01", "1.0", "2", "10", ""], primary=None, cite=repr)
    assert list(is_primary.values()) == [True] * 3 + [False] * 3
    assert parse_ranks(["0", "1"], primary="0", cite=repr) == {"0": True, "1": False}
    with pytest.raises(InputError, match="primary_rank"):
        parse_ranks(["0", "1"], primary=None, cite=repr)


def test_revision_is_parsed_from_code_system_name():
    assert list(map(parse_revision, ["ICD-10-CM", "icd10", "9.0", "", "SNOMED"])) == [10, 10, 9, 0, -1]


def test_zero_means_unknown_sex_only_if_rarer_than_two():
    with pytest.raises(InputError, match="sex is coded 0 and 1"):
        parse_sexes({"0": 400, "1": 450, "2": 1}, male=None, female=None, cite=repr)
    assert parse_sexes({"0": 9, "1": 450, "2": 400}, male=None, female=None, cite=repr)["0"] == 0

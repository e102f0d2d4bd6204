import pytest
from hypothesis import given
from hypothesis import strategies as st

from caretrail import InputError
from caretrail.codes.catalogue import load_catalogue
from caretrail.codes.parsing import ICD9_MAPPING_NOTE, check_majority_parsed, parse_icd_codes
from tests.registries import build_code_column


def parse_categories(values, system=None, zeros_kept=False, is_text=False):
    """Return the category code or the exclusion reason of each distinct value."""
    column = build_code_column(values, is_text)
    parsed = parse_icd_codes(column, system, zeros_kept=zeros_kept)
    check_majority_parsed(column, parsed)
    return [getattr(category, "code", category) for category in parsed.category_by_value.values()]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["428.0", "4280", " 428 ", "428,1"], ["428"] * 4),
        (["i50.9", "I509", "E11.9", "C4A.0"], ["I50", "I50", "E11", "C4A"]),
        (["042", "0042"], ["042", "004"]),
        (["16.72", "38", "8", "428.0"], ["016", "038", "008", "428"]),
        (["38", "8", "428"], ["038", "008", "428"]),
        (["389", "428"], ["389", "428"]),
        (["0389", "389", "4280"], ["038", "389", "428"]),
        (["428", "V58.1", "E8120", "E812.0"], ["428", *["supplementary"] * 3]),
        (["I50", "E812", "V58", "Z51.1"], ["I50", "unknown", "supplementary", "supplementary"]),
        (
            ["428", "I50", "038.9", "250.01", "250", "V58", "E119", "E950", "E880.9"],
            ["I50", "I50", "A41", "E10", "E11", "supplementary", "E11", "supplementary", "supplementary"],
        ),
        (["I50", "I10", "99"], ["I50", "I10", "unknown"]),
        (["I50", "E119", "E780"], ["I50", "E11", "E78"]),
        (
            ["410", "414", "427", "428", "", "NA", "?", "<script>"],
            ["410", "414", "427", "428", *["missing"] * 3, "unknown"],
        ),
    ],
)
def test_code_variants_are_parsed_to_categories(values, expected):
    assert parse_categories(values) == expected


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["389", "4280", "25000"], "'389' may be 389 or 0389"),
        (["0389", "389", "88", "4280"], "'389' may be 389 or 0389: the code 88 has lost its zeros"),
        (["389", "4280", "428.0"], "'389' may be 389 or 0389"),
        (["428", "I50", "E880"], "'E880' may be an external cause"),
        (["428", "heart failure", "stroke"], "2 of 3 diagnoses have no ICD-9 code"),
    ],
)
def test_ambiguous_or_unparsable_column_is_rejected(values, message):
    with pytest.raises(InputError, match=message):
        parse_categories(values)


def test_zeros_kept_and_system_resolve_ambiguous_codes():
    assert parse_categories(["389", "4280", "9"], zeros_kept=True) == ["389", "428", "unknown"]
    assert parse_categories(["428", "I50"], system="icd10") == ["unknown", "I50"]


@given(st.data(), st.sampled_from(["icd9", "icd10", "icd10cm"]), st.sampled_from(["", "1", ".1", ".12"]))
def test_every_category_is_parsed_from_its_subcodes(data, system, suffix):
    code = data.draw(st.sampled_from(sorted(load_catalogue(system))))
    assert parse_categories([(code + suffix).lower()], system) == [code]


def test_text_column_is_accepted_unless_code_is_billable_only_with_leading_zero():
    assert parse_categories(["410", "4100", "4280", "25000"], is_text=True) == ["410", "410", "428", "250"]
    with pytest.raises(InputError, match="0389"):
        parse_categories(["389", "4280", "25000"], is_text=True)


@given(st.lists(st.text("0123456789.,EVIieé -", max_size=7), min_size=1, max_size=8), st.randoms())
def test_result_or_rejection_is_independent_of_value_order(values, random):
    def try_parse(values):
        try:
            return dict(zip(dict.fromkeys(values), parse_categories(values), strict=True))
        except InputError:
            return None

    assert try_parse(values) == try_parse(random.sample(values, len(values)))


@given(st.data(), st.sampled_from(["", ".0", ".91"]))
def test_code_without_leading_zeros_keeps_its_category(data, suffix):
    codes = data.draw(st.lists(st.sampled_from(sorted(load_catalogue("icd9"))), min_size=1, unique=True))
    assert parse_categories([code.lstrip("0") + suffix for code in codes]) == codes


def test_nearly_every_icd9_category_maps_to_icd10():
    mapped = parse_categories(["I10", *(f"{code}." for code in load_catalogue("icd9"))])
    assert mapped.count("unknown") < 10


@pytest.mark.parametrize(
    ("values", "system", "expected"),
    [
        (["428", "I50"], None, True),
        (["428", "I50"], "icd10", False),
        (["428", "410"], None, False),
        (["I50", "I21"], None, False),
    ],
)
def test_icd9_is_mapped_only_if_both_revisions_are_detected(values, system, expected):
    parsed = parse_icd_codes(build_code_column(values), system, zeros_kept=False)
    assert parsed.is_icd9_mapped is expected
    assert (ICD9_MAPPING_NOTE in parsed.notes) is expected

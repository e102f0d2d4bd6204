import pytest

from caretrail.codes.catalogue import load_catalogue
from caretrail.codes.search_terms import build_search_terms


def get_titles(system, code):
    return build_search_terms(system, [code])[code].splitlines()


@pytest.mark.parametrize("system", ["atc", "omop", "labels", "groups"])
def test_systems_other_than_icd_have_no_terms(system):
    assert build_search_terms(system, ["428", "I50"]) == {}


@pytest.mark.parametrize(("system", "code"), [("icd9", "427"), ("icd10", "I48")])
def test_only_requested_and_known_categories_have_terms(system, code):
    assert list(build_search_terms(system, iter([code, "000", "D95"]))) == [code]


def test_icd9_category_has_unabbreviated_subcode_titles():
    titles = get_titles("icd9", "427")
    assert {"Atrial fibrillation", "Paroxysmal supraventricular tachycardia"} <= set(titles)
    assert "Parox atrial tachycardia" not in titles
    assert len(titles) == len(set(titles))


def test_icd9_category_has_titles_of_the_icd10cm_codes_that_map_to_it():
    terms = build_search_terms("icd9", ["555", "556"])
    assert "Crohn's disease" in terms["555"]
    assert "Crohn" not in terms["556"]


def test_icd10_category_has_titles_of_both_editions():
    terms = build_search_terms("icd10", ["H25", "C4A", "I64"])
    assert {"Senile cataract", "Age-related cataract"} <= set(terms["H25"].splitlines())
    assert terms == build_search_terms("icd10cm", ["H25", "C4A", "I64"])
    assert terms.keys() == {"H25", "C4A", "I64"}


def test_inclusion_terms_are_listed_and_exclusion_notes_are_not():
    titles = get_titles("icd10cm", "I63")
    assert "Stroke" in titles
    assert not any("neonatal" in title for title in titles)


def test_long_code_is_listed_only_if_it_adds_a_word():
    assert "Unspecified asthma with (acute) exacerbation" not in get_titles("icd10cm", "J45")
    assert "Cough variant asthma" in get_titles("icd10cm", "J45")


def test_scanned_titles_equal_those_of_the_who_package():
    import simple_icd_10 as icd

    catalogue = load_catalogue("icd10")
    terms = build_search_terms("icd10", catalogue)
    codes = [code for code in icd.get_all_codes() if code[:3] in catalogue and icd.is_subcategory(code)]
    assert len(codes) > 5000
    for code in codes:
        expected = icd.get_description(code).removesuffix(" unspecified").removesuffix(" NOS").rstrip(",")
        assert expected in terms[code[:3]].splitlines()

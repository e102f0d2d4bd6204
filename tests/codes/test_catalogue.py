import pytest

from caretrail.codes.catalogue import load_catalogue


@pytest.mark.parametrize(
    ("system", "code", "name", "section", "chapter", "number"),
    [
        ("icd9", "188", "Malignant neoplasm of bladder", "179-189", 2, 188),
        ("icd9", "038", "Septicemia", "030-041", 1, 38),
        ("icd9", "585", "Chronic kidney disease (CKD)", "580-589", 10, 585),
        ("icd10", "I50", "Heart failure", "I30-I52", 9, 850),
        ("icd10", "E11", "Type 2 diabetes mellitus", "E10-E14", 4, 411),
        pytest.param("icd10cm", "C4A", "Merkel cell carcinoma", "C43-C44", 2, 243, marks=pytest.mark.slow),
    ],
)
def test_category_has_name_section_chapter_and_dtw_number(system, code, name, section, chapter, number):
    category = load_catalogue(system)[code]
    assert category.name == name
    assert category.section == section
    assert category.chapter == chapter
    assert category.number == number


@pytest.mark.parametrize(("system", "chapter_count"), [("icd9", 17), ("icd10", 20)])
def test_catalogue_excludes_external_causes_and_supplementary_codes(system, chapter_count):
    assert len({category.chapter for category in load_catalogue(system).values()}) == chapter_count
    assert all(code.isdigit() if system == "icd9" else code[0] < "V" for code in load_catalogue(system))

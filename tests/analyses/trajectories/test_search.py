"""Run search.js on a blank page. The expected codes in search_queries.txt are model-labelled."""

import json
import random
from functools import cache
from importlib import resources
from pathlib import Path

import pytest

from caretrail.codes.catalogue import load_catalogue
from caretrail.codes.search_terms import build_search_terms

SCRIPT = (
    resources.files("caretrail").joinpath("analyses/trajectories/report/scripts/search.js").read_text("utf-8")
)
SYSTEMS = ["icd9", "icd10", "icd10cm"]
LABELS = [
    "__proto__",
    "constructor",
    "Ménière",
    "Fracture, hip",
    "Fracture",
    "a",
    "A",
    "+",
    "in",
    "(x",
    "糖尿病",
    "12",
]


def create_search(page, diseases, terms=None):
    """Return a function from queries to their lists of codes. JSON.parse keeps `__proto__` as a key."""
    arguments = json.dumps([diseases] if terms is None else [diseases, terms])
    handle = page.evaluate_handle("(text) => createDiseaseSearch(...JSON.parse(text))", arguments)
    script = "(search, text) => JSON.stringify(JSON.parse(text).map((q) => search(q).map((set) => [...set])))"
    return lambda *queries: json.loads(handle.evaluate(script, json.dumps(queries)))


def describe_catalogue(system):
    return {
        code: {
            "name": category.name,
            "section": category.section,
            "sectionName": category.section_name,
            "chapterName": category.chapter_name,
        }
        for code, category in load_catalogue(system).items()
    }


def describe_names(names):
    return {code: {"name": name, "section": "", "sectionName": "", "chapterName": ""} for code, name in names}


@pytest.fixture(scope="module")
def page(browser):
    page = browser.new_page()
    page.add_script_tag(content=SCRIPT)
    yield page
    page.close()


@pytest.fixture(scope="module")
def get_search(page):
    @cache
    def get_search(system):
        return create_search(
            page, describe_catalogue(system), build_search_terms(system, load_catalogue(system))
        )

    return get_search


@pytest.mark.parametrize("system", SYSTEMS)
def test_own_code_and_title_find_their_category_first(get_search, system):
    cases = [
        (query, code)
        for code, category in load_catalogue(system).items()
        for query in (code.lower(), category.name, f"{category.name} ({code})")
    ]
    cases = random.Random(0).sample(cases, 1200)
    results = get_search(system)(*(query for query, _ in cases))
    for (query, code), code_lists in zip(cases, results, strict=True):
        assert [codes[:1] for codes in code_lists] == [[code]], query


@pytest.mark.parametrize("system", SYSTEMS)
def test_two_titles_joined_by_a_comma_are_two_terms(get_search, system):
    generator = random.Random(1)
    pairs = [generator.sample(list(load_catalogue(system).values()), 2) for _ in range(100)]
    results = get_search(system)(*(f"{first.name}, {second.name}" for first, second in pairs))
    for pair, code_lists in zip(pairs, results, strict=True):
        assert [codes[0] for codes in code_lists] == [category.code for category in pair]


@pytest.mark.parametrize("system", SYSTEMS)
def test_clinical_queries_find_an_expected_code(get_search, system):
    lines = Path(__file__).with_name("search_queries.txt").read_text("utf-8").splitlines()
    rows = [line.split("|") for line in lines if not line.startswith("#")]
    results = get_search(system)(*(query for query, _, _ in rows))
    first_hit_count = 0
    for (query, icd9_codes, icd10_codes), (codes,) in zip(rows, results, strict=True):
        expected = set((icd9_codes if system == "icd9" else icd10_codes).split())
        assert expected & set(codes), query
        first_hit_count += codes[0] in expected
    assert first_hit_count >= 0.9 * len(rows)


@pytest.mark.parametrize(
    ("system", "query", "expected"),
    [
        ("icd9", "", []),
        ("icd9", " , ", []),
        ("icd9", "xyzzy", [[]]),
        ("icd9", "Parkinson\u2019s", [["332"]]),
        ("icd9", "Alzheimer's disease", [["331"]]),
        ("icd9", "Crohn's", [["555"]]),
        ("icd9", "atrial fibrillation", [["427"]]),
        ("icd9", "410-414", [["410", "411", "412", "413", "414"]]),
        ("icd9", "412 to 410", [["410", "411", "412"]]),
        ("icd9", "428.0", [["428"]]),
        ("icd9", "38.9", [["038"]]),
        ("icd9", "250 000", [["250"], []]),
        ("icd9", "Heart failure (428)", [["428"]]),
        ("icd9", "Congestive heart failure (428.0)", [["428"]]),
        ("icd9", "Pneumonia, organism unspecified (486), gout", [["486"], ["274"]]),
        ("icd9", "diabetes, heart failure", [["250", "249"], ["428"]]),
        ("icd9", "clusters with bladder cancer", [["188"]]),
        ("icd9", "cluster headache", [["339"]]),
        ("icd9", "gout and asthma", [["274"], ["493"]]),
        ("icd9", "catar", [["366"]]),
        ("icd9", "heart att", [["410", "412"]]),
        ("icd10", "I20 – I22", [["I20", "I21", "I22"]]),
        ("icd10", "i20-22", [["I20", "I21", "I22"]]),
        ("icd10", "I500", [["I50"]]),
        ("icd10", "I50.x", [["I50"]]),
        ("icd10", "diabetes, type 2", [["E11"]]),
        ("icd10", "Major depressive disorder, recurrent, mild", [["F33"]]),
        ("icd10", "gastroesophageal reflux", [["K21"]]),
        ("icd10cm", "C43-C44", [["C43", "C44", "C4A"]]),
        ("icd10cm", "S72.001A", [["S72"]]),
    ],
)
def test_query_gives_exactly_these_codes(get_search, system, query, expected):
    assert get_search(system)(query) == [expected]


def test_parkinsons_disease_precedes_secondary_parkinsonism(get_search):
    ((codes,),) = get_search("icd10")("Parkinson's")
    assert codes[0] == "G20"
    assert "G21" in codes


def test_section_name_finds_all_its_categories(get_search):
    ((codes,),) = get_search("icd10cm")("ischaemic heart disease")
    assert sorted(codes) == ["I20", "I21", "I22", "I23", "I24", "I25"]


@pytest.mark.parametrize(
    "queries",
    [
        ("anaemia", "ANEMIAS"),
        ("tumour", "tumors"),
        ("goitre", "goiter"),
        ("oedema", "edema"),
        ("diarrhoea", "diarrhea"),
    ],
)
def test_spelling_case_and_number_do_not_change_the_codes(get_search, queries):
    (first,), (second,) = get_search("icd10")(*queries)
    assert first
    assert set(first) == set(second)


def test_words_must_occur_in_one_title(page):
    search = create_search(
        page, describe_names([("1", "Rhythm")]), {"1": "Atrial flutter\nVentricular escape"}
    )
    assert search("atrial flutter", "ventricular flutter") == [[["1"]], [[]]]


def test_negated_words_match_only_a_negated_query(page):
    names = [
        "Ulcer without bleeding",
        "Ulcer with bleeding",
        "Polyp, excluding bleeding",
        "Non-bleeding cyst",
    ]
    search = create_search(page, describe_names(zip("pqrs", names, strict=True)))
    assert search("bleeding", "ulcers without bleeding") == [[["q"]], [["p"]]]


def test_names_and_synonyms_match_without_terms(page):
    search = create_search(page, describe_catalogue("icd9"))
    queries = {
        "bladder cancer": "188",
        "heart attack": "410",
        "septicaemia": "038",
        "stroke": "434",
        "tia": "435",
    }
    queries |= {"copd": "496", "gallstones": "574", "hip": "820", "depression": "296", "coronary": "414"}
    for (query, code), (codes,) in zip(queries.items(), search(*queries), strict=True):
        assert code in codes, query


def test_any_label_finds_itself_first(page):
    search = create_search(page, describe_names(zip(LABELS, LABELS, strict=True)), {})
    assert [[codes[0] for codes in code_lists] for code_lists in search(*LABELS)] == [
        [label] for label in LABELS
    ]
    assert search("meniere", "toString") == [[["Ménière"]], [[]]]


def test_atc_codes_match_by_prefix_and_by_subcode(page):
    names = [("C09A", "ACE inhibitors, plain"), ("C09C", "Sartans"), ("C10A", "Statins")]
    search = create_search(page, describe_names(names))
    assert search("c09", "C10AA05", "ACE inhibitors, plain") == [[["C09A", "C09C"]], [["C10A"]], [["C09A"]]]


def test_random_text_raises_no_error(get_search):
    generator = random.Random(2)
    fragments = [*"()[]\\*+?.,;-–'! ", "I50", "4", "and", "without", "heart", "é", "__proto__", " to "]
    queries = ["".join(generator.choices(fragments, k=generator.randint(1, 8))) for _ in range(300)]
    codes = {code for code_lists in get_search("icd10")(*queries) for codes in code_lists for code in codes}
    assert {"I50"} <= codes <= load_catalogue("icd10").keys()


def test_script_declares_one_global_name(page):
    declarations = [line for line in SCRIPT.splitlines() if line[:1].isalpha()]
    assert declarations == ["function createDiseaseSearch(diseases, terms = {}) {"]
    assert page.evaluate("typeof normalizeText") == "undefined"

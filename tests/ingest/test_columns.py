"""Detection of the diagnosis columns in a header."""

import pytest

from caretrail.ingest.column_mapping import ColumnSpec, map_header
from caretrail.ingest.settings import RegistrySettings


def map_code_columns(header, **settings):
    return map_header(header.split(), ColumnSpec(("code",), (), RegistrySettings(**settings)))


@pytest.mark.parametrize(
    ("header", "codes"),
    [
        ("diagnosis Code code_system", "Code"),
        ("icd9_code code", "code"),
        ("DX10 DX2 DX1", "DX1 DX2 DX10"),
        ("diagnosis_code_1 diagnosis_code_2", "diagnosis_code_1 diagnosis_code_2"),
        ("ADMTNG_ICD9_DGNS_CD ICD9_DGNS_CD_1 ICD9_PRCDR_CD_1", "ICD9_DGNS_CD_1"),
    ],
)
def test_code_columns_are_detected_in_position_order(header, codes):
    mapping = map_code_columns(header)
    assert list(mapping.column_names.values()) == codes.split()
    assert mapping.errors == []


@pytest.mark.parametrize(
    "header",
    [
        "diagnosis diagnosis_1",
        "principal_dx dx1",
        "diagnosis_code dx2",
        "icd9_code icd10_code",
        "code code_2",
        "dx1 diag1",
    ],
)
def test_ambiguous_code_columns_require_the_setting(header):
    (error,) = map_code_columns(header).errors
    assert all(word in error for word in [*header.split(), "--code-columns"])
    assert not map_code_columns(header, code_columns=header.split()).errors

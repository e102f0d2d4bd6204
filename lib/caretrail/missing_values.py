"""The text markers that registries use for a missing value."""

MISSING_MARKERS = frozenset(
    {"", "NA", "N/A", "#N/A", "<NA>", "NAN", "NAT", "NULL", "NONE", "\\N", "?", ".", "-"}
)


def is_missing(value: str) -> bool:
    return value.upper() in MISSING_MARKERS

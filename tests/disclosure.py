"""Check the disclosure rule on a saved report, from its files alone. This imports nothing from caretrail."""

import csv
import io
import re
from itertools import product

COUNT_COLUMN = re.compile(
    r"(.*_)?(patients|cases|diagnoses|rows|known|deaths|events|at_risk)(_left_out)?|[ab]_first|left_out|remaining"
)
COUNT_IN_TEXT = re.compile(
    r"(?<![\d.,–-])(<?\d[\d,]*) (?:patients?|men|women|cases?|stays?|deaths?|events?|diagnoses)\b"
)
# These phrases state a setting or the rule.
CUTOFF_PHRASE = re.compile(r"(?:under|fewer than|at least|up to|per|than) \d[\d,]*", re.IGNORECASE)


def list_possible_counts(cell, min_count):
    """Return the exact counts that a reader who knows the rule cannot tell apart."""
    if cell.startswith("<"):
        assert cell == f"<{min_count}"
        return range(min_count)
    shown = int(cell.replace(",", ""))
    assert shown % 5 == 0, cell
    assert shown > min_count, cell
    return range(shown - 2, shown + 3)


def read_count_cells(report_directory):
    """Return the cells of the CSV files' count columns, and the counts in the text of pages and figures."""
    cells = {}
    for file in report_directory.rglob("*"):
        if file.suffix == ".csv":
            for row in csv.DictReader(io.StringIO(file.read_text("utf-8-sig"))):
                cells |= {row[column]: (file.name, column) for column in filter(COUNT_COLUMN.fullmatch, row)}
        elif file.suffix in (".html", ".svg", ".js"):
            text = CUTOFF_PHRASE.sub("", file.read_text().replace("&lt;", "<").replace("\\u003c", "<"))
            cells |= {match[1]: (file.name, match[0]) for match in COUNT_IN_TEXT.finditer(text)}
    return {cell: source for cell, source in cells.items() if cell not in ("", "withheld")}


def assert_no_small_count_is_determined(report_directory, min_count=8):
    """Assert that no released count, and no difference of two, can only be one value from 1 to 4."""
    cells = read_count_cells(report_directory)
    assert cells
    candidates = []
    for cell, source in cells.items():
        try:
            candidates.append(list_possible_counts(cell, min_count))
        except (AssertionError, ValueError) as error:
            raise AssertionError(f"{cell!r} in {source} is neither redacted nor rounded") from error
    for total, part in product(candidates, [range(1), *candidates]):
        # A reader may know that one group contains the other, which excludes negative differences.
        min_difference = max(total[0] - part[-1], 0)
        max_difference = total[-1] - part[0]
        assert not 1 <= min_difference == max_difference <= 4, (total, part)

from caretrail.cohort_flow import CohortFlow, Exclusion
from caretrail.reporting.cohort_flow import describe_exclusions, format_flow_lines, release_flow
from caretrail.reporting.disclosure import DisclosurePolicy

POLICY = DisclosurePolicy(5)
FLOW = CohortFlow(
    "rows",
    [Exclusion("code", "Unknown codes"), Exclusion("date", "No date"), Exclusion("sex", "No sex", "", True)],
)


def tabulate_flow(undated_count):
    counts = {"code": [1000 + undated_count, 121], "date": [1000, 121], "sex": [902, 103]}
    return FLOW.tabulate_counts({"read": [1043 + undated_count, 122], **counts})


def list_rows(table):
    return [list(row.values()) for row in table]


def test_totals_are_sums_of_rounded_counts():
    table = release_flow(tabulate_flow(3), POLICY, FLOW.patient_steps, stratum_sizes=[51, 52])
    assert list(table.kinds) == ["step", "rows_left_out", "rows", "patients_left_out", "patients"]
    assert list_rows(table) == [
        ["Read", "", "1,045", "", "120"],
        ["Unknown codes", "45", "1,000", "<8", "120"],
        ["No sex", "100", "900", "20", "100"],
        ["Any other exclusion", "<8", "900", "<8", "100"],
    ]
    assert describe_exclusions(table, "rows") == "No sex (20 patients); unknown codes (45 rows)."


def test_small_exclusion_looks_like_none():
    assert len({str(list_rows(release_flow(tabulate_flow(count), POLICY))) for count in range(8)}) == 1


def test_exact_flow_lists_each_exclusion():
    table = release_flow(tabulate_flow(3), DisclosurePolicy(1), FLOW.patient_steps)
    assert table.text["rows"].tolist() == ["1,046", "1,003", "1,000", "902"]


def test_console_names_small_exclusions():
    lines = format_flow_lines(tabulate_flow(3), POLICY, FLOW.patient_steps)
    assert list(map(str.strip, lines[2:])) == ["45  Unknown codes", "<8  No date", "20  No sex"]

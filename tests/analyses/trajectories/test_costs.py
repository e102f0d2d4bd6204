import pytest

from caretrail import InputError, find_trajectories
from caretrail.analyses.trajectories.clustering.costs import parse_costs, read_cost_table
from caretrail.analyses.trajectories.settings import TrajectorySettings
from tests.reference import trajectories as reference


def parse_cost_text(tmp_path, text):
    (tmp_path / "costs.csv").write_bytes(text.encode())
    settings = TrajectorySettings(costs=tmp_path / "costs.csv", threshold=5)
    return parse_costs(read_cost_table(settings.costs, settings), "icd9", settings.other_cost)


def test_clusters_and_matrix_use_the_cost_table(tmp_path, events):
    (tmp_path / "costs.csv").write_text("code_a,code_b,cost\n428,410,1\n414,410,2\n038,486,0\n")
    pair_costs = {("410", "428"): 1, ("410", "414"): 2, ("038", "486"): 0}
    settings = {"costs": tmp_path / "costs.csv", "other_cost": 5, "threshold": 7, "write_matrix": True}
    result = find_trajectories(
        events, min_patients=3, by_sex=False, out=tmp_path / "out", quiet=True, **settings
    )

    def get_cost(a, b):
        return 0 if a == b else pair_costs.get((min(a, b), max(a, b)), 5)

    rows = result.trajectories.dropna(subset="cluster")
    matrix = [[reference.compute_dtw(x, y, get_cost) for y in rows["codes"]] for x in rows["codes"]]
    assert result.distances["distances"].map(list).tolist() == matrix
    assert rows["cluster"].tolist() == reference.cluster_by_threshold(len(rows), lambda a, b: matrix[a][b], 7)


def test_spreadsheet_export_is_parsed(tmp_path):
    costs = parse_cost_text(
        tmp_path, "\ufeffOur costs\r\nCode A;Code B;Cost\r\n38;428;4,0\r\n;;\r\n428.0;038;4e0"
    )
    assert costs.build_matrix(["038", "428"]).tolist() == [[0, 4], [4, 0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("code_a,cost\n", "has no column 'code_b'"),
        ("code_a,code_b,cost\n", "no rows"),
        ("code_a,code_b,cost\n410,NaN,1\n", "line 2: 'NaN' is not a three-character category"),
        *(
            (f"code_a,code_b,cost\n410,428,{cell}\n", f"'{cell}' is not an integer cost")
            for cell in ("0.5", "-1", "2.000", "inf")
        ),
        ("code_a,code_b,cost\n410,428,1\n428,410,2\n", "line 3 gives 410 with 428 a second"),
        ("code_a,code_b,cost\n410,414,1\n", "no cost for 410 with 428"),
    ],
)
def test_invalid_cost_table_is_rejected(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        parse_cost_text(tmp_path, text).build_matrix(["410", "428"])

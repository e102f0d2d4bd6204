import numpy as np
import pytest

from caretrail import InputError, find_trajectories
from caretrail.analyses.trajectories.clustering.review import Review

CODES = [["410", "428"], ["410", "427"], ["414", "428"], ["188", "599"], ["038", "584"]]
CLUSTERS = np.array([1, 1, 1, 2, 3])
SUBCLUSTERS = np.array([1, 2, 1, 1, 1])


def apply_review(tmp_path, text):
    (tmp_path / "review.toml").write_text(text)
    review = Review.from_path(str(tmp_path / "review.toml"))
    review.check_clustering("abc", ["male", "female"])
    clusters, _, names = review.apply_edits("male", CODES, CLUSTERS, SUBCLUSTERS)
    return clusters.tolist(), names


def test_splits_come_before_merges_and_names_follow_a_merge(tmp_path):
    text = """clustering = "abc"
    merge = [{stratum = "male", clusters = [3, 4]}, {stratum = "female", clusters = [1, 2]}]
    split = [{stratum = "male", cluster = 1, subclusters = [2]}]
    name = [{stratum = "male", cluster = 4, name = "Mixed"}]"""
    assert apply_review(tmp_path, text) == ([1, 3, 1, 2, 3], {3: "Mixed"})


def test_trajectory_references_need_no_fingerprint(tmp_path):
    text = (
        'split = [{stratum = "male", cluster = "410 > 428", trajectories = ["414 → 428"], name = "Chronic"}]'
    )
    assert apply_review(tmp_path, text) == ([1, 1, 4, 2, 3], {4: "Chronic"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('merge = [{stratum = "male", clusters = [1, 2]}]', "start the file with clustering"),
        ('clustering = "old"', "is for clustering old, and this run's is abc"),
        (
            'clustering = "abc"\nmerge = [{stratum = "male", clusters = [1, 9]}]',
            "male cluster 9, which is absent",
        ),
        (
            'clustering = "abc"\nmerge = [{stratum = "all", clusters = [1, 2]}]',
            "this run has male and female",
        ),
        (
            'clustering = "abc"\nsplit = [{stratum = "male", cluster = 1, subclusters = [1, 2]}]',
            "it would become empty",
        ),
        (
            'clustering = "abc"\nsplit = [{stratum = "male", cluster = 1, subclusters = [5]}]',
            "no subcluster 5",
        ),
        ('name = [{stratum = "male", cluster = "410 > 999", name = "x"}]', "in no male cluster"),
        ("merges = []", "Did you mean 'merge'"),
        (
            'merge = [{stratum = "male", clusters = [1, 2], nme = "x"}]',
            "merge 1 nme is not a valid key.*'name'",
        ),
        ("[[merge", "cannot be read as TOML"),
    ],
)
def test_invalid_review_is_rejected(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        apply_review(tmp_path, text)


def test_merged_cluster_counts_each_patient_once(tmp_path, result, events):
    (tmp_path / "review.toml").write_text(
        f'clustering = "{result.run["clustering"]}"\n'
        '[[merge]]\nstratum = "male"\nclusters = [2, 3]\nname = "Both"'
    )
    merged = find_trajectories(events, min_patients=3, review=tmp_path / "review.toml", quiet=True)
    patient_ids = result.patient_clusters.query("stratum == 'male' and cluster in (2, 3)")["patient_id"]
    row = merged.clusters.set_index(["stratum", "cluster"]).loc["male", 2]
    assert patient_ids.nunique() < len(patient_ids)
    assert (row["name"], row["patients"]) == ("Both", patient_ids.nunique())
    assert merged.trajectories["unreviewed_cluster"].equals(result.trajectories["cluster"])
    assert len(merged.clusters) == len(result.clusters) - 1


def test_review_preserves_subcluster_numbers(tmp_path, result, events):
    cluster = result.subclusters.query("stratum == 'male' and subcluster == 3")["cluster"].iloc[0]
    merged_cluster = 1 + (cluster == 1)
    (tmp_path / "review.toml").write_text(
        f'clustering = "{result.run["clustering"]}"\n'
        f'split = [{{stratum = "male", cluster = {cluster}, subclusters = [2]}}]\n'
        f'merge = [{{stratum = "male", clusters = [{cluster}, {merged_cluster}]}}]'
    )
    reviewed = find_trajectories(events, min_patients=3, review=tmp_path / "review.toml", quiet=True)
    unmerged = result.trajectories.query("not (stratum == 'male' and cluster == @merged_cluster)").index
    assert reviewed.trajectories["subcluster"][unmerged].equals(result.trajectories["subcluster"][unmerged])
    paths = reviewed.subclusters.query("stratum == 'male' and cluster == @cluster")["sections"].map(tuple)
    expected = result.subclusters.query(
        "stratum == 'male' and (cluster == @merged_cluster or cluster == @cluster and subcluster != 2)"
    )
    assert sorted(paths) == sorted(set(expected["sections"].map(tuple)))

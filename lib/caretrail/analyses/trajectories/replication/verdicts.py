"""Test each finding of one result in another, with a correction for the number of findings tested."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from caretrail.analyses.trajectories.replication import schema
from caretrail.arrays import Array
from caretrail.clustering.identity import find_best_matches
from caretrail.stats.multiplicity import compute_log10_q

VERDICTS = ("replicated", "not replicated", "reversed", "too few", "unsupported")
REPLICATED, NOT_REPLICATED, REVERSED, TOO_FEW, UNSUPPORTED = VERDICTS
POOLED_STRATUM = "all"
"""The stratum of `index_outcomes` that pools the others."""
_DEATH = "death"
_MIN_CLUSTER_OVERLAP = 0.5
_PAIR_KEYS = ["code_a", "code_b"]
_STEP_KEYS = ["exposure", "outcome"]


class StratumTables(NamedTuple):
    """One stratum's rows of a result's `pairs`, `relative_risks`, `trajectories` and `mortality_ratios`."""

    pairs: pd.DataFrame
    risks: pd.DataFrame
    trajectories: pd.DataFrame
    mortality_ratios: pd.DataFrame | None = None


def compare_stratum(first: StratumTables, other: StratumTables, fdr: float) -> dict[str, pd.DataFrame]:
    """Return the stratum's rows by table name. Mortality is compared if both results have it."""
    steps = _compare_risks(first.risks, other.risks, fdr)
    pairs = _compare_pairs(first.pairs, other.pairs, steps, fdr)
    pairs = pairs.merge(_compare_directions(first.risks, other.risks, fdr), how="left", on=_PAIR_KEYS)
    clusters = _compare_clusters(first.trajectories, other.trajectories, steps)
    frames = {
        schema.REPLICATED_PAIRS.name: pairs,
        schema.REPLICATED_RISKS.name: steps,
        schema.REPLICATED_TRAJECTORIES.name: _compare_trajectories(
            first.trajectories, other.trajectories, steps
        ),
        schema.REPLICATED_CLUSTERS.name: clusters,
    }
    if first.mortality_ratios is not None and other.mortality_ratios is not None:
        frames[schema.REPLICATED_MORTALITY.name] = _compare_mortality(
            first.mortality_ratios, other.mortality_ratios, clusters, fdr
        )
    return frames


def _join_other(rows: pd.DataFrame, other_rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    prefixed = other_rows.rename(columns=lambda name: name if name in keys else f"other_{name}")
    return rows.merge(prefixed, how="left", on=keys)


def _assign_verdicts(log10_p: "pd.Series[float]", has_same_sign: "pd.Series[bool]", fdr: float) -> Array:
    """Classify findings. One that the other result lacks has a NaN `log10_p`, and counts as a test."""
    values = log10_p.to_numpy(float)
    is_significant = compute_log10_q(np.nan_to_num(values, nan=0), len(values)) < np.log10(fdr)
    conditions = [np.isnan(values), ~is_significant, has_same_sign.to_numpy(bool)]
    return np.select(conditions, [TOO_FEW, NOT_REPLICATED, REPLICATED], REVERSED)


def _to_unordered_pairs(steps: pd.DataFrame) -> pd.DataFrame:
    is_forward = steps["exposure"] < steps["outcome"]
    code_a = steps["exposure"].where(is_forward, steps["outcome"])
    code_b = steps["outcome"].where(is_forward, steps["exposure"])
    return pd.DataFrame({"code_a": code_a, "code_b": code_b})


def _compare_risks(risks: pd.DataFrame, other_risks: pd.DataFrame, fdr: float) -> pd.DataFrame:
    """Test each surviving step. Replication requires both rate ratios, and reversal only the adjusted one."""
    rows = _join_other(risks[risks["survives"]], other_risks, _STEP_KEYS)
    is_raised = rows["other_rr"] > 1
    log10_p = rows["other_joint_log10_p"].where(is_raised, rows["other_log10_p"])
    return rows.assign(verdict=_assign_verdicts(log10_p, is_raised, fdr))


def _compare_directions(risks: pd.DataFrame, other_risks: pd.DataFrame, fdr: float) -> pd.DataFrame:
    """Test each directed step, and return its `direction_verdict` by unordered pair."""
    rows = _join_other(risks[risks["directed"]], other_risks, _STEP_KEYS)
    reverse_risks = other_risks[[*_STEP_KEYS, "rr"]].set_axis(["outcome", "exposure", "reverse_rr"], axis=1)
    rows = rows.merge(reverse_risks, how="left", on=_STEP_KEYS)
    has_same_direction = rows["other_rr"].fillna(1) > rows["reverse_rr"].fillna(1)
    verdicts = _assign_verdicts(rows["other_direction_log10_p"], has_same_direction, fdr)
    return _to_unordered_pairs(rows).assign(direction_verdict=verdicts)


def _compare_pairs(
    pairs: pd.DataFrame, other_pairs: pd.DataFrame, steps: pd.DataFrame, fdr: float
) -> pd.DataFrame:
    """Test each significant pair. `steps` is the result of `_compare_risks`.

    Age and frailty confound pairs in every registry, so Fisher's test alone would replicate without a true
    association. A pair therefore requires a surviving step, and replicates only if such a step does.
    """
    rows = _join_other(pairs[pairs["significant"]], other_pairs, _PAIR_KEYS)
    pair_index = pd.MultiIndex.from_frame(rows[_PAIR_KEYS])
    step_index = pd.MultiIndex.from_frame(_to_unordered_pairs(steps))
    is_supported = pair_index.isin(step_index) & (rows["association"] == "together").to_numpy(bool)
    has_replicated_step = pair_index.isin(step_index[(steps["verdict"] == REPLICATED).to_numpy(bool)])
    supported_rows = rows[is_supported]
    is_together = supported_rows["other_association"] == "together"
    verdicts = np.full(len(rows), UNSUPPORTED, object)
    verdicts[is_supported] = _assign_verdicts(supported_rows["other_log10_p"], is_together, fdr)
    verdicts[(verdicts == REPLICATED) & ~has_replicated_step] = NOT_REPLICATED
    return rows.assign(verdict=verdicts, direction=rows["adjusted_direction"].fillna("none"))


def _add_key(rows: pd.DataFrame) -> pd.DataFrame:
    """Add the joined `codes` as the column `key`."""
    return rows.assign(key=[" > ".join(codes) for codes in rows["codes"]]).astype({"key": object})


def _select_clustered(trajectories: pd.DataFrame) -> pd.DataFrame:
    return _add_key(trajectories.dropna(subset="cluster"))


def _select_steps(steps: pd.DataFrame, verdict: str) -> set[tuple[str, str]]:
    rows = steps[steps["verdict"] == verdict]
    return set(zip(rows["exposure"], rows["outcome"], strict=True))


def _compare_trajectories(
    trajectories: pd.DataFrame, other_trajectories: pd.DataFrame, steps: pd.DataFrame
) -> pd.DataFrame:
    """Test each supported trajectory. `steps` is the result of `_compare_risks`.

    Frequent codes form the same trajectories in any two registries, so each step must replicate too.
    """
    supported = _add_key(trajectories[trajectories["supported"].to_numpy(bool)])
    rows = _join_other(supported, _add_key(other_trajectories)[["key", "patients"]], ["key"])
    replicated_steps = _select_steps(steps, REPLICATED)
    reversed_steps = _select_steps(steps, REVERSED)
    step_sets = [set(pairwise(codes)) for codes in rows["codes"]]
    conditions = [
        np.array([bool(step_set & reversed_steps) for step_set in step_sets], bool),
        rows["other_patients"].isna().to_numpy(),
        np.array([step_set <= replicated_steps for step_set in step_sets], bool),
    ]
    return rows.assign(
        replicated_steps=[len(step_set & replicated_steps) for step_set in step_sets],
        verdict=np.select(conditions, [REVERSED, TOO_FEW, REPLICATED], NOT_REPLICATED),
    )


def _compare_hazard_ratios(
    ratios: pd.DataFrame, other_ratios: pd.DataFrame, keys: list[str], fdr: float
) -> pd.DataFrame:
    """Test each raised row of `ratios` in the row of `other_ratios` that has the same `keys`."""
    other_estimates = other_ratios[[*keys, "hr", "lower", "upper", "log10_p"]]
    rows = _join_other(ratios[ratios["raised"].to_numpy(bool)], other_estimates, keys)
    log10_p = rows["other_log10_p"].where(rows["other_hr"].notna())
    return rows.assign(verdict=_assign_verdicts(log10_p, rows["other_hr"] > 1, fdr))


def compare_index_outcomes(
    outcomes: pd.DataFrame, other_outcomes: pd.DataFrame, index_steps: pd.DataFrame, fdr: float
) -> list[pd.DataFrame]:
    """Test each raised outcome. Return frames for each stratum of both, including the pooled one.

    Patients with any disease get all others more often than their comparators, in every registry. So as with
    a pair, a disease requires one of `index_steps`, the rows of `replicated_risks` from an index disease,
    and replicates only if that step does. Death has no step, and is tested without one.
    """
    frames = []
    for stratum, other_rows in other_outcomes.groupby("stratum", sort=False):
        steps = index_steps if stratum == POOLED_STRATUM else index_steps[index_steps["stratum"] == stratum]
        rows = outcomes[outcomes["stratum"] == stratum]
        is_supported = rows["outcome"].isin([*steps["outcome"], _DEATH])
        tested = _compare_hazard_ratios(rows[is_supported], other_rows, ["outcome"], fdr)
        has_replicated_step = tested["outcome"].isin(
            [*steps["outcome"][steps["verdict"] == REPLICATED], _DEATH]
        )
        tested.loc[(tested["verdict"] == REPLICATED) & ~has_replicated_step, "verdict"] = NOT_REPLICATED
        unsupported = _compare_hazard_ratios(rows[~is_supported], other_rows, ["outcome"], fdr)
        frames += [tested, unsupported.assign(verdict=UNSUPPORTED)]
    return frames


def _has_overlap(clusters: pd.DataFrame) -> Array:
    return (clusters[["found_share", "jaccard"]] >= _MIN_CLUSTER_OVERLAP).all(axis=1).to_numpy(bool)


def _add_subject_key(ratios: pd.DataFrame, cluster_numbers: "pd.Series[float]") -> pd.DataFrame:
    """Add the column `key`: the joined codes or, for a cluster, its entry of `cluster_numbers`."""
    keys = [
        f"{float(number)}" if subject == "cluster" else " > ".join(codes)
        for subject, codes, number in zip(ratios["subject"], ratios["codes"], cluster_numbers, strict=True)
    ]
    return ratios.assign(key=keys).astype({"key": object})


def _compare_mortality(
    ratios: pd.DataFrame, other_ratios: pd.DataFrame, clusters: pd.DataFrame, fdr: float
) -> pd.DataFrame:
    """Test each raised mortality ratio, a cluster's in its match. `clusters` is from `_compare_clusters`."""
    cluster_numbers = ratios["cluster"].astype(float).where(ratios["subject"] == "cluster")
    matches = clusters[_has_overlap(clusters)].astype({"cluster": float}).set_index("cluster")
    other_numbers = cluster_numbers.map(matches["other_cluster"]).astype(float)
    ratios = ratios.assign(cluster=cluster_numbers, other_cluster=other_numbers)
    rows = _compare_hazard_ratios(
        _add_subject_key(ratios, other_numbers),
        _add_subject_key(other_ratios, other_ratios["cluster"].astype(float)),
        ["subject", "key", "reference"],
        fdr,
    )
    # The other registry has such a cluster's trajectories, but groups them differently.
    is_found = rows["cluster"].isin(clusters.loc[clusters["found"] > 0, "cluster"])
    return rows.assign(verdict=rows["verdict"].mask(is_found & rows["other_cluster"].isna(), NOT_REPLICATED))


def _compare_clusters(
    trajectories: pd.DataFrame, other_trajectories: pd.DataFrame, steps: pd.DataFrame
) -> pd.DataFrame:
    """Test each cluster. `steps` is the result of `_compare_risks`.

    Frequent codes produce the same clusters in any two registries, so a cluster also requires a supported
    trajectory whose steps all replicate.
    """
    replicated_steps = _select_steps(steps, REPLICATED)
    other_members = _select_clustered(other_trajectories)[["key", "cluster"]]
    members = _join_other(_select_clustered(trajectories), other_members, ["key"])
    is_shared = members["other_cluster"].notna()
    members = members.assign(
        is_shared=is_shared,
        shared_patients=members["patients"].where(is_shared, 0),
        is_replicated=np.array(
            [replicated_steps >= set(pairwise(codes)) for codes in members["codes"]], bool
        ),
    )
    rows = members.groupby("cluster").agg(
        stratum=("stratum", "first"),
        leading=("key", "first"),
        leading_patients=("patients", "first"),
        trajectories=("key", "size"),
        found=("is_shared", "sum"),
        shared_patients=("shared_patients", "sum"),
        patients=("patients", "sum"),
        supported_count=("supported", "sum"),
        replicated_count=("is_replicated", "sum"),
    )
    labels, other_labels = members.loc[is_shared, ["cluster", "other_cluster"]].to_numpy(np.int64).T
    clusters, best_matches, jaccard = find_best_matches(labels, other_labels)
    rows["found_share"] = rows["shared_patients"] / rows["patients"]
    rows = rows.assign(other_cluster=np.nan, jaccard=np.nan)
    rows.loc[clusters, ["other_cluster", "jaccard"]] = np.column_stack([best_matches, jaccard])
    conditions = [
        rows["supported_count"].to_numpy(int) == 0,
        _has_overlap(rows) & (rows["replicated_count"].to_numpy(int) > 0),
        rows["found"].to_numpy(int) == 0,
    ]
    rows["verdict"] = np.select(conditions, [UNSUPPORTED, REPLICATED, TOO_FEW], NOT_REPLICATED)
    return rows.sort_values("patients", ascending=False, kind="stable").reset_index()

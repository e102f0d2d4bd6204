"""Convert a result's tables to the arrays of `kernels.forecast`, which defines the models."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from caretrail.analyses.trajectories.cohort.death_step import DEATH_CODE
from caretrail.analyses.trajectories.cohort.rules import CohortRules
from caretrail.analyses.trajectories.cohort.vectors import GapLimits
from caretrail.analyses.trajectories.mining.trie import Trie
from caretrail.arrays import Array, ArrayDict
from caretrail.codes.catalogue import Category
from caretrail.ingest.encoding import RARE_CODE
from caretrail.kernels.forecast import (
    DELAY_PRIOR_WEIGHT,
    MODEL_NAMES,
    ContextArrays,
    TransitionArrays,
    predict_next_codes,
)


def _encode_labels(values: pa.ChunkedArray, labels: list[str]) -> Array:
    return pc.index_in(values, pa.array(labels, pa.string())).to_numpy(zero_copy_only=False).astype(np.int64)


def _encode_trajectories(trajectories: pa.ChunkedArray, codes: list[str]) -> Array:
    lengths = pc.list_value_length(trajectories).to_numpy()
    padded = np.full((len(lengths), lengths.max(initial=2)), -1)
    is_filled = np.arange(padded.shape[1]) < lengths[:, None]
    padded[is_filled] = _encode_labels(pc.list_flatten(trajectories), codes)
    return padded


def _fit_prior_weights(counts: Array, rows: Array, targets: Array, prevalence: Array) -> Array:
    """Return, by stratum, the power of two that maximizes the Markov model's leave-one-out likelihood."""
    strata = rows // prevalence.shape[1]
    row_totals = np.bincount(rows, counts)[rows]
    candidates = 2.0 ** np.arange(17)
    log_likelihoods = []
    for weight in candidates:
        probabilities = (counts - 1 + weight * prevalence[strata, targets]) / (row_totals - 1 + weight)
        log_likelihoods.append(np.bincount(strata, counts * np.log(probabilities), len(prevalence)))
    return candidates[np.argmax(log_likelihoods, axis=0)]


@dataclass(frozen=True)
class PredictionModel:
    """The fitted parameters of `predict_next_codes`."""

    codes: list[str]
    gaps: GapLimits
    prevalence: Array
    prior_weights: Array
    prior_delays: Array
    transitions: TransitionArrays
    contexts: ContextArrays
    node_clusters: Array  # the cluster of the trajectory that ends at each trie node, or -1

    @classmethod
    def from_tables(cls, read_table: Callable[[str], pa.Table], strata: list[str], gaps: GapLimits) -> Self:
        """Fit the model to a trajectory result's tables, which `read_table` returns by name."""
        codes = read_table("diseases")["code"].to_pylist()
        shape = (len(strata), len(codes))
        transitions = read_table("next_steps")
        first_rows = _encode_labels(transitions["stratum"], strata) * len(codes)
        rows = first_rows + _encode_labels(transitions["code"], codes)
        targets = _encode_labels(transitions["next_code"], codes)
        counts = transitions["patients"].to_numpy().astype(float)
        mean_delays = transitions["mean_days"].to_numpy().copy()
        target_counts = np.bincount(first_rows + targets, counts, np.prod(shape)).reshape(shape)
        delay_sums = np.bincount(first_rows + targets, counts * mean_delays, np.prod(shape)).reshape(shape)
        stratum_delays = delay_sums.sum(axis=1) / np.maximum(target_counts.sum(axis=1), 1)
        smoothed_delay_sums = delay_sums + DELAY_PRIOR_WEIGHT * stratum_delays[:, None]

        # A disease that never occurs in the stratum, such as one of the other sex, is nearly impossible.
        pseudocounts = np.full(shape, 0.01)
        present = read_table("prevalence")
        pseudocounts[_encode_labels(present["stratum"], strata), _encode_labels(present["code"], codes)] = 0.5
        smoothed_counts = target_counts + pseudocounts
        prevalence = smoothed_counts / smoothed_counts.sum(axis=1, keepdims=True)

        trajectories = read_table("trajectories")
        trajectory_strata = _encode_labels(trajectories["stratum"], strata)
        trie = Trie.from_trajectories(
            len(strata), trajectory_strata, _encode_trajectories(trajectories["codes"], codes)
        )
        support = trie.scatter_to_nodes(trajectories["patients"].to_numpy(), 0)
        successor_counts = np.zeros(len(trie.node_codes), np.int64)
        successor_counts[trie.parents[trie.terminal_nodes]] = read_table("continuations")[
            "diagnoses"
        ].to_numpy()
        return cls(
            codes,
            gaps,
            prevalence,
            prior_weights=_fit_prior_weights(counts, rows, targets, prevalence),
            prior_delays=smoothed_delay_sums / (target_counts + DELAY_PRIOR_WEIGHT),
            transitions=(np.searchsorted(rows, np.arange(np.prod(shape) + 1)), targets, counts, mean_delays),
            contexts=(trie.node_codes, trie.child_offsets, support, successor_counts),
            node_clusters=trie.scatter_to_nodes(trajectories["cluster"].fill_null(-1).to_numpy(), -1),
        )

    @property
    def has_transitions(self) -> Array:
        """Whether each stratum has any transition. One that has none gets no predictions."""
        return np.diff(self.transitions[0][:: len(self.codes)]) > 0

    def adapt_rules(self, rules: CohortRules, categories: list[Category]) -> CohortRules:
        """Return rules that index this model's `codes`, and exclude other `categories` as `RARE_CODE`."""
        index_by_code = {code: index for index, code in enumerate(self.codes)}
        recoding = np.array([index_by_code.get(category.code, RARE_CODE) for category in categories] or [0])
        lookup = rules.lookups["code"]
        lookup = np.where(lookup < 0, lookup, recoding[lookup.clip(min=0)]).astype(np.int32)
        return replace(
            rules,
            lookups=rules.lookups | {"code": lookup},
            category_count=len(self.codes),
            index_codes=None if rules.index_codes is None else recoding[rules.index_codes],
            death_code=None if rules.death_code is None else index_by_code.get(DEATH_CODE),
            needs_code_counts=False,
        )

    def predict_codes(
        self, histories: ArrayDict, patients: Array, end_entries: Array, top: int, name: str = "trajectories"
    ) -> tuple[Array, Array]:
        """Return the `top_predictions` and `observed_predictions` of `predict_next_codes`."""
        offsets, codes, days, strata = (histories[key] for key in ("offsets", "codes", "days", "strata"))
        vectors = (offsets, codes, days, *self.gaps.find_successor_ranges(offsets, days), strata)
        parameters = (self.prevalence, self.prior_weights, self.prior_delays, self.transitions, self.contexts)
        outputs = (np.zeros((len(patients), top, 4)), np.zeros((len(days), 2)))
        predict_next_codes(vectors, patients, end_entries, MODEL_NAMES.index(name), *parameters, *outputs)
        return outputs
